package serving

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/rule"
	"github.com/reconq/reconq/broker/internal/store"
)

// agreement settles with the store which spec is in force. All brokers must map by the
// same one, since each skips the events that another has applied.
type agreement struct {
	name  string
	store store.Specs
	log   *slog.Logger
	// claim returns the Cluster that goes with each offer.
	claim func() string
	// report reports to the store, and returns the revision in force.
	report func(context.Context) (int64, error)
	// adopt makes the queue run by a spec.
	adopt func(inForce queue.InForce, spec manifest.Spec, unreadable error)

	// held is the spec to offer again should the store differ. Only the queue's goroutine
	// uses it and precedence.
	held       queue.Spec
	precedence precedence
	// waiting is nil unless a spec waits for format 2.
	waiting atomic.Pointer[waitingSpec]

	mu     sync.Mutex
	loaded loadedSpec
	// unsent says that the store has yet to hear of loaded.
	unsent bool
	// inForce and spec are what the queue runs by. Revision is zero until then.
	inForce queue.InForce
	spec    manifest.Spec
}

// loadedSpec is the last spec from this broker's manifests.
type loadedSpec struct {
	queue.Spec
	// needsCluster says that it watches or requires something, or is a resource's.
	needsCluster bool
}

// load takes a manifest, and reports whether it differs from the last one.
func (a *agreement) load(m Manifest) (changed bool) {
	stored := pack(m.Spec)
	stored.Origin = m.Origin
	a.mu.Lock()
	defer a.mu.Unlock()
	if changed = !stored.Same(a.loaded.InForce); changed {
		a.loaded, a.unsent = loadedSpec{stored, m.Spec.NeedsCluster() || !m.Origin.IsFile()}, true
	}
	return changed
}

func (a *agreement) lastLoaded() loadedSpec {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.loaded
}

func (a *agreement) current() (queue.InForce, manifest.Spec) {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.inForce, a.spec
}

// isSettled reports whether the spec that this broker has loaded is the one in force.
func (a *agreement) isSettled() bool {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.loaded.Same(a.inForce)
}

// settle reports to the store, adopts the spec in force, and offers the loaded one if that
// should win. With holdsBack it offers that only to a queue that it does not run yet.
func (a *agreement) settle(ctx context.Context, loaded loadedSpec, holdsBack bool, reports readReports) error {
	a.mu.Lock()
	unsent, starting := a.unsent && a.loaded.Same(loaded.InForce), a.inForce.Revision == 0
	a.mu.Unlock()
	if w := a.waiting.Load(); w != nil && !w.loaded.Same(loaded.InForce) {
		a.waiting.Store(nil)
	}
	if unsent && loaded.Origin.IsFile() && !holdsBack || starting {
		if err := a.configure(ctx, loaded.Spec, loaded); err != nil {
			return err
		}
		a.markSent(loaded)
	}

	revision, err := a.report(ctx)
	if inForce, _ := a.current(); errors.Is(err, queue.ErrNoQueue) || err == nil && revision != inForce.Revision {
		// Either another broker loaded a later spec, or the store lost this one.
		err = a.configure(ctx, a.held, loaded)
	}
	if err != nil || holdsBack {
		return err
	}
	if w := a.waiting.Load(); w != nil {
		return a.continueWaiting(ctx, *w, loaded)
	}
	inForce, _ := a.current()
	if outranks, err := a.precedence.outranks(ctx, loaded.Spec, inForce, reports); err != nil || !outranks {
		return err
	}
	offer := loaded.Spec
	offer.Replaces = inForce.Revision
	return a.configure(ctx, offer, loaded)
}

// markSent records that the store has heard of a spec, unless another was loaded since.
func (a *agreement) markSent(loaded loadedSpec) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.unsent = !a.loaded.Same(loaded.InForce)
}

// configure offers a spec, and adopts the one that wins. An offer that is deferred goes on
// waiting for as long as loaded is the broker's own spec.
func (a *agreement) configure(ctx context.Context, offer queue.Spec, loaded loadedSpec) error {
	for {
		offer.Cluster = a.claim()
		inForce, err := a.store.Configure(ctx, offer)
		if err != nil {
			return err
		}
		offer.ReplacesCluster, offer.Moves = "", false
		if inForce.Deferred != 0 {
			a.beginWaiting(offer, loaded, inForce)
		}
		spec, unreadable := manifest.ParseSpec(a.name, inForce.Manifest)
		if unreadable != nil || inForce.Same(offer.InForce) && (offer.Revision == 0 || offer.Revision == inForce.Revision) {
			a.held = offer
			if unreadable == nil {
				a.held.Revision = inForce.Revision
			}
			a.adopt(inForce, spec, unreadable)
			a.mu.Lock()
			a.inForce, a.spec = inForce, spec
			a.mu.Unlock()
			a.endWaiting(inForce)
			return nil
		}
		// Offer the winner too, so that it is the one to be restored after data loss.
		a.log.Info("adopting the spec that is in force in the store")
		offer = pack(spec)
		offer.InForce = inForce
	}
}

// pack returns a spec as a store keeps it, without a revision.
func pack(spec manifest.Spec) queue.Spec {
	data, err := json.Marshal(spec)
	if err != nil {
		panic(err) // A spec is plain data.
	}
	return queue.Spec{
		InForce: queue.InForce{Manifest: data}, NeedsFormat2: len(spec.Format2Fields()) > 0,
		Rules: rule.Digest(spec), Policy: spec.Policy(), ResyncPeriod: spec.Resync(),
	}
}
