package redisstore

import (
	"context"
	"crypto/rand"
	"io"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
	"github.com/reconq/reconq/broker/internal/store/storetest"
)

// The suite runs under the least ACL, and so shows that it covers every script.
func TestConformance(t *testing.T) {
	t.Parallel()
	// The virtual clock is a key.
	forSuite := []string{"+get"}
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			server := flavor.Start(t)
			storetest.Run(t, subjects(restrict(t, server.URL, forSuite, server)))
		})
	}
	t.Run("cluster", func(t *testing.T) {
		t.Parallel()
		c := redistest.Default.StartCluster(t)
		storetest.Run(t, subjects(restrict(t, c.URL, append(documented(t, clusterACL), forSuite...), c.Nodes...)))
	})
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
		oracle := memstore.New(func() time.Time { return now })
		return storetest.Subject{Store: oracle, SetTime: func(_ string, t time.Time) { now = t }, ServeAsFirstRelease: oracle.ServeAsFirstRelease}
	}, replaying)
	if scripts.Load() == 0 {
		t.Error("no script was sent twice")
	}
}

// checkDrained looks for what the interface does not show: Redis keys that hold
// something for each key, and so must be gone once a history has drained.
func checkDrained(t *testing.T, s *Store) {
	for _, suffix := range []string{"records", "timers", "turns", "backlog", "groups", "group_timers", "group_states", "interrupts"} {
		left, err := s.client.Keys(context.Background(), s.prefix+":*:"+suffix).Result()
		if !t.Failed() && (err != nil || len(left) > 0) {
			t.Errorf("left behind: %v, error %v", left, err)
		}
	}
}

// The clock's key shares the queue's hash tag, so that this works in a Cluster too.
const virtualClock = `return function() return tonumber(redis.call('GET', KEYS[1] .. ':clock')) end`

var virtualClockScripts = loadScripts(map[string]string{"server_time": virtualClock})

// firstReleaseReport is what the first release's report does to meta, on the virtual clock.
const firstReleaseReport = `
	if redis.call('HGET', KEYS[1], 'format') ~= '1' then return 0 end
	redis.call('HSET', KEYS[1], 'served', redis.call('GET', KEYS[1] .. ':clock'))
	return 1`

// subjects makes stores on a virtual clock, each under its own prefix on one server.
func subjects(url string) storetest.Factory {
	return func(t *testing.T) storetest.Subject {
		s := open(t, url, DefaultPrefix+":"+rand.Text())
		// That clock leaps between two renewals of a tail.
		s.scripts, s.tailTerm, s.followsSteps = virtualClockScripts, queue.MaxDuration, true
		return storetest.Subject{Store: s, SetTime: func(name string, now time.Time) {
			check(t, s.client.Set(t.Context(), s.Queue(name).(*handle).keys[0]+":clock", now.UnixMicro(), 0).Err())
		}, ServeAsFirstRelease: func(name string) bool {
			accepted, err := s.client.Eval(t.Context(), firstReleaseReport, s.Queue(name).(*handle).keys).Int()
			check(t, err)
			return accepted == 1
		}}
	}
}

// open returns a store on Redis's own clock.
func open(tb testing.TB, url, prefix string) *Store {
	tb.Helper()
	s, _ := openWith(tb, Options{URL: url, Prefix: prefix})
	return s
}

// openWith also returns the store's log, which must never show the password.
func openWith(tb testing.TB, o Options) (*Store, *logBuffer) {
	tb.Helper()
	log := &logBuffer{}
	o.Logger = slog.New(slog.NewTextHandler(io.MultiWriter(log, tb.Output()), nil))
	s, err := Open(o)
	check(tb, err)
	tb.Cleanup(func() {
		check(tb, s.Close())
		if log.count(password) > 0 {
			tb.Error("the log shows the password")
		}
	})
	return s, log
}

type logBuffer struct {
	mu   sync.Mutex
	text strings.Builder
}

func (l *logBuffer) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text.Write(p)
}

func (l *logBuffer) count(text string) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return strings.Count(l.text.String(), text)
}

func eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	for start := time.Now(); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Since(start) > time.Minute {
			tb.Fatalf("gave up waiting for %s", what)
		}
	}
}

// expectError wants an error that says a text, and not the password.
func expectError(tb testing.TB, err error, want string) {
	tb.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), password) {
		tb.Errorf("got error %v; want %q, without the password", err, want)
	}
}

// exercise takes a key through its life.
func exercise(tb testing.TB, s *Store) {
	tb.Helper()
	q := configured(tb, s)
	add(tb, q, "a")
	_, err := q.Exchange(tb.Context(), queue.Exchange{Outcomes: []queue.Outcome{{Key: "a", Token: take(tb, q, "a").Token}}})
	check(tb, err)
}

// awaitHint returns once a change made through from has woken a subscriber of to.
func awaitHint(tb testing.TB, from *handle, to *Store) {
	tb.Helper()
	wake := make(chan struct{}, 1)
	defer to.Subscribe(from.name, wake)()
	eventually(tb, "a hint", func() bool {
		check(tb, from.SetPaused(tb.Context(), true))
		check(tb, from.SetPaused(tb.Context(), false))
		return len(wake) > 0
	})
}

// configured returns a queue whose leases outlast any test.
func configured(tb testing.TB, s store.Store) *handle {
	tb.Helper()
	return configuredAs(tb, s, "q")
}

func configuredAs(tb testing.TB, s store.Store, name string) *handle {
	tb.Helper()
	spec := queue.Spec{InForce: queue.InForce{Manifest: []byte("manifest")}, Policy: queue.DefaultPolicy()}
	spec.Policy.LeaseTTL = time.Hour
	q := s.Queue(name)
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

func add(tb testing.TB, q store.Queue, key string) {
	tb.Helper()
	check(tb, q.Enqueue(tb.Context(), []queue.Event{{Key: key}}, nil))
}

// take leases one key, which must be the given one.
func take(tb testing.TB, q store.Queue, key string) queue.Delivery {
	tb.Helper()
	x, err := q.Exchange(tb.Context(), queue.Exchange{Requesters: []string{"worker"}})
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

// Lua reads "nan" as a number, and one that differs from itself.
func TestAResyncGetsPastAKeyNamedNaN(t *testing.T) {
	t.Parallel()
	q := configured(t, open(t, redistest.Start(t).URL, DefaultPrefix))
	inForce, err := q.Spec(t.Context())
	check(t, err)
	check(t, q.StartResync(t.Context()))
	for _, key := range []string{"nan", "other"} {
		at, err := q.Positions(t.Context(), nil)
		check(t, err)
		_, _, err = q.ContinueResync(t.Context(), resync.Chunk{Revision: inForce.Revision, From: at.Resync, Keys: []string{key}, More: true})
		check(t, err)
	}
	at, err := q.Positions(t.Context(), nil)
	check(t, err)
	same(t, "the resync's last key", at.Resync.After, "other")
}
