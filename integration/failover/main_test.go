// Package failover tests what holds when brokers, Redis or the links between them
// fail. The brokers are real processes, on a real API server and real Redis.
package failover

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// population is more objects than one batch holds, so a resync is a pass.
	population = 300

	resyncPriority = -100
	// No test outlasts this backoff, so a second run proves that it was not waited for.
	longBackoff = "retry: {initialDelay: 1h, maxDelay: 100h}"
)

func TestMain(m *testing.M) {
	net.DefaultResolver = dns.resolver()
	rig.Main(m)
}

// ranOnce checks that the runs are one of each key, and no other.
func ranOnce(t *testing.T, what string, runs history.Runs, keys ...string) {
	t.Helper()
	rig.Equal(t, "the keys that ran "+what, slices.Sorted(slices.Values(runs.Keys())), slices.Sorted(slices.Values(keys)))
}

// unharmed checks that no run was cut short, and that no key was charged a failure.
func unharmed(t *testing.T, q *rig.Queue) {
	t.Helper()
	for _, run := range q.Runs() {
		if run.Interrupted != "" || run.Attempt != 1 {
			t.Errorf("a run was interrupted, or followed a failure: %v", run)
		}
	}
	rig.Equal(t, "leases that expired", q.Info().GetTotals().GetExpiries(), 0)
}

// settle is Quiesce, and also waits for a resync to be enqueued and run in full.
func settle(q *rig.Queue, objects *rig.Objects) *pb.Queue {
	q.Mark(objects)
	return q.WaitInfo("settled", func(info *pb.Queue) bool {
		return !info.GetResyncing() && rig.CountsOf(info).Ready+rig.CountsOf(info).Leased == 0
	})
}

// runsFromNow returns a function that gives the runs that start after this call.
func runsFromNow(q *rig.Queue) func() history.Runs {
	before := len(q.Runs())
	return func() history.Runs { return q.Runs()[before:] }
}

// startTogether launches brokers at the same moment, and waits until all are ready.
func startTogether(brokers ...*rig.Broker) {
	for _, b := range brokers {
		b.Launch()
	}
	for _, b := range brokers {
		b.WaitStatus("/readyz", http.StatusOK)
	}
}

// change makes one change of each sort to objects from CreateMany("o", ...), with
// o-n and o-(n+1) among them, and returns the keys.
func change(objects *rig.Objects, n int) (edited, created, deleted string) {
	name := func(i int) string { return fmt.Sprintf("o-%d", n+i) }
	objects.Touch(name(0))
	objects.Delete(name(1))
	return objects.Key(name(0)), objects.Create(name(0) + "-new"), objects.Key(name(1))
}

// startRedis returns a Redis that the test may break.
func startRedis(t *testing.T, args ...string) *testenv.Redis {
	t.Helper()
	server, err := testenv.StartRedis(rig.Context(t), args...)
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, server.Stop()) })
	return server
}

// onOwnRedis returns a rig on the shared cluster and a Redis that the test may break.
func onOwnRedis(t *testing.T, args ...string) *rig.Rig {
	t.Helper()
	r := rig.New(t)
	r.Redis = startRedis(t, args...)
	return r
}

func command(ctx context.Context, server *testenv.Redis, args ...any) error {
	c := redis.NewClient(&redis.Options{Addr: server.Addr, ReadTimeout: rig.Patience})
	defer c.Close()
	return c.Do(ctx, args...).Err()
}
