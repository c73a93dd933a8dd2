package simulation

import (
	"context"
	"errors"
	"slices"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
)

var errUnknown = errors.New("the store did not answer")

// storeLink is a broker's way to the store. It implements follow.SourceStore.
type storeLink struct{ *broker }

// send waits for the schedule, and then makes a call as its fate allows.
func send[T any](l storeLink, do func(*world) (T, error)) (result T, err error) {
	switch alive := l.yield(atCall); {
	case !alive || l.fate == failCall:
	case l.fate == delayCall:
		l.world.delayed = append(l.world.delayed, func() { _, _ = do(l.world) })
	case l.fate == loseAnswer:
		_, _ = do(l.world)
	default:
		return do(l.world)
	}
	return result, errUnknown
}

func (l storeLink) Apply(ctx context.Context, b checkpoint.Batch) (checkpoint.Applied, error) {
	b.Events = slices.Clone(b.Events)
	l.world.plant.spoilBatch(&b)
	late := false
	defer func() { late = true }()
	return send(l, func(w *world) (checkpoint.Applied, error) {
		// A broker that cannot tell how far a worker's keys were stored has the change mapped again.
		if b.Pass.Private != "" && (late || l.fate == loseAnswer) {
			w.referee.disturbed()
		}
		answer, err := logged(w, func(q store.Queue) (checkpoint.Applied, error) { return q.Apply(ctx, b) })
		if err == nil {
			w.log[len(w.log)-1].keys = w.referee.applied(l.id, &b, &answer)
			w.stored()
		}
		w.plant.spoilProgress(&answer.Progress)
		return answer, err
	})
}

func (l storeLink) Positions(ctx context.Context, inUse []string) (store.Positions, error) {
	var watched [kindCount]bool
	for kind, r := range l.readers {
		watched[kind] = r != nil && r.unread > 0 && r.status.Reason == ""
	}
	return send(l, func(w *world) (store.Positions, error) {
		at, err := logged(w, func(q store.Queue) (store.Positions, error) { return q.Positions(ctx, inUse) })
		w.referee.heartbeat(watched)
		for name, use := range at.Checkpoints {
			w.plant.spoilUse(&use)
			at.Checkpoints[name] = use
		}
		return at, err
	})
}

func (l storeLink) Roster(ctx context.Context, swap *store.RosterSwap) ([]byte, queue.Time, error) {
	type answer struct {
		roster []byte
		now    queue.Time
	}
	if swap != nil && swap.Resync {
		l.world.referee.rosterResynced()
		swap.Resync = l.world.plant != ReleaseWithoutResync
	}
	got, err := send(l, func(w *world) (answer, error) {
		return logged(w, func(q store.Queue) (a answer, err error) {
			a.roster, a.now, err = q.Roster(ctx, swap)
			return a, err
		})
	})
	return got.roster, got.now, err
}

func (l storeLink) Forget(ctx context.Context, f checkpoint.Forget) error {
	l.world.plant.spoilForget(&f)
	_, err := send(l, func(w *world) (struct{}, error) {
		had := w.checkpoint(f.Source)
		_, err := logged(w, func(q store.Queue) (struct{}, error) { return struct{}{}, q.Forget(ctx, f) })
		if had != "" && w.checkpoint(f.Source) == "" {
			w.referee.dropped(f.Source)
		}
		return struct{}{}, err
	})
	return err
}

func (l storeLink) ContinueResync(ctx context.Context, c resync.Chunk) (resync.Progress, checkpoint.Verdict, error) {
	type answer struct {
		at      resync.Progress
		verdict checkpoint.Verdict
	}
	got, err := send(l, func(w *world) (answer, error) {
		defer w.stored()
		return logged(w, func(q store.Queue) (a answer, err error) {
			a.at, a.verdict, err = q.ContinueResync(ctx, c)
			return a, err
		})
	})
	return got.at, got.verdict, err
}
