package cache

import (
	"context"
	"errors"
	"math/rand/v2"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/cluster"
)

const (
	// steadyAfter is how long a watch must last to count as having worked. Shorter
	// ones are paced like failures, so that no answer can cause a hot loop.
	steadyAfter = 900 * time.Millisecond
	// quietLosses is how often in a row the history may be lost before that shows as a failure.
	quietLosses = 4
	// shortestWatch is the least that gets a bookmark.
	shortestWatch = 3 * time.Second
)

// attemptState is the state that the goroutine of a cache keeps between attempts to list and watch.
type attemptState struct {
	needList bool
	// from is the version of the first list. It is empty for a consistent one.
	from string
	// silentLists counts lists in a row that met silence. Each earns the next
	// more time, in case the server is only slow.
	silentLists int
	// working is set while the last attempt ended without an error.
	working bool
	// failures counts the attempts since the last steady watch, and losses those
	// among them that lost the history.
	failures, losses int
	// watches counts up from a random number, so that caches probe at different times.
	watches int
}

func (c *cache) run(ctx context.Context, from string) {
	tries := attemptState{needList: true, from: from, watches: rand.N(1 << 16)}
	for {
		opened, err := c.attempt(ctx, &tries)
		if ctx.Err() != nil {
			return
		}
		if errors.Is(err, errCatchingUp) {
			continue
		}
		tries.working = err == nil
		tries.failures++
		if !opened.IsZero() && time.Since(opened) >= steadyAfter {
			tries.failures, tries.losses = 0, 0
		}
		if err != nil {
			c.report(&tries, !opened.IsZero(), err)
		}
		if !sleep(ctx, cluster.RetryDelay(tries.failures, err)) {
			return
		}
	}
}

func (c *cache) report(tries *attemptState, wasWatching bool, err error) {
	if historyLost(err) {
		if !tries.needList {
			c.restarting(err)
		}
		// The server is answering, so an outage before this earns no delay.
		tries.needList, tries.failures = true, tries.losses
		if tries.losses++; tries.losses <= quietLosses {
			return
		}
	} else if wasWatching {
		c.restarting(err)
	}
	state, reason := classify(c.pool.scope, err)
	// Proxies cut long requests all the time. That is no outage unless the next try fails too.
	if wasWatching && tries.failures == 0 && reason == ReasonUnreachable {
		return
	}
	c.failed(state, reason, err)
}

// retrying shows a failure after which one request is sent again.
func (c *cache) retrying(err error) {
	state, reason := classify(c.pool.scope, err)
	c.failed(state, reason, err)
}

// attempt lists if need be, and then runs one watch. It returns the time at
// which that watch was accepted, if it was.
func (c *cache) attempt(ctx context.Context, tries *attemptState) (opened time.Time, err error) {
	switch {
	case tries.needList:
		err = c.list(ctx, tries)
	case !tries.working:
		// After a failure this may be another server, or other rights.
		_, err = c.pool.probe(ctx, c.retrying)
	}
	if err != nil {
		return time.Time{}, err
	}
	return c.watch(ctx, tries)
}

func (c *cache) list(ctx context.Context, tries *attemptState) (err error) {
	p := c.pool
	p.mu.Lock()
	request := listRequest{full: c.full, exactly: tries.from, retrying: c.retrying}
	p.mu.Unlock()
	request.patience = p.set.cluster.Patience() << min(tries.silentLists, 2)

	var h *changeLog
	if tries.from != "" {
		if h, err = p.listExactly(ctx, request); cannotListExactly(err) {
			c.giveUpFrom(tries.from, err)
			tries.from, request.exactly = "", ""
		}
	}
	if tries.from == "" {
		h, err = p.list(ctx, request)
	}
	if errors.Is(err, cluster.ErrSilent) {
		tries.silentLists++
	}
	if err != nil {
		return err
	}
	c.install(ctx, h)
	tries.needList, tries.from, tries.silentLists = false, "", 0
	return context.Cause(ctx)
}

// watch runs one watch from the history's end.
func (c *cache) watch(ctx context.Context, tries *attemptState) (opened time.Time, err error) {
	p := c.pool
	var wg sync.WaitGroup
	defer wg.Wait()
	ctx, interrupt := context.WithCancelCause(ctx)
	defer interrupt(nil)

	p.mu.Lock()
	short := c.nextWatchIsShort
	c.interrupt, c.watchIsShort, c.nextWatchIsShort = interrupt, short, false
	h, full, unordered, outdated := c.history, c.full, p.unordered, p.outdated(c.history)
	p.mu.Unlock()
	if outdated {
		return opened, errWentBack
	}
	request := watchRequest{full: full, length: p.set.watchLength(), handle: func(e event) error { return c.apply(ctx, e) }}
	if short {
		request.length = shortestWatch
	} else if !tries.working && request.length > max(p.set.opts.WatchTimeout, shortestWatch) {
		// Many caches that start together should not go on reopening together.
		request.length = (shortestWatch + rand.N(request.length-shortestWatch)).Round(time.Second)
	}
	request.opened = func() error {
		// Without an order there is no version to resume from. A list made while the
		// watch is already open has all that happened before, so nothing falls between.
		if unordered {
			if err := c.list(ctx, tries); err != nil {
				return err
			}
		}
		opened = time.Now()
		c.watching()
		return nil
	}
	if unordered {
		err = p.stream(ctx, request, "")
		return opened, err
	}
	if tries.watches++; tries.working && tries.watches%p.set.watchesPerProbe() == 0 {
		wg.Go(func() { c.refresh(ctx, interrupt) })
	}
	err = p.watch(ctx, h, request)
	return opened, err
}

// refresh probes the server while a watch runs, so that no event waits for the probe. To answer, the server
// brings its watch cache up to etcd's version, and the watch's next bookmark carries that version. This keeps a
// quiet resource's position ahead of compaction. The answer also reveals a restored etcd, and a withdrawn right
// to list.
func (c *cache) refresh(ctx context.Context, interrupt context.CancelCauseFunc) {
	_, err := c.pool.probe(ctx, func(error) {})
	if err == nil {
		return
	}
	if state, _ := classify(c.pool.scope, err); state == Refused {
		interrupt(err)
	}
}

func sleep(ctx context.Context, d time.Duration) bool {
	if d <= 0 {
		// Go 1.26's race detector can crash on a timer that is due at once in a synctest bubble.
		return ctx.Err() == nil
	}
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return true
	case <-ctx.Done():
		return false
	}
}
