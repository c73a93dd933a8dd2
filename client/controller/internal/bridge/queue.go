package bridge

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
)

var errNotRun = errors.New("the controller took the key, and its reconciler did not return")

// queue is both the queue and the reconciler of a stock controller. A run passes
// through hand, GetWithPriority, Reconcile and Done.
type queue struct {
	reconciler reconcile.Reconciler
	forwarder  *forwarder

	runs chan *activeRun
	// wanted is closed once the controller asks for work, which is after its
	// sources have synced.
	wanted, stopped chan struct{}
	want, stop      func()

	mu sync.Mutex
	// active has at most one run for each request, because a worker never runs a key twice at once.
	active map[reconcile.Request]*activeRun
}

var _ priorityqueue.PriorityQueue[reconcile.Request] = (*queue)(nil)

type activeRun struct {
	lease    context.Context
	request  reconcile.Request
	delivery client.Delivery
	done     chan struct{}

	// The queue's lock guards the rest, until done is closed.
	result reconcile.Result
	err    error
	// requeue is the add that the controller is about to make for this result.
	requeue *priorityqueue.AddOpts
}

func newQueue(reconciler reconcile.Reconciler, f *forwarder) *queue {
	q := &queue{
		reconciler: reconciler, forwarder: f, active: map[reconcile.Request]*activeRun{},
		runs: make(chan *activeRun), wanted: make(chan struct{}), stopped: make(chan struct{}),
	}
	q.want, q.stop = sync.OnceFunc(func() { close(q.wanted) }), sync.OnceFunc(func() { close(q.stopped) })
	return q
}

// hand gives a delivery to the controller, and waits for the reconciler's answer.
func (q *queue) hand(lease context.Context, d client.Delivery, request reconcile.Request) (reconcile.Result, error) {
	r := &activeRun{lease: lease, request: request, delivery: d, done: make(chan struct{}), err: errNotRun}
	select {
	case q.runs <- r:
		<-r.done
		return r.result, r.err
	case <-lease.Done():
		return reconcile.Result{}, context.Cause(lease)
	}
}

func (q *queue) GetWithPriority() (request reconcile.Request, priority int, shutdown bool) {
	q.want()
	select {
	case r := <-q.runs:
		q.mu.Lock()
		defer q.mu.Unlock()
		q.active[r.request] = r
		return r.request, r.delivery.Priority, false
	case <-q.stopped:
		return request, 0, true
	}
}

func (q *queue) running(request reconcile.Request) *activeRun {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.active[request]
}

// Reconcile calls the real reconciler and records its result. The controller's context has its logger and
// timeout; Reconcile adds the values and the cancellation of the run's lease.
func (q *queue) Reconcile(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	r := q.running(request)
	if r == nil {
		return q.reconciler.Reconcile(ctx, request) // Someone called the controller directly.
	}
	ctx, cancel := context.WithCancelCause(joined{ctx, context.WithoutCancel(r.lease)})
	defer cancel(nil)
	defer context.AfterFunc(r.lease, func() { cancel(context.Cause(r.lease)) })()
	defer func() {
		if value := recover(); value != nil {
			q.note(r, reconcile.Result{}, fmt.Errorf("panic: %v", value))
			panic(value) // The controller counts it, and decides whether to go on.
		}
	}()
	result, err := q.reconciler.Reconcile(ctx, request)
	q.note(r, result, err)
	if GaveWay(r.lease, err) {
		// The controller makes the same add as after an error, but neither logs nor counts one.
		return reconcile.Result{Requeue: true}, nil
	}
	return result, err
}

// joined is a context that also has the values of another.
type joined struct {
	context.Context
	more context.Context
}

func (j joined) Value(key any) any {
	if value := j.Context.Value(key); value != nil {
		return value
	}
	return j.more.Value(key)
}

func (q *queue) note(r *activeRun, result reconcile.Result, err error) {
	q.mu.Lock()
	defer q.mu.Unlock()
	r.result, r.err = result, err
	switch {
	case errors.Is(err, reconcile.TerminalError(nil)):
	case err == nil && result.RequeueAfter > 0:
		r.requeue = &priorityqueue.AddOpts{After: result.RequeueAfter}
	case err != nil || asksForBackoff(result):
		r.requeue = &priorityqueue.AddOpts{RateLimited: true}
	}
}

func (q *queue) Done(request reconcile.Request) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if r := q.active[request]; r != nil {
		delete(q.active, request)
		close(r.done)
	}
}

// AddWithOpts forwards adds to the broker, except the controller's own requeue. It is called by the
// sources that have no sourceQueue, and by the controller after a run.
func (q *queue) AddWithOpts(o priorityqueue.AddOpts, requests ...reconcile.Request) {
	for _, request := range requests {
		if !q.isRequeue(o, request) {
			q.forwarder.add(request, o, client.EventCause{})
		}
	}
}

// isRequeue reports whether an add is the controller's requeue of a run, which the run's outcome already
// covers. It matches once for each run. If a source makes an identical add first, that add is dropped and
// the controller's is forwarded instead.
func (q *queue) isRequeue(o priorityqueue.AddOpts, request reconcile.Request) bool {
	q.mu.Lock()
	defer q.mu.Unlock()
	r := q.active[request]
	if r == nil || r.requeue == nil || r.requeue.After != o.After || r.requeue.RateLimited != o.RateLimited {
		return false
	}
	r.requeue = nil
	return true
}

func (q *queue) Add(request reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, request) }

func (q *queue) AddAfter(request reconcile.Request, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, request)
}

func (q *queue) AddRateLimited(request reconcile.Request) {
	q.AddWithOpts(priorityqueue.AddOpts{RateLimited: true}, request)
}

func (q *queue) Get() (reconcile.Request, bool) {
	request, _, shutdown := q.GetWithPriority()
	return request, shutdown
}

// Forget does nothing, because the broker counts failures from the runs' outcomes.
func (*queue) Forget(reconcile.Request) {}

func (q *queue) NumRequeues(request reconcile.Request) int {
	if r := q.running(request); r != nil {
		return r.delivery.Attempt - 1
	}
	return 0
}

// Len is zero, since no key waits in a worker.
func (*queue) Len() int { return 0 }

func (q *queue) ShutDown()          { q.stop() }
func (q *queue) ShutDownWithDrain() { q.stop() }

func (q *queue) ShuttingDown() bool {
	select {
	case <-q.stopped:
		return true
	default:
		return false
	}
}
