package serving

import (
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
)

// waitRounding keeps the reason for a wait, and so a resource's status, from changing each second.
const waitRounding = 10 * time.Second

// waitingSpec is a spec that would be in force, but needs format 2 while brokers that know
// only format 1 may still serve the queue.
type waitingSpec struct {
	// offer has the revision that the store gave it, and spec is its manifest.
	offer queue.Spec
	spec  manifest.Spec
	// loaded was the broker's own spec when the wait began. To load another ends the wait.
	loaded queue.InForce
	left   time.Duration
}

func (w *waitingSpec) why() string { return WhyWaiting(w.spec, w.left) }

// WhyWaiting explains that a spec which needs format 2 is not in force, given the wait that is left.
func WhyWaiting(spec manifest.Spec, left time.Duration) string {
	left = max(waitRounding, (left + waitRounding - 1).Truncate(waitRounding))
	return fmt.Sprintf("the new spec uses %s and so needs format 2 of the store, but a broker of an older release has served the queue lately. "+
		"The previous spec stays in force; the new one takes over by itself in about %.0fs, if no such broker is still running",
		strings.Join(spec.Format2Fields(), " and "), left.Seconds())
}

// SpecWaiting says why this broker's spec is not in force yet, if it waits for format 2.
func (q *Instance) SpecWaiting() string {
	if w := q.agreement.waiting.Load(); w != nil {
		return w.why()
	}
	return ""
}

// beginWaiting keeps an offer that the store has deferred.
func (a *agreement) beginWaiting(offer queue.Spec, loaded loadedSpec, answer queue.InForce) {
	offer.Revision = answer.Deferred
	spec, _ := manifest.ParseSpec(a.name, offer.Manifest) // A broker offers only what it has packed.
	w := &waitingSpec{offer, spec, loaded.InForce, answer.Wait}
	if before := a.waiting.Swap(w); before == nil || !before.offer.Same(offer.InForce) {
		a.log.Warn("the spec waits for older brokers to leave", "reason", w.why())
	}
}

// continueWaiting offers the waiting spec again once the store says that the wait is over.
func (a *agreement) continueWaiting(ctx context.Context, w waitingSpec, loaded loadedSpec) error {
	stored, err := a.store.Spec(ctx)
	if err != nil {
		return err
	}
	if w.left = stored.Wait; w.left == 0 {
		return a.configure(ctx, w.offer, loaded)
	}
	a.waiting.Store(&w)
	return nil
}

// endWaiting drops the waiting spec if it is the one in force, or older than that.
func (a *agreement) endWaiting(inForce queue.InForce) {
	switch w := a.waiting.Load(); {
	case w == nil:
	case inForce.Same(w.offer.InForce):
		a.log.Info("the queue has moved to format 2, and the spec that waited is in force")
		a.waiting.Store(nil)
	case inForce.Revision >= w.offer.Revision:
		a.waiting.Store(nil)
	}
}
