package redisstore

import (
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/store/storetest"
)

// These are not repaired in the store: the next key, batch, report or request writes each again.
var writtenAgain = []string{"turns", "checkpoints", "reports", "interrupts"}

func TestEachRedisKeyCanBeLostUnderLoad(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	// A refused HSCAN is logged by the server, so restrict would fail the test.
	setUser(server, "reconq", append(documented(t, leastACL), "+get", "+keys")...)
	leastURL := strings.Replace(server.URL, "://", "://reconq:"+password+"@", 1)

	for _, c := range []struct {
		name, url string
		groups    bool
		suffixes  []string
	}{
		{"groups", server.URL, true, keySuffixes},
		{"format 1", server.URL, false, []string{"meta", "records", "ready", "waiting", "leased", "parked", "timers", "turns", "spec"}},
		{"the least ACL", leastURL, true, []string{"ready", "groups"}},
	} {
		for i, suffix := range c.suffixes {
			t.Run(c.name+"/"+suffix, func(t *testing.T) {
				t.Parallel()
				l := newBusyQueue(t, subjects(c.url)(t), c.groups, uint64(i))
				for range 25 {
					l.step(true)
				}
				l.lose(suffix)
				for range 10 {
					l.step(true)
				}
				l.drain()
				stats, err := l.q.Stats(t.Context())
				check(t, err)
				if loss := stats.Upkeep.Loss; (loss.Count == 0) != slices.Contains(writtenAgain, suffix) {
					t.Errorf("the loss is reported as %+v", loss)
				}
				checkDrained(t, l.q.store)
			})
		}
	}
}

// Eviction takes several keys, and more than once.
func TestGroupsAreCountedAfreshAfterEachLossOfMeta(t *testing.T) {
	t.Parallel()
	l := newBusyQueue(t, subjects(redistest.Start(t).URL)(t), true, 1)
	for _, suffixes := range [][]string{{"meta"}, {"meta", "groups"}} {
		for range 5 {
			l.step(true)
		}
		l.step(false)
		for _, suffix := range suffixes {
			l.lose(suffix)
		}
	}
	l.drain()
}

func TestALossDoesNotGetAQueueRemoved(t *testing.T) {
	t.Parallel()
	url := redistest.Start(t).URL
	for _, suffix := range []string{"meta", "ready"} {
		t.Run(suffix, func(t *testing.T) {
			subject := subjects(url)(t)
			subject.SetTime("q", at(0).Wall())
			q := configured(t, subject.Store)
			add(t, q, "a")
			check(t, q.store.client.Unlink(t.Context(), q.base+suffix).Err())
			gone, err := q.Remove(t.Context(), true)
			check(t, err)
			same(t, "removed at once", gone, false)

			subject.SetTime("q", at(0).Wall().Add(max(queue.DefaultPolicy().ParkedTTL, time.Hour)))
			gone, err = q.Remove(t.Context(), true)
			check(t, err)
			same(t, "removed once it is abandoned", gone, true)
		})
	}
}

func TestAGroupKeepsItsLimitWhileLeasesAreFoundAgain(t *testing.T) {
	t.Parallel()
	l := newBusyQueue(t, subjects(redistest.Start(t).URL)(t), true, 1)
	events := make([]queue.Event, 4*queue.BatchSize)
	for i := range events {
		events[i].Key = fmt.Sprint("busy/", i)
	}
	check(t, l.q.Enqueue(t.Context(), events, nil))
	asking := queue.Exchange{Requesters: slices.Repeat([]string{"worker"}, 16)}
	runs := exchange(t, l.q, asking).Deliveries
	same(t, "the runs", len(runs), 4)

	l.lose("leased")
	for reindexing := true; reindexing; {
		found, err := l.q.Maintain(t.Context())
		check(t, err)
		reindexing = found.Reindexing
		same(t, "the runs beyond the limit", len(exchange(t, l.q, asking).Deliveries), 0)
	}
	asking.Outcomes = []queue.Outcome{{Key: runs[0].Key, Token: runs[0].Token}}
	same(t, "the runs that follow one", len(exchange(t, l.q, asking).Deliveries), 1)
}

func TestALoadWithoutFaultsShowsNoLoss(t *testing.T) {
	t.Parallel()
	l := newBusyQueue(t, subjects(redistest.Start(t).URL)(t), true, 1)
	for range 40 {
		l.step(true)
	}
	l.drain()
	stats, err := l.q.Stats(t.Context())
	check(t, err)
	same(t, "the loss", stats.Upkeep.Loss, queue.Loss{})
}

// busyQueue is one broker's calls on a busy queue, on a virtual clock. It fails the test if two runs of a key overlap.
type busyQueue struct {
	t       *testing.T
	q       *handle
	subject storetest.Subject
	random  *rand.Rand
	now     time.Time
	// owed has the keys that are still to start a run, and running those that have one.
	owed    map[string]bool
	running map[string]uint64
	// mayOverlap has the runs whose records were lost. An event then finds nothing that says that they run.
	mayOverlap map[string]uint64
}

func newBusyQueue(t *testing.T, subject storetest.Subject, groups bool, seed uint64) *busyQueue {
	l := &busyQueue{
		t: t, q: subject.Queue("q").(*handle), subject: subject, random: rand.New(rand.NewPCG(seed, 0)),
		now: at(0).Wall(), owed: map[string]bool{}, running: map[string]uint64{},
	}
	l.pass(0)
	spec := queue.Spec{InForce: queue.InForce{Manifest: []byte("manifest")}, Policy: queue.DefaultPolicy(), NeedsFormat2: groups}
	spec.Policy.InitialDelay, spec.Policy.ParkedTTL, spec.Policy.Fairness = 2*time.Second, time.Minute, queue.FairByNamespace
	if groups {
		spec.Policy.Groups, spec.Policy.Fairness = queue.GroupPolicy{By: queue.ByNamespace, MaxInFlight: 4}, queue.FairByGroup
	}
	inForce, err := l.q.Configure(t.Context(), spec)
	check(t, err)
	_, err = l.q.Apply(t.Context(), checkpoint.Batch{
		Revision: inForce.Revision, Source: "pods", To: "5", Gap: true, Versions: []queue.ReadVersion{{Resource: "pods", Version: "5"}},
	})
	check(t, err)
	if groups {
		_, err = l.q.Hold(t.Context(), "n0", 30*time.Second, "")
		check(t, err)
	}
	return l
}

func (l *busyQueue) pass(d time.Duration) {
	l.now = l.now.Add(d)
	l.subject.SetTime("q", l.now)
}

// lose deletes one Redis key, which must exist.
func (l *busyQueue) lose(suffix string) {
	if suffix == "interrupts" {
		_, err := l.q.Cancel(l.t.Context(), slices.Collect(maps.Keys(l.running)))
		check(l.t, err)
	}
	same(l.t, "the Redis keys deleted", l.q.store.client.Unlink(l.t.Context(), l.q.base+suffix).Val(), 1)
	if suffix == "records" {
		l.mayOverlap = maps.Clone(l.running)
	}
}

// step takes a fifth of a second. A busy one has events, and runs that fail.
func (l *busyQueue) step(busy bool) queue.Exchanged {
	t, ctx := l.t, l.t.Context()
	if l.pass(200 * time.Millisecond); busy {
		l.enqueue()
	}
	x := queue.Exchange{Requesters: slices.Repeat([]string{"worker"}, 16)}
	for _, key := range slices.Sorted(maps.Keys(l.running)) {
		o := queue.Outcome{Key: key, Token: l.running[key]}
		switch n := l.random.IntN(10); {
		case !busy || n < 2:
		case n == 2:
			o.Result, l.owed[key] = queue.Nack, true
		case n == 3:
			o.Result = queue.Terminal
		default:
			x.Renewals = append(x.Renewals, queue.Renewal{Key: key, Token: o.Token})
			continue
		}
		x.Outcomes = append(x.Outcomes, o)
		delete(l.running, key)
	}
	answer := exchange(t, l.q, x)
	for _, d := range answer.Deliveries {
		if token := l.running[d.Key]; token != 0 && token != l.mayOverlap[d.Key] {
			t.Fatalf("%s is leased during its run", d.Key)
		}
		l.running[d.Key] = d.Token
		delete(l.owed, d.Key)
	}
	// A broker reports and checks once a second, and goes straight on with a reindex.
	if l.now.Nanosecond() == 0 || !busy {
		_, err := l.q.Report(ctx, "broker", nil)
		check(t, err)
		for found := (queue.Upkeep{Reindexing: true}); found.Reindexing; {
			found, err = l.q.Maintain(ctx)
			check(t, err)
			found.Reindexing = found.Reindexing && !busy
		}
	}
	return answer
}

func (l *busyQueue) enqueue() {
	events := make([]queue.Event, 30)
	for i := range events {
		n := l.random.IntN(1000)
		events[i] = queue.Event{Key: fmt.Sprintf("n%d/%d", n%12, n), Priority: l.random.IntN(3)}
		if i%5 == 0 {
			events[i].Delay = 8 * time.Second
		}
		l.owed[events[i].Key] = true
	}
	check(l.t, l.q.Enqueue(l.t.Context(), events, nil))
}

// drain sends no event, and wants every key to run and then be forgotten.
func (l *busyQueue) drain() {
	for range 500 {
		x := l.step(false)
		stats, err := l.q.Stats(l.t.Context())
		check(l.t, err)
		if stats.Records+stats.Ready+stats.Waiting+stats.Leased+stats.Parked == 0 && x.WakeAt == 0 {
			same(l.t, "the keys that never ran", slices.Sorted(maps.Keys(l.owed)), nil)
			return
		}
		if len(l.running) == 0 {
			l.pass(5 * time.Second)
		}
	}
	l.t.Fatalf("the queue does not drain, and still owes %d runs", len(l.owed))
}
