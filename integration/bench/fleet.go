package main

import (
	"context"
	"flag"
	"fmt"
	"log/slog"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reconq/reconq/client"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// runWorker is a worker process. Each of its streams has a connection of its own, as
// if it were a Pod.
func runWorker(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("worker", flag.ExitOnError)
	server, streams := flags.String("server", "", "the broker"), flags.Int("streams", 1, "how many workers to be")
	if err := flags.Parse(args); err != nil {
		return err
	}
	group, ctx := errgroup.WithContext(ctx)
	for range *streams {
		group.Go(func() error {
			c, err := client.New(*server, client.WithLogger(slog.New(slog.DiscardHandler)))
			if err != nil {
				return err
			}
			defer func() { _ = c.Close() }()
			return c.Work(ctx, queueName, noOp(func() { time.Sleep(50 * time.Millisecond) }), client.Concurrency(16))
		})
	}
	return group.Wait()
}

// startFleet starts worker processes, and waits until all their streams are open.
func (l *lab) startFleet(ctx context.Context, b *broker, processes, streams int) error {
	for range processes {
		if _, err := l.startRole("worker", "--server", b.addr, "--streams", fmt.Sprint(streams)); err != nil {
			return err
		}
	}
	return b.waitFor(ctx, func(q *pb.Queue) bool { return int(q.GetWorkers()) == processes*streams })
}

var scaleOut = measure{
	name: "scale-out",
	setup: func(_ context.Context, l *lab) (trial, error) {
		return func(ctx context.Context) (figures, error) {
			one, err := fleetRate(ctx, l.bench(), 1)
			if err != nil {
				return nil, err
			}
			eight, err := fleetRate(ctx, l.bench(), 8)
			return figures{"one": one, "eight": eight}, err
		}, nil
	},
	rows: func(m figures) []row {
		return []row{compare("50 ms handlers, 16 in each of 8 processes", m["eight"], "1 process", m["one"], "keys/s", atLeast(7.5))}
	},
}

func fleetRate(ctx context.Context, l *lab, processes int) (float64, error) {
	defer l.close()
	_, b, err := l.startQueue(ctx, "{}")
	if err != nil {
		return 0, err
	}
	if err := l.startFleet(ctx, b, processes, 1); err != nil {
		return 0, err
	}
	keys, began := l.scaled(960)*processes, time.Now()
	if err := b.fill(ctx, keys); err != nil {
		return 0, err
	}
	err = b.waitFor(ctx, func(q *pb.Queue) bool { return q.GetTotals().GetAcks() == uint64(keys) })
	return float64(keys) / time.Since(began).Seconds(), err
}

var idleStreams = measure{
	name: "idle-streams",
	setup: func(ctx context.Context, l *lab) (trial, error) {
		s, b, err := l.startQueue(ctx, "{}")
		if err != nil {
			return nil, err
		}
		return func(ctx context.Context) (figures, error) {
			before, _, err := usage(b.process, s.server.Process())
			if err != nil {
				return nil, err
			}
			// Two heartbeats of every stream.
			window := time.Duration(l.scaled(int(22500 * time.Millisecond)))
			select {
			case <-time.After(window):
			case <-ctx.Done():
				return nil, ctx.Err()
			}
			after, resident, err := usage(b.process, s.server.Process())
			return figures{"percent": 100 * (after - before) / window.Seconds(), "residentMiB": resident / (1 << 20)}, err
		}, l.startFleet(ctx, b, 1, l.scaled(1000))
	},
	rows: func(m figures) []row {
		return []row{single("1,000 idle streams of one queue, broker and Redis", m["percent"], "% of a core", atMost(2))}
	},
}
