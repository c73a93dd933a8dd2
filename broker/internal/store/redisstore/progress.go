package redisstore

import (
	"cmp"
	"context"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
)

func (q *handle) Apply(ctx context.Context, b checkpoint.Batch) (checkpoint.Applied, error) {
	var w writer
	w.batch(&b)
	run, script := q.change, q.store.scripts.apply
	if len(b.Events) == 0 {
		run, script = q.run, q.store.scripts.advance
	}
	r, err := run(ctx, script, w)
	answer := r.applied()
	return answer, cmp.Or(err, r.err)
}

func (w *writer) batch(b *checkpoint.Batch) {
	w.number(b.Revision)
	w.text(b.Source)
	w.bool(b.Counted)
	w.text(b.From)
	w.text(b.To)
	w.text(b.Newest)
	w.bool(b.Gap)
	w.number(int64(b.Resync))
	w.text(b.PassID())
	w.text(b.Pass.After)
	w.text(b.PassEnd())
	w.bool(b.ReplacesPass())
	w.bool(b.Opens)
	w.positions(b.Lookups)
	w.versions(b.Versions)
	w.list(len(b.Events), func(i int) { w.text(b.Events[i].Cause.Version) })
	w.events(b.Events)
}

func (r *fieldReader) applied() checkpoint.Applied {
	answer := checkpoint.Applied{Verdict: checkpoint.Verdict(r.number()), Progress: r.progress(), Previous: r.text(), Pass: r.text(), After: r.text()}
	answer.Versions, answer.Roster = r.versions(), r.text()
	return answer
}

func (q *handle) Positions(ctx context.Context, inUse []string) (store.Positions, error) {
	var w writer
	w.texts(inUse)
	r, err := q.run(ctx, q.store.scripts.positions, w)
	out := store.Positions{Resync: r.resync(), LatestResync: r.number(), Checkpoints: map[string]checkpoint.Use{}}
	for r.rest != "" && r.err == nil {
		source := r.text()
		out.Checkpoints[source] = checkpoint.Use{Progress: r.progress(), Unused: r.duration()}
	}
	return out, cmp.Or(err, r.err)
}

func (q *handle) Roster(ctx context.Context, swap *store.RosterSwap) ([]byte, queue.Time, error) {
	var w writer
	w.bool(swap != nil)
	if swap != nil {
		w.text(string(swap.Old))
		w.text(string(swap.New))
		w.bool(swap.Resync)
	}
	r, err := q.run(ctx, q.store.scripts.roster, w)
	roster := append([]byte(nil), r.text()...)
	return roster, r.now, cmp.Or(err, r.err)
}

func (q *handle) Forget(ctx context.Context, f checkpoint.Forget) error {
	var w writer
	w.text(f.Source)
	w.text(f.Version)
	w.number(f.UnusedFor.Microseconds())
	w.text(f.Resource)
	w.bool(f.Resync)
	_, err := q.run(ctx, q.store.scripts.forget, w)
	return err
}

func (q *handle) StartResync(ctx context.Context) error {
	_, err := q.run(ctx, q.store.scripts.startResync, nil)
	return err
}

func (q *handle) ContinueResync(ctx context.Context, c resync.Chunk) (resync.Progress, checkpoint.Verdict, error) {
	var w writer
	w.number(c.Revision)
	w.number(c.From.ID)
	w.text(c.From.After)
	w.bool(c.More)
	w.positions(c.Lookups)
	w.events(c.Events())
	r, err := q.change(ctx, q.store.scripts.continueResync, w)
	verdict := checkpoint.Verdict(r.number())
	return r.resync(), verdict, cmp.Or(err, r.err)
}

func (r *fieldReader) resync() resync.Progress {
	return resync.Progress{ID: r.number(), After: r.text()}
}

func (r *fieldReader) progress() checkpoint.Progress {
	return checkpoint.Progress{Version: r.text(), Newest: r.text(), GapEnd: r.text()}
}
