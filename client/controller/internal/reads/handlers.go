package reads

import (
	"context"
	"slices"
	"sync/atomic"

	"k8s.io/apimachinery/pkg/runtime/schema"
)

// Handlers are the event handlers of one controller. Their reads of a kind that the controller does
// not watch go to the API server, because nothing raises the floor of such a kind.
//
// Say that a Gateway, which nobody watches, is edited to refer to a Secret, and a run on another
// replica sees that. When the Secret changes, a broker that is behind would show its handler the
// old Gateway, and the run's key would be lost.
type Handlers struct {
	*Remote
	// watched does not change after the first call.
	watched []schema.GroupKind
	calls   atomic.Int64
}

type handlersKey struct{}

// NewHandlers returns the Handlers of a controller that watches nothing yet.
func (r *Remote) NewHandlers() *Handlers {
	h := &Handlers{Remote: r}
	r.handlers.Store(h, nil)
	return h
}

// Watch adds a kind that the controller watches, and returns the context for that watch's handler.
func (h *Handlers) Watch(ctx context.Context, k schema.GroupKind) context.Context {
	h.watched = append(h.watched, k)
	return context.WithValue(ctx, handlersKey{}, h)
}

// BeginCall marks a handler as running until end is called.
func (h *Handlers) BeginCall() (end func()) {
	h.calls.Add(1)
	return func() { h.calls.Add(-1) }
}

func (h *Handlers) runWithout(k schema.GroupKind) bool {
	return h.calls.Load() > 0 && !slices.Contains(h.watched, k)
}

// unwatched reports whether a read outside a run may come from a handler whose controller does not
// watch the kind. A read with a context such as context.TODO() may come from any that is running.
func (r *Remote) unwatched(ctx context.Context, k schema.GroupKind) bool {
	if h, ok := ctx.Value(handlersKey{}).(*Handlers); ok {
		return h.runWithout(k)
	}
	for h := range r.handlers.Range {
		if h.(*Handlers).runWithout(k) {
			return true
		}
	}
	return false
}
