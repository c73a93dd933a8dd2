package main

import (
	"context"
	"fmt"
	"path/filepath"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/util/workqueue"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const throughputKeys = 100_000

// system is a work queue under test, with its handlers running.
type system struct {
	// add returns once the queue has confirmed a key.
	add func(ctx context.Context, key string) error
	// settled returns once the queue has confirmed the acks of all keys.
	settled func(ctx context.Context, keys int) error
}

// startSystem starts a queue, and so many handlers, each of which only calls handled.
type startSystem func(ctx context.Context, l *lab, concurrency int, handled func()) (system, error)

var throughput = measure{
	name: "throughput",
	setup: func(_ context.Context, l *lab) (trial, error) {
		return inTurns(l, keyOf, []contender{
			{"reconq", startReconq("{}"), 64}, {"nats", startNATS, 64},
			{"reconq", startReconq("{}"), 512}, {"nats", startNATS, 512}, {"streams", startStreams, 512},
			{"fair", startReconq("fairness: Namespace"), 512}, {"aof", startReconq("{}", "appendonly", "yes"), 512},
			{"mtls", withMutualTLS(startReconq("{}")), 512},
			{"workqueue", startWorkqueue, 512},
		}), nil
	},
	rows: func(m figures) []row {
		const at512 = "enqueue to ack, concurrency 512"
		return []row{
			compare("enqueue to ack, concurrency 64", m["reconq64"], "NATS JetStream", m["nats64"], "keys/s", atLeast(1.2)),
			compare(at512, m["reconq512"], "NATS JetStream", m["nats512"], "keys/s", atLeast(2)),
			compare(at512, m["reconq512"], "Redis Streams", m["streams512"], "keys/s", atLeast(0.6)),
			compare(at512, m["reconq512"], "client-go workqueue", m["workqueue512"], "keys/s", nil),
			compare("the same with namespace fairness", m["fair512"], "without", m["reconq512"], "keys/s", atLeast(0.8)),
			compare("the same with mutual TLS", m["mtls512"], "without", m["reconq512"], "keys/s", nil),
			compare("the same with an append-only file", m["aof512"], "without", m["reconq512"], "keys/s", nil),
		}
	},
}

// contender is a system at one concurrency. Its figure is named after both, as in "nats64".
type contender struct {
	name        string
	start       startSystem
	concurrency int
}

// inTurns returns a trial that pumps the same keys through each contender. Every other trial goes in
// reverse, so that none always has the advantage of its place.
func inTurns(l *lab, key func(int) string, contenders []contender) trial {
	return func(ctx context.Context) (figures, error) {
		defer slices.Reverse(contenders)
		got := figures{}
		for _, c := range contenders {
			rate, err := pump(ctx, l.bench(), c.start, c.concurrency, key)
			if err != nil {
				return nil, fmt.Errorf("%s: %w", c.name, err)
			}
			got[fmt.Sprint(c.name, c.concurrency)] = rate
		}
		return got, nil
	}
}

// keyOf returns a key of typical length, in one of 100 namespaces.
func keyOf(i int) string { return fmt.Sprintf("team-%02d/app-%07d", i%100, i) }

// pump returns the keys a second that pass through a system. There are as many
// producers as handlers, and each waits for one key to be confirmed before it adds
// the next.
func pump(ctx context.Context, l *lab, start startSystem, concurrency int, key func(int) string) (float64, error) {
	defer l.close()
	keys := make([]string, l.scaled(throughputKeys))
	for i := range keys {
		keys[i] = key(i)
	}
	handled, all := countdown(len(keys))
	s, err := start(ctx, l, concurrency, handled)
	if err != nil {
		return 0, err
	}

	runtime.GC()
	began := time.Now()
	var next atomic.Int64
	producers, producing := errgroup.WithContext(ctx)
	for range concurrency {
		producers.Go(func() error {
			for i := next.Add(1) - 1; i < int64(len(keys)); i = next.Add(1) - 1 {
				if err := s.add(producing, keys[i]); err != nil {
					return err
				}
			}
			return nil
		})
	}
	if err := producers.Wait(); err != nil {
		return 0, err
	}
	if err := await(ctx, "the keys to be handled", all); err != nil {
		return 0, err
	}
	err = s.settled(ctx, len(keys))
	return float64(len(keys)) / time.Since(began).Seconds(), err
}

// countdown returns a function whose nth call closes a channel.
func countdown(n int) (count func(), done <-chan struct{}) {
	var calls atomic.Int64
	closed := make(chan struct{})
	return func() {
		if calls.Add(1) == int64(n) {
			close(closed)
		}
	}, closed
}

// noOp returns a handler that only calls handled.
func noOp(handled func()) client.Handler {
	return func(context.Context, client.Delivery) (client.Result, error) {
		handled()
		return client.Result{}, nil
	}
}

func startReconq(spec string, redisConfig ...any) startSystem {
	return func(ctx context.Context, l *lab, concurrency int, handled func()) (system, error) {
		s, b, err := l.startQueue(ctx, spec)
		if err == nil && len(redisConfig) > 0 {
			err = s.Do(ctx, append([]any{"config", "set"}, redisConfig...)...).Err()
		}
		if err != nil {
			return system{}, err
		}
		l.work(ctx, b.Client, concurrency, noOp(handled))
		return system{
			add: func(ctx context.Context, key string) error { return b.Enqueue(ctx, queueName, client.Event{Key: key}) },
			settled: func(ctx context.Context, keys int) error {
				return b.waitFor(ctx, func(q *pb.Queue) bool { return q.GetTotals().GetAcks() == uint64(keys) })
			},
		}, b.waitFor(ctx, func(q *pb.Queue) bool { return q.GetWorkers() == 1 })
	}
}

// withMutualTLS has the broker serve TLS, and check each call's certificate and right.
func withMutualTLS(start startSystem) startSystem {
	return func(ctx context.Context, l *lab, concurrency int, handled func()) (system, error) {
		ca, err := testenv.NewCA(l.dir)
		if err != nil {
			return system{}, err
		}
		cert, key := filepath.Join(l.dir, "tls.crt"), filepath.Join(l.dir, "tls.key")
		l.brokerFlags = []string{"--tls-cert", cert, "--tls-key", key, "--client-ca", ca.File, "--auth", "mtls"}
		l.credentials = []client.Option{client.WithTLS(client.TLSConfig{CAFile: ca.File, CertFile: cert, KeyFile: key})}
		if err := ca.Issue(cert, key, time.Hour, "bench", "reconq:work:*", "reconq:enqueue:*", "reconq:view:*"); err != nil {
			return system{}, err
		}
		return start(ctx, l, concurrency, handled)
	}
}

// startWorkqueue is the ceiling: a queue that never leaves the process.
func startWorkqueue(_ context.Context, l *lab, concurrency int, handled func()) (system, error) {
	q := workqueue.NewTypedRateLimitingQueue(workqueue.DefaultTypedControllerRateLimiter[string]())
	var handlers sync.WaitGroup
	for range concurrency {
		handlers.Go(func() {
			for key, over := q.Get(); !over; key, over = q.Get() {
				handled()
				q.Forget(key)
				q.Done(key)
			}
		})
	}
	stop := func() {
		q.ShutDown()
		handlers.Wait()
	}
	l.onClose(stop)
	return system{
		add:     func(_ context.Context, key string) error { q.Add(key); return nil },
		settled: func(context.Context, int) error { stop(); return nil },
	}, nil
}
