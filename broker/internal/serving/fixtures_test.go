package serving

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log/slog"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/clustertest"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// home and abroad are two clusters that the tests share.
var home, abroad *clustertest.Cluster

func TestMain(m *testing.M) { goleak.VerifyTestMain(withClusters{m}) }

type withClusters struct{ *testing.M }

func (m withClusters) Run() int {
	// These tests mostly wait, so more can run at once than there are cores.
	_ = flag.Set("test.parallel", "8") // Package testing has defined the flag.
	for _, c := range []**clustertest.Cluster{&home, &abroad} {
		var err error
		if *c, err = clustertest.Start(); err != nil {
			fmt.Fprintln(os.Stderr, err)
			return 1
		}
		defer (*c).Stop()
	}
	return m.M.Run()
}

// oneKey is a spec whose only key is kube-system.
const oneKey = "for: {apiVersion: v1, kind: Namespace, fieldSelector: metadata.name=kube-system}"

// in gives the next brokers a way to a cluster.
func (s *scene) in(config *rest.Config) *scene { return s.movingTo(config, "") }

// movingTo is in for brokers that take the queue over from another cluster.
func (s *scene) movingTo(config *rest.Config, from string) *scene {
	c, err := Connect(config, from, slog.New(slog.DiscardHandler))
	must(s.t, err)
	s.t.Cleanup(c.Close)
	s.cluster = func() (*SharedCluster, error) { return c, nil }
	return s
}

// withoutRights returns the way of a user who has only what everyone has.
func withoutRights(config *rest.Config) *rest.Config {
	config = rest.CopyConfig(config)
	config.Impersonate.UserName = "nobody"
	return config
}

// unreachable returns a way that is cut until mend is called.
func unreachable(config *rest.Config) (_ *rest.Config, mend func()) {
	var mended atomic.Bool
	config = rest.CopyConfig(config)
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		if !mended.Load() {
			return nil, errors.New("no route")
		}
		return (&net.Dialer{}).DialContext(ctx, network, address)
	}
	return config, func() { mended.Store(true) }
}

// worker is a stream with credits that settles nothing.
type worker struct {
	t   *testing.T
	ctx context.Context

	mu     sync.Mutex
	status *pb.QueueStatus
	keys   []string
}

func (b *broker) connect() *worker {
	t := b.scene.t
	w := &worker{t: t, ctx: t.Context()}
	var serving sync.WaitGroup
	t.Cleanup(serving.Wait)
	serving.Go(func() {
		_ = b.Dispatcher.Serve(w, &pb.WorkRequest{Hello: &pb.Hello{Queue: "q", Worker: "w"}, Credits: 10}, "here")
	})
	return w
}

func (w *worker) Context() context.Context { return w.ctx }

// Recv gives a sign of life ten times a second.
func (w *worker) Recv() (*pb.WorkRequest, error) {
	select {
	case <-w.ctx.Done():
		return nil, w.ctx.Err()
	case <-time.After(100 * time.Millisecond):
		return &pb.WorkRequest{}, nil
	}
}

func (w *worker) Send(r *pb.WorkResponse) error {
	w.mu.Lock()
	defer w.mu.Unlock()
	if r.GetStatus() != nil {
		w.status = r.GetStatus()
	}
	for _, d := range r.GetDeliveries() {
		w.keys = append(w.keys, d.GetKey())
	}
	return nil
}

func (w *worker) heard() (status *pb.QueueStatus, keys []string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.status, w.keys
}

func (w *worker) isTold(reason string) {
	w.t.Helper()
	await(w.t, "the worker to be told "+reason, func() bool {
		status, _ := w.heard()
		return status != nil && status.GetReason() == reason
	})
}

func (w *worker) gets(key string) {
	w.t.Helper()
	await(w.t, "the worker to get "+key, func() bool {
		_, keys := w.heard()
		return slices.Contains(keys, key)
	})
}

// getsNothing checks that the worker is told to wait, and has had no key, after its broker
// has had the time to decide otherwise.
func (w *worker) getsNothing(b *broker, reason string) {
	w.t.Helper()
	w.isTold(reason)
	b.agrees()
	if status, keys := w.heard(); status.GetReason() != reason || len(keys) > 0 {
		w.t.Fatalf("the worker was told %v, and got %v; want %s and no key", status, keys, reason)
	}
}
