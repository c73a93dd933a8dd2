package broker

import (
	"context"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/resync"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// progressInterval is how often long work tells its caller how far it has come.
	progressInterval = 200 * time.Millisecond
	// A purge also takes the keys that arrive meanwhile. It gives up after this many
	// times the queue's size, which takes events that come almost as fast as it drops.
	purgeBudget = 10
)

// PauseQueue stops a queue's deliveries on all brokers.
func (b *Broker) PauseQueue(ctx context.Context, req *pb.PauseQueueRequest) (*pb.PauseQueueResponse, error) {
	return steer(b, req.GetQueue(), func(q stored) (*pb.PauseQueueResponse, error) {
		return &pb.PauseQueueResponse{}, q.SetPaused(ctx, true)
	})
}

// ResumeQueue undoes PauseQueue.
func (b *Broker) ResumeQueue(ctx context.Context, req *pb.ResumeQueueRequest) (*pb.ResumeQueueResponse, error) {
	return steer(b, req.GetQueue(), func(q stored) (*pb.ResumeQueueResponse, error) {
		return &pb.ResumeQueueResponse{}, q.SetPaused(ctx, false)
	})
}

// RetryKeys makes keys due now.
func (b *Broker) RetryKeys(ctx context.Context, req *pb.RetryKeysRequest) (*pb.RetryKeysResponse, error) {
	return steer(b, req.GetQueue(), func(q stored) (*pb.RetryKeysResponse, error) {
		states, err := command(ctx, req.GetKeys(), q.Retry)
		return &pb.RetryKeysResponse{PreviousStates: states}, err
	})
}

// DropKeys forgets keys until their next event.
func (b *Broker) DropKeys(ctx context.Context, req *pb.DropKeysRequest) (*pb.DropKeysResponse, error) {
	return steer(b, req.GetQueue(), func(q stored) (*pb.DropKeysResponse, error) {
		states, err := command(ctx, req.GetKeys(), q.Drop)
		return &pb.DropKeysResponse{PreviousStates: states}, err
	})
}

// CancelRuns asks the runs of some keys to stop.
func (b *Broker) CancelRuns(ctx context.Context, req *pb.CancelRunsRequest) (*pb.CancelRunsResponse, error) {
	return steer(b, req.GetQueue(), func(q stored) (*pb.CancelRunsResponse, error) {
		states, err := command(ctx, req.GetKeys(), q.Cancel)
		return &pb.CancelRunsResponse{PreviousStates: states}, err
	})
}

func command(ctx context.Context, keys []string, apply func(context.Context, []string) ([]queue.State, error)) ([]pb.KeyState, error) {
	if err := convert.Keys(keys...); err != nil {
		return nil, err
	}
	var all []pb.KeyState
	for batch := range slices.Chunk(keys, queue.BatchSize) {
		states, err := apply(ctx, batch)
		if err != nil {
			return nil, err
		}
		for _, s := range states {
			all = append(all, convert.KeyState(s))
		}
	}
	return all, nil
}

// ResyncQueue asks for a run of every object of a queue's `for` kind. It reports
// its progress to send, and its result last.
func (b *Broker) ResyncQueue(ctx context.Context, req *pb.ResyncQueueRequest, send func(*pb.ResyncQueueResponse) error) error {
	served, err := b.lookupServed(req.GetQueue())
	if err != nil {
		return err
	}
	if err := served.Refused(); err != nil {
		return err
	}
	hasObjects := served.Spec().For != nil || served.Spec().ShareObjects
	if !hasObjects && !req.GetIncludeParked() {
		return refusal.New(ErrPrecondition, "queue %q has no `for` kind, so there are no objects to resync; it can only wake its parked keys", served.Name)
	}
	if hasObjects {
		if err := served.Resync(ctx); err != nil {
			return refusal.FromStore(served.Name, err)
		}
	}
	if !req.GetIncludeParked() {
		return send(&pb.ResyncQueueResponse{})
	}

	q, after := served.Store, queue.Cursor{}
	stats, err := q.Stats(ctx)
	if err != nil {
		return refusal.FromStore(served.Name, err)
	}
	return inBatches(served.Name, stats.Parked, func() (int, error) {
		page, err := q.List(ctx, queue.Parked, after, queue.BatchSize)
		if err != nil || len(page.Entries) == 0 {
			return 0, err
		}
		var events []queue.Event
		for _, e := range page.Entries {
			wake := resync.Event(e.Key)
			wake.Backoff = queue.Bypass
			events, after = append(events, wake), e.Cursor
		}
		return len(events), q.Enqueue(ctx, events, nil)
	}, func(woken int) error { return send(&pb.ResyncQueueResponse{Woken: uint64(woken)}) })
}

// PurgeQueue drops every key that is not leased. It reports its progress to send,
// and its result last.
func (b *Broker) PurgeQueue(ctx context.Context, req *pb.PurgeQueueRequest, send func(*pb.PurgeQueueResponse) error) error {
	_, err := steer(b, req.GetQueue(), func(q stored) (bool, error) {
		stats, err := q.Stats(ctx)
		if err != nil {
			return false, err
		}
		err = inBatches(q.name, purgeBudget*(stats.Records+queue.BatchSize), func() (int, error) { return q.Purge(ctx) }, func(dropped int) error {
			stats, err := q.Stats(ctx)
			if err != nil {
				return err
			}
			return send(&pb.PurgeQueueResponse{Dropped: uint64(dropped), Leased: uint64(stats.Leased)})
		})
		if err != nil || q.served != nil {
			return false, err
		}
		return q.Remove(ctx, true)
	})
	return err
}

// inBatches repeats a step until it finds less than a batch of keys, or has handled
// the total, since a busy queue may never run out.
func inBatches(name string, total int, step func() (int, error), report func(done int) error) error {
	done, reported := 0, time.Now()
	for done < total {
		n, err := step()
		if err != nil {
			return refusal.FromStore(name, err)
		}
		if done += n; n < queue.BatchSize {
			break
		}
		if time.Since(reported) >= progressInterval {
			if err := report(done); err != nil {
				return err
			}
			reported = time.Now()
		}
	}
	return report(done)
}
