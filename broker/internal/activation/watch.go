package activation

import (
	"errors"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/rule"
)

// InputSource is a kind in one namespace or all, as the queue reads it.
type InputSource interface {
	Status() cache.SubscriptionStatus
	// Listed reports whether its objects are in the indexes.
	Listed() bool
	// Started reports whether the store has, at some time, had everything up to its list.
	Started() bool
}

// InputUse is one watch's use of a kind.
type InputUse struct {
	*rule.Input
	Kind  *Kind
	Watch *WatchUse
	// Sources bring its objects. Whoever reads them sets this once the kind is found.
	Sources []InputSource
}

// obstacle ignores a via kind that is not served, whether discovery or a source says so.
func (in *InputUse) obstacle() Status {
	o := in.Kind.obstacle()
	for i := 0; o == Active && i < len(in.Sources); i++ {
		o = cacheObstacle(in.Sources[i].Status(), in.Sources[i].Started())
	}
	if in.Via && o.Reason == cache.ReasonNotServed {
		return Active
	}
	return o
}

// WatchUse is the `for` kind or an entry of spec.watches.
type WatchUse struct {
	// Inputs are its own kind and then its via kinds.
	Inputs []*InputUse
	// Counts are kept by whoever maps its changes.
	Counts Counts
}

// Counts is what a watch has seen on one broker.
type Counts struct {
	Events, Dropped, Errors uint64
	LastError               string
}

// Fail counts an expression's error, if there is one.
func (c *Counts) Fail(err error) {
	if err != nil {
		listed, _ := errors.AsType[rule.ListError](err)
		c.Errors += uint64(max(listed.Objects, 1))
		c.LastError = err.Error()
	}
}

func (w *WatchUse) own() *InputUse { return w.Inputs[0] }

// Name returns the watch's name in the manifest.
func (w *WatchUse) Name() string { return w.own().Input.Watch }

// obstacle returns why the watch is pending, or Active. It prefers a refusal by the cluster to a missing
// answer.
func (w *WatchUse) obstacle() (found Status) {
	for _, in := range w.Inputs {
		if o := in.obstacle(); o != Active && (found == Active || found == stillListing || (o.definite() && !found.definite())) {
			found = o
		}
	}
	return found
}

// WatchState says whether a watch is following the cluster.
type WatchState uint8

// The states of a watch.
const (
	WatchActive WatchState = iota
	// WatchRetrying is a watch that has worked, and whose API server is away.
	WatchRetrying
	WatchPending
)

// WatchDescription is a watch at one moment.
type WatchDescription struct {
	// Input is the watch's own.
	Input  *rule.Input
	State  WatchState
	Reason string
	// Objects is how many of its own kind the broker holds.
	Objects int
	Counts
}

// Describe returns the watch as it is now.
func (w *WatchUse) Describe() WatchDescription {
	d := WatchDescription{Input: w.own().Input, Counts: w.Counts}
	for _, in := range w.Inputs {
		for _, s := range in.Sources {
			status := s.Status()
			if in == w.own() {
				d.Objects += status.Objects
			}
			if status.State == cache.Retrying {
				d.State, d.Reason = WatchRetrying, status.Reason
			}
		}
	}
	if o := w.obstacle(); o != Active {
		d.State, d.Reason = WatchPending, o.Reason
		if o != stillListing {
			d.LastError = o.Message
		}
	}
	return d
}
