package dispatch

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const heartbeat = 15 * time.Second / heartbeatsPerLease

var activeStatus = &pb.QueueStatus{State: pb.QueueState_QUEUE_STATE_ACTIVE}

// gatedQueue is a memory queue whose calls can be counted, held up and failed.
type gatedQueue struct {
	store.Queue
	exchanges, enqueues atomic.Int64
	gate                atomic.Pointer[chan struct{}]
	failure             atomic.Pointer[error]
	exchangesFail       atomic.Bool
}

func (q *gatedQueue) pass() error {
	if gate := q.gate.Load(); gate != nil {
		<-*gate
	}
	if err := q.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (q *gatedQueue) hold() (release func()) {
	synctest.Wait()
	gate := make(chan struct{})
	q.gate.Store(&gate)
	return func() {
		q.gate.Store(nil)
		close(gate)
		synctest.Wait()
	}
}

func (q *gatedQueue) Exchange(ctx context.Context, x queue.Exchange) (queue.Exchanged, error) {
	q.exchanges.Add(1)
	if n := max(len(x.Events), len(x.Outcomes), len(x.Renewals), len(x.Requesters), len(x.Versions)); n > queue.BatchSize {
		panic(fmt.Sprintf("an exchange has a list of %d", n))
	}
	if err := q.pass(); err != nil {
		return queue.Exchanged{}, err
	}
	if q.exchangesFail.Load() {
		return queue.Exchanged{}, io.ErrUnexpectedEOF
	}
	return q.Queue.Exchange(ctx, x)
}

func (q *gatedQueue) Enqueue(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) error {
	q.enqueues.Add(1)
	if err := q.pass(); err != nil {
		return err
	}
	return q.Queue.Enqueue(ctx, events, versions)
}

// fixture is a running dispatcher, inside a synctest bubble.
type fixture struct {
	*Dispatcher
	t *testing.T
	q *gatedQueue
}

func run(t *testing.T, policy queue.Policy, test func(*fixture)) {
	synctest.Test(t, func(t *testing.T) {
		store := memstore.New(time.Now)
		q := &gatedQueue{Queue: store.Queue("q")}
		if _, err := q.Configure(t.Context(), queue.Spec{Policy: policy}); err != nil {
			t.Fatal(err)
		}
		d := New(Options{Name: "q", Store: store, Queue: q, MaxStreamAge: time.Hour, Logger: slog.New(slog.DiscardHandler)}, activeStatus)
		d.SetLeaseTTL(policy.LeaseTTL)
		go d.Run(t.Context())
		test(&fixture{d, t, q})
	})
}

func (f *fixture) enqueue(n int) {
	events := make([]queue.Event, n)
	for i := range events {
		events[i].Key = fmt.Sprint("key-", i)
	}
	if err := f.q.Queue.Enqueue(f.t.Context(), events, nil); err != nil {
		f.t.Fatal(err)
	}
	synctest.Wait()
}

func (f *fixture) stats() queue.Stats {
	synctest.Wait()
	stats, err := f.q.Stats(f.t.Context())
	if err != nil {
		f.t.Fatal(err)
	}
	return stats
}

// worker is the far end of a stream.
type worker struct {
	ctx      context.Context
	hangUp   context.CancelFunc
	requests chan *pb.WorkRequest
	// deaf makes Send block until the stream ends.
	deaf atomic.Bool

	mu    sync.Mutex
	heard []*pb.WorkResponse
	ended bool
	err   error
}

func (f *fixture) connect(credits uint32) *worker { return f.open(&pb.WorkRequest{Credits: credits}) }

func (f *fixture) open(first *pb.WorkRequest) *worker {
	first.Hello, first.Stamp = cmp.Or(first.GetHello(), &pb.Hello{Worker: "w"}), 1
	w := &worker{requests: make(chan *pb.WorkRequest, 1000)}
	w.ctx, w.hangUp = context.WithCancel(f.t.Context())
	go func() {
		defer w.hangUp()
		err := f.Serve(w, first, "")
		w.mu.Lock()
		defer w.mu.Unlock()
		w.ended, w.err = true, err
	}()
	synctest.Wait()
	return w
}

func (w *worker) Context() context.Context { return w.ctx }

func (w *worker) Recv() (*pb.WorkRequest, error) {
	select {
	case req, ok := <-w.requests:
		if !ok {
			return nil, io.EOF
		}
		return req, nil
	case <-w.ctx.Done():
		return nil, w.ctx.Err()
	}
}

func (w *worker) Send(r *pb.WorkResponse) error {
	if w.deaf.Load() {
		<-w.ctx.Done()
		return w.ctx.Err()
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	w.heard = append(w.heard, r)
	return nil
}

func (w *worker) say(req *pb.WorkRequest) {
	w.requests <- req
	synctest.Wait()
}

// listen merges what the worker has heard since it last listened.
func (w *worker) listen() *pb.WorkResponse {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	all := &pb.WorkResponse{}
	for _, r := range w.heard {
		proto.Merge(all, r)
	}
	w.heard = nil
	return all
}

func (w *worker) result() (ended bool, err error) {
	synctest.Wait()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.ended, w.err
}

func acks(deliveries []*pb.Delivery) *pb.WorkRequest {
	req := &pb.WorkRequest{}
	for _, d := range deliveries {
		req.Outcomes = append(req.Outcomes, &pb.Outcome{Key: d.GetKey(), Token: d.GetToken(), Result: &pb.Outcome_Ack{Ack: &pb.Ack{}}})
	}
	return req
}
