package client

import (
	"context"
	"errors"
	"log/slog"
	"runtime"
	"sync"
	"time"

	"github.com/reconq/reconq/client/internal/route"
)

// settleTimeout is how long a stopping worker, whose handlers have all returned,
// waits for a broker to confirm their outcomes.
const settleTimeout = 3 * time.Second

var errStopping = errors.New("the worker is stopping")

// Work calls h for each of the queue's keys until ctx ends. One Work call never runs a key twice at once.
// The same holds across all workers, as long as handlers return promptly when they are cancelled. To guard
// another system against a handler that does not, use [Delivery.Token] as a fencing token.
//
// Work waits while the brokers are unreachable, also behind a proxy, and while the queue does not exist.
// It moves between brokers without interrupting a run. If a broker refuses it with the code
// InvalidArgument, Unauthenticated or PermissionDenied, Work cancels its handlers and returns that error.
// If a broker has answered before, Work first retries Unauthenticated and PermissionDenied for 10s.
//
// When ctx ends, Work takes no more keys and lets running handlers go on for the
// [ShutdownGrace]. It then cancels them, and gives back the keys of those that
// return an error, without counting a failure. It returns nil once every handler
// has returned and the outcomes are confirmed, for which it waits up to 3s. If it
// was [Client.Close] that stopped it, the error has the code Canceled.
func (c *Client) Work(ctx context.Context, queue string, h Handler, opts ...WorkOption) error {
	options, err := newWorkOptions(opts)
	if err != nil {
		return invalid(err)
	}
	if err := checkText("the queue's name", queue, maxNameBytes); err != nil {
		return invalid(err)
	}
	if h == nil {
		return invalid(errors.New("the handler is nil"))
	}

	c.mu.Lock()
	if c.closing.Err() != nil {
		c.mu.Unlock()
		return route.ErrClosed
	}
	c.workers.Add(1)
	c.mu.Unlock()
	defer c.workers.Done()

	stop, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.closing, cancel)()

	log := c.log.With("queue", queue)
	w := &worker{
		workOptions: options, queue: queue, log: log, base: context.WithoutCancel(ctx), epoch: time.Now(),
		brokers: c.brokers, rotation: c.brokers.Rotation(),
		runner:   newRunner(stop, h, options.concurrency, log),
		state:    stateReporter{notify: options.onState, outageAt: never},
		graceEnd: never, settleEnd: never,
	}
	w.leases = newLeases(w.base, w.runner.start)
	if err := w.run(stop); err != nil {
		return err
	}
	if ctx.Err() == nil {
		return route.ErrClosed
	}
	return nil
}

// worker is one call of Work. One goroutine, its loop, owns all of this state;
// the runner and the stream do whatever can block.
type worker struct {
	workOptions
	queue string
	log   *slog.Logger
	base  context.Context // has the caller's values, and never ends
	epoch time.Time

	runner *runner
	leases *leases

	brokers  *route.Brokers
	rotation *route.Rotation
	streams  sync.WaitGroup
	session  workerSession
	notices  notices
	state    stateReporter
	kinds    kindList
	// deniedUntil is when to stop retrying after a broker denies access. It is zero before the first
	// answer, so an early denial is final.
	deniedUntil instant

	stopping            bool
	graceEnd, settleEnd instant
}

func (w *worker) now() instant { return time.Since(w.epoch) }

func (w *worker) run(stop context.Context) error {
	defer w.streams.Wait()
	defer w.runner.close()
	w.state.set(WorkerState{Reason: ReasonNoBroker, Message: "No broker has answered yet."})
	w.connect()
	defer w.disconnect()

	// One timer serves every deadline. It is reset only for an earlier deadline or after it has fired, so
	// most runs never touch it.
	timer, armed := time.NewTimer(never), never
	defer timer.Stop()
	for stopped := stop.Done(); !w.done(); {
		if due := w.nextDue(); due < armed {
			timer.Reset(due - w.now())
			armed = due
		}
		var err error
		select {
		case <-w.runner.wake:
		case <-w.session.writable:
			w.session.canSend = true
		case response := <-w.session.responses:
			w.receive(response)
		case cause := <-w.session.ended:
			err = w.reconnect(cause)
		case <-timer.C:
			armed = never
			w.tick()
		case <-stopped:
			stopped = nil
			w.beginStop()
		}
		if err != nil {
			w.leases.cancelAll(ErrLeaseLost)
			return err
		}
		w.flush()
	}
	return nil
}

func (w *worker) nextDue() instant {
	return min(w.leases.nextExpiry, w.nextPing(), w.session.answerBy, w.state.outageAt, w.graceEnd, w.settleEnd)
}

func (w *worker) tick() {
	now := w.now()
	w.leases.expire(now)
	if now >= w.graceEnd {
		w.graceEnd = never
		w.leases.cancelAll(errStopping)
	}
	if now >= w.session.answerBy {
		w.trouble(errSilent)
		w.session.abort()
		w.replaceSession()
	}
	w.state.tick(now)
	if now >= w.nextPing() {
		w.ping(now)
	}
}

// flush sends the outcomes, credits and renewals that are waiting, if the stream can take a request.
func (w *worker) flush() {
	w.collect()
	if !w.session.canSend || !w.hasNews() {
		return
	}
	if w.runner.busy > 0 {
		// Yield, so that handlers that are about to return get their outcomes into this request.
		runtime.Gosched()
		w.collect()
	}
	w.send()
}

func (w *worker) collect() {
	for _, r := range w.runner.collect() {
		if r.next != nil {
			w.leases.expire(w.now()) // the waiting delivery's lease may have run out
		}
		w.leases.finish(r)
	}
	if w.stopping && w.settleEnd == never && len(w.leases.held) == 0 {
		now := w.now()
		w.settleEnd = now + settleTimeout
		w.ping(now) // finds a frozen broker while there is time to try another
	}
}

func (w *worker) beginStop() {
	now := w.now()
	w.stopping = true
	w.graceEnd = now + min(w.grace, maxDuration)
	w.leases.releaseWaiting()
	w.ping(now)
}

// done reports whether a stopping worker has nothing left to wait for.
func (w *worker) done() bool {
	if w.settleEnd == never {
		return false
	}
	unconfirmed := len(w.leases.unconfirmed)
	if unconfirmed == 0 && w.session.credits == 0 {
		return true
	}
	if w.now() < w.settleEnd {
		return false
	}
	if unconfirmed > 0 {
		w.log.Warn("No broker confirmed the last outcomes; those keys may run again once their leases expire", "outcomes", unconfirmed)
	}
	w.session.abort()
	return true
}
