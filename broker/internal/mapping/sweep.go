package mapping

import (
	"cmp"
	"fmt"
	"sort"
	"strings"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// sweptName names the entry among the checkpoints whose version is the ID of the latest resync
// that a watch has completed. Its pass says how far the next has come.
func sweptName(watch string) string { return watch + "#resynced" }

// sweep is one watch's part in a resync: all its objects go to a mapper, in order.
//
// The store keeps a cursor, from which any broker can continue. That stays before an object that
// a handler has failed on, so the resync does not end until every object has been mapped.
type sweep struct {
	watch *declaredWatch
	id    string
	// objects were listed at version. The store has yet to check the lookups, unless they are nil.
	objects []*cache.Object
	version string
	lookups []checkpoint.Position

	// next is the first object that has been neither stored nor set aside.
	next  int
	aside asideList
	// standing is the After of the store's pass: the cursor, a zero byte, and a suffix that distinguishes
	// batches with the same cursor.
	standing string
}

// sweepTask returns a task for the resync that is due, or nil.
func (w *declaredWatch) sweepTask() *task {
	s := w.sweep
	// A sweep that still has objects goes on, or frequent resyncs would never reach the last ones.
	if s != nil && (!before(w.swept, s.id) || before(w.latestResync, s.id) || s.id != w.latestResync && s.next == len(s.objects)) {
		s = nil
	}
	mayStart := w.claim == claimedHere || w.claim == unclaimed && w.source.Status().Objects == 0
	if !mayStart || !w.resyncing() || !w.source.Tracker.State().CaughtUp() {
		w.sweep = nil
		return nil
	}
	if w.sweep = s; s == nil {
		if w.awaitsGaps() {
			return nil
		}
		s = &sweep{watch: w, id: w.latestResync}
		s.objects, s.version, s.lookups = w.source.List()
		w.sweep = s
	}

	t := &task{aside: &s.aside, unmapped: s.aside.due(w.Clock())}
	end := s.next
	if t.retrying = len(t.unmapped) > 0; !t.retrying && len(s.aside.entries) < maxAside-w.BatchSize {
		// New changes wait until this task ends, so keep it small.
		end = min(len(s.objects), s.next+max(2, w.BatchSize/4))
	}
	for _, o := range s.objects[s.next:end] {
		if c := (WorkerChange{Change: cache.Change{New: o, Version: s.version}, Origin: Resynced}); s.aside.find(&c) < 0 {
			t.unmapped = append(t.unmapped, c)
		}
	}
	if !t.retrying && end == s.next && len(s.aside.entries) > 0 {
		return nil
	}
	t.work = chunk{s, end}
	return t
}

// chunk is the work on a sweep's objects up to end, or on some that it has set aside.
type chunk struct {
	*sweep
	end int
}

func (c chunk) current() bool { return c.watch.sweep == c.sweep && c.watch.resyncing() }
func (chunk) shared() bool    { return true }

func (c chunk) batch(t *task, last bool) checkpoint.Batch {
	cursor, _, _ := strings.Cut(c.standing, "\x00")
	whole := last && len(c.aside.entries) == len(t.recovered)
	if whole && c.end > 0 {
		o := c.objects[c.end-1]
		// A cursor that is cut short only causes spare runs.
		cursor = o.Namespace + "/" + o.Name[:min(len(o.Name), queue.MaxKeyBytes)]
	}
	return checkpoint.Batch{
		Source: sweptName(c.watch.name), Gap: true, From: c.watch.swept, To: c.id, Lookups: c.lookups,
		Pass: checkpoint.Pass{After: c.standing, More: !whole || c.end < len(c.objects), End: fmt.Sprintf("%s\x00%s %d", cursor, t.id, t.batches)},
	}
}

func (c chunk) answered(t *task, b *checkpoint.Batch, a *checkpoint.Applied) bool {
	c.watch.swept = a.Version
	switch {
	case a.Verdict == checkpoint.PassMoved:
		c.continueFrom(a.After)
		return false
	case a.Verdict != checkpoint.Accepted || a.Previous != b.From:
		c.watch.sweep = nil
		return false
	}
	c.standing, c.lookups = b.PassEnd(), nil
	if t.phase == storing && len(b.Events) == len(t.events) {
		c.next = c.end
		c.aside.remove(t.recovered)
	}
	if !b.Pass.More {
		c.watch.sweep = nil
	}
	return true
}

// continueFrom moves the sweep to where the store's pass stands, which may be further back.
func (s *sweep) continueFrom(standing string) {
	cursor, _, _ := strings.Cut(standing, "\x00")
	namespace, name, _ := strings.Cut(cursor, "/")
	s.standing, s.aside = standing, asideList{}
	s.next = sort.Search(len(s.objects), func(i int) bool {
		return cmp.Or(strings.Compare(s.objects[i].Namespace, namespace), strings.Compare(s.objects[i].Name, name)) > 0
	})
}

// before reports whether one version, or ID of a resync, is older than another. Empty is oldest.
func before(a, b string) bool { return queue.CompareVersions(a, b) < 0 }
