package memstore

import (
	"bytes"
	"context"
	"slices"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
)

// sourceProgress is how far a queue has come through the cluster's events.
type sourceProgress struct {
	checkpoints map[string]checkpoint.Stored
	resyncs     resync.Schedule
	roster      []byte
}

func newProgress() sourceProgress { return sourceProgress{checkpoints: map[string]checkpoint.Stored{}} }

func (h *handle) Apply(_ context.Context, b checkpoint.Batch) (answer checkpoint.Applied, err error) {
	err = change(h, func(q *state) (err error) {
		answer, err = q.apply(&b, func(events []queue.Event) {
			for i := range events {
				q.accept(&events[i])
			}
		})
		return err
	})
	return answer, err
}

// apply moves a batch's checkpoint, and gives the new events to accept, even if there are none.
func (q *state) apply(b *checkpoint.Batch, accept func([]queue.Event)) (answer checkpoint.Applied, err error) {
	if b.Revision != q.spec.Revision {
		return answer, queue.ErrSpecChanged
	}
	c := q.checkpoints[b.Source]
	answer, taken := c.Apply(q.now, b, q.lagging(b.Lookups))
	if !taken {
		accept(nil)
		return answer, nil
	}
	q.raiseVersions(b.Versions)
	accept(slices.DeleteFunc(slices.Clone(b.Events), func(e queue.Event) bool { return !answer.Took(b, &e) }))
	if b.Opens {
		answer.Versions, answer.Roster = q.readVersions(), string(q.roster)
	}
	if !b.Pass.More {
		q.resyncs.Request(q.now, b.Resync)
	}
	if b.Source != "" {
		q.checkpoints[b.Source] = c
	}
	return answer, nil
}

func (q *state) lagging(lookups []checkpoint.Position) bool {
	return slices.ContainsFunc(lookups, func(l checkpoint.Position) bool {
		c := q.checkpoints[l.Source]
		return c.Behind(l.Version)
	})
}

func (h *handle) Positions(_ context.Context, inUse []string) (store.Positions, error) {
	return with(h, func(q *state) (store.Positions, error) {
		q.resyncs.StartIfDue(q.now)
		out := store.Positions{Checkpoints: map[string]checkpoint.Use{}, Resync: q.resyncs.Cursor, LatestResync: q.resyncs.Latest()}
		for source, c := range q.checkpoints {
			unused := c.Use(q.now, slices.Contains(inUse, source))
			if unused >= checkpoint.TTL {
				delete(q.checkpoints, source)
				continue
			}
			if q.checkpoints[source] = c; c.Version != "" {
				out.Checkpoints[source] = checkpoint.Use{Progress: c.Progress, Unused: unused}
			}
		}
		return out, nil
	})
}

func (h *handle) Roster(_ context.Context, swap *store.RosterSwap) (roster []byte, now queue.Time, err error) {
	roster, err = with(h, func(q *state) ([]byte, error) {
		if now = q.now; swap != nil && bytes.Equal(swap.Old, q.roster) {
			if q.roster = bytes.Clone(swap.New); swap.Resync {
				q.resyncs.Request(q.now, checkpoint.ResyncNow)
			}
		}
		return append([]byte(nil), q.roster...), nil
	})
	return roster, now, err
}

func (h *handle) Forget(_ context.Context, f checkpoint.Forget) error {
	return change(h, func(q *state) error {
		if c := q.checkpoints[f.Source]; c.Forgets(q.now, &f) {
			delete(q.checkpoints, f.Source)
			delete(q.versions, f.Resource)
			if f.Resync {
				q.resyncs.Request(q.now, checkpoint.ResyncNow)
			}
		}
		return nil
	})
}

func (h *handle) StartResync(context.Context) error {
	return change(h, func(q *state) error {
		q.resyncs.Request(q.now, checkpoint.ResyncNow)
		return nil
	})
}

func (h *handle) ContinueResync(_ context.Context, c resync.Chunk) (at resync.Progress, v checkpoint.Verdict, err error) {
	err = change(h, func(q *state) error {
		if c.Revision != q.spec.Revision {
			return queue.ErrSpecChanged
		}
		if v = q.resyncs.Continue(&c, q.lagging(c.Lookups)); v == checkpoint.Accepted {
			for _, e := range c.Events() {
				q.accept(&e)
			}
		}
		at = q.resyncs.Cursor
		return nil
	})
	return at, v, err
}
