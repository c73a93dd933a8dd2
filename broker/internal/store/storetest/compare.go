package storetest

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

var (
	firstSeed = flag.Uint64("storetest.seed", defaultSeed, "seed of the first random history")
	histories = flag.Uint64("storetest.histories", defaultHistories, "number of random histories")
)

const defaultSeed, defaultHistories, stepsPerHistory = 1, 24, 300

// mustReach is what the default histories must come across, to prove anything.
var mustReach = []string{
	"waiting for delay", "waiting for throttle", "waiting for debounce", "waiting for backoff", "waiting for hold",
	"waiting for requeue", "waiting for interval", "ready", "parked", "event during a run", "retry in flight",
	"expired lease", "stale outcome", "last term", "read live", "held back by a limit", "clock stepped back",
	"full", "spec-changed", "accepted", "diverged", "lagging", "pass-moved", "busy", "resync chunk",
	"activity of every kind", "deferred spec", "move after a wait", "events without room", "event leased at once", "changes in an exchange",
	"run superseded", "run cancelled", "backlog", "group held", "group broken", "group limited", "probe", "run in an earlier group",
}

// Compare drives two stores through the same seeded, random histories. They must give equal
// answers and hold equal state, and each history must keep the guarantees. Every other
// history is tailed, and must give equal activities.
func Compare(t *testing.T, oracle, subject Factory) {
	reached := map[string]int{}
	for seed := *firstSeed; seed < *firstSeed+*histories; seed++ {
		ok := t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			h := &randomRun{t: t, rand: rand.New(rand.NewPCG(seed, 0)), reached: reached, stores: [2]Subject{oracle(t), subject(t)}}
			h.model, h.grouped = newModel(h.fail), seed%3 != 0
			for i, store := range h.stores {
				h.queues[i] = store.Queue(queueName)
			}
			h.play(seed%2 == 0)
		})
		if !ok {
			return
		}
	}
	t.Log("reached: ", reached)
	for _, what := range mustReach {
		if reached[what] == 0 && *firstSeed == defaultSeed && *histories >= defaultHistories {
			t.Errorf("no history reached %q", what)
		}
	}
}

// randomRun is one random run over two stores.
type randomRun struct {
	t       *testing.T
	rand    *rand.Rand
	stores  [2]Subject
	queues  [2]store.Queue
	tails   [2]*Recording
	model   *model
	reached map[string]int
	log     []string
	// grouped says that most of the history's specs have groups.
	grouped       bool
	interruptMark int64

	now       time.Time
	spec      queue.Spec
	leases    []queue.Renewal
	positions store.Positions
	batch     checkpoint.Batch
	// deferred is the last spec that had to wait for format 2. sinceOldBroker is how far the clock
	// has run forward since a broker of the first release served the queue, if one has.
	deferred       *queue.Spec
	sinceOldBroker *time.Duration
}

func (h *randomRun) play(tailed bool) {
	h.setTime(Epoch)
	h.configure(h.randomPolicy())
	if tailed {
		h.tails = [2]*Recording{Record(h.t, h.queues[0]), Record(h.t, h.queues[1])}
	}
	for range stepsPerHistory {
		h.randomStep()
		if h.oneIn(5) {
			h.compareState()
		}
	}
	h.drain()
	h.maintain()
	h.compareState()
	if tailed {
		h.compareActivities()
	}
}

// drain acks every key until nothing more will happen.
func (h *randomRun) drain() {
	h.setPaused(false)
	request := queue.Exchange{Requesters: slices.Repeat([]string{"drain"}, len(keys))}
	for range 1000 {
		x := h.exchange(request)
		request.Outcomes = nil
		for _, d := range x.Deliveries {
			request.Outcomes = append(request.Outcomes, queue.Outcome{Key: d.Key, Token: d.Token})
		}
		if len(x.Deliveries) > 0 {
			continue
		}
		if x.WakeAt == 0 {
			h.model.drained(h.stats())
			return
		}
		h.setTime(x.WakeAt.Wall())
	}
	h.fail("the queue does not drain")
}

// both makes a call on both stores, and returns the answer that they agree on and
// whether it was not a refusal.
func both[T any](h *randomRun, what string, call func(store.Queue) (T, error)) (T, bool) {
	h.log = append(h.log, fmt.Sprintf("%v: %s", h.now.Sub(Epoch), what))
	want, wantErr := call(h.queues[0])
	got, err := call(h.queues[1])
	for word, refusal := range refusals {
		if errors.Is(wantErr, refusal) && errors.Is(err, refusal) {
			h.reached[word]++
			return got, false
		}
	}
	if wantErr != nil || err != nil {
		h.fail("the oracle's error is %v, and the subject's %v", wantErr, err)
	}
	// cmp is slow, so it only sees what DeepEqual cannot settle.
	if !reflect.DeepEqual(want, got) {
		if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
			h.fail("the answers differ (-oracle +subject):\n%s", diff)
		}
	}
	return got, true
}

// do is both, for a call without an answer.
func (h *randomRun) do(what string, call func(store.Queue) error) bool {
	_, ok := both(h, what, func(q store.Queue) (struct{}, error) { return struct{}{}, call(q) })
	return ok
}

func (h *randomRun) fail(format string, args ...any) {
	h.t.Helper()
	h.t.Fatalf("policy %+v\nlast calls:\n%s\n%s", h.spec.Policy, strings.Join(h.log[max(0, len(h.log)-25):], "\n"), fmt.Sprintf(format, args...))
}

func (h *randomRun) stats() queue.Stats {
	s, _ := both(h, "stats", func(q store.Queue) (queue.Stats, error) { return q.Stats(h.t.Context()) })
	return s
}

func (h *randomRun) compareState() {
	ctx, logged := h.t.Context(), len(h.log)
	stats := h.stats()
	h.reach("expired lease", stats.Totals.Expiries > 0)
	h.reach("retry in flight", stats.Retrying > 0)

	unlisted := map[string]bool{}
	for _, key := range keys {
		unlisted[key] = true
	}
	members := map[string]int{}
	counts := [...]int{queue.Waiting: stats.Waiting, queue.Ready: stats.Ready, queue.Leased: stats.Leased, queue.Parked: stats.Parked}
	for state := queue.Waiting; state <= queue.Parked; state++ {
		page, _ := both(h, "list "+state.String(), func(q store.Queue) (queue.Page, error) {
			return q.List(ctx, state, queue.Cursor{}, queue.BatchSize)
		})
		if len(page.Entries) != counts[state] {
			h.fail("%d keys are listed as %v, and the stats count %d", len(page.Entries), state, counts[state])
		}
		for _, e := range page.Entries {
			delete(unlisted, e.Key)
			h.reach(state.String(), true)
			h.reach("waiting for "+e.Record.Upcoming().Reason.String(), state == queue.Waiting)
			h.reach("run in an earlier group", state == queue.Leased && e.Record.Lease.Group != e.Record.Group)
			members[e.Record.Group]++
			h.reach("event during a run", state == queue.Leased && e.Record.Owed.Due != 0)
		}
	}
	h.reach("backlog", stats.Backlog > 0)
	h.compareGroups(members)
	if stats.Records > len(keys)-len(unlisted) {
		for _, key := range slices.Sorted(maps.Keys(unlisted)) {
			both(h, "get "+key, func(q store.Queue) (queue.Record, error) {
				record, _, err := q.Get(ctx, key)
				return record, err
			})
		}
	}
	h.log = h.log[:logged]
}

// compareGroups takes how many listed keys each group has.
func (h *randomRun) compareGroups(members map[string]int) {
	page, _ := both(h, "groups", func(q store.Queue) (queue.GroupPage, error) { return q.ListGroups(h.t.Context(), len(groups), groups) })
	for _, g := range page.Groups {
		if g.Keys != members[g.Name] {
			h.fail("group %q counts %d keys, and %d are listed", g.Name, g.Keys, members[g.Name])
		}
		h.reach("group "+g.State(&h.spec.Policy, page.Now).String(), true)
		h.reach("probe", g.Breaker.Probe != 0)
	}
}

func (h *randomRun) reach(what string, happened bool) {
	if happened {
		h.reached[what]++
	}
}

func (h *randomRun) setTime(now time.Time) {
	h.reach("clock stepped back", now.Before(h.now))
	if h.sinceOldBroker != nil {
		*h.sinceOldBroker += max(0, now.Sub(h.now))
	}
	h.now = now
	h.model.setTime(queue.TimeOf(now))
	for _, store := range h.stores {
		store.SetTime(queueName, now)
	}
}
