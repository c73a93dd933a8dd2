package cache

import (
	"context"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// quiet is the kind of event that stands in for a bookmark where the server sends none.
const quiet watch.EventType = "QUIET"

// watchRequest says how to watch a scope, and whom to tell.
type watchRequest struct {
	full   bool
	length time.Duration
	// opened is called once the server accepts, before any event is handled.
	opened func() error
	handle func(event) error
}

// watch runs one watch that continues a history. It returns nil if the next watch
// can follow at once.
func (p *pool) watch(ctx context.Context, h *changeLog, w watchRequest) error {
	p.mu.Lock()
	confirmed, head := h.confirmed, h.head.version
	p.mu.Unlock()
	if p.scope.getsBookmarks() {
		return p.stream(ctx, w, confirmed)
	}

	// Asking from the confirmed version, for as long as the server has it, brings
	// even a change that an earlier watch was too slow to deliver.
	err := p.streamWithoutBookmarks(ctx, w, confirmed)
	if !isCompacted(err) {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if !before(h.confirmed, head) {
		return err
	}
	h.confirmed = head
	return nil
}

// streamWithoutBookmarks keeps a quiet scope's position ahead of compaction. It reads
// the server's version when three quarters of the watch have passed. If the server
// then ends the watch on time without having sent anything, it has had the last
// quarter to send any change up to that version, so there was none.
func (p *pool) streamWithoutBookmarks(ctx context.Context, w watchRequest, after string) error {
	var (
		probing sync.WaitGroup
		version string
		heard   bool
	)
	began := time.Now()
	// An answer that comes late leaves the watch too little time to prove anything.
	probeCtx, cancel := context.WithTimeout(ctx, w.length*7/8)
	probing.Go(func() {
		if sleep(probeCtx, w.length*3/4) {
			version, _ = p.probe(probeCtx, func(error) {}) // The next watch tries again.
		}
	})
	handle, opened := w.handle, w.opened
	w.handle = func(e event) error {
		heard = true
		return handle(e)
	}
	var openedAfter time.Duration
	w.opened = func() error {
		openedAfter = time.Since(began)
		return opened()
	}
	err := p.stream(ctx, w, after)
	cancel()
	probing.Wait()
	if err != nil || heard || version == "" || openedAfter > w.length*3/4 || time.Since(began) < w.length {
		return err
	}
	return handle(event{quiet, &Object{Version: version}})
}

// getsBookmarks is false for Events, which kube-apiserver serves without a watch cache.
func (s Scope) getsBookmarks() bool {
	resource := s.Resource.GroupResource()
	return resource != "events" && resource != "events.events.k8s.io"
}
