package redisstore

import (
	"cmp"
	"context"

	"github.com/reconq/reconq/broker/internal/queue"
)

func (q *handle) Retry(ctx context.Context, keys []string) ([]queue.State, error) {
	return q.command(ctx, "retry", packCause("", queue.Cause{Event: queue.ByRetry}), keys)
}

func (q *handle) Drop(ctx context.Context, keys []string) ([]queue.State, error) {
	return q.command(ctx, "drop", "", keys)
}

func (q *handle) Cancel(ctx context.Context, keys []string) ([]queue.State, error) {
	return q.command(ctx, "cancel", "", keys)
}

func (q *handle) command(ctx context.Context, name, cause string, keys []string) ([]queue.State, error) {
	var w writer
	w.text(name)
	w.text(cause)
	w.texts(keys)
	r, err := q.change(ctx, q.store.scripts.command, w)
	if err != nil {
		return nil, err
	}
	var states []queue.State
	for range keys {
		states = append(states, queue.State(r.number()))
	}
	return states, r.err
}

func (q *handle) Purge(ctx context.Context) (int, error) {
	r, err := q.run(ctx, q.store.scripts.purge, nil)
	return r.count(), cmp.Or(err, r.err)
}

func (q *handle) SetPaused(ctx context.Context, paused bool) error {
	var w writer
	w.bool(paused)
	_, err := q.change(ctx, q.store.scripts.pause, w)
	return err
}

func (q *handle) Get(ctx context.Context, key string) (queue.Record, queue.Time, error) {
	var w writer
	w.text(key)
	r, err := q.run(ctx, q.store.scripts.get, w)
	record := r.record(key)
	if i := interrupt(r.text()); record.Holds(i.Token) {
		record.Lease.Interruption = i.Reason
	}
	return record, r.now, cmp.Or(err, r.err)
}

func (q *handle) List(ctx context.Context, state queue.State, after queue.Cursor, limit int) (queue.Page, error) {
	var w writer
	w.number(int64(state))
	w.number(after.Score)
	w.text(after.Key)
	w.count(limit)
	r, err := q.run(ctx, q.store.scripts.list, w)
	page := queue.Page{Now: r.now}
	for r.rest != "" {
		at, key := queue.Cursor{Score: r.number(), Key: r.text()}, r.text()
		page.Entries = append(page.Entries, queue.Entry{Cursor: at, Key: key, Record: r.record(key)})
	}
	return page, cmp.Or(err, r.err)
}

func (q *handle) Stats(ctx context.Context) (queue.Stats, error) {
	r, err := q.run(ctx, q.store.scripts.stats, nil)
	s := queue.Stats{Now: r.now}
	s.Waiting, s.Ready, s.Backlog, s.Leased, s.Parked, s.Records = r.count(), r.count(), r.count(), r.count(), r.count(), r.count()
	s.Ready += s.Backlog
	for state := queue.GroupOpen + 1; state <= queue.GroupLimited; state++ {
		s.Groups[state] = r.count()
	}
	s.OldestReady, s.RetryReady = queue.Time(r.number()), r.bool()
	s.Retrying, s.Bucket, s.RetryBucket = r.count(), queue.Bucket(r.number()), queue.Bucket(r.number())
	s.Paused, s.Resyncing, s.ClockStep = r.bool(), r.bool(), r.duration()
	s.Totals = queue.Totals{
		Events: r.number(), Merged: r.number(), Leases: r.number(),
		Acks: r.number(), Nacks: r.number(), Releases: r.number(), Expiries: r.number(),
	}
	s.Upkeep, s.History = r.upkeep(), r.historyCounts()
	return s, cmp.Or(err, r.err)
}
