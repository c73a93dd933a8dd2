// Package activation follows the kinds and the required objects that a queue depends on,
// and says whether the queue is active or why it is pending. It stores no keys, and reads no clock.
package activation

import (
	"fmt"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/rule"
)

// optionalPatience is how long a starting queue waits for an optional watch that has had no answer yet. The
// watch's first list causes a resync, and waiting lets that merge with the queue's first resync.
const optionalPatience = 5 * time.Second

// KindFinder finds kinds in a cluster, and subscribes to their objects. No method waits for the API server.
type KindFinder interface {
	Discover(gvk schema.GroupVersionKind) KindSearch
	Subscribe(scope cache.Scope, o cache.SubscribeOptions) cache.Reader
}

// KindSearch is the search for a kind, as in [cluster.Discovery].
type KindSearch interface {
	Answer() (cluster.Resource, error)
	Close()
}

// Activation is what one queue needs of one cluster. It belongs to one goroutine.
type Activation struct {
	Kinds []*Kind
	// Watches start with that of the `for` kind, if there is one.
	Watches []*WatchUse
	// Served has the kinds that are served now.
	Served rule.Served

	inputs       map[*rule.Input]*InputUse
	requirements []*requirement
	// patientUntil is when the queue stops waiting for optional watches.
	patientUntil time.Time
	status       Status
	wasActive    bool
}

// New returns the needs of a queue that starts now. None of its kinds is served yet.
func New(now time.Time, rules *rule.Rules, requires []manifest.Requirement) (*Activation, error) {
	a := &Activation{Served: rule.Served{}, inputs: map[*rule.Input]*InputUse{}, patientUntil: now.Add(optionalPatience), status: Starting}
	for _, rules := range rules.Inputs() {
		if !rules.Via {
			a.Watches = append(a.Watches, &WatchUse{})
		}
		in := &InputUse{Input: rules, Kind: a.kindOf(rules.GVK), Watch: a.Watches[len(a.Watches)-1]}
		a.inputs[rules], in.Kind.Inputs, in.Watch.Inputs = in, append(in.Kind.Inputs, in), append(in.Watch.Inputs, in)
	}
	for _, needed := range requires {
		r, err := newRequirement(needed, a.kindOf(needed.GroupVersionKind()))
		if err != nil {
			return nil, err
		}
		r.kind.requirements, a.requirements = append(r.kind.requirements, r), append(a.requirements, r)
	}
	return a, nil
}

func (a *Activation) kindOf(gvk schema.GroupVersionKind) *Kind {
	if i := slices.IndexFunc(a.Kinds, func(k *Kind) bool { return k.gvk == gvk }); i >= 0 {
		return a.Kinds[i]
	}
	a.Kinds = append(a.Kinds, &Kind{gvk: gvk, served: a.Served, err: cluster.ErrUnanswered})
	return a.Kinds[len(a.Kinds)-1]
}

// For returns the input of the `for` kind, or nil.
func (a *Activation) For() *InputUse {
	if len(a.Watches) == 0 || !a.Watches[0].own().For {
		return nil
	}
	return a.Watches[0].own()
}

// Input returns the state of one of the rules' inputs.
func (a *Activation) Input(in *rule.Input) *InputUse { return a.inputs[in] }

// Close ends the searches for kinds, and the watches of required objects.
func (a *Activation) Close() {
	for _, k := range a.Kinds {
		k.close()
	}
}

// Assess works out the state of the queue.
func (a *Activation) Assess(now time.Time) Status {
	status := Active
	hold := func(obstacle Status) {
		// An active queue becomes pending only when the cluster definitely refuses something. An outage does
		// not stop it, and neither does the first list of a via kind that has appeared.
		if a.status == Active && !obstacle.definite() {
			return
		}
		if status == Active || (status.Reason == Starting.Reason && obstacle.Reason != Starting.Reason) {
			status = obstacle
		}
	}
	for _, w := range a.Watches {
		if o := w.obstacle(); o != Active && (!w.own().Optional || (a.awaits(now, w, o) && !a.wasActive)) {
			hold(Status{o.Reason, fmt.Sprintf("watch %q: %s", w.Name(), o.Message)})
		}
	}
	for _, r := range a.requirements {
		if o := r.obstacle(); o != Active {
			hold(o)
		}
	}
	a.status, a.wasActive = status, a.wasActive || status == Active
	return status
}

// awaits reports whether a watch's obstacle is only a first list that the queue should wait for.
func (a *Activation) awaits(now time.Time, w *WatchUse, obstacle Status) bool {
	return obstacle == stillListing && (!w.own().Optional || now.Before(a.patientUntil))
}

// AwaitsIndex reports whether mapping has to wait for an input's first list. For a required input, the queue is
// pending meanwhile. An optional input is awaited for at most optionalPatience. After that, mapping goes on
// without it, and its first list causes a resync to make up for that.
func (a *Activation) AwaitsIndex(now time.Time, in *InputUse) bool {
	unlisted := !in.Kind.Served() || slices.ContainsFunc(in.Sources, func(s InputSource) bool { return !s.Listed() })
	if in.Optional {
		return unlisted && in.obstacle() == stillListing && now.Before(a.patientUntil)
	}
	return unlisted && !in.Kind.Missing()
}

// CanResync reports whether the objects to resync are known, and every other watch has either caught up or
// cannot. A watch that caught up later would restart the resync.
func (a *Activation) CanResync(now time.Time) bool {
	return !slices.ContainsFunc(a.Watches, func(w *WatchUse) bool {
		o := w.obstacle()
		return o != Active && (w.own().For || a.awaits(now, w, o) || (a.For() == nil && !w.own().Optional))
	})
}
