package redisstore

import (
	"context"
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

func TestAnExchangeWhoseResultIsLostLeasesNothingForGood(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL
	for _, when := range []string{"before the next call", "after the next call"} {
		t.Run("Redis runs it "+when, func(t *testing.T) {
			ctx, s, network := t.Context(), open(t, url, when), open(t, url, when)
			q := configured(t, s)
			_, err := q.Exchange(ctx, queue.Exchange{})
			check(t, err)
			add(t, q, "a")
			var lost []any
			s.client.AddHook(onScript(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
				if lost != nil {
					return send(ctx, cmd)
				}
				lost = cmd.Args()
				return context.DeadlineExceeded
			}))
			if _, err := q.Exchange(ctx, queue.Exchange{Requesters: []string{"nobody"}}); !errors.Is(err, context.DeadlineExceeded) {
				t.Fatalf("the exchange gave %v", err)
			}

			arrive := func() { check(t, ignoreSuperseded(network.client.Do(ctx, lost...).Err())) }
			if when == "before the next call" {
				arrive()
			}
			_, err = q.Exchange(ctx, queue.Exchange{})
			check(t, err)
			arrive()
			if d := take(t, q, "a"); d.Attempt != 1 {
				t.Errorf("the key came as attempt %d", d.Attempt)
			}
		})
	}
}
