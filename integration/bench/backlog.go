package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strconv"
	"time"

	"google.golang.org/grpc"

	"github.com/reconq/reconq/client"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// fill enqueues the keys from 0 to n.
func (b *broker) fill(ctx context.Context, n int) error { return b.fillWith(ctx, n, keyOf) }

func (b *broker) fillWith(ctx context.Context, n int, key func(int) string) error {
	const perCall = 10_000
	for first := 0; first < n; first += perCall {
		events := make([]client.Event, min(perCall, n-first))
		for i := range events {
			events[i].Key = key(first + i)
		}
		if err := b.Enqueue(ctx, queueName, events...); err != nil {
			return err
		}
	}
	return nil
}

var keyMemory = measure{
	name: "key-memory",
	setup: func(_ context.Context, l *lab) (trial, error) {
		return func(ctx context.Context) (figures, error) {
			l := l.bench()
			defer l.close()
			s, b, err := l.startQueue(ctx, "{}")
			if err != nil {
				return nil, err
			}
			used := func() (float64, error) {
				return strconv.ParseFloat(s.InfoMap(ctx, "memory").Item("Memory", "used_memory"), 64)
			}
			before, err := used()
			keys := l.scaled(100_000)
			if err := errors.Join(err, b.fill(ctx, keys)); err != nil {
				return nil, err
			}
			after, err := used()
			return figures{"bytes": (after - before) / float64(keys)}, err
		}, nil
	},
	rows: func(m figures) []row {
		return []row{single(fmt.Sprintf("Redis memory per queued key of %d bytes", len(keyOf(0))), m["bytes"], "bytes", atMost(220))}
	},
}

var millionKeys = measure{
	name:  "million-keys",
	worst: []string{"slowest"},
	setup: func(ctx context.Context, l *lab) (trial, error) {
		// The resync's objects are few, since each of its scripts takes one batch of them.
		cluster, err := l.clusterOfConfigMaps(ctx, l.scaled(5000))
		return func(ctx context.Context) (figures, error) {
			small, _, err := workBacklog(ctx, l.bench(), cluster.kubeconfig, l.scaled(100_000))
			if err != nil {
				return nil, err
			}
			large, slowest, err := workBacklog(ctx, l.bench(), cluster.kubeconfig, l.scaled(1_000_000))
			return figures{"small": small, "large": large, "slowest": slowest}, err
		}, err
	},
	rows: func(m figures) []row {
		return []row{
			compare("lease to ack with 1,000,000 keys queued", m["large"], "with 100,000", m["small"], "keys/s", atLeast(0.7)),
			single("longest script call at 1,000,000 keys", m["slowest"], "ms", atMost(10)),
		}
	},
}

// workBacklog fills a queue, lists and resyncs it, works off 100,000 keys and purges
// the rest. It returns the rate of that work, and the longest that any call held Redis.
func workBacklog(ctx context.Context, l *lab, kubeconfig string, backlog int) (rate, slowest float64, err error) {
	defer l.close()
	s, b, err := l.startQueue(ctx, configMapSpec, "--kubeconfig", kubeconfig)
	if err != nil {
		return 0, 0, err
	}
	if err := s.Do(ctx, "config", "set", "slowlog-log-slower-than", 500, "slowlog-max-len", 1_000_000).Err(); err != nil {
		return 0, 0, err
	}
	if err := errors.Join(b.fill(ctx, backlog), b.listAll(ctx), b.resync(ctx)); err != nil {
		return 0, 0, err
	}

	work, worker := l.scaled(100_000), l.bench()
	defer worker.close()
	handled, done := countdown(work)
	began := time.Now()
	worker.work(ctx, b.Client, 512, noOp(handled))
	if err := await(ctx, "the backlog", done); err != nil {
		return 0, 0, err
	}
	rate = float64(work) / time.Since(began).Seconds()
	worker.close()

	if err := drain(b.Operator().PurgeQueue(ctx, &pb.PurgeQueueRequest{Queue: queueName})); err != nil {
		return 0, 0, err
	}
	calls, err := s.SlowLogGet(ctx, -1).Result()
	for _, call := range calls {
		slowest = max(slowest, milliseconds(call.Duration))
	}
	return rate, slowest, err
}

func (b *broker) listAll(ctx context.Context) error {
	for req := (&pb.ListKeysRequest{Queue: queueName, PageSize: 500}); ; {
		page, err := b.Operator().ListKeys(ctx, req)
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			return err
		}
	}
}

// resync returns once all keys of a resync are in the queue.
func (b *broker) resync(ctx context.Context) error {
	if err := drain(b.Operator().ResyncQueue(ctx, &pb.ResyncQueueRequest{Queue: queueName})); err != nil {
		return err
	}
	return b.waitFor(ctx, func(q *pb.Queue) bool { return !q.GetResyncing() })
}

// drain reads a stream to its end.
func drain[T any](stream grpc.ServerStreamingClient[T], err error) error {
	for err == nil {
		_, err = stream.Recv()
	}
	if errors.Is(err, io.EOF) {
		return nil
	}
	return err
}
