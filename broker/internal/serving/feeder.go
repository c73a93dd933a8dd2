package serving

import (
	"context"
	"reflect"
	"sync/atomic"

	"github.com/reconq/reconq/broker/internal/feed"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/rule"
	"github.com/reconq/reconq/broker/internal/telemetry"
)

// feeder holds the feed that runs by the spec in force.
type feeder struct {
	telemetry *telemetry.Instruments
	// feed is nil until a spec is in force, and while the broker is refused.
	feed atomic.Pointer[feed.Feed]
	// basis is what the feed was started with. Only the queue's goroutine uses it.
	basis feedBasis
}

// feedBasis is all that a feed cannot change while it runs.
type feedBasis struct {
	standing   clusterStanding
	unreadable bool
	rules      string
	requires   []manifest.Requirement
}

func (f *feeder) stop() {
	if running := f.feed.Swap(nil); running != nil {
		running.Stop()
	}
}

// refresh makes the feed look at the store now.
func (f *feeder) refresh() {
	if running := f.feed.Load(); running != nil {
		running.Refresh()
	}
}

// adopt makes the queue run by the spec in force. The feed carries on unless its basis has changed.
func (q *Instance) adopt(inForce queue.InForce, spec manifest.Spec, unreadable error) {
	q.groups.adopt(spec, &q.admission)
	q.warner.start(spec, q.admission.schemas())
	basis := feedBasis{q.admission.standing, unreadable != nil, rule.Digest(spec), spec.Requires}
	if f := q.feeder.feed.Load(); f != nil && unreadable == nil && reflect.DeepEqual(basis, q.feeder.basis) {
		f.SetRevision(inForce.Revision)
	} else {
		var leftovers feed.LeftoversByName
		if f != nil {
			leftovers = f.Stop()
		}
		q.delivery.forgetOthers()
		q.sharing.begin(spec, q.admission.caches())
		q.feeder.basis = basis
		q.feeder.feed.Store(feed.Start(feed.Options{
			Sharing: mapping.Sharing{Broker: q.Broker, Workers: q.Mappers},
			Spec:    spec, Revision: inForce.Revision, Unreadable: unreadable, Leftovers: leftovers,
			Store: &q.groups, Cluster: q.admission.caches(), OnStatus: q.setStatus, Logger: q.log, Telemetry: q.feeder.telemetry,
		}))
	}
	q.Dispatcher.SetLeaseTTL(spec.Policy().LeaseTTL)
	if unreadable == nil {
		q.History.SetLimits(HistoryLimits(spec))
		q.Dispatcher.SetWatched(watchedKinds(spec))
	} else {
		q.Dispatcher.SetWatched(nil)
	}
	q.poke()
}

// watchedKinds returns the kinds whose changes a spec turns into keys, as "Kind.group".
// A kind that it only looks up on the way, with via, is not one.
func watchedKinds(spec manifest.Spec) map[string]bool {
	kinds := map[string]bool{}
	if spec.For != nil {
		kinds[spec.For.GroupVersionKind().GroupKind().String()] = true
	}
	for _, w := range spec.Watches {
		// Without a worker's declaration, a watch that is left to workers gives no key.
		if w.Map.Worker == nil {
			kinds[w.GroupVersionKind().GroupKind().String()] = true
		}
	}
	return kinds
}

// Resync starts a resync.
func (q *Instance) Resync(ctx context.Context) error {
	err := q.Store.StartResync(ctx)
	q.feeder.refresh()
	return err
}

// DescribeDeclared returns the state of the watches that the queue's workers have declared.
func (q *Instance) DescribeDeclared() (d mapping.DeclaredState) {
	if f := q.feeder.feed.Load(); f != nil {
		d = f.DescribeDeclared()
	}
	if why := q.sharing.recentRefusal(); why != "" {
		d.NeedsWorker, d.AnyRefused = why, true
	}
	return d
}
