package main

import (
	"context"
	"fmt"
	"runtime"
	"time"

	"github.com/redis/go-redis/v9"
)

// streamsBatch is the most that one call to Redis carries, as in reconq.
const streamsBatch = 256

// startStreams is a consumer group on a Redis stream, straight from this process and
// batched as reconq is: whatever gathered during one call goes into the next. It has no
// dedupe, priority or backoff, and no broker in between.
func startStreams(ctx context.Context, l *lab, concurrency int, handled func()) (system, error) {
	s, err := l.startRedis(ctx)
	if err != nil {
		return system{}, err
	}
	if err := s.XGroupCreateMkStream(ctx, queueName, queueName, "0").Err(); err != nil {
		return system{}, err
	}
	ctx, stop := context.WithCancel(ctx)
	l.onClose(stop)

	type addition struct {
		key  string
		done chan error
	}
	additions, delivered, acks := make(chan addition, concurrency), make(chan string, concurrency), make(chan string, concurrency)
	go inBatches(ctx, additions, func(batch []addition) {
		pipe := s.Pipeline()
		for _, a := range batch {
			pipe.XAdd(ctx, &redis.XAddArgs{Stream: queueName, Values: []string{"k", a.key}})
		}
		_, err := pipe.Exec(ctx)
		for _, a := range batch {
			a.done <- err
		}
	})
	go inBatches(ctx, acks, func(ids []string) {
		pipe := s.Pipeline()
		pipe.XAck(ctx, queueName, queueName, ids...)
		pipe.XDel(ctx, queueName, ids...)
		// An ack that fails leaves its entry in the stream, which settled sees.
		_, _ = pipe.Exec(ctx)
	})
	go readGroup(ctx, s, delivered)
	for range concurrency {
		go func() {
			for id := range delivered {
				handled()
				select {
				case acks <- id:
				case <-ctx.Done():
				}
			}
		}()
	}

	return system{
		add: func(ctx context.Context, key string) error {
			a := addition{key, make(chan error, 1)}
			additions <- a
			select {
			case err := <-a.done:
				return err
			case <-ctx.Done():
				return ctx.Err()
			}
		},
		settled: func(ctx context.Context, _ int) error {
			return poll(ctx, 2*time.Millisecond, func(ctx context.Context) error {
				n, err := s.XLen(ctx, queueName).Result()
				if err == nil && n > 0 {
					err = fmt.Errorf("the stream still has %d entries", n)
				}
				return err
			})
		},
	}, nil
}

func readGroup(ctx context.Context, s *store, ids chan<- string) {
	defer close(ids)
	for {
		read, err := s.XReadGroup(ctx, &redis.XReadGroupArgs{Group: queueName, Consumer: "worker", Streams: []string{queueName, ">"}, Count: streamsBatch}).Result()
		if err != nil {
			return
		}
		for _, m := range read[0].Messages {
			ids <- m.ID
		}
	}
}

func inBatches[T any](ctx context.Context, items chan T, flush func([]T)) {
	for {
		select {
		case first := <-items:
			runtime.Gosched()
			batch := []T{first}
			for len(batch) < streamsBatch && len(items) > 0 {
				batch = append(batch, <-items)
			}
			flush(batch)
		case <-ctx.Done():
			return
		}
	}
}
