package serving

import (
	"context"
	"errors"
	"sync"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/pathcheck"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/store"
)

// clusterStanding is how a broker's cluster stands to a queue's.
type clusterStanding int

const (
	// clusterless means that the queue has not needed a cluster on this broker.
	clusterless clusterStanding = iota
	// unverified means that the API server has never answered. The broker serves the
	// queue, but feeds it nothing, and does not replace a spec that a cluster has claimed.
	unverified
	// admitted means that the queue is this cluster's, or that nothing tells otherwise.
	admitted
	// refused means that it is another's. The broker only tells its callers so.
	refused
)

// admission is what a queue knows of whose it is. Only the queue's goroutine changes it.
type admission struct {
	connect func() (*SharedCluster, error)

	standing clusterStanding
	// cluster is nil while the broker has no way to one.
	cluster *SharedCluster
	// claim is the Cluster that goes with each spec that this broker offers.
	claim string
	// outdated says that the store has another Cluster than claim.
	outdated bool
	// refusedBy is the Cluster for which the broker was refused. It still counts when the
	// store has lost it, because that cluster's brokers are about to put it back.
	refusedBy string

	// mu guards what other goroutines read.
	mu sync.Mutex
	// refusal is set while the queue is another cluster's.
	refusal error
	// authority is that of the broker's Cluster, once the queue has needed it.
	authority string
}

// admit works out the broker's standing, and claims the queue for its cluster or takes it over.
func (q *Instance) admit(ctx context.Context, loaded loadedSpec) error {
	a := &q.admission
	if a.standing == clusterless && !loaded.needsCluster && !q.Spec().NeedsCluster() {
		return nil
	}
	own, next, err := a.identify(ctx)
	if errors.Is(err, cluster.ErrChanged) {
		q.refuse(ctx, activation.Status{Reason: reasonClusterChanged, Message: err.Error() + ". Restart this broker if that is intended"})
		return nil
	}
	if a.standing == admitted && !a.outdated {
		return nil
	}
	stored, err := q.Store.Spec(ctx)
	if err != nil && !errors.Is(err, queue.ErrNoQueue) {
		return err
	}
	if stored.Cluster == "" && a.refusedBy != "" {
		stored.Cluster = a.refusedBy
	}

	claim, moves := claimFor(own, stored.Cluster), false
	if next == admitted {
		var why activation.Status
		if moves, why = a.cluster.Foreign(ctx, stored.Cluster); why != activation.Active {
			a.refusedBy = stored.Cluster
			q.refuse(ctx, why)
			return nil
		}
	}
	if next == a.standing && claim == a.claim && !a.outdated {
		return nil
	}

	// Until the store has taken the claim, the next round starts over.
	a.standing, a.claim, a.outdated = next, claim, true
	offer := q.agreement.held
	switch {
	case moves:
		offer, offer.Moves = loaded.Spec, true
	case q.revision() == 0 && a.holdsBack(loaded):
		// The oldest of revisions loses to the spec in force, which is then adopted.
		offer, offer.Revision = loaded.Spec, 1
	case q.revision() == 0:
		offer = loaded.Spec
	}
	offer.ReplacesCluster = stored.Cluster
	if err := q.agreement.configure(ctx, offer, loaded); err != nil {
		return err
	}
	if offer.Revision == 0 {
		q.agreement.markSent(loaded)
	}
	if moves {
		q.log.Warn("took the queue over from another cluster; its keys stay, and it resyncs", "from", cluster.ParseIdentity(stored.Cluster).String(), "to", own.String())
	}
	a.outdated, a.refusedBy = false, ""
	a.setRefusal(nil)
	return nil
}

// identify returns the identity of the broker's cluster, and the best standing that this allows.
func (a *admission) identify(ctx context.Context) (own cluster.Identity, best clusterStanding, err error) {
	c, err := a.connect()
	if err != nil {
		return own, unverified, err
	}
	a.cluster = c
	a.mu.Lock()
	a.authority = c.authority
	a.mu.Unlock()
	if own, err = c.verifier.Identity(ctx); err != nil {
		return own, unverified, err
	}
	return own, admitted, nil
}

// claimFor returns the Cluster that a queue should have once a broker serves it. A
// broker that cannot compare itself with the stored one leaves that as it is.
func claimFor(own cluster.Identity, stored string) string {
	owner := cluster.ParseIdentity(stored)
	switch relation := own.Compare(owner); {
	case stored == "" || relation == cluster.Different:
		return own.Encode()
	case relation == cluster.Same && owner.Completed(own) != owner:
		return owner.Completed(own).Encode()
	}
	return stored
}

// holdsBack reports whether the broker's own spec must wait, since it may be meant for
// another cluster than the queue's.
func (a *admission) holdsBack(loaded loadedSpec) bool {
	return a.standing == unverified && a.claim != "" && loaded.needsCluster
}

// refuse stops serving the queue, and says why.
func (q *Instance) refuse(ctx context.Context, why activation.Status) {
	why.Message = queue.CleanError(why.Message)
	q.admission.standing = refused
	if q.Refused() != nil && q.delivery.ownStatus() == why {
		return
	}
	q.admission.setRefusal(refusal.New(refusal.ErrPrecondition, "queue %q: %s", q.Name, why.Message))
	q.Mappers.Reset(q.Refused(), nil)
	q.feeder.stop()
	q.groups.stop()
	q.warner.stop()
	q.setStatus(why)
	q.log.Error("this broker does not serve the queue", "reason", why.Reason, "message", why.Message)
	// Should this fail, the report expires.
	_ = q.Store.Leave(ctx, q.Broker)
}

// Refused says why this broker must not change the queue, which is another cluster's.
func (q *Instance) Refused() error {
	q.admission.mu.Lock()
	defer q.admission.mu.Unlock()
	return q.admission.refusal
}

func (a *admission) setRefusal(err error) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.refusal = err
}

func (a *admission) knownAuthority() string {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.authority
}

// caches returns where a feed that starts now gets its objects from.
func (a *admission) caches() func() (*cache.Set, error) {
	mayFeed := a.standing == admitted
	return func() (*cache.Set, error) {
		c, err := a.connect()
		switch {
		case err != nil:
			return nil, err
		case mayFeed:
			return c.Caches, nil
		}
		return c.barred, nil
	}
}

// schemas returns the way to the cluster's schemas. That gives nil while there is no cluster, and if the queue is not known to be this cluster's.
func (a *admission) schemas() func() *pathcheck.Catalog {
	mayRead := a.standing == admitted
	return func() *pathcheck.Catalog {
		if c, err := a.connect(); err == nil && mayRead {
			return c.schemas
		}
		return nil
	}
}

// admittedKeys keeps a refused broker's callers away from the queue's keys.
type admittedKeys struct {
	store.Keys
	refused func() error
}

func (k admittedKeys) Enqueue(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) error {
	if err := k.refused(); err != nil {
		return err
	}
	return k.Keys.Enqueue(ctx, events, versions)
}

func (k admittedKeys) ApplyAndExchange(ctx context.Context, b checkpoint.Batch, x queue.Exchange) (checkpoint.Applied, queue.Exchanged, error) {
	if err := k.refused(); err != nil {
		return checkpoint.Applied{}, queue.Exchanged{}, err
	}
	return k.Keys.ApplyAndExchange(ctx, b, x)
}

// Exchange still renews and settles the runs that began before the refusal. The versions
// that they wrote mean nothing in the queue's cluster.
func (k admittedKeys) Exchange(ctx context.Context, x queue.Exchange) (queue.Exchanged, error) {
	if k.refused() != nil {
		if len(x.Renewals)+len(x.Outcomes) == 0 {
			return queue.Exchanged{}, nil
		}
		x.Events, x.Requesters, x.Versions = nil, nil, nil
	}
	return k.Keys.Exchange(ctx, x)
}
