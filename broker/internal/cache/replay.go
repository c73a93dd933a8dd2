package cache

import (
	"context"
	"time"

	"github.com/reconq/reconq/broker/internal/cluster"
)

// maxReplayFailures is how many attempts in a row a replay may fail while the cache's
// own watch works. During an outage it keeps trying.
const maxReplayFailures = 5

type replayState int

const (
	// replayIdle means that the subscriber has not come to read yet.
	replayIdle replayState = iota
	replayRunning
	// replayFailed means that the server will not give the rest of the history.
	replayFailed
)

// replay fetches, for one subscriber, changes that are older than its cache's log.
// Unlike a cache it waits for its reader. The pool's lock guards it.
type replay struct {
	subscription *Subscription
	state        replayState
	stop         context.CancelFunc
	// room is poked when the subscriber has read something.
	room chan struct{}
	// history is nil until the state at the subscription's from has been listed.
	history *changeLog
}

func newReplay(s *Subscription, h *changeLog) *replay {
	return &replay{subscription: s, history: h, stop: func() {}, room: make(chan struct{}, 1)}
}

// start begins to fetch, unless that has happened before.
func (r *replay) start() {
	if r.state != replayIdle {
		return
	}
	set, from := r.subscription.pool.set, r.subscription.from
	ctx, stop := context.WithCancel(set.ctx)
	r.state, r.stop = replayRunning, stop
	set.start(func() { r.run(ctx, from) })
}

func (r *replay) run(ctx context.Context, from string) {
	s := r.subscription
	p := s.pool
	for short, failures := 0, 0; ; {
		began := time.Now()
		err := r.attempt(ctx, from)
		if ctx.Err() != nil {
			return
		}
		if short++; time.Since(began) >= steadyAfter {
			short = 0
		}

		p.mu.Lock()
		if err == nil || s.cache.status.State != Watching {
			failures = 0
		} else {
			failures++
		}
		failed := cannotListExactly(err) || failures >= maxReplayFailures || !s.replaying()
		if failed {
			r.state = replayFailed
			poke(s.wake)
		}
		p.mu.Unlock()
		if failed {
			p.set.opts.Logger.Info("source cannot replay its history", "source", p.scope.String(), "error", err)
			return
		}
		if !sleep(ctx, cluster.RetryDelay(short, err)) {
			return
		}
	}
}

// attempt lists if need be, and then runs one watch.
func (r *replay) attempt(ctx context.Context, from string) error {
	s := r.subscription
	p := s.pool
	if r.history == nil { // Only this goroutine sets it.
		h, err := p.listExactly(ctx, listRequest{full: s.full, exactly: from, patience: p.set.cluster.Patience(), retrying: func(error) {}})
		if err != nil {
			return err
		}
		p.mu.Lock()
		h.reuse(s.cache.history)
		r.history = h
		p.mu.Unlock()
		poke(s.wake)
	}
	return p.watch(ctx, r.history, watchRequest{
		full: s.full, length: p.set.opts.WatchTimeout,
		opened: func() error { return nil },
		handle: func(e event) error { return r.apply(ctx, e) },
	})
}

// apply records an event. It waits while the log is full of unread changes.
func (r *replay) apply(ctx context.Context, e event) error {
	s, h := r.subscription, r.history
	p := s.pool
	p.mu.Lock()
	defer p.mu.Unlock()
	for ctx.Err() == nil && e.isChange() && h.full(p.set.opts) {
		if s.history == h && s.cursor > h.first {
			h.dropOldest()
			continue
		}
		p.mu.Unlock()
		select {
		case <-r.room:
		case <-ctx.Done():
		}
		p.mu.Lock()
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	if !h.repeats(e) {
		p.checkOrder(h, e)
		h.apply(e)
		poke(s.wake)
	}
	return nil
}
