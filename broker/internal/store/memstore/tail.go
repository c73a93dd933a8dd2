package memstore

import (
	"context"

	"github.com/reconq/reconq/broker/internal/queue"
)

// audience holds the listeners that tail a queue, and the activities that the current step has recorded for
// them.
type audience struct {
	// listeners are found by the channel that is closed if the queue is removed.
	listeners map[chan struct{}]queue.Listener
	noted     []queue.Activity
}

func (h *handle) Tail(ctx context.Context, listener queue.Listener) error {
	removed := make(chan struct{})
	q, err := with(h, func(q *state) (*state, error) {
		if q.listeners == nil {
			q.listeners = map[chan struct{}]queue.Listener{}
		}
		q.listeners[removed] = listener
		listener(nil, 0)
		return q, nil
	})
	if err != nil {
		return err
	}
	select {
	case <-removed:
		return queue.ErrNoQueue
	case <-ctx.Done():
	}
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	delete(q.listeners, removed)
	return ctx.Err()
}

// note records an activity with the key's stored record.
func (q *state) note(kind queue.ActivityKind, key, worker string) {
	if len(q.listeners) > 0 {
		q.noteEntry(kind, key, worker, q.records[key])
	}
}

func (q *state) noteEntry(kind queue.ActivityKind, key, worker string, e *entry) {
	if len(q.listeners) == 0 {
		return
	}
	a := queue.Activity{Time: q.now, Kind: kind, Key: key, Worker: worker}
	if e != nil {
		a.Record = e.Record
	}
	q.noted = append(q.noted, a)
}

// publish sends the step's activities to the listeners.
func (a *audience) publish() {
	if len(a.noted) == 0 {
		return
	}
	for _, listener := range a.listeners {
		listener(a.noted, 0)
	}
	a.noted = nil
}

func (a *audience) dismiss() {
	for removed := range a.listeners {
		close(removed)
	}
}
