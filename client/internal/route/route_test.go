package route

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"go.uber.org/goleak"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

func loopback(context.Context, string) ([]string, error) { return []string{"127.0.0.1"}, nil }

func parse(t *testing.T, target string, lookup Lookup) *Brokers {
	t.Helper()
	b, err := Parse(target, lookup, nil)
	if err != nil {
		t.Fatal(err)
	}
	return b
}

func TestParse(t *testing.T) {
	for target, want := range map[string]string{
		"reconq":             "[reconq:7420 (127.0.0.1:7420)]",
		" reconq.ns.svc:1 ":  "[reconq.ns.svc:1 (127.0.0.1:1)]",
		":9":                 "[localhost:9 (127.0.0.1:9)]",
		"127.0.0.2":          "[127.0.0.2:7420]",
		"::1":                "[[::1]:7420]",
		"[::1]":              "[[::1]:7420]",
		"[::1%lo]:9":         "[[::1%lo]:9]",
		"unix:///tmp/socket": "[unix:///tmp/socket]",
	} {
		got, err := parse(t, target, loopback).Resolve(t.Context(), Address{})
		if err != nil || fmt.Sprint(got) != want {
			t.Errorf("%q: got %v, %v; want %s", target, got, err, want)
		}
	}
	for target, want := range map[string]string{
		"": "empty", "a,,b": "empty", "a:": "port", "a:0": "port", "a:65536": "port", "a:1/x": "port",
		"a b:1": "neither a name", "a:1:2": "neither a name", "http://a:1": `no scheme "http"`,
	} {
		if _, err := Parse(target, loopback, nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", target, err, want)
		}
	}
}

func TestResolvePutsTheAvoidedNameLast(t *testing.T) {
	b := parse(t, "twin:1,missing:1,127.0.0.9:1", func(_ context.Context, host string) ([]string, error) {
		if host == "missing" {
			return nil, errors.New("no such host")
		}
		return []string{"127.0.0.1", "::1"}, nil
	})
	for range 20 {
		got, err := b.Resolve(t.Context(), Address{b.entries[0], "[::1]:1"})
		if want := "[127.0.0.9:1 twin:1 (127.0.0.1:1) twin:1 ([::1]:1)]"; err != nil || fmt.Sprint(got) != want {
			t.Fatalf("got %v, %v; want %s", got, err, want)
		}
	}
}

func TestRotationResolvesAgainAndOutlivesDNS(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var ip string
		var delay time.Duration
		r := parse(t, "b:1", func(ctx context.Context, _ string) ([]string, error) {
			answer := []string{ip}
			select {
			case <-time.After(delay):
				return answer, nil
			case <-ctx.Done():
				return nil, ctx.Err()
			}
		}).Rotation()
		for _, step := range []struct {
			ip, want    string
			delay, took time.Duration
		}{
			{"127.0.0.1", "127.0.0.1:1", 0, 0},
			{"127.0.0.2", "127.0.0.2:1", 0, 0},
			{"127.0.0.3", "127.0.0.2:1", time.Second, quickLookupTimeout},
			{"127.0.0.4", "127.0.0.3:1", time.Hour, quickLookupTimeout},
			{"127.0.0.4", "127.0.0.3:1", time.Hour, quickLookupTimeout},
			{"127.0.0.4", "127.0.0.4:1", 0, 0},
		} {
			ip, delay = step.ip, step.delay
			start := time.Now()
			got, err := r.Next(t.Context())
			if took := time.Since(start); err != nil || got.socket != step.want || took != step.took {
				t.Fatalf("got %v, %v after %v; want %+v", got, err, took, step)
			}
			r.Served(steadyAge)
			time.Sleep(2 * lookupTimeout)
			synctest.Wait()
		}
	})
}

func TestASilentNameDelaysOtherAddressesOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var lookups atomic.Int64
		b := parse(t, "silent:1,127.0.0.9:1", func(ctx context.Context, _ string) ([]string, error) {
			lookups.Add(1)
			<-ctx.Done()
			return nil, ctx.Err()
		})
		for _, want := range []time.Duration{lookupTimeout, quickLookupTimeout, quickLookupTimeout} {
			start := time.Now()
			got, err := b.Resolve(t.Context(), Address{})
			if took := time.Since(start); err != nil || fmt.Sprint(got) != "[127.0.0.9:1]" || took != want {
				t.Fatalf("got %v, %v after %v; want it after %v", got, err, took, want)
			}
		}
		time.Sleep(lookupTimeout)
		if n := lookups.Load(); n != 2 {
			t.Errorf("%d lookups, want the last two calls to share one", n)
		}
	})
}

// operator is unavailable for as many calls as failures says.
type operator struct {
	reconqv1.UnimplementedOperatorServiceServer
	failures, calls atomic.Int64
	purged          chan struct{}
}

func (o *operator) answer() error {
	o.calls.Add(1)
	if o.failures.Add(-1) >= 0 {
		return status.Error(codes.Unavailable, "no store")
	}
	return nil
}

func (o *operator) GetQueue(ctx context.Context, _ *reconqv1.GetQueueRequest) (*reconqv1.GetQueueResponse, error) {
	authority := metadata.ValueFromIncomingContext(ctx, ":authority")[0]
	return &reconqv1.GetQueueResponse{Queue: &reconqv1.Queue{Name: authority}}, o.answer()
}

func (o *operator) DropKeys(context.Context, *reconqv1.DropKeysRequest) (*reconqv1.DropKeysResponse, error) {
	return &reconqv1.DropKeysResponse{}, o.answer()
}

func (o *operator) CancelRuns(context.Context, *reconqv1.CancelRunsRequest) (*reconqv1.CancelRunsResponse, error) {
	return &reconqv1.CancelRunsResponse{}, o.answer()
}

func (o *operator) PurgeQueue(_ *reconqv1.PurgeQueueRequest, stream reconqv1.OperatorService_PurgeQueueServer) error {
	select {
	case <-o.purged:
	case <-stream.Context().Done():
	}
	return stream.Send(&reconqv1.PurgeQueueResponse{})
}

// serve returns a channel to a live broker and a dead one, which it tries first.
func serve(t *testing.T) (*operator, *Channel, reconqv1.OperatorServiceClient) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	o, server := &operator{purged: make(chan struct{})}, grpc.NewServer()
	reconqv1.RegisterOperatorServiceServer(server, o)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	_, port, _ := net.SplitHostPort(listener.Addr().String())
	b := parse(t, "broker.test:"+port+",unix://"+t.TempDir()+"/dead", loopback)
	c := b.Channel()
	c.failed = Address{entry: b.entries[0]}
	t.Cleanup(c.Close)
	return o, c, reconqv1.NewOperatorServiceClient(c)
}

func TestCallIsRepeatedAndKeepsTheBrokersName(t *testing.T) {
	o, _, service := serve(t)
	for failures := range int64(2) {
		o.failures.Store(failures)
		response, err := service.GetQueue(t.Context(), &reconqv1.GetQueueRequest{})
		if err != nil || !strings.HasPrefix(response.Queue.Name, "broker.test:") {
			t.Fatalf("got %v, %v", response, err)
		}
	}
}

func TestDropReachesOneBrokerOnce(t *testing.T) {
	o, _, service := serve(t)
	if _, err := service.DropKeys(t.Context(), &reconqv1.DropKeysRequest{}); err != nil {
		t.Fatal(err)
	}
	o.failures.Store(1)
	_, err := service.DropKeys(t.Context(), &reconqv1.DropKeysRequest{})
	if status.Code(err) != codes.Unavailable || o.calls.Load() != 2 {
		t.Fatalf("got %v after %d calls", err, o.calls.Load())
	}
}

func TestCancellationReachesOneBrokerOnce(t *testing.T) {
	o, _, service := serve(t)
	o.failures.Store(1)
	_, err := service.CancelRuns(t.Context(), &reconqv1.CancelRunsRequest{})
	if status.Code(err) != codes.Unavailable || o.calls.Load() != 1 {
		t.Fatalf("got %v after %d calls", err, o.calls.Load())
	}
}

func TestStreamKeepsItsRetiredConnection(t *testing.T) {
	o, c, service := serve(t)
	stream, err := service.PurgeQueue(t.Context(), &reconqv1.PurgeQueueRequest{})
	if err != nil {
		t.Fatal(err)
	}
	o.failures.Store(1)
	if _, err := service.GetQueue(t.Context(), &reconqv1.GetQueueRequest{}); err != nil {
		t.Fatal(err)
	}
	close(o.purged)
	for _, want := range []error{nil, io.EOF} {
		if _, err := stream.Recv(); !errors.Is(err, want) {
			t.Fatalf("got %v, want %v", err, want)
		}
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if len(c.links) != 1 {
		t.Fatalf("%d connections are open", len(c.links))
	}
}
