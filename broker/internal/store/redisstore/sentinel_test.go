package redisstore

import (
	"context"
	"log/slog"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
)

func sentinelURL(sentinels ...*redistest.Server) string {
	var addrs []string
	for _, s := range sentinels {
		addrs = append(addrs, s.Addr)
	}
	return "redis+sentinel://" + strings.Join(addrs, ",") + "/" + redistest.Master
}

// The timeouts are an hour, so calls and hints move only if the failover moves them.
func TestSentinelFailover(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(old, next *redistest.Server){
		"killed":  func(old, _ *redistest.Server) { old.Stop() },
		"frozen":  func(old, _ *redistest.Server) { old.Freeze() },
		"demoted": func(old, next *redistest.Server) { old.Do("replicaof", "127.0.0.1", next.Port) },
		"unaware": func(_, _ *redistest.Server) {},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			old := redistest.Start(t)
			next := old.StartReplica()
			frozen, watcher := redistest.StartSentinel(t, old), redistest.StartSentinel(t, old)
			frozen.Freeze()
			url := sentinelURL(frozen, watcher) + "/2?read_timeout=1h&dial_timeout=1h"
			here, log := openWith(t, Options{URL: url})
			there := open(t, url, "")
			eventually(t, "the primary", func() bool { return here.Ping(t.Context()) == nil && there.Ping(t.Context()) == nil })
			q := configured(t, here)
			awaitHint(t, q, there)
			add(t, q, "before")
			next.Await("before", "eval_ro", "redis.call('select', 2) return redis.call('hkeys', KEYS[1])", 1, q.keys[1])
			watcher.Await("master-link-status ok", "sentinel", "replicas", redistest.Master)

			fail(old, next)
			waiting := make(chan error, 1)
			if name == "frozen" {
				go func() { waiting <- q.Enqueue(context.Background(), []queue.Event{{Key: "before"}}, nil) }()
			} else {
				waiting <- nil
			}
			eventually(t, "a failover", func() bool {
				return watcher.Client().Do(t.Context(), "sentinel", "failover", redistest.Master).Err() == nil
			})
			eventually(t, "the new primary", func() bool { return log.count("new="+next.Addr) == 1 })
			check(t, <-waiting)

			eventually(t, "a connection", func() bool { return here.Ping(t.Context()) == nil })
			take(t, q, "before")
			add(t, q, "after")
			next.Await("after", "eval_ro", "redis.call('select', 2) return redis.call('hkeys', KEYS[1])", 1, q.keys[1])
			awaitHint(t, q, there)
		})
	}
}

func TestSentinelsHaveTheirOwnCredentials(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	watcher := redistest.StartSentinel(t, server)
	setUser(watcher, "asker", append(documented(t, sentinelACL), "on", ">other"+password)...)
	setUser(watcher, "default", "off")
	url := restrict(t, sentinelURL(watcher), nil, server) + "?dial_timeout=1s&sentinel_username=asker"
	fromFile, _ := openWith(t, Options{URL: url, SentinelPasswordFile: writeFile(t, "other"+password+"\n")})
	stores := []*Store{fromFile, open(t, url+"&sentinel_password=other"+password, "")}
	for _, s := range stores {
		eventually(t, "the primary", func() bool { return s.Ping(t.Context()) == nil })
	}
	wrong, log := openWith(t, Options{URL: url + "&sentinel_password=" + password})
	eventually(t, "a warning", func() bool { return log.count("WRONGPASS") > 0 })
	expectError(t, wrong.Ping(t.Context()), "WRONGPASS")

	watcher.Stop()
	server.Do("client", "kill", "user", "reconq")
	for _, s := range stores {
		exercise(t, s)
	}
}

func TestNewestEpochWins(t *testing.T) {
	t.Parallel()
	type step struct {
		at          time.Duration
		sentinel    string
		epoch       int64
		named, want string
	}
	const late = 2 * epochMemory
	failover := []step{{0, "x", 0, "a", "a"}, {0, "y", 0, "a", "a"}, {0, "x", 1, "b", "b"}, {0, "y", 0, "a", "b"}}
	for name, steps := range map[string][]step{
		"a rival in one epoch": {{0, "y", 1, "c", "b"}, {late, "y", 1, "c", "b"}},
		"a partition":          {{late, "y", 0, "a", "b"}, {100 * late, "y", 0, "a", "b"}},
		"a reset":              {{epochMemory - 1, "x", 0, "a", "b"}, {epochMemory, "x", 0, "a", "a"}},
		"a reset of one":       {{late, "z", 1, "b", "b"}, {late, "x", 0, "a", "b"}},
		"a majority":           {{late, "z", 0, "a", "b"}, {late, "y", 0, "a", "a"}},
		"a divided majority":   {{late, "z", 0, "c", "b"}, {late, "y", 0, "a", "b"}},
		"a missed failover":    {{0, "z", 2, "c", "c"}, {late, "x", 1, "b", "c"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			p := &primary{life: t.Context(), log: slog.New(slog.DiscardHandler), found: make(chan struct{})}
			for _, sentinel := range []string{"x", "y", "z"} {
				p.enlist(sentinel)
			}
			start := time.Now()
			for _, step := range slices.Concat(failover, steps) {
				was, term := p.addr, p.term
				p.learn(step.sentinel, step.named, step.epoch, start.Add(step.at))
				if p.addr != step.want {
					t.Fatalf("%+v: the primary is %s", step, p.addr)
				}
				if term != nil && (term.Err() != nil) != (was != p.addr) {
					t.Fatalf("%+v: from %s to %s, the connections' context has error %v", step, was, p.addr, term.Err())
				}
			}
		})
	}
}
