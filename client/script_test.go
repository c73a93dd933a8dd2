package client_test

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/test/bufconn"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

const (
	heartbeat = 5 * time.Second
	leaseTTL  = 15 * time.Second
	// cancelAfter is when a run on an unrenewed lease is cancelled.
	cancelAfter = leaseTTL - leaseTTL/10
)

// scene is a client and its scripted brokers, joined by real gRPC over pipes in
// a synctest bubble. Time is exact, and a goroutine left behind fails the test.
type scene struct {
	*testing.T
	client  *client.Client
	brokers map[string]*broker
	streams chan *script
	logs    logBuffer
	dials   atomic.Int64
}

// play runs test against one broker for each name.
func play(t *testing.T, names string, test func(*scene)) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		s := &scene{T: t, brokers: map[string]*broker{}, streams: make(chan *script, 1000)}
		var targets []string
		for name := range strings.SplitSeq(names, ",") {
			b := &broker{name: name, scene: s, listener: bufconn.Listen(1 << 20), server: grpc.NewServer()}
			reconqv1.RegisterWorkerServiceServer(b.server, b)
			go func() { _ = b.server.Serve(b.listener) }()
			t.Cleanup(b.server.Stop)
			s.brokers[name] = b
			targets = append(targets, "passthrough:///"+name)
		}
		var err error
		s.client, err = client.New(strings.Join(targets, ","),
			client.WithLogger(slog.New(slog.NewTextHandler(&s.logs, nil))),
			client.WithDialOptions(grpc.WithContextDialer(s.dial)))
		if err != nil {
			t.Fatal(err)
		}
		defer s.client.Close()
		test(s)
	})
}

func (s *scene) dial(ctx context.Context, name string) (net.Conn, error) {
	s.dials.Add(1)
	switch b := s.brokers[name]; {
	case b.down.Load():
		return nil, errors.New("connection refused")
	case b.blackHole.Load():
		<-ctx.Done()
		return nil, ctx.Err()
	default:
		return b.listener.DialContext(ctx)
	}
}

func (s *scene) sleep(d time.Duration) {
	time.Sleep(d)
	synctest.Wait()
}

func equal[T comparable](s *scene, what string, got, want T) {
	s.Helper()
	if got != want {
		s.Fatalf("%s: got %v, want %v\n%s", what, got, want, s.logs.String())
	}
}

// next returns the next value, which must come within a minute of the bubble's time.
func next[T any](s *scene, what string, c <-chan T) T {
	s.Helper()
	select {
	case v := <-c:
		synctest.Wait()
		return v
	case <-time.After(time.Minute):
		s.Fatalf("no %s\n%s", what, s.logs.String())
		panic("unreachable")
	}
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) String() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.String()
}

type broker struct {
	reconqv1.UnimplementedWorkerServiceServer
	name     string
	scene    *scene
	listener *bufconn.Listener
	server   *grpc.Server

	down, blackHole atomic.Bool
	compact         atomic.Bool
	refuse          atomic.Pointer[error]
	enqueue         func(context.Context, *reconqv1.EnqueueRequest) error
}

func (b *broker) Enqueue(ctx context.Context, r *reconqv1.EnqueueRequest) (*reconqv1.EnqueueResponse, error) {
	return &reconqv1.EnqueueResponse{}, b.enqueue(ctx, r)
}

// script is one Work stream. It answers as a healthy broker does, until told otherwise.
type script struct {
	broker *broker
	stream reconqv1.WorkerService_WorkServer
	end    chan error

	mu       sync.Mutex
	seen     transcript
	stamp    uint64
	behavior func(*reconqv1.WorkResponse) (send bool)
}

// transcript is what a stream has received.
type transcript struct {
	requests []*reconqv1.WorkRequest
	outcomes []*reconqv1.Outcome
	renewals map[uint64]int
	credits  int // unused
	drain    bool
	closed   bool // by the worker, in order
}

func (b *broker) Work(stream reconqv1.WorkerService_WorkServer) error {
	if err := b.refuse.Load(); err != nil {
		return *err
	}
	st := &script{broker: b, stream: stream, end: make(chan error, 2), seen: transcript{renewals: map[uint64]int{}}}
	b.scene.streams <- st
	go func() {
		for {
			request, err := stream.Recv()
			if err != nil {
				st.mu.Lock()
				st.seen.closed = stream.Context().Err() == nil
				st.mu.Unlock()
				st.end <- nil
				return
			}
			st.answer(request)
		}
	}()
	return <-st.end
}

func (st *script) answer(request *reconqv1.WorkRequest) {
	st.mu.Lock()
	defer st.mu.Unlock()
	if first := len(st.seen.requests) == 0; first != (request.Hello != nil) || request.Stamp < st.stamp {
		st.broker.scene.Errorf("request %d breaks the protocol: %v", len(st.seen.requests), request)
	}
	st.stamp = request.Stamp
	st.seen.requests = append(st.seen.requests, request)
	st.seen.outcomes = append(st.seen.outcomes, request.Outcomes...)
	st.seen.credits += int(request.Credits)
	st.seen.drain = st.seen.drain || request.Drain

	response := &reconqv1.WorkResponse{Stamp: st.stamp, Drained: request.Drain, AcceptedOutcomes: request.AckedTokens}
	if request.Hello != nil {
		response.HeartbeatInterval, response.Compact = durationpb.New(heartbeat), st.broker.compact.Load()
		response.Status = &reconqv1.QueueStatus{State: reconqv1.QueueState_QUEUE_STATE_ACTIVE}
	}
	for _, o := range request.Outcomes {
		response.OutcomeReceipts = append(response.OutcomeReceipts, &reconqv1.Receipt{Token: o.Token, Accepted: true})
	}
	for _, r := range request.Renewals {
		st.seen.renewals[r.Token]++
		response.RenewalReceipts = append(response.RenewalReceipts, &reconqv1.Receipt{Token: r.Token, Accepted: true, Term: term(leaseTTL)})
	}
	if st.behavior == nil || st.behavior(response) {
		_ = st.stream.Send(response)
	}
}

func (st *script) behave(f func(*reconqv1.WorkResponse) bool) {
	st.mu.Lock()
	defer st.mu.Unlock()
	st.behavior = f
}

func (st *script) freeze() { st.behave(func(*reconqv1.WorkResponse) bool { return false }) }

// kill ends the stream's broker without a word.
func (st *script) kill() {
	st.broker.down.Store(true)
	st.broker.server.Stop()
}

func (st *script) send(response *reconqv1.WorkResponse) {
	st.mu.Lock()
	response.Stamp = st.stamp
	st.seen.credits -= len(response.Deliveries)
	err := st.stream.Send(response)
	st.mu.Unlock()
	if err != nil {
		st.broker.scene.Fatal(err)
	}
	synctest.Wait()
}

func (st *script) deliver(key string, token uint64) {
	st.send(&reconqv1.WorkResponse{Deliveries: []*reconqv1.Delivery{{Key: key, Token: token, Term: term(leaseTTL)}}})
}

func (st *script) transcript() transcript {
	synctest.Wait()
	st.mu.Lock()
	defer st.mu.Unlock()
	return st.seen
}

// results lists the outcomes, as in "a:ack b:release".
func (st *script) results() string {
	var words []string
	for _, o := range st.transcript().outcomes {
		m := o.ProtoReflect()
		words = append(words, o.Key+":"+string(m.WhichOneof(m.Descriptor().Oneofs().ByName("result")).Name()))
	}
	return strings.Join(words, " ")
}

func term(ttl time.Duration) *reconqv1.Term { return &reconqv1.Term{Ttl: durationpb.New(ttl)} }

// working is a call of Work whose handlers return when the test says.
type working struct {
	runs   chan *running
	stop   context.CancelFunc
	result chan error
}

type running struct {
	client.Delivery
	ctx    context.Context
	result chan error
}

func (r *running) finish(err error) {
	r.result <- err
	synctest.Wait()
}

type contextKey struct{}

func (s *scene) work(opts ...client.WorkOption) *working {
	runs := make(chan *running, 1000)
	over := s.Context()
	w := s.workWith(func(ctx context.Context, d client.Delivery) (client.Result, error) {
		r := &running{d, ctx, make(chan error)}
		runs <- r
		select {
		case err := <-r.result:
			return client.Result{}, err
		case <-over.Done():
		case <-time.After(time.Hour):
		}
		return client.Result{}, nil
	}, opts...)
	w.runs = runs
	return w
}

func (s *scene) workWith(h client.Handler, opts ...client.WorkOption) *working {
	ctx, stop := context.WithCancel(context.WithValue(s.Context(), contextKey{}, "kept"))
	w := &working{stop: stop, result: make(chan error, 1)}
	go func() { w.result <- s.client.Work(ctx, "q", h, opts...) }()
	return w
}

// start returns a worker that is running the key "a" under the token 1.
func (s *scene) start(opts ...client.WorkOption) (*working, *script, *running) {
	w := s.work(opts...)
	st := next(s, "stream", s.streams)
	st.deliver("a", 1)
	return w, st, next(s, "run", w.runs)
}
