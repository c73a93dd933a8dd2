package broker

import (
	"context"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Caller is who asks for objects. The transport knows that, and the broker which objects they are.
type Caller interface {
	// Name is the same for all calls of one caller. Limits and index values are kept by it.
	Name() string
	// MayRead says whether the caller may list and watch a resource in a namespace, or in all
	// if that is empty. A definite no wraps [ErrDenied], and its text says which right is missing.
	MayRead(ctx context.Context, group, resource, namespace string) error
}

// MapStream is the broker's end of a mapper's connection. Recv returns io.EOF
// when the worker has closed its side, and must return once Map has.
type MapStream interface {
	Context() context.Context
	Recv() (*pb.MapRequest, error)
	Send(*pb.MapResponse) error
}

// Map serves a worker that declares watches, until its stream ends.
func (b *Broker) Map(stream MapStream, caller Caller) error {
	first, q, err := openStream(b, stream.Recv, (*pb.MapRequest).GetHello)
	if err != nil {
		return err
	}
	return q.ServeMapper(stream, first, caller)
}
