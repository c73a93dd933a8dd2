package client

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/client/internal/route"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// maxRequestBytes is the most that a broker reads.
const maxRequestBytes = 16 << 20

// Enqueue records up to 10,000 events, in order. Once it has returned nil, a run
// of each key starts later, except for a [BackoffWait] event on a parked key.
//
// If no broker is available, it tries each once and returns the code
// Unavailable. After that error, or the end of ctx, the events may or may not
// have been recorded, and it is safe to send them again.
//
// Concurrent calls for a queue share requests, so the values of ctx, such as
// gRPC metadata, are not passed on, except for its OpenTelemetry span, whose trace
// the events continue. Each call still gets its own error.
func (c *Client) Enqueue(ctx context.Context, queue string, events ...Event) error {
	if err := checkText("the queue's name", queue, maxNameBytes); err != nil {
		return invalid(err)
	}
	if len(events) > maxEvents {
		return invalid(fmt.Errorf("%d events in one call, and the limit is 10,000", len(events)))
	}
	if len(events) == 0 {
		return nil
	}
	call := &enqueueCall{ctx: ctx, done: make(chan struct{})}
	call.events = slices.Grow(call.first[:0], len(events))
	parent := traceparent(ctx)
	for i, event := range events {
		if err := event.check(); err != nil {
			if len(events) > 1 {
				err = fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
			}
			return invalid(err)
		}
		call.events = append(call.events, event.proto(parent))
		for resource, version := range event.ReadVersions {
			call.versions.raise(resource, version)
		}
	}
	if len(call.versions) > maxVersions {
		return invalid(fmt.Errorf("the events have read versions of %d resources, and the limit is 64", len(call.versions)))
	}
	c.enqueuer.add(queue, call)
	select {
	case <-call.done:
		return call.err
	case <-ctx.Done():
		return codedError{ctx.Err(), status.FromContextError(ctx.Err()).Code()}
	}
}

type enqueueCall struct {
	ctx      context.Context
	events   []*reconqv1.Event
	first    [1]*reconqv1.Event // spares most calls an allocation
	versions versions
	done     chan struct{}
	err      error
}

func (c *enqueueCall) answer(err error) {
	c.err = err
	close(c.done)
}

// enqueuer keeps one request in flight for each queue, and merges the calls that
// gather meanwhile into the next.
type enqueuer struct {
	service  reconqv1.WorkerServiceClient
	ctx      context.Context // of every request, since no one caller may end it
	cancel   context.CancelFunc
	flushers sync.WaitGroup

	mu      sync.Mutex
	waiting map[string][]*enqueueCall // has a queue for as long as its flusher runs
}

func newEnqueuer(service reconqv1.WorkerServiceClient) *enqueuer {
	e := &enqueuer{service: service, waiting: map[string][]*enqueueCall{}}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

func (e *enqueuer) add(queue string, call *enqueueCall) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		call.answer(route.ErrClosed)
		return
	}
	calls, flushing := e.waiting[queue]
	e.waiting[queue] = append(calls, call)
	if !flushing {
		e.flushers.Go(func() { e.flush(queue) })
	}
}

func (e *enqueuer) flush(queue string) {
	for {
		// Callers that the last answer woke get to add their next call first.
		runtime.Gosched()
		calls := e.take(queue)
		if len(calls) == 0 {
			return
		}
		err := e.send(queue, calls...)
		if len(calls) > 1 && blamesEvents(err) {
			calls, err = e.sendEach(queue, calls)
		}
		for _, call := range calls {
			call.answer(err)
		}
	}
}

// take returns the calls for the next request. With none, it retires the flusher.
func (e *enqueuer) take(queue string) []*enqueueCall {
	e.mu.Lock()
	defer e.mu.Unlock()
	waiting := e.waiting[queue]
	calls := make([]*enqueueCall, 0, len(waiting))
	for events, versions := 0, 0; len(waiting) > 0; waiting = waiting[1:] {
		call := waiting[0]
		if events+len(call.events) > maxEvents || versions+len(call.versions) > maxVersions {
			break
		}
		if call.ctx.Err() == nil {
			calls = append(calls, call)
			events, versions = events+len(call.events), versions+len(call.versions)
		}
	}
	if len(calls) == 0 {
		delete(e.waiting, queue)
	} else {
		e.waiting[queue] = waiting
	}
	return calls
}

func (e *enqueuer) send(queue string, calls ...*enqueueCall) error {
	request := &reconqv1.EnqueueRequest{Queue: queue, Events: make([]*reconqv1.Event, 0, len(calls))}
	for _, call := range calls {
		request.Events = append(request.Events, call.events...)
		request.ReadVersions = append(request.ReadVersions, call.versions.proto()...)
	}
	// Only long causes on very many events make a request too large, and the events matter more.
	if len(request.GetEvents()) > maxEvents/2 && proto.Size(request) > maxRequestBytes {
		for _, event := range request.GetEvents() {
			event.Cause = nil
		}
	}
	_, err := e.service.Enqueue(e.ctx, request)
	if err != nil && e.ctx.Err() != nil {
		return route.ErrClosed
	}
	return explainUnimplemented(err)
}

// explainUnimplemented adds the likely cause to the code that gRPC makes of an HTTP 404.
// Every broker has the calls that this package makes.
func explainUnimplemented(err error) error {
	if status.Code(err) != codes.Unimplemented {
		return err
	}
	return status.Errorf(codes.Unimplemented,
		"what answered is not a reconq broker; it may be a proxy that has no route to one: %s", status.Convert(err).Message())
}

// sendEach gives each call a request, and so an answer, of its own. It stops at
// an error that the remaining calls would get too, and returns them with it.
func (e *enqueuer) sendEach(queue string, calls []*enqueueCall) ([]*enqueueCall, error) {
	for i, call := range calls {
		if call.ctx.Err() != nil {
			continue
		}
		err := e.send(queue, call)
		if err != nil && !blamesEvents(err) {
			return calls[i:], err
		}
		call.answer(err)
	}
	return nil, nil
}

// blamesEvents reports whether a part of the refused request might succeed.
func blamesEvents(err error) bool {
	s := status.Convert(err)
	switch s.Code() {
	case codes.InvalidArgument, codes.FailedPrecondition:
		return true
	case codes.ResourceExhausted:
		// A caller that is too fast is told when to retry, and more requests would not help.
		return len(s.Details()) == 0
	default:
		return false
	}
}

func (e *enqueuer) close() {
	e.mu.Lock()
	e.cancel()
	e.mu.Unlock()
	e.flushers.Wait()
}
