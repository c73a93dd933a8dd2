// Package hints passes a store's wake-up hints to those who wait on a queue.
package hints

import (
	"sync"
)

// Broadcaster fans hints out by queue name. The zero Broadcaster is ready to use.
type Broadcaster struct {
	mu   sync.RWMutex
	subs map[string]map[chan<- struct{}]struct{}
}

// Subscribe implements store.Store.
func (h *Broadcaster) Subscribe(name string, wake chan<- struct{}) (cancel func()) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.subs == nil {
		h.subs = map[string]map[chan<- struct{}]struct{}{}
	}
	if h.subs[name] == nil {
		h.subs[name] = map[chan<- struct{}]struct{}{}
	}
	h.subs[name][wake] = struct{}{}
	return func() {
		h.mu.Lock()
		defer h.mu.Unlock()
		delete(h.subs[name], wake)
		if len(h.subs[name]) == 0 {
			delete(h.subs, name)
		}
	}
}

// Send pokes a queue's subscribers. It never blocks.
func (h *Broadcaster) Send(name string) {
	h.mu.RLock()
	defer h.mu.RUnlock()
	poke(h.subs[name])
}

// SendAll pokes the subscribers of every queue.
func (h *Broadcaster) SendAll() {
	h.mu.RLock()
	defer h.mu.RUnlock()
	for _, subs := range h.subs {
		poke(subs)
	}
}

func poke(subs map[chan<- struct{}]struct{}) {
	for wake := range subs {
		select {
		case wake <- struct{}{}:
		default:
		}
	}
}
