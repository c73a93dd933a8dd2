package redisstore

import (
	"crypto/sha256"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
)

const (
	// The fixture stands for data in users' servers. When this test fails, fix the
	// store: neither the file nor its checksum may change.
	fixturePath = "testdata/format-1.txt"
	fixtureSum  = "6ba02f2a22aaffa56571141a5a2df1b48994154e1d66e50df9f88281b87cd16c"

	fixtureTrace = "\x4b\xf9\x2f\x35\x77\xb3\x4d\xa6\xa3\xce\x92\x9d\x0e\x0e\x47\x36" + "\x00\xf0\x67\xaa\x0b\xa9\x02\xb7" + "\x01" + "\x80\x54\x0d\x1c\x24\x0a\x06\x00"
	// fixtureToken is that of the one lease.
	fixtureToken = 1_700_000_065_000_000
)

// at returns a time on the fixture's clock, which stopped at 67. The store reads
// that clock and not the server's, so the fixture never ages.
func at(seconds int64) queue.Time { return queue.Time((1_700_000_000 + seconds) * 1e6) }

func TestOpensFormat1(t *testing.T) {
	t.Parallel()
	openFixture(t, readFixture(t, fixturePath, fixtureSum), nil, func(*testing.T, *Store) {})
}

// readFixture returns the fixture of a released format, which must still have its checksum.
func readFixture(t *testing.T, path, sum string) []byte {
	data, err := os.ReadFile(path)
	check(t, err)
	if fmt.Sprintf("%x", sha256.Sum256(data)) != sum {
		t.Fatalf("%s has changed: restore it, and record a new format in a file of its own", path)
	}
	return data
}

// openFixture checks what the fixtures of all formats hold, and more, on each kind of server.
// gapEnds are by source; the first release did not store them.
func openFixture(t *testing.T, data []byte, gapEnds map[string]string, more func(*testing.T, *Store)) {
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) {
			t.Parallel()
			s := openOnFixtureClock(t, flavor.Start(t).URL)
			restore(t, s, string(data))
			setFixtureClock(t, s, at(67))
			more(t, s)
			checkFixtureSpec(t, s)
			checkFixtureRecords(t, s.Queue("sites"))
			checkFixtureCounts(t, s.Queue("sites"))
			finishFixturePasses(t, s.Queue("sites"), gapEnds)
			drainFixture(t, s)
		})
	}
}

func checkFixtureSpec(t *testing.T, s *Store) {
	names, err := s.Names(t.Context())
	check(t, err)
	same(t, "the queues", names, []string{"jobs", "sites"})

	q := s.Queue("sites").(*handle)
	inForce, err := q.Spec(t.Context())
	check(t, err)
	same(t, "the revision", inForce.Revision, int64(at(0)))
	same(t, "the origin", inForce.Origin, queue.Origin{UID: "5f0c-uid", Generation: 3})
	spec, err := manifest.ParseSpec("sites", inForce.Manifest)
	check(t, err)
	same(t, "the kind", spec.For.Kind, "ConfigMap")
	same(t, "the policy", spec.Policy(), queue.Policy{
		InitialDelay: 10 * time.Second, MaxDelay: time.Hour, MaxAttempts: 9, LeaseTTL: time.Minute, RunTimeout: time.Hour,
		ParkedTTL: 24 * time.Hour, MaxKeys: 1000, MinInterval: 5 * time.Second, MaxInFlight: 4, RetryMaxInFlight: 2, Fairness: queue.FairByNamespace,
		RateLimit: queue.Rate{Limit: 100, Period: time.Second, Burst: 50}, RetryRateLimit: queue.Rate{Limit: 10, Period: time.Second, Burst: 5},
	})

	// An unchanged spec is not written again, so its settings must be where today's store would put them.
	meta, err := s.client.HGetAll(t.Context(), q.base+"meta").Result()
	check(t, err)
	for field, want := range policyFields(&queue.Spec{Policy: spec.Policy(), ResyncPeriod: spec.Resync()}) {
		got, _ := strconv.ParseInt(meta[field], 10, 64) // A missing field is 0.
		same(t, field, got, want)
	}
}

func checkFixtureRecords(t *testing.T, q store.Queue) {
	ready := func(since int64, cause queue.Cause) queue.Record {
		return queue.Record{Ready: true, Owed: queue.Window{Due: at(since), Deadline: at(since)}, Fresh: true, Events: 1, Cause: cause}
	}
	throttled := queue.Window{Due: at(85), Deadline: at(85), Reason: queue.ForThrottle}
	want := map[queue.State]map[string]queue.Record{
		queue.Ready: {
			"a/1": ready(66, queue.Cause{Watch: "for", Event: queue.ByCreate, Object: "a/1", Version: "101"}),
			"a/2": ready(66, queue.Cause{Watch: "for", Event: queue.ByUpdate, Object: "a/2", Version: "102"}),
			"a/3": ready(66, queue.Cause{Watch: "for", Event: queue.ByDelete, Object: "a/3", Version: "103"}),
			"b/1": ready(66, queue.Cause{Watch: "for", Event: queue.ByUpdate, Object: "b/1", Version: "104", Trace: fixtureTrace}),
			"c/1": ready(67, queue.Cause{Watch: "secret", Event: queue.ByUpdate, Object: "c/tls", Version: "60"}),
			"c/2": {Ready: true, Owed: queue.Window{Due: at(67), Deadline: at(67)}, Priority: -100, Events: 1, Cause: queue.Cause{Event: queue.ByResync}},
			"urgent": {
				Ready: true, Owed: queue.Window{Due: at(67), Deadline: at(67)}, Priority: 50, Fresh: true, Events: 1,
				Timer: queue.Timer{At: at(567), Backoff: queue.Reset},
			},
		},
		queue.Waiting: {
			"a/throttle": {Owed: queue.Window{Due: at(96), Deadline: at(96), Reason: queue.ForThrottle}, Fresh: true, Events: 1},
			"a/debounce": {Owed: queue.Window{Due: at(86), Deadline: at(106), Reason: queue.ForDebounce}, Fresh: true, Events: 2},
			"a/interval": {Owed: queue.Window{Due: at(66), Deadline: at(66), Reason: queue.ForThrottle}, Fresh: true, Events: 1, NotBefore: at(70)},
			"a/timer":    {Timer: queue.Timer{At: at(366), Priority: -5, Backoff: queue.Wait}},
			"a/requeue":  {Next: queue.Next{At: at(665), Reason: queue.ForRequeue}, NotBefore: at(70)},
			"a/backoff":  {Next: queue.Next{At: at(75), Reason: queue.ForBackoff}, Failures: 1, LastError: "naïve\nerror", NotBefore: at(70)},
			"a/held":     {Next: queue.Next{At: at(3665), Reason: queue.ForHold, Priority: -7}, Failures: 1, LastError: "429", NotBefore: at(70)},
			"a/expired": {
				Next: queue.Next{At: at(70), Reason: queue.ForBackoff}, ReadLive: true, KeepUntil: at(120),
				Failures: 1, LastError: "lease expired: no outcome or renewal from worker",
			},
		},
		queue.Leased: {"a/leased": {
			Owed: throttled, Priority: 3, Fresh: true, Events: 1, Failures: 1, LastError: "first try", NotBefore: at(70),
			Lease: queue.Lease{Token: fixtureToken, Holder: "worker", Started: at(65), Expires: at(125), Priority: 9, Retry: true, Urgent: throttled, Reset: true},
		}},
		queue.Parked: {"a/parked": {Failures: 1, LastError: "invalid", ParkedUntil: at(86465), NotBefore: at(70)}},
	}
	for state, records := range want {
		page, err := q.List(t.Context(), state, queue.Cursor{}, 100)
		check(t, err)
		got := map[string]queue.Record{}
		for _, entry := range page.Entries {
			got[entry.Key] = entry.Record
		}
		same(t, "the keys that are "+state.String(), got, records)
	}
	absent, _, err := q.Get(t.Context(), "a/rested")
	check(t, err)
	same(t, "the absent key", absent, queue.Record{NotBefore: at(70), ReadLive: true, KeepUntil: at(125)})
}

func checkFixtureCounts(t *testing.T, q store.Queue) {
	stats, err := q.Stats(t.Context())
	check(t, err)
	// This depends on which release recorded the fixture.
	stats.Upkeep.FormatWait = 0
	same(t, "the counts", stats, queue.Stats{
		Waiting: 8, Ready: 7, Parked: 1, Records: 18, OldestReady: at(66), Paused: true, Resyncing: true, Now: at(67),
		Usage:  queue.Usage{Leased: 1, Retrying: 1, Bucket: queue.Bucket(at(65) + 70_000), RetryBucket: queue.Bucket(at(65) + 100_000)},
		Totals: queue.Totals{Events: 22, Merged: 1, Leases: 9, Acks: 3, Nacks: 4, Expiries: 1},
	})
	reports, err := q.Reports(t.Context())
	check(t, err)
	same(t, "the reports", reports, map[string][]byte{"broker-1": []byte("\n\x08\n\x06worker")})
}

// finishFixturePasses takes over a fan-out and a resync where they stand.
func finishFixturePasses(t *testing.T, q store.Queue, gapEnds map[string]string) {
	secrets := checkpoint.Progress{Version: "50", GapEnd: gapEnds["secrets"]}
	ctx, revision, cursor := t.Context(), int64(at(0)), resync.Progress{ID: int64(at(67)), After: "c/2"}
	positions, err := q.Positions(ctx, []string{"configmaps", "secrets"})
	check(t, err)
	same(t, "the positions", positions, store.Positions{Resync: cursor, LatestResync: cursor.ID, Checkpoints: map[string]checkpoint.Use{
		"configmaps": {Progress: checkpoint.Progress{Version: "110", Newest: "104", GapEnd: gapEnds["configmaps"]}}, "secrets": {Progress: secrets},
	}})

	apply := func(what string, b checkpoint.Batch, want checkpoint.Applied) {
		t.Helper()
		b.Revision, b.Source, b.From, want.Previous = revision, "secrets", "50", "50"
		b.Events = []queue.Event{{Key: "c/3", Cause: queue.Cause{Version: "60"}}}
		got, err := q.Apply(ctx, b)
		check(t, err)
		same(t, what, got, want)
	}
	apply("a stale lookup", checkpoint.Batch{To: "60", Lookups: []checkpoint.Position{{Source: "configmaps", Version: "103"}}}, checkpoint.Applied{Verdict: checkpoint.Lagging, Progress: secrets})
	apply("another pass", checkpoint.Batch{To: "61", Pass: checkpoint.Pass{More: true}}, checkpoint.Applied{Verdict: checkpoint.Busy, Pass: "60", Progress: secrets})
	apply("the pass from its start", checkpoint.Batch{To: "60", Pass: checkpoint.Pass{More: true}}, checkpoint.Applied{Verdict: checkpoint.PassMoved, Progress: secrets, After: "c/1"})
	apply("the rest of the pass", checkpoint.Batch{To: "60", Pass: checkpoint.Pass{After: "c/1"}}, checkpoint.Applied{Progress: checkpoint.Progress{Version: "60", GapEnd: secrets.GapEnd}})

	cursor, verdict, err := q.ContinueResync(ctx, resync.Chunk{Revision: revision, From: cursor, Keys: []string{"c/4"}})
	if err != nil || verdict != checkpoint.Accepted || cursor != (resync.Progress{}) {
		t.Errorf("the rest of the resync: stands at %+v, verdict %d, error %v", cursor, verdict, err)
	}
}

func drainFixture(t *testing.T, s *Store) {
	same(t, "the runs of jobs", runAll(t, s, s.Queue("jobs")), []string{"z at 67", "y at 67"})

	setFixtureClock(t, s, at(67))
	q := s.Queue("sites")
	x := exchange(t, q, queue.Exchange{Requesters: []string{"worker"}, Outcomes: []queue.Outcome{{Key: "a/leased", Token: fixtureToken}}})
	if !x.Paused || len(x.Deliveries) > 0 || !x.Settled[0] {
		t.Fatalf("got %+v; want a paused queue that takes the old lease's outcome", x)
	}
	check(t, q.SetPaused(t.Context(), false))
	same(t, "the runs of sites", runAll(t, s, q), []string{
		// The tenth lease goes to the oldest key. Then priority decides, and namespaces take turns.
		"a/1 at 67", "urgent at 67", "b/1 at 67", "c/1 at 67", "a/2 at 67", "c/3 at 67", "a/3 at 67", "c/2 at 67", "c/4 at 67",
		"a/interval at 70", "a/expired at 70", "a/backoff at 75", "a/leased at 85", "a/debounce at 86", "a/throttle at 96",
		"a/timer at 366", "urgent at 567", "a/requeue at 665", "a/held at 3665",
	})
	checkDrained(t, s)

	add(t, q, "new")
	x = exchange(t, q, queue.Exchange{Requesters: []string{"worker"}})
	same(t, "the read versions", x.Versions, []queue.ReadVersion{{Resource: "configmaps", Version: "104"}, {Resource: "secrets", Version: "60"}})
}

// runAll acks one key at a time, and moves the clock on, until the queue holds nothing.
func runAll(t *testing.T, s *Store, q store.Queue) (runs []string) {
	for range 100 {
		x := exchange(t, q, queue.Exchange{Requesters: []string{"worker"}})
		switch {
		case len(x.Deliveries) > 0:
			d := x.Deliveries[0]
			runs = append(runs, fmt.Sprintf("%s at %v", d.Key, x.Now.Sub(at(0)).Seconds()))
			exchange(t, q, queue.Exchange{Outcomes: []queue.Outcome{{Key: d.Key, Token: d.Token}}})
		case x.WakeAt != 0:
			setFixtureClock(t, s, x.WakeAt)
		default:
			stats, err := q.Stats(t.Context())
			check(t, err)
			same(t, "the records and retries left", []int{stats.Records, stats.Retrying}, []int{0, 0})
			return runs
		}
	}
	t.Fatalf("the queue does not drain: %q", runs)
	return nil
}

// restore sends the commands that dump wrote.
func restore(t *testing.T, s *Store, commands string) {
	for line := range strings.Lines(commands) {
		var words []any
		for line != "" {
			quoted, err := strconv.QuotedPrefix(line)
			check(t, err)
			word, err := strconv.Unquote(quoted)
			check(t, err)
			words, line = append(words, word), strings.TrimSpace(line[len(quoted):])
		}
		check(t, s.client.Do(t.Context(), words...).Err())
	}
}

func openOnFixtureClock(t *testing.T, url string) *Store {
	s := open(t, url, DefaultPrefix)
	s.scripts, s.followsSteps = virtualClockScripts, true
	return s
}

func setFixtureClock(t *testing.T, s *Store, now queue.Time) {
	for _, name := range []string{"jobs", "sites"} {
		check(t, s.client.Set(t.Context(), s.Queue(name).(*handle).keys[0]+":clock", int64(now), 0).Err())
	}
}

func exchange(t *testing.T, q store.Queue, x queue.Exchange) queue.Exchanged {
	t.Helper()
	answer, err := q.Exchange(t.Context(), x)
	check(t, err)
	return answer
}

func same[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
