package memstore

import (
	"context"
	"slices"

	"github.com/reconq/reconq/broker/internal/queue"
)

// runHistory has the keys' entries, and sorts them by when they were written, by heat, and by until when they loop.
type runHistory struct {
	entries              map[string]queue.HistoryUpdate
	written              map[string]queue.Time
	byAge, byHeat, loops *sortedSet
	size                 int64
}

func newHistory() *runHistory {
	return &runHistory{
		entries: map[string]queue.HistoryUpdate{}, written: map[string]queue.Time{},
		byAge: newSortedSet(), byHeat: newSortedSet(), loops: newSortedSet(),
	}
}

func (h *runHistory) remove(key string) {
	if e, ok := h.entries[key]; ok {
		h.byAge.Delete(queue.Cursor{Score: int64(h.written[key]), Key: key})
		h.byHeat.Delete(queue.Cursor{Score: -e.Heat, Key: key})
		h.loops.Delete(queue.Cursor{Score: int64(e.LoopsUntil), Key: key})
		h.size -= e.Size()
		delete(h.entries, key)
		delete(h.written, key)
	}
}

func (h *runHistory) put(u queue.HistoryUpdate, now queue.Time) {
	h.remove(u.Key)
	h.entries[u.Key], h.written[u.Key], h.size = u, now, h.size+u.Size()
	h.byAge.Set(queue.Cursor{Score: int64(now), Key: u.Key})
	h.byHeat.Set(queue.Cursor{Score: -u.Heat, Key: u.Key})
	if u.LoopsUntil != 0 {
		h.loops.Set(queue.Cursor{Score: int64(u.LoopsUntil), Key: u.Key})
	}
}

func (q *state) looping(limit int) []queue.Cursor {
	return from(q.history.loops, queue.Cursor{Score: int64(q.now)}, limit)
}

func (q *state) historyCounts() queue.HistoryCounts {
	return queue.HistoryCounts{Looping: len(q.looping(q.history.loops.Len())), Skipped: q.skippedRuns, SkippedAt: q.skippedAt}
}

func (q *state) historyPage(keys []string) queue.HistoryPage {
	page := queue.HistoryPage{Size: q.history.size, Keys: len(q.history.entries), HistoryCounts: q.historyCounts(), Now: q.now}
	if oldest, ok := q.history.byAge.Min(); ok {
		page.Oldest = queue.Time(oldest.Score)
	}
	for _, key := range keys {
		e := q.history.entries[key].HistoryEntry
		e.Key = key
		page.Entries = append(page.Entries, e)
	}
	return page
}

func (h *handle) ReadHistory(_ context.Context, keys []string) (queue.HistoryPage, error) {
	return with(h, func(q *state) (queue.HistoryPage, error) { return q.historyPage(keys), nil })
}

func (h *handle) BusiestHistory(_ context.Context, limit int) (queue.HistoryPage, error) {
	return with(h, func(q *state) (queue.HistoryPage, error) {
		var keys []string
		for _, c := range append(q.looping(limit), from(q.history.byHeat, queue.Cursor{Score: -1 << 63}, limit)...) {
			if !slices.Contains(keys, c.Key) {
				keys = append(keys, c.Key)
			}
		}
		return q.historyPage(keys), nil
	})
}

func (h *handle) WriteHistory(_ context.Context, w queue.HistoryWrite) ([]string, error) {
	return with(h, func(q *state) (stale []string, _ error) {
		if w.Skipped > 0 {
			q.skippedRuns, q.skippedAt = q.skippedRuns+w.Skipped, q.now
		}
		for _, u := range w.Updates {
			if q.history.entries[u.Key].Revision == u.Replaces {
				q.history.put(u, q.now)
			} else {
				stale = append(stale, u.Key)
			}
		}
		for _, oldest := range from(q.history.byAge, queue.Cursor{}, 2*queue.BatchSize) {
			if q.history.size <= w.MaxSize {
				break
			}
			q.history.remove(oldest.Key)
		}
		if q.history.size > w.MaxSize {
			q.history = newHistory()
		}
		return stale, nil
	})
}
