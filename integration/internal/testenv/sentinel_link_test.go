package testenv

import (
	"context"
	"errors"
	"testing"

	"github.com/redis/go-redis/v9"
)

func TestSentinelFailsOverToALaggingReplica(t *testing.T) {
	t.Parallel()
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	ok := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	s, err := StartSentinel(ctx)
	ok(err)
	defer func() { ok(s.Stop()) }()
	link, err := s.StartLink()
	ok(err)
	defer link.Stop()
	c := redis.NewFailoverClient(&redis.FailoverOptions{MasterName: SentinelMaster, SentinelAddrs: []string{link.Proxies[0].Addr}})
	defer c.Close()
	set := func(value string) {
		t.Helper()
		ok(Eventually(ctx, func(ctx context.Context) error { return c.Set(ctx, "key", value, 0).Err() }))
	}

	// The second time, the servers are in each other's places.
	for _, kept := range []string{"first", "second"} {
		set(kept)
		ok(s.WaitSynced(ctx))
		ok(s.StopReplication(ctx))
		set("lost")
		ok(s.Failover(ctx))
		ok(s.Replica.Restart(ctx))
		ok(s.Primary.Restart(ctx))
		var got string
		ok(Eventually(ctx, func(ctx context.Context) (err error) {
			got, err = c.Get(ctx, "key").Result()
			return err
		}))
		if got != kept {
			t.Fatalf("after a failover and a restart the key is %q, want %q", got, kept)
		}
	}

	// With only the servers' proxies cut, a client that had their real addresses would get through.
	for _, p := range link.Proxies[1:] {
		p.Cut()
	}
	if err := c.Get(ctx, "key").Err(); err == nil || errors.Is(err, redis.Nil) {
		t.Errorf("a cut link gave %v, want a failure", err)
	}
}
