package broker

import (
	"context"
	"errors"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/tail"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// TailQueue gives send what happens to a queue's keys, until ctx ends, the broker
// drains or the queue is removed.
func (b *Broker) TailQueue(ctx context.Context, req *pb.TailQueueRequest, send func(*pb.TailQueueResponse) error) error {
	wants, err := convert.TailFilter(req)
	if err != nil {
		return err
	}
	reader, err := operate(b, req.GetQueue(), func(q stored) (*tail.ActivityReader, error) {
		// A subscription outlasts an outage, but a new reader should hear of one.
		if _, err := q.Spec(ctx); err != nil {
			return nil, err
		}
		return b.joinTail(q, wants)
	})
	if err != nil {
		return err
	}
	defer reader.Close()

	var (
		activities []*queue.Activity
		lost       uint64
	)
	for err = reader.Listening(ctx); err == nil; activities, lost, err = reader.Next(ctx) {
		if err := send(&pb.TailQueueResponse{Activities: convert.Activities(activities), Lost: lost}); err != nil {
			return err
		}
	}
	switch {
	case ctx.Err() != nil:
		return ctx.Err()
	case errors.Is(err, queue.ErrForbidden):
		return refusal.New(ErrPrecondition, "queue %q cannot be tailed: %v", req.GetQueue(), err)
	}
	return refusal.FromStore(req.GetQueue(), err)
}

// joinTail holds the lock, so that a drain or a removal either refuses the reader or ends it.
func (b *Broker) joinTail(q stored, wants func(string) bool) (*tail.ActivityReader, error) {
	b.mu.RLock()
	defer b.mu.RUnlock()
	switch {
	case b.draining:
		return nil, errStopping
	case q.served != nil && b.queues[q.name] != q.served:
		return nil, refusal.NoQueue(q.name)
	}
	return b.tails.Join(q.name, q.Queue, wants), nil
}
