package memstore

import (
	"context"

	"github.com/reconq/reconq/broker/internal/queue"
)

func (h *handle) Retry(_ context.Context, keys []string) ([]queue.State, error) {
	return h.command(keys, func(q *state, _ string, r *queue.Record) { r.Retry(q.now) })
}

func (h *handle) Drop(_ context.Context, keys []string) ([]queue.State, error) {
	return h.command(keys, func(_ *state, _ string, r *queue.Record) { r.Drop() })
}

func (h *handle) Cancel(_ context.Context, keys []string) ([]queue.State, error) {
	return h.command(keys, func(q *state, key string, r *queue.Record) { q.interrupt(key, r, queue.Cancelled) })
}

func (h *handle) command(keys []string, step func(*state, string, *queue.Record)) (states []queue.State, err error) {
	err = change(h, func(q *state) error {
		for _, key := range keys {
			q.update(key, func(r *queue.Record) {
				states = append(states, r.State())
				step(q, key, r)
			})
		}
		return nil
	})
	return states, err
}

func (h *handle) Purge(context.Context) (int, error) {
	return with(h, func(q *state) (int, error) {
		q.tick()
		var keys []queue.Cursor
		for _, set := range []*sortedSet{q.backlog, q.ready, q.waiting, q.parked} {
			keys = append(keys, from(set, queue.Cursor{}, queue.BatchSize-len(keys))...)
		}
		for _, c := range keys {
			q.update(keyAt(c), (*queue.Record).Drop)
		}
		return len(keys), nil
	})
}

func (h *handle) SetPaused(_ context.Context, paused bool) error {
	return change(h, func(q *state) error {
		q.paused = paused
		return nil
	})
}

func (h *handle) Get(_ context.Context, key string) (r queue.Record, now queue.Time, err error) {
	now, err = with(h, func(q *state) (queue.Time, error) {
		if e := q.records[key]; e != nil {
			r = e.Record
		}
		if i := q.interrupted[key]; r.Holds(i.Token) {
			r.Lease.Interruption = i.Reason
		}
		return q.now, nil
	})
	return r, now, err
}

func (h *handle) List(_ context.Context, s queue.State, after queue.Cursor, limit int) (queue.Page, error) {
	return with(h, func(q *state) (queue.Page, error) {
		sets := []*sortedSet{q.wakeSet(s)}
		if s == queue.Ready {
			sets = []*sortedSet{q.ready, q.backlog}
		}
		page := queue.Page{Now: q.now}
		// The least position that comes after the cursor.
		after.Key += "\x00"
		for _, set := range sets {
			for _, c := range from(set, after, limit-len(page.Entries)) {
				page.Entries = append(page.Entries, queue.Entry{Cursor: c, Key: keyAt(c), Record: q.records[keyAt(c)].Record})
			}
		}
		return page, nil
	})
}

func (h *handle) Stats(context.Context) (queue.Stats, error) {
	return with(h, func(q *state) (queue.Stats, error) {
		stats := queue.Stats{
			Waiting: q.waiting.Len(), Ready: q.ready.Len() + q.backlog.Len(), Backlog: q.backlog.Len(), Parked: q.parked.Len(),
			History: q.historyCounts(), Usage: q.usage, Upkeep: queue.Upkeep{FormatWait: q.service.WaitLeft()},
			Records: len(q.records), Totals: q.totals, Paused: q.paused, Resyncing: q.resyncs.Cursor.ID != 0, Now: q.now,
		}
		q.groupStates.Scan(func(c queue.Cursor) bool {
			stats.Groups[c.Score]++
			return true
		})
		for _, head := range q.heads() {
			stats.OldestReady = queue.Earliest(stats.OldestReady, q.records[head.Key].Owed.Due)
			stats.RetryReady = stats.RetryReady || q.records[head.Key].IsRetry()
		}
		return stats, nil
	})
}
