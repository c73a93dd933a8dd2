package redisstore

import (
	"cmp"
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
)

// historySuffixes name the Redis keys of a queue's history, in the order of lua/history.lua.
var historySuffixes = []string{"history", "history_age", "history_heat", "history_loops"}

func historyKeys(base string) (keys []string) {
	for _, suffix := range historySuffixes {
		keys = append(keys, base+suffix)
	}
	return keys
}

func (q *handle) ReadHistory(ctx context.Context, keys []string) (queue.HistoryPage, error) {
	return q.readHistory(ctx, 0, keys)
}

func (q *handle) BusiestHistory(ctx context.Context, limit int) (queue.HistoryPage, error) {
	return q.readHistory(ctx, limit, nil)
}

func (q *handle) readHistory(ctx context.Context, busiest int, keys []string) (queue.HistoryPage, error) {
	var w writer
	w.count(busiest)
	w.texts(keys)
	r, err := q.run(ctx, q.store.scripts.readHistory, w)
	keys, entries := r.texts(), r.texts()
	page := queue.HistoryPage{Size: r.number(), Keys: r.count(), Oldest: queue.Time(r.number()), HistoryCounts: r.historyCounts(), Now: r.now}
	for i := range min(len(keys), len(entries)) {
		in := fieldReader{rest: entries[i]}
		revision := uint32(in.fixed(4))
		page.Entries = append(page.Entries, queue.HistoryEntry{Key: keys[i], Revision: revision, Data: in.rest})
	}
	return page, cmp.Or(err, r.err)
}

func (r *fieldReader) historyCounts() queue.HistoryCounts {
	return queue.HistoryCounts{Looping: r.count(), Skipped: r.number(), SkippedAt: queue.Time(r.number())}
}

func (q *handle) WriteHistory(ctx context.Context, write queue.HistoryWrite) ([]string, error) {
	updates, script := write.Updates, q.store.scripts.writeHistory
	if len(updates) == 0 {
		script = q.store.scripts.trimHistory
	} else if q.store.historyRoom.isTaken() {
		return nil, fmt.Errorf("%w: Redis has reached its maxmemory within the last %.0f minutes", queue.ErrOutOfMemory, fullPeriod.Minutes())
	}
	var w writer
	w.number(write.Skipped)
	w.list(len(updates), func(i int) { w.text(updates[i].Key) })
	w.list(len(updates), func(i int) { w.number(int64(updates[i].Replaces)) })
	w.list(len(updates), func(i int) {
		w.packed(func() {
			w.fixed(int64(updates[i].Revision), 4)
			w = append(w, updates[i].Data...)
		})
	})
	w.list(len(updates), func(i int) { w.number(updates[i].Heat) })
	w.list(len(updates), func(i int) { w.number(int64(updates[i].LoopsUntil)) })
	w.number(write.MaxSize)
	r, err := q.run(ctx, script, w)
	return r.texts(), cmp.Or(err, r.err)
}

const (
	// freeingTime is how long Redis gets to free the histories, which it does in the background.
	freeingTime = 50 * time.Millisecond
	// dropTimeout bounds how long a refused call waits for other shards, which may not answer.
	dropTimeout = time.Second
)

// historyRoom remembers when the histories were last dropped to free memory.
type historyRoom struct {
	mu      sync.Mutex
	takenAt time.Time
	// freed says whether there was any history then.
	freed bool
}

func (h *historyRoom) isTaken() bool {
	h.mu.Lock()
	defer h.mu.Unlock()
	return !h.takenAt.IsZero() && time.Since(h.takenAt) < fullPeriod
}

// dropHistories is called after Redis has refused a call for lack of memory. It removes the histories
// of all queues, at most once a second, and reports whether the call is worth another try.
func (s *Store) dropHistories(ctx context.Context) bool {
	h := &s.historyRoom
	h.mu.Lock()
	defer h.mu.Unlock()
	if time.Since(h.takenAt) < time.Second {
		return h.freed
	}
	dropping, cancel := context.WithTimeout(ctx, dropTimeout)
	defer cancel()
	// After an error the next refusal tries again.
	names, _ := s.Names(dropping)
	var removed []*redis.IntCmd
	_, _ = s.client.Pipelined(dropping, func(p redis.Pipeliner) error {
		for _, name := range names {
			removed = append(removed, p.Unlink(dropping, historyKeys(s.base(name))...))
		}
		return nil
	})
	h.freed = false
	for _, count := range removed {
		h.freed = h.freed || count.Val() > 0
	}
	if h.freed {
		s.log.Warn("Redis has reached its maxmemory, so the history of runs is dropped, and none is kept for now")
		sleep(ctx, freeingTime)
	}
	h.takenAt = time.Now()
	return h.freed
}
