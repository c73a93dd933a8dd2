package redisstore

import (
	"encoding/json"
	"flag"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/resync"
)

var record = flag.Bool("record-fixtures", false, "write the fixtures of the newest format, which must not exist")

const fixtureSpec = `{"shareObjects": true, "for": {"apiVersion": "v1", "kind": "ConfigMap"}, "fairness": "Namespace", "resyncPeriod": "10h",
	"minInterval": "5s", "leaseTTL": "1m", "runTimeout": "1h", "parkedTTL": "24h", "maxKeys": 1000, "maxInFlight": 4,
	"rateLimit": {"limit": 100, "burst": 50}, "retry": {"initialDelay": "10s", "maxDelay": "1h", "jitterPercent": 0,
	"maxAttempts": 9, "maxInFlight": 2, "rateLimit": {"limit": 10, "burst": 5}}}`

// recordFixture has the store write two queues, and saves all that Redis then holds.
func recordFixture(t *testing.T, path string) {
	ctx, s := t.Context(), openOnFixtureClock(t, redistest.Start(t).URL)
	configure := func(name, text string, origin queue.Origin) queue.InForce {
		spec, err := manifest.ParseSpec(name, []byte(text))
		check(t, err)
		packed, err := json.Marshal(spec)
		check(t, err)
		inForce, err := s.Queue(name).Configure(ctx, queue.Spec{
			InForce: queue.InForce{Manifest: packed, Origin: origin}, NeedsFormat2: true,
			Rules: "rules-of-" + name, Policy: spec.Policy(), ResyncPeriod: spec.Resync(),
		})
		check(t, err)
		return inForce
	}
	setFixtureClock(t, s, at(0))
	configure("jobs", `{"shareObjects": true}`, queue.Origin{})
	add(t, s.Queue("jobs"), "z")
	add(t, s.Queue("jobs"), "y")
	recordDeclaredWatch(t, s.Queue("jobs"))

	q := s.Queue("sites")
	revision := configure("sites", fixtureSpec, queue.Origin{UID: "5f0c-uid", Generation: 3}).Revision
	enqueue := func(events ...queue.Event) { check(t, q.Enqueue(ctx, events, nil)) }
	run := func(key string, o queue.Outcome) {
		add(t, q, key)
		o.Key, o.Token = key, take(t, q, key).Token
		exchange(t, q, queue.Exchange{Outcomes: []queue.Outcome{o}})
	}
	apply := func(b checkpoint.Batch) {
		b.Revision = revision
		applied, err := q.Apply(ctx, b)
		check(t, err)
		same(t, "the verdict", applied.Verdict, checkpoint.Accepted)
	}
	add(t, q, "a/expired")
	take(t, q, "a/expired")
	run("a/leased", queue.Outcome{Result: queue.Nack, Error: "first try", Priority: new(9)})

	setFixtureClock(t, s, at(65))
	take(t, q, "a/leased")
	enqueue(queue.Event{Key: "a/leased", Quiet: 20 * time.Second, Max: 20 * time.Second, Priority: 3, Backoff: queue.Reset})
	run("a/backoff", queue.Outcome{Result: queue.Nack, Error: "naïve\nerror"})
	run("a/held", queue.Outcome{Result: queue.Nack, Error: "429", After: time.Hour, Priority: new(-7)})
	run("a/parked", queue.Outcome{Result: queue.Terminal, Error: "invalid"})
	run("a/requeue", queue.Outcome{After: 10 * time.Minute})
	run("a/rested", queue.Outcome{Unversioned: true})
	run("a/interval", queue.Outcome{})

	setFixtureClock(t, s, at(66))
	enqueue(
		queue.Event{Key: "a/interval"},
		queue.Event{Key: "a/throttle", Quiet: 30 * time.Second, Max: 30 * time.Second},
		queue.Event{Key: "a/debounce", Quiet: 20 * time.Second, Max: 40 * time.Second},
		queue.Event{Key: "a/debounce", Quiet: 20 * time.Second, Max: 40 * time.Second},
		queue.Event{Key: "a/timer", Delay: 5 * time.Minute, Priority: -5, Backoff: queue.Wait},
	)
	apply(checkpoint.Batch{Source: "configmaps", To: "100", Gap: true})
	apply(checkpoint.Batch{Source: "configmaps", From: "100", To: "110", Newest: "104", Versions: []queue.ReadVersion{{Resource: "configmaps", Version: "104"}}, Events: []queue.Event{
		{Key: "a/1", Cause: queue.Cause{Watch: "for", Event: queue.ByCreate, Object: "a/1", Version: "101"}},
		{Key: "a/2", Cause: queue.Cause{Watch: "for", Event: queue.ByUpdate, Object: "a/2", Version: "102"}},
		{Key: "a/3", Cause: queue.Cause{Watch: "for", Event: queue.ByDelete, Object: "a/3", Version: "103"}},
		{Key: "b/1", Cause: queue.Cause{Watch: "for", Event: queue.ByUpdate, Object: "b/1", Version: "104", Trace: fixtureTrace}},
	}})

	setFixtureClock(t, s, at(67))
	enqueue(queue.Event{Key: "urgent", Priority: 50}, queue.Event{Key: "urgent", Delay: 500 * time.Second, Backoff: queue.Reset})
	apply(checkpoint.Batch{Source: "secrets", To: "50", Gap: true})
	apply(checkpoint.Batch{Source: "secrets", From: "50", To: "60", Pass: checkpoint.Pass{More: true}, Versions: []queue.ReadVersion{{Resource: "secrets", Version: "60"}}, Events: []queue.Event{
		{Key: "c/1", Cause: queue.Cause{Watch: "secret", Event: queue.ByUpdate, Object: "c/tls", Version: "60"}},
	}})
	check(t, q.StartResync(ctx))
	positions, err := q.Positions(ctx, []string{"configmaps", "secrets"})
	check(t, err)
	_, _, err = q.ContinueResync(ctx, resync.Chunk{Revision: revision, From: positions.Resync, Keys: []string{"c/2"}, More: true})
	check(t, err)
	_, err = q.Report(ctx, "broker-1", []byte("\n\x08\n\x06worker"))
	check(t, err)
	check(t, q.SetPaused(ctx, true))
	saveFixture(t, s, path)
}

func saveFixture(t *testing.T, s *Store, path string) {
	file, err := os.OpenFile(path, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o644)
	check(t, err)
	_, err = file.WriteString(dump(t, s.client))
	check(t, err)
	check(t, file.Close())
}

// dump returns the commands that rebuild a server's data: one a line, each word quoted as in Go.
func dump(t *testing.T, c redis.UniversalClient) string {
	var lines []string
	command := func(words ...string) {
		for i, word := range words {
			words[i] = strconv.QuoteToASCII(word)
		}
		lines = append(lines, strings.Join(words, " ")+"\n")
	}
	ctx := t.Context()
	for _, key := range slices.Sorted(slices.Values(c.Keys(ctx, "*").Val())) {
		switch kind := c.Type(ctx, key).Val(); {
		case kind == "hash":
			fields := c.HGetAll(ctx, key).Val()
			for _, field := range slices.Sorted(maps.Keys(fields)) {
				command("HSET", key, field, fields[field])
			}
		case kind == "zset":
			for _, z := range c.ZRangeWithScores(ctx, key, 0, -1).Val() {
				command("ZADD", key, strconv.FormatFloat(z.Score, 'f', -1, 64), z.Member.(string))
			}
		case kind == "set":
			command(append([]string{"SADD", key}, slices.Sorted(slices.Values(c.SMembers(ctx, key).Val()))...)...)
		case strings.Contains(key, ":lane:"), strings.HasSuffix(key, ":clock"):
			// Only the process that wrote a call slot reads it, and the clock is the test's.
		default:
			t.Fatalf("cannot save %s, a %q", key, kind)
		}
	}
	return strings.Join(lines, "")
}
