package objects

import (
	"context"
	"maps"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/refusal"
)

const (
	// unusedFor is how long a scope or an index is kept after its last read.
	unusedFor     = 10 * time.Minute
	sweepInterval = 10 * time.Second
)

// ReadCaller is the caller of a read. See broker.Caller.
type ReadCaller interface {
	Name() string
	MayRead(ctx context.Context, group, resource, namespace string) error
}

// SharedQueue is what a read needs to know of a queue that shares objects.
type SharedQueue struct {
	Name   string
	Caches *cache.Set
	// For is nil if the queue's spec has none.
	For *manifest.For
}

// Service serves the reads of all of a broker's queues. It is safe for concurrent use.
type Service struct {
	limits  limits
	kinds   kinds
	running sync.WaitGroup

	// mu guards the rest, with the accounts and holds. It is not held while a view's lock is taken.
	mu       sync.Mutex
	views    map[viewName]*view
	accounts map[string]*account
	counts   map[ReadOutcome]uint64
	stopped  bool
}

type viewName struct {
	caches *cache.Set
	scope  cache.Scope
}

// holdName is a view as one queue's workers read it.
type holdName struct {
	queue string
	viewName
}

// hold keeps a view going for one caller and queue.
type hold struct {
	view                 *view
	lastUsed             time.Time
	answered, unanswered uint64
}

// New returns a service that holds nothing. Run must follow.
func New() *Service {
	return &Service{
		limits: defaultLimits, kinds: kinds{found: map[kindName]foundKind{}},
		views: map[viewName]*view{}, accounts: map[string]*account{}, counts: map[ReadOutcome]uint64{},
	}
}

// Run periodically frees unused views and indexes, and frees everything when ctx ends. sharedBy returns
// the caches that a queue shares now, or nil.
func (s *Service) Run(ctx context.Context, sharedBy func(queue string) *cache.Set) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case now := <-ticker.C:
			s.sweep(now, sharedBy)
		case <-ctx.Done():
			s.mu.Lock()
			s.stopped = true
			s.release(func(holdName, *hold) bool { return true })
			s.mu.Unlock()
			s.running.Wait()
			return
		}
	}
}

func (s *Service) sweep(now time.Time, sharedBy func(queue string) *cache.Set) {
	unused := func(lastUsed time.Time) bool { return now.Sub(lastUsed) >= unusedFor }
	s.mu.Lock()
	s.release(func(name holdName, h *hold) bool { return unused(h.lastUsed) || sharedBy(name.queue) != name.caches })
	maps.DeleteFunc(s.counts, func(o ReadOutcome, _ uint64) bool { return sharedBy(o.Queue) == nil })
	views := maps.Clone(s.views)
	s.mu.Unlock()
	for _, v := range views {
		v.mu.Lock()
		maps.DeleteFunc(v.indexes, func(_ indexName, x *rememberedIndex) bool { return unused(x.lastUsed) })
		v.mu.Unlock()
	}
}

// release ends some holds, and the views that have no other. The caller holds the lock.
func (s *Service) release(ends func(holdName, *hold) bool) {
	for caller, a := range s.accounts {
		for name, h := range a.holds {
			if !ends(name, h) {
				continue
			}
			delete(a.holds, name)
			if h.view.holds--; h.view.holds == 0 {
				h.view.stop()
				delete(s.views, name.viewName)
			}
		}
		if len(a.holds) == 0 && a.sending == 0 {
			delete(s.accounts, caller)
		}
	}
}

// hold notes that a caller reads a scope, and starts to follow that if nobody does yet.
func (s *Service) hold(q SharedQueue, caller string, scope cache.Scope) (*hold, error) {
	name := holdName{q.Name, viewName{q.Caches, scope}}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.stopped {
		return nil, refusal.New(refusal.ErrUnavailable, "the broker is stopping")
	}
	a := s.account(caller)
	h := a.holds[name]
	if h == nil {
		if len(a.holds) >= s.limits.scopes {
			return nil, refusal.New(refusal.ErrExhausted, "the broker holds %d scopes for %s, which is the limit, so it will not watch %s; "+
				"a scope is dropped %v after its last read", s.limits.scopes, caller, scope, unusedFor)
		}
		if s.views[name.viewName] == nil {
			s.views[name.viewName] = startView(q.Caches, scope, &s.running)
		}
		h = &hold{view: s.views[name.viewName]}
		h.view.holds++
		a.holds[name] = h
	}
	h.lastUsed = time.Now()
	return h, nil
}
