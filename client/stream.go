package client

import (
	"context"
	"errors"
	"io"
	"sync"
	"time"

	"github.com/reconq/reconq/client/internal/route"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// leaveTimeout is how long a broker has to end a stream that the worker has left.
const leaveTimeout = time.Second

var (
	errSilent = errors.New("the broker does not answer")
	errEnded  = errors.New("the broker ended the stream")
)

// workStream does the blocking work of one Work call, on a connection of its own, so
// that the worker's loop never waits for the network.
type workStream struct {
	// address may be read, and the rotation used again, after a receive from any
	// of the next three channels.
	address   route.Address
	writable  chan struct{} // allows one request
	responses chan *reconqv1.WorkResponse
	ended     chan error // comes after the last response

	requests chan *reconqv1.WorkRequest
	left     chan struct{}
	cancel   context.CancelCauseFunc
}

// openStream starts a stream to the rotation's next broker. The caller must
// leave or abort it, and then wait for wg.
func openStream(ctx context.Context, wg *sync.WaitGroup, brokers *route.Brokers, rotation *route.Rotation) *workStream {
	s := &workStream{
		writable:  make(chan struct{}, 1),
		responses: make(chan *reconqv1.WorkResponse),
		ended:     make(chan error, 1),
		requests:  make(chan *reconqv1.WorkRequest, 1),
		left:      make(chan struct{}),
	}
	ctx, s.cancel = context.WithCancelCause(ctx)
	wg.Go(func() {
		err := s.run(ctx, wg, brokers, rotation)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
		s.abort()
		s.ended <- err
	})
	return s
}

// leave closes the sending side, so that the broker sees an orderly end.
func (s *workStream) leave() { close(s.left) }

func (s *workStream) abort() { s.cancel(nil) }

func (s *workStream) run(ctx context.Context, wg *sync.WaitGroup, brokers *route.Brokers, rotation *route.Rotation) error {
	var err error
	if s.address, err = rotation.Next(ctx); err != nil {
		return err
	}
	patience := rotation.Patience()
	conn, err := brokers.Dial(s.address, 2*patience) // longer than the timer below, so that the timer fires first
	if err != nil {
		return invalid(err)
	}
	defer conn.Close()
	silence := time.AfterFunc(patience, func() { s.cancel(errSilent) })
	defer silence.Stop()

	call, err := reconqv1.NewWorkerServiceClient(conn).Work(ctx)
	if err != nil {
		return err
	}
	wg.Go(func() { s.send(ctx, call) })
	wg.Go(func() { s.boundLeaving(ctx) })
	for first := true; ; first = false {
		response, err := call.Recv()
		if errors.Is(err, io.EOF) {
			return errEnded
		}
		if err != nil {
			return err
		}
		if first {
			silence.Stop()
		}
		select {
		case s.responses <- response:
		case <-s.left:
		case <-ctx.Done():
		}
	}
}

// send writes requests to the stream. It ignores errors, because Recv returns the stream's status.
func (s *workStream) send(ctx context.Context, call reconqv1.WorkerService_WorkClient) {
	for {
		s.writable <- struct{}{}
		select {
		case request := <-s.requests:
			if call.Send(request) != nil {
				return
			}
		case <-s.left:
			_ = call.CloseSend()
			return
		case <-ctx.Done():
			return
		}
	}
}

// boundLeaving aborts the stream if it has not ended leaveTimeout after leave. It has its own goroutine,
// because send may be blocked.
func (s *workStream) boundLeaving(ctx context.Context) {
	select {
	case <-s.left:
	case <-ctx.Done():
	}
	select {
	case <-time.After(leaveTimeout):
		s.abort()
	case <-ctx.Done():
	}
}
