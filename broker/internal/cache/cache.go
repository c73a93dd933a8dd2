package cache

import (
	"context"
	"time"
)

// cache is one list and watch. This file holds its state, which the pool's lock
// guards; run.go holds the goroutine that talks to the server.
type cache struct {
	pool *pool
	stop context.CancelFunc

	full          bool
	history       *changeLog // nil until the first list is in
	subscriptions []*Subscription
	status        SubscriptionStatus
	interrupt     context.CancelCauseFunc // ends the current watch
	// A short watch is one that CatchUp asked for.
	watchIsShort, nextWatchIsShort bool
}

// name names the cache in logs, as in "pods.v1 in namespace shop, as metadata".
// The caller does not hold the pool's lock.
func (c *cache) name() string {
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	if form := c.pool.scope.Form; form != ForRules {
		return c.pool.scope.String() + ", as " + string(form) + " for workers"
	}
	if c.full {
		return c.pool.scope.String() + ", as JSON"
	}
	return c.pool.scope.String() + ", as metadata"
}

// install takes in a list, and starts a new history from it. A scope whose versions have no order is listed at
// the start of every watch. For such a scope the history continues, and the differences are recorded as
// changes.
func (c *cache) install(ctx context.Context, h *changeLog) {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return
	}
	if !c.full {
		h.keepMetadataOnly()
	}
	p.unordered = p.unordered || !h.plausible()
	switch old := c.history; {
	case old == nil:
		c.history = h
	case p.unordered:
		for _, e := range difference(old.objects, h.objects, c.full) {
			c.record(e)
		}
	default:
		if !p.outdated(old) && before(h.head.version, old.head.version) {
			p.restored()
			h.restores = p.restores
		}
		h.reuse(old)
		for _, s := range c.subscriptions {
			if s.history != old {
				s.keepDeletes(old, old.log)
			}
			if s.phase == starting {
				s.keepDeletes(h, vanished(old, h))
			}
		}
		c.history = h
	}
	c.status.LastHeard = time.Now()
	c.announce()
}

// giveUpFrom tells those who wait for the state at a version that the server
// cannot list it.
func (c *cache) giveUpFrom(version string, err error) {
	c.pool.set.opts.Logger.Info("source cannot resume from its checkpoint", "cache", c.name(), "version", version, "error", err)
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	for _, s := range c.subscriptions {
		if s.from == version {
			s.from = ""
		}
	}
}

// apply takes in a watch event. It never waits for a subscriber.
func (c *cache) apply(ctx context.Context, e event) error {
	p := c.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !c.full {
		e.object = e.object.metadataOnly()
	}
	c.status.LastHeard = time.Now()
	if !c.history.repeats(e) {
		p.checkOrder(c.history, e)
		c.record(e)
		c.announce()
	}
	return nil
}

// record adds an event to the history, and drops the oldest to make room.
func (c *cache) record(e event) {
	h := c.history
	for e.isChange() && h.full(c.pool.set.opts) {
		for _, s := range c.subscriptions {
			s.beforeDrop(h)
		}
		h.dropOldest()
	}
	h.apply(e)
}

// announce wakes the subscribers, ends the replays that have caught up, and moves subscribers to a preferred
// cache if it can.
func (c *cache) announce() {
	for _, s := range c.subscriptions {
		s.rejoin()
		poke(s.wake)
	}
	c.pool.mergeAll()
}

// watching records that the server has accepted a watch.
func (c *cache) watching() {
	c.pool.mu.Lock()
	was := c.status.State
	c.status.State, c.status.Reason, c.status.LastHeard = Watching, "", time.Now()
	if was != Watching {
		c.announce()
	}
	c.pool.mu.Unlock()
	if was == Retrying || was == Refused {
		c.pool.set.opts.Logger.Info("source is watching again", "cache", c.name())
	}
}

// restarting records why a working watch has to start again.
func (c *cache) restarting(err error) {
	c.pool.set.opts.Logger.Info("source is restarting", "cache", c.name(), "error", err)
	c.pool.mu.Lock()
	defer c.pool.mu.Unlock()
	c.status.LastError = err.Error()
	for _, s := range c.subscriptions {
		s.restarts++
	}
	c.announce()
}

// failed records an error. A refusal stands until a watch works: an outage
// says nothing about whether it was lifted.
func (c *cache) failed(state SubscriptionState, reason string, err error) {
	c.pool.mu.Lock()
	was := c.status
	if state == Refused || was.State != Refused {
		c.status.State, c.status.Reason = state, reason
	}
	c.status.LastError = err.Error()
	now := c.status
	if now != was {
		c.announce()
	}
	c.pool.mu.Unlock()
	if now.Reason != was.Reason {
		c.pool.set.opts.Logger.Warn("source is not watching", "cache", c.name(), "state", state, "reason", reason, "error", err)
	}
}
