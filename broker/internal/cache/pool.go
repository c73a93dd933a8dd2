package cache

import (
	"context"
	"slices"
	"sync"

	"github.com/reconq/reconq/broker/internal/cluster"
)

// pool holds the caches of one scope, and decides which serves each subscription.
// There is usually one. A cache of metadata runs beside one of JSON only until its
// subscribers can move over.
type pool struct {
	set     *Set
	scope   Scope
	holders int // guarded by set.mu

	// mu guards the rest, and also the caches, their histories and the subscriptions.
	// Nothing waits while holding it.
	mu     sync.Mutex
	caches []*cache // oldest first
	// unordered is set for good once the scope's versions have proved to have no order.
	unordered bool
	// restores counts the times that the server's version went back.
	restores int
}

// join gives a new subscription a cache, and starts one if it must.
func (p *pool) join(s *Subscription) {
	for _, c := range p.caches {
		if (c.full || !s.full) && (s.cache == nil || s.cache.history == nil && c.history != nil) {
			s.cache = c
		}
	}
	if s.cache == nil {
		s.cache = p.startCache(s.full, s.from)
	}
	if h := s.cache.history; h != nil && !p.outdated(h) {
		s.joinedAt = h.head
	}
	s.cache.subscriptions = append(s.cache.subscriptions, s)
	poke(s.wake)
}

// merge moves a subscription to a preferred cache, if it misses nothing by that.
// The preference is a strict order, so subscriptions gather and stay.
func (p *pool) merge(s *Subscription) {
	older := true
	for _, c := range p.caches {
		if c == s.cache {
			older = false
			continue
		}
		preferred := c.full && !s.cache.full || c.full == s.cache.full && older
		if preferred && c.status.State == Watching && !p.outdated(c.history) && s.canEnter(c.history) {
			p.leave(s)
			s.cache, c.subscriptions = c, append(c.subscriptions, s)
			s.enter(s.at)
			poke(s.wake)
			return
		}
	}
}

// mergeAll tries merge for every subscription. It is called when a cache has advanced, and so may suit more of
// them.
func (p *pool) mergeAll() {
	if len(p.caches) == 1 {
		return
	}
	var all []*Subscription
	for _, c := range p.caches {
		all = append(all, c.subscriptions...)
	}
	for _, s := range all {
		p.merge(s)
	}
}

// leave takes a subscription off its cache, which then keeps only what the rest need.
func (p *pool) leave(s *Subscription) {
	c := s.cache
	c.subscriptions = slices.DeleteFunc(c.subscriptions, func(other *Subscription) bool { return other == s })
	switch {
	case len(c.subscriptions) == 0:
		c.stop()
		p.caches = slices.DeleteFunc(p.caches, func(other *cache) bool { return other == c })
		p.set.running.Add(-1)
	case c.full && !slices.ContainsFunc(c.subscriptions, func(other *Subscription) bool { return other.full }):
		c.full = false
		if c.history != nil {
			c.history.keepMetadataOnly()
		}
	}
}

// startCache starts a cache whose first list is at the version from, if that can be had.
func (p *pool) startCache(full bool, from string) *cache {
	if p.unordered || !ordered(from) {
		from = ""
	}
	ctx, stop := context.WithCancel(p.set.ctx)
	c := &cache{pool: p, stop: stop, full: full, status: SubscriptionStatus{State: Syncing}, interrupt: func(error) {}}
	p.caches = append(p.caches, c)
	p.set.running.Add(1)
	if !p.set.start(func() { c.run(ctx, from) }) {
		c.status = SubscriptionStatus{State: Retrying, Reason: ReasonUnreachable, LastError: cluster.ErrClosed.Error()}
	}
	return c
}

// checkOrder looks for a change whose version goes back, which shows that an
// aggregated API counts versions for each object. Kubernetes' own groups never do.
func (p *pool) checkOrder(h *changeLog, e event) {
	if e.isChange() && before(e.object.Version, h.head.version) && !cluster.BuiltIn(p.scope.Resource.GVK.Group) {
		p.unordered = true
	}
}

// restored records that the server went back in time, and makes every cache list again.
func (p *pool) restored() {
	p.restores++
	for _, c := range p.caches {
		c.interrupt(errWentBack)
	}
}

// outdated reports whether a history is from before a restore. Its versions may
// then be given out again, for other changes.
func (p *pool) outdated(h *changeLog) bool { return !p.unordered && h.restores != p.restores }
