package broker

import (
	"context"
	"errors"
	"io"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/refusal"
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
	first, err := stream.Recv()
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	if first.GetHello() == nil {
		return refusal.New(ErrInvalid, "the first request must have a hello")
	}
	q, err := b.lookupServed(first.GetHello().GetQueue())
	if err != nil {
		return err
	}
	return q.Dispatcher.Serve(stream, first, address)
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
	if err := q.Intake.Enqueue(ctx, events, versions); err != nil {
		return nil, refusal.FromStore(q.Name, err)
	}
	return &pb.EnqueueResponse{}, nil
}
