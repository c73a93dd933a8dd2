package client

import (
	"context"
	"runtime"
	"slices"
	"sync"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/client/internal/route"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// maxRequestBytes is the most that a broker reads.
	maxRequestBytes = 16 << 20
	// batchEvents is the most that a broker stores in the same step in which it leases keys.
	batchEvents = 256
	// maxSenders bounds the requests that are in flight for one queue.
	maxSenders = maxEvents / batchEvents
)

// enqueuer batches Enqueue calls. Calls for a queue that arrive while a request is in flight are merged
// into the next request, which waits for the first unless its batch is full.
type enqueuer struct {
	service reconqv1.WorkerServiceClient
	ctx     context.Context // used by every request, because no single caller may cancel a shared one
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu    sync.Mutex
	lines map[string]*enqueueLine // by queue; an entry exists while the queue has a sender
}

// enqueueLine has the batches that wait to be sent.
type enqueueLine struct {
	batches []*enqueueBatch
	senders int
}

// full counts the batches that will get no more calls.
func (l *enqueueLine) full() int {
	n := len(l.batches)
	if n > 0 && l.batches[n-1].events < batchEvents {
		return n - 1
	}
	return n
}

// enqueueBatch holds the calls that share a request. Once done is closed, each call's err is set.
type enqueueBatch struct {
	calls            []*enqueueCall
	events, versions int
	done             chan struct{}
}

func (b *enqueueBatch) hasRoomFor(call *enqueueCall) bool {
	return b.events+len(call.events) <= batchEvents && b.versions+len(call.versions) <= maxVersions
}

func newEnqueuer(service reconqv1.WorkerServiceClient) *enqueuer {
	e := &enqueuer{service: service, lines: map[string]*enqueueLine{}}
	e.ctx, e.cancel = context.WithCancel(context.Background())
	return e
}

// add returns a channel that is closed once the call has its error.
func (e *enqueuer) add(queue string, call *enqueueCall) (done <-chan struct{}, err error) {
	e.mu.Lock()
	defer e.mu.Unlock()
	if e.ctx.Err() != nil {
		return nil, route.ErrClosed
	}
	line := e.lines[queue]
	if line == nil {
		line = &enqueueLine{}
		e.lines[queue] = line
	}
	full := line.full()
	if n := len(line.batches); n == 0 || !line.batches[n-1].hasRoomFor(call) {
		line.batches = append(line.batches, &enqueueBatch{done: make(chan struct{})})
	}
	b := line.batches[len(line.batches)-1]
	b.calls, b.events, b.versions = append(b.calls, call), b.events+len(call.events), b.versions+len(call.versions)
	for range max(line.full()-full, 1-line.senders) {
		if line.senders < maxSenders {
			line.senders++
			e.senders.Go(func() { e.sendBatches(queue) })
		}
	}
	return b.done, nil
}

func (e *enqueuer) sendBatches(queue string) {
	for {
		// Yield, so that callers woken by the last response can add their next call to this batch.
		runtime.Gosched()
		b := e.take(queue)
		if b == nil {
			return
		}
		calls := slices.DeleteFunc(b.calls, func(call *enqueueCall) bool {
			call.err = call.abandoned()
			return call.err != nil
		})
		if len(calls) > 0 {
			e.answer(queue, calls)
		}
		close(b.done)
	}
}

// take returns the batch for the next request. If it returns nil, the calling sender must exit.
func (e *enqueuer) take(queue string) *enqueueBatch {
	e.mu.Lock()
	defer e.mu.Unlock()
	line := e.lines[queue]
	if line.full() > 0 || len(line.batches) > 0 && line.senders == 1 {
		b := line.batches[0]
		line.batches = slices.Delete(line.batches, 0, 1)
		return b
	}
	if line.senders--; line.senders == 0 {
		delete(e.lines, queue)
	}
	return nil
}

// answer sends the calls in one request, and sets each call's error. If the broker refuses the request for
// something that only some events may have caused, each call is sent again by itself. That stops at the
// first error that the remaining calls would get too.
func (e *enqueuer) answer(queue string, calls []*enqueueCall) {
	err := e.send(queue, calls...)
	separately := len(calls) > 1 && blamesEvents(err)
	for _, call := range calls {
		if !separately {
			call.err = err
		} else if call.err = call.abandoned(); call.err == nil {
			err = e.send(queue, call)
			call.err, separately = err, err == nil || blamesEvents(err)
		}
	}
}

func (e *enqueuer) send(queue string, calls ...*enqueueCall) error {
	request := &reconqv1.EnqueueRequest{Queue: queue, Events: make([]*reconqv1.Event, 0, len(calls))}
	for _, call := range calls {
		request.Events = append(request.Events, call.events...)
		request.ReadVersions = append(request.ReadVersions, call.versions.proto()...)
	}
	// A request is too large only if very many events have long causes. Drop the causes to keep the events.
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
	e.senders.Wait()
}
