package client_test

import (
	"context"
	"log/slog"
	"net"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// fountain is a broker on loopback that has a key for every credit.
type fountain struct {
	reconqv1.UnimplementedWorkerServiceServer
	tokens, outcomes, events, requests atomic.Int64
}

func (f *fountain) Enqueue(_ context.Context, r *reconqv1.EnqueueRequest) (*reconqv1.EnqueueResponse, error) {
	f.events.Add(int64(len(r.Events)))
	f.requests.Add(1)
	return &reconqv1.EnqueueResponse{}, nil
}

func (f *fountain) Work(stream reconqv1.WorkerService_WorkServer) error {
	for {
		request, err := stream.Recv()
		if err != nil {
			return stream.Context().Err()
		}
		f.requests.Add(1)
		f.outcomes.Add(int64(len(request.Outcomes)))
		response := &reconqv1.WorkResponse{Stamp: request.Stamp, Drained: request.Drain, HeartbeatInterval: durationpb.New(heartbeat)}
		for _, o := range request.Outcomes {
			response.OutcomeReceipts = append(response.OutcomeReceipts, &reconqv1.Receipt{Token: o.Token, Accepted: true})
		}
		for _, r := range request.Renewals {
			response.RenewalReceipts = append(response.RenewalReceipts, &reconqv1.Receipt{Token: r.Token, Accepted: true, Term: term(leaseTTL)})
		}
		for range request.Credits {
			token := f.tokens.Add(1)
			response.Deliveries = append(response.Deliveries, &reconqv1.Delivery{
				Key: "default/" + strconv.FormatInt(token, 10), Token: uint64(token), Attempt: 1, Term: term(leaseTTL),
			})
		}
		if err := stream.Send(response); err != nil {
			return err
		}
	}
}

// connect serves f on each of n ports, and returns a client of them all.
func (f *fountain) connect(t testing.TB, n int) (*client.Client, []*grpc.Server) {
	var servers []*grpc.Server
	var addresses []string
	for range n {
		listener, err := net.Listen("tcp", "127.0.0.1:0")
		if err != nil {
			t.Fatal(err)
		}
		server := grpc.NewServer()
		reconqv1.RegisterWorkerServiceServer(server, f)
		go func() { _ = server.Serve(listener) }()
		t.Cleanup(server.Stop)
		servers, addresses = append(servers, server), append(addresses, listener.Addr().String())
	}
	c, err := client.New(strings.Join(addresses, ", "), client.WithLogger(slog.New(slog.DiscardHandler)))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c, servers
}

// run works until n keys have run, and calls each with the count so far.
func run(t testing.TB, c *client.Client, n, concurrency int, each func(int)) {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	var runs atomic.Int64
	err := c.Work(ctx, "q", func(context.Context, client.Delivery) (client.Result, error) {
		count := int(runs.Add(1))
		if each(count); count == n {
			stop()
		}
		return client.Result{}, nil
	}, client.Concurrency(concurrency))
	if err != nil {
		t.Fatal(err)
	}
}

func TestBusyWorkerSettlesEveryDelivery(t *testing.T) {
	var f fountain
	c, _ := f.connect(t, 1)
	run(t, c, 5000, 64, func(int) {})
	if delivered, settled := f.tokens.Load(), f.outcomes.Load(); settled < delivered {
		t.Fatalf("%d deliveries and %d outcomes", delivered, settled)
	}
}

func TestCallsGoOnWhileBrokersDie(t *testing.T) {
	defer goleak.VerifyNone(t, goleak.IgnoreCurrent())
	var f fountain
	c, servers := f.connect(t, 3)
	run(t, c, 3000, 16, func(count int) {
		if count == 1000 || count == 2000 {
			servers[count/1000].Stop()
		}
		if err := c.Enqueue(t.Context(), "q", client.Event{Key: "k"}); err != nil {
			t.Error(err)
		}
	})
	if got := f.events.Load(); got < 3000 {
		t.Errorf("%d events arrived", got)
	}
	servers[0].Stop()
	wantError(t, c.Enqueue(t.Context(), "q", client.Event{Key: "k"}), codes.Unavailable, "no broker is available: 127.0.0.1:")
	_ = c.Close()
}

func TestNewRefusesABadTarget(t *testing.T) {
	_, err := client.New("127.0.0.1:7420,")
	wantError(t, err, codes.InvalidArgument, "write host:port")
}

func BenchmarkWork(b *testing.B) {
	for _, concurrency := range []int{1, 64, 512} {
		b.Run(strconv.Itoa(concurrency), func(b *testing.B) {
			var f fountain
			c, _ := f.connect(b, 1)
			b.ReportAllocs()
			run(b, c, b.N, concurrency, func(int) {})
			b.ReportMetric(float64(b.N)/float64(f.requests.Load()), "keys/request")
		})
	}
}

func BenchmarkEnqueue(b *testing.B) {
	for _, callers := range []int{1, 64, 512} {
		b.Run(strconv.Itoa(callers), func(b *testing.B) {
			var f fountain
			c, _ := f.connect(b, 1)
			b.ReportAllocs()
			var calls atomic.Int64
			var wg sync.WaitGroup
			for range callers {
				wg.Go(func() {
					for calls.Add(1) <= int64(b.N) {
						if err := c.Enqueue(b.Context(), "q", client.Event{Key: "default/key"}); err != nil {
							b.Error(err)
						}
					}
				})
			}
			wg.Wait()
			b.ReportMetric(float64(b.N)/float64(f.requests.Load()), "keys/request")
		})
	}
}
