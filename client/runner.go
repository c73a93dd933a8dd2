package client

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// Every plain ack and every release shares one of these values, so they must not be changed.
var (
	plainAck = &reconqv1.Outcome_Ack{Ack: &reconqv1.Ack{}}
	released = &reconqv1.Outcome_Release{Release: &reconqv1.Release{}}
)

// runner calls the handler on goroutines that it keeps from run to run, since a
// new goroutine has to grow its stack again.
type runner struct {
	handler    Handler
	log        *slog.Logger
	stop       context.Context // once it has ended, no run starts
	todo       chan *leasedRun
	goroutines sync.WaitGroup
	size, busy int // used by the worker's loop alone

	wake     chan struct{} // says that there is something to collect
	mu       sync.Mutex
	finished []*leasedRun
	spare    []*leasedRun
}

func newRunner(stop context.Context, h Handler, concurrency int, log *slog.Logger) *runner {
	return &runner{handler: h, log: log, stop: stop, todo: make(chan *leasedRun, concurrency), wake: make(chan struct{}, 1)}
}

// start hands a run to a goroutine. It never blocks, as long as the caller stays within the concurrency.
func (p *runner) start(r *leasedRun) {
	if p.busy++; p.busy > p.size {
		p.size++
		p.goroutines.Go(p.serve)
	}
	p.todo <- r
}

// collect returns the runs that have an outcome, in a slice that is good until
// the next call.
func (p *runner) collect() []*leasedRun {
	clear(p.spare)
	p.mu.Lock()
	defer p.mu.Unlock()
	p.finished, p.spare = p.spare[:0], p.finished
	p.busy -= len(p.spare)
	return p.spare
}

func (p *runner) close() {
	close(p.todo)
	p.goroutines.Wait()
}

func (p *runner) serve() {
	var current *leasedRun
	defer func() {
		if current == nil {
			return
		}
		// The handler panicked or called runtime.Goexit, which ends this goroutine. Start a replacement.
		text := "the handler called runtime.Goexit"
		if value := recover(); value != nil {
			text = fmt.Sprintf("panic: %v", value)
		}
		text = errorText(text)
		p.log.Error("The handler did not return", "key", current.Key, "error", text, "stack", string(debug.Stack()))
		current.outcome.Result = &reconqv1.Outcome_Nack{Nack: &reconqv1.Nack{Error: []byte(text)}}
		p.goroutines.Go(p.serve)
		p.finish(current)
	}()
	for current = range p.todo {
		if current.ctx.Err() == nil && p.stop.Err() == nil {
			result, err := p.handler(current.startSpan(), current.Delivery)
			cause := current.cause()
			setOutcome(&current.outcome, result, err, cause)
			if errors.Is(cause, ErrSuperseded) && errors.As(err, new(terminalError)) {
				p.log.Warn("A superseded run returned a terminal error; the key is not parked, and its next run decides",
					"key", current.Key, "error", errorText(err.Error()))
			}
		} else if current.cancelled.Load() {
			current.outcome.Result = nack(ErrCancelled)
		}
		p.finish(current)
		current = nil
	}
}

func (p *runner) finish(r *leasedRun) {
	r.cancel(nil)
	r.endSpan()
	r.writes.addTo(&r.outcome)
	p.mu.Lock()
	p.finished = append(p.finished, r)
	first := len(p.finished) == 1
	p.mu.Unlock()
	if first {
		select {
		case p.wake <- struct{}{}:
		default:
		}
	}
}

// setOutcome records what a handler returned. The cause is why its context was
// cancelled, if it was.
func setOutcome(outcome *reconqv1.Outcome, result Result, err, cause error) {
	if result.Priority != nil {
		outcome.Priority = new(int32(max(-maxPriority, min(*result.Priority, maxPriority))))
	}
	switch {
	case err == nil && result.RequeueAfter <= 0:
		outcome.Result = plainAck
	case err == nil:
		outcome.Result = &reconqv1.Outcome_Ack{Ack: &reconqv1.Ack{RequeueAfter: wait(result.RequeueAfter)}}
	case cause == nil:
		outcome.Result = nack(err)
	case errors.Is(cause, ErrRunTimeout), errors.Is(cause, ErrCancelled):
		if !errors.Is(err, cause) {
			err = fmt.Errorf("%w: %w", cause, err)
		}
		outcome.Result = nack(err)
	case asksForPause(nack(err).Nack):
		// The pause applies whatever cancelled the run: an HTTP 429 still stands. But a run that was cut
		// short may not park its key.
		outcome.Result = retryingNack(err)
	default:
		// An outage, a shutdown or a newer event is not the key's fault.
		outcome.Result = released
	}
}

func asksForPause(n *reconqv1.Nack) bool { return n.GetRetryAfter() != nil || n.GetHoldGroup() != nil }

func nack(err error) *reconqv1.Outcome_Nack {
	n := retryingNack(err)
	if errors.As(err, new(terminalError)) {
		n.Nack.Terminal, n.Nack.RetryAfter = true, nil
	}
	return n
}

// retryingNack returns a nack that applies [RetryAfter] and [HoldGroup], and ignores [Terminal].
func retryingNack(err error) *reconqv1.Outcome_Nack {
	n := &reconqv1.Nack{Error: []byte(errorText(err.Error()))}
	if retry, ok := errors.AsType[retryAfterError](err); ok && retry.after > 0 {
		n.RetryAfter = wait(retry.after)
	}
	if group, ok := errors.AsType[holdGroupError](err); ok && group.hold > 0 {
		n.HoldGroup = wait(group.hold)
	}
	return &reconqv1.Outcome_Nack{Nack: n}
}

// wait clamps d to the range that a broker can store. Less than a microsecond would round to zero, which
// means no wait and no further run.
func wait(d time.Duration) *durationpb.Duration {
	return durationpb.New(max(time.Microsecond, min(d, maxDuration)))
}
