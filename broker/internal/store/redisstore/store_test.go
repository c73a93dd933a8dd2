package redisstore

import (
	"context"
	"crypto/rand"
	"log/slog"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/store/memstore"
	"github.com/reconq/reconq/broker/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	t.Parallel()
	storetest.Run(t, subjects(redistest.Start(t).URL))
}

// go-redis sends a call again when it has lost the answer. Every third script is
// sent twice here, and only its second answer is kept.
func TestAgreesWithMemoryStore(t *testing.T) {
	t.Parallel()
	plain := subjects(redistest.Start(t).URL)
	var scripts atomic.Int64
	replaying := func(t *testing.T) storetest.Subject {
		subject := plain(t)
		subject.Store.(*Store).client.AddHook(onScript(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
			if err := send(ctx, cmd); err != nil || scripts.Add(1)%3 != 0 {
				return err
			}
			return send(ctx, cmd)
		}))
		t.Cleanup(func() { checkDrained(t, subject.Store.(*Store)) })
		return subject
	}
	storetest.Compare(t, func(*testing.T) storetest.Subject {
		var now time.Time
		return storetest.Subject{Store: memstore.New(func() time.Time { return now }), SetTime: func(_ string, t time.Time) { now = t }}
	}, replaying)
	if scripts.Load() == 0 {
		t.Error("no script was sent twice")
	}
}

// checkDrained looks for what the interface does not show: Redis keys that hold
// something for each key, and so must be gone once a history has drained.
func checkDrained(t *testing.T, s *Store) {
	for _, suffix := range []string{"records", "timers", "turns"} {
		left, err := s.client.Keys(context.Background(), s.prefix+":*:"+suffix).Result()
		if !t.Failed() && (err != nil || len(left) > 0) {
			t.Errorf("left behind: %v, error %v", left, err)
		}
	}
}

// The clock's key shares the queue's hash tag, so that this works in a Cluster too.
var virtualClockScripts = loadScripts(`local now = tonumber(redis.call('GET', KEYS[1] .. ':clock'))`)

// subjects makes stores on a virtual clock, each under its own prefix on one server.
func subjects(url string) storetest.Factory {
	return func(t *testing.T) storetest.Subject {
		s := open(t, url, rand.Text())
		s.scripts = virtualClockScripts
		return storetest.Subject{Store: s, SetTime: func(name string, now time.Time) {
			check(t, s.client.Set(t.Context(), s.Queue(name).(*handle).keys[0]+":clock", now.UnixMicro(), 0).Err())
		}}
	}
}

// open returns a store on Redis's own clock.
func open(tb testing.TB, url, prefix string) *Store {
	tb.Helper()
	s, err := Open(Options{URL: url, Prefix: prefix, Logger: slog.New(slog.NewTextHandler(tb.Output(), nil))})
	check(tb, err)
	tb.Cleanup(func() { check(tb, s.Close()) })
	return s
}

// configured returns a queue whose leases outlast any test.
func configured(tb testing.TB, s queue.Store) *handle {
	tb.Helper()
	spec := queue.Spec{InForce: queue.InForce{Manifest: []byte("manifest")}, Policy: queue.DefaultPolicy()}
	spec.Policy.LeaseTTL = time.Hour
	q := s.Queue("q")
	_, err := q.Configure(tb.Context(), spec)
	check(tb, err)
	return q.(*handle)
}

func check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

func add(tb testing.TB, q queue.Queue, key string) {
	tb.Helper()
	check(tb, q.Enqueue(tb.Context(), []queue.Event{{Key: key}}, nil))
}

// take leases one key, which must be the given one.
func take(tb testing.TB, q queue.Queue, key string) queue.Delivery {
	tb.Helper()
	x, err := q.Exchange(tb.Context(), queue.Exchange{Takers: []string{"worker"}})
	check(tb, err)
	if len(x.Deliveries) != 1 || x.Deliveries[0].Key != key {
		tb.Fatalf("leased %+v, want %q", x.Deliveries, key)
	}
	return x.Deliveries[0]
}

// onScript is a go-redis hook that decides how each script is sent.
type onScript func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error

func (h onScript) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		if cmd.Name() != "evalsha" && cmd.Name() != "eval" {
			return next(ctx, cmd)
		}
		return h(ctx, cmd, next)
	}
}

func (onScript) DialHook(next redis.DialHook) redis.DialHook { return next }

func (onScript) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return next
}
