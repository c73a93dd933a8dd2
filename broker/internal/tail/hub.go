// Package tail shares a queue's activities among the clients that follow the queue on one broker. They
// share one subscription to the store, and a slow client cannot delay the others.
package tail

import (
	"context"
	"sync"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// Subscriptions holds one subscription for each queue that has readers. The zero value is ready to use.
type Subscriptions struct {
	mu      sync.Mutex
	byQueue map[string]*subscription
	running sync.WaitGroup
}

// subscription lasts while it has readers.
type subscription struct {
	// life ends when the subscription does. Its cause is the error that readers get.
	life context.Context
	end  context.CancelCauseFunc
	// listening is closed once the store has started to deliver activities.
	listening chan struct{}

	mu      sync.Mutex
	readers map[*ActivityReader]struct{}
}

// Join returns a reader of the activities whose keys pass wants. The caller must close it. Join does no I/O.
func (h *Subscriptions) Join(name string, q store.Inspection, wants func(key string) bool) *ActivityReader {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := h.byQueue[name]
	if s == nil || s.life.Err() != nil {
		s = h.subscribe(name, q)
	}
	r := &ActivityReader{hub: h, from: s, wants: wants, news: make(chan struct{}, 1)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.readers[r] = struct{}{}
	return r
}

func (h *Subscriptions) subscribe(name string, q store.Inspection) *subscription {
	s := &subscription{listening: make(chan struct{}), readers: map[*ActivityReader]struct{}{}}
	s.life, s.end = context.WithCancelCause(context.Background())
	if h.byQueue == nil {
		h.byQueue = map[string]*subscription{}
	}
	h.byQueue[name] = s
	listens := sync.OnceFunc(func() { close(s.listening) })
	h.running.Go(func() {
		s.end(q.Tail(s.life, func(activities []queue.Activity, lost uint64) {
			listens()
			s.mu.Lock()
			defer s.mu.Unlock()
			for r := range s.readers {
				r.add(activities, lost)
			}
		}))
		h.mu.Lock()
		defer h.mu.Unlock()
		if h.byQueue[name] == s {
			delete(h.byQueue, name)
		}
	})
	return s
}

func (h *Subscriptions) leave(r *ActivityReader) {
	h.mu.Lock()
	defer h.mu.Unlock()
	s := r.from
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.readers, r); len(s.readers) == 0 {
		s.end(nil)
	}
}

// End ends a queue's subscription. Its current readers get cause as their error.
func (h *Subscriptions) End(name string, cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if s := h.byQueue[name]; s != nil {
		s.end(cause)
	}
}

// EndAll is End for every queue.
func (h *Subscriptions) EndAll(cause error) {
	h.mu.Lock()
	defer h.mu.Unlock()
	for _, s := range h.byQueue {
		s.end(cause)
	}
}

// Wait returns once the subscriptions have ended. No Join may follow.
func (h *Subscriptions) Wait() { h.running.Wait() }
