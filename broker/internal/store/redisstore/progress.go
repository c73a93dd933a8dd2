package redisstore

import (
	"cmp"
	"context"

	"github.com/reconq/reconq/broker/internal/queue"
)

func (q *handle) Apply(ctx context.Context, b queue.Batch) (queue.Applied, error) {
	var w writer
	w.number(b.Revision)
	w.text(b.Source)
	w.text(b.From)
	w.text(b.To)
	w.text(b.Newest)
	w.bool(b.Gap)
	w.text(b.Pass.After)
	w.bool(b.Pass.More)
	w.number(int64(b.Resync))
	w.positions(b.Lookups)
	w.versions(b.Versions)
	w.list(len(b.Events), func(i int) { w.item(b.Events[i].Cause.Version) })
	w.events(b.Events)

	run, script := q.change, q.store.scripts.apply
	if len(b.Events) == 0 {
		run, script = q.run, q.store.scripts.advance
	}
	r, err := run(ctx, script, w)
	return queue.Applied{Verdict: queue.Verdict(r.number()), Checkpoint: r.text(), After: r.text(), Previous: r.text()}, cmp.Or(err, r.err)
}

func (q *handle) Positions(ctx context.Context, sources []string) (queue.Positions, error) {
	var w writer
	w.texts(sources)
	r, err := q.run(ctx, q.store.scripts.positions, w)
	out := queue.Positions{Resync: r.resync(), Checkpoints: map[string]string{}}
	for _, source := range sources {
		if version := r.text(); version != "" {
			out.Checkpoints[source] = version
		}
	}
	return out, cmp.Or(err, r.err)
}

func (q *handle) Forget(ctx context.Context, checkpoint queue.Position, resource string) error {
	var w writer
	w.text(checkpoint.Source)
	w.text(checkpoint.Version)
	w.text(resource)
	_, err := q.run(ctx, q.store.scripts.forget, w)
	return err
}

func (q *handle) StartResync(ctx context.Context) error {
	_, err := q.run(ctx, q.store.scripts.startResync, nil)
	return err
}

func (q *handle) ContinueResync(ctx context.Context, c queue.ResyncChunk) (queue.Resync, queue.Verdict, error) {
	events := make([]queue.Event, len(c.Keys))
	for i, key := range c.Keys {
		events[i] = queue.ResyncEvent(key)
	}
	var w writer
	w.number(c.Revision)
	w.number(c.From.ID)
	w.text(c.From.After)
	w.bool(c.More)
	w.positions(c.Lookups)
	w.events(events)
	r, err := q.change(ctx, q.store.scripts.continueResync, w)
	verdict := queue.Verdict(r.number())
	return r.resync(), verdict, cmp.Or(err, r.err)
}

func (r *reader) resync() queue.Resync { return queue.Resync{ID: r.number(), After: r.text()} }
