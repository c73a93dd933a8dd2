package broker

import (
	"context"
	"errors"
	"io"
	"slices"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/serving"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// WorkStream is the broker's end of a worker's connection. Recv returns io.EOF
// when the worker has closed its side, and must return once Work has.
type WorkStream interface {
	Context() context.Context
	Recv() (*pb.WorkRequest, error)
	Send(*pb.WorkResponse) error
}

// Work serves one worker until its stream ends. Operators are shown the address.
func (b *Broker) Work(stream WorkStream, address string) error {
	first, q, err := openStream(b, stream.Recv, (*pb.WorkRequest).GetHello)
	if err != nil {
		return err
	}
	return q.Dispatcher.Serve(stream, first, address)
}

// hello opens a worker's stream of either kind.
type hello interface {
	comparable
	GetQueue() string
}

// openStream reads a stream's first request, and finds the queue that its hello names.
func openStream[R any, H hello](b *Broker, receive func() (R, error), helloOf func(R) H) (first R, q *serving.Instance, err error) {
	if first, err = receive(); err != nil && !errors.Is(err, io.EOF) {
		return first, nil, err
	}
	var none H
	if helloOf(first) == none {
		return first, nil, refusal.New(ErrInvalid, "the first request must have a hello")
	}
	q, err = b.lookupServed(helloOf(first).GetQueue())
	return first, q, err
}

// Enqueue records events.
func (b *Broker) Enqueue(ctx context.Context, req *pb.EnqueueRequest) (*pb.EnqueueResponse, error) {
	events, versions, err := convert.Enqueue(req)
	if err != nil {
		return nil, err
	}
	q, err := b.lookupServed(req.GetQueue())
	if err != nil {
		return nil, err
	}
	if slices.ContainsFunc(events, func(e queue.Event) bool { return e.HasGroup }) && q.Spec().Groups == nil {
		return nil, refusal.FromStore(q.Name, noGroups(q, queue.ErrNoGroups))
	}
	if err := q.Enqueue(ctx, events, versions); err != nil {
		return nil, refusal.FromStore(q.Name, err)
	}
	return &pb.EnqueueResponse{}, nil
}
