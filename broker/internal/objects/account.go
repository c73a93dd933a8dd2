package objects

import (
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/refusal"
)

// limits bound the resources that one caller can use on one broker.
type limits struct {
	scopes              int
	indexes, indexBytes int
	// listBytes bounds one list, and sendingBytes all that are being sent. A list shares its
	// objects with the cache, but keeps them alive until its reader has taken it.
	listBytes, sendingBytes int64
}

var defaultLimits = limits{scopes: 512, indexes: 1024, indexBytes: 128 << 20, listBytes: 1 << 30, sendingBytes: 4 << 30}

// account tracks the resources that one caller uses. The service's lock guards it.
type account struct {
	holds map[holdName]*hold
	// sending is the size of the caller's lists that are under way.
	sending int64
}

// account opens a caller's account if need be. The caller holds the lock.
func (s *Service) account(caller string) *account {
	if s.accounts[caller] == nil {
		s.accounts[caller] = &account{holds: map[holdName]*hold{}}
	}
	return s.accounts[caller]
}

// reserve counts a list against its caller until done is called.
func (s *Service) reserve(caller string, bytes int64) (done func(), err error) {
	if bytes > s.limits.listBytes {
		return nil, refusal.New(refusal.ErrExhausted, "the list has %d bytes, and the limit is %d; narrow it, or ask for metadata alone", bytes, s.limits.listBytes)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	a := s.account(caller)
	if a.sending+bytes > s.limits.sendingBytes {
		return nil, refusal.New(refusal.ErrExhausted, "%s has yet to receive %d bytes of other lists, and the limit is %d at once", caller, a.sending, s.limits.sendingBytes)
	}
	a.sending += bytes
	return func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		a.sending -= bytes
	}, nil
}

// viewsOf returns the views that a caller holds.
func (s *Service) viewsOf(caller string) map[viewName]*view {
	s.mu.Lock()
	defer s.mu.Unlock()
	views := map[viewName]*view{}
	for name, h := range s.account(caller).holds {
		views[name.viewName] = h.view
	}
	return views
}

// evictIndexes forgets a caller's least recently used indexes until the rest are within its limits.
func (s *Service) evictIndexes(caller string) {
	type candidate struct {
		view     *view
		name     indexName
		bytes    int
		lastUsed time.Time
	}
	var (
		all   []candidate
		bytes int
	)
	for _, v := range s.viewsOf(caller) {
		v.mu.Lock()
		for name, x := range v.indexes {
			if name.caller == caller {
				all, bytes = append(all, candidate{v, name, x.size(), x.lastUsed}), bytes+x.size()
			}
		}
		v.mu.Unlock()
	}
	slices.SortFunc(all, func(a, b candidate) int { return a.lastUsed.Compare(b.lastUsed) })
	for ; len(all) > s.limits.indexes || bytes > s.limits.indexBytes; all = all[1:] {
		oldest := all[0]
		oldest.view.mu.Lock()
		delete(oldest.view.indexes, oldest.name)
		oldest.view.mu.Unlock()
		bytes -= oldest.bytes
	}
}
