package storetest

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

const tailPatience = time.Minute

// Recording is what a tail has been given.
type Recording struct {
	tb    testing.TB
	news  chan struct{}
	ended chan struct{}
	err   error

	mu         sync.Mutex
	activities []queue.Activity
	lost       int
}

// Record tails a queue until the test ends, and returns once the store listens.
func Record(tb testing.TB, q store.Queue) *Recording {
	tb.Helper()
	r := &Recording{tb: tb, news: make(chan struct{}, 1), ended: make(chan struct{})}
	go func() {
		defer close(r.ended)
		r.err = q.Tail(tb.Context(), r.add)
	}()
	tb.Cleanup(func() { <-r.ended })
	r.wait("the store to listen")
	return r
}

func (r *Recording) add(activities []queue.Activity, lost uint64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.activities, r.lost = append(r.activities, activities...), r.lost+int(lost)
	select {
	case r.news <- struct{}{}:
	default:
	}
}

func (r *Recording) wait(what string) {
	r.tb.Helper()
	select {
	case <-r.news:
	case <-r.ended:
		r.tb.Fatalf("while waiting for %s, the tail ended: %v", what, r.err)
	case <-time.After(tailPatience):
		r.tb.Fatalf("gave up waiting for %s", what)
	}
}

// Await returns all so far, once at least n activities were given or counted as lost.
func (r *Recording) Await(n int) (activities []queue.Activity, lost int) {
	r.tb.Helper()
	for {
		r.mu.Lock()
		activities, lost = slices.Clone(r.activities), r.lost
		r.mu.Unlock()
		if len(activities)+lost >= n {
			return activities, lost
		}
		r.wait(fmt.Sprintf("%d activities, after %d and %d lost", n, len(activities), lost))
	}
}

// End waits for the tail to end by itself, and says why it did.
func (r *Recording) End() error {
	select {
	case <-r.ended:
		return r.err
	case <-time.After(tailPatience):
		return context.DeadlineExceeded
	}
}

// compareActivities wants one activity for each step that the totals count.
func (h *randomRun) compareActivities() {
	t := h.stats().Totals
	counts := []int64{0, t.Events, t.Leases, t.Acks, t.Nacks, t.Releases, t.Expiries}
	h.reach("activity of every kind", slices.Min(counts[1:]) > 0)
	n := int(t.Events + t.Leases + t.Acks + t.Nacks + t.Releases + t.Expiries)
	want, _ := h.tails[0].Await(n)
	got, lost := h.tails[1].Await(n)
	if lost > 0 || !reflect.DeepEqual(want, got) {
		h.fail("%d activities are lost, or they differ (-oracle +subject):\n%s", lost, cmp.Diff(want, got))
	}
	seen := make([]int64, len(counts))
	for _, a := range got {
		seen[a.Kind]++
	}
	if !slices.Equal(seen, counts) {
		h.fail("the activities of each kind number %v, and the totals %v", seen, counts)
	}
}

func testTail(r *runner) {
	r.do("add early delay=1h")
	tail := Record(r.t, r.q)
	var want []string
	expect := func(kind queue.ActivityKind, worker string, state queue.State, failures int) {
		want = append(want, fmt.Sprint(kind, " a ", worker, " ", state, " ", failures))
	}
	run := func(worker string, failures int) queue.Outcome {
		x, err := r.q.Exchange(r.t.Context(), queue.Exchange{Requesters: []string{worker}})
		if err != nil || len(x.Deliveries) != 1 {
			r.fail("leased %v, error %v", x.Deliveries, err)
		}
		expect(queue.LeaseGranted, worker, queue.Leased, failures)
		return queue.Outcome{Key: "a", Token: x.Deliveries[0].Token}
	}
	// The second outcome is stale, and no activity.
	settle := func(o queue.Outcome, result queue.Result) {
		o.Result = result
		if _, err := r.q.Exchange(r.t.Context(), queue.Exchange{Outcomes: []queue.Outcome{o, o}}); err != nil {
			r.fail("%v", err)
		}
	}

	r.do("add a")
	expect(queue.EventAccepted, "", queue.Ready, 0)
	settle(run("first", 0), queue.Ack)
	expect(queue.RunAcked, "first", queue.Absent, 0)
	r.do("add a")
	expect(queue.EventAccepted, "", queue.Ready, 0)
	settle(run("second", 0), queue.Release)
	expect(queue.RunReleased, "second", queue.Ready, 0)
	run("third", 0)
	r.store.SetTime(queueName, Epoch.Add(time.Minute))
	expect(queue.LeaseExpired, "third", queue.Ready, 1)
	settle(run("fourth", 1), queue.Terminal)
	expect(queue.RunNacked, "fourth", queue.Parked, 2)

	activities, lost := tail.Await(len(want))
	var got []string
	for _, a := range activities {
		got = append(got, fmt.Sprint(a.Kind, " ", a.Key, " ", a.Worker, " ", a.Record.State(), " ", a.Record.Failures))
	}
	if diff := cmp.Diff(want, got); diff != "" || lost > 0 {
		r.fail("%d lost; activities (-want +got):\n%s", lost, diff)
	}
	if first, last := activities[0].Time, activities[len(want)-1].Time; first != queue.TimeOf(Epoch) || last.Sub(first) != time.Minute {
		r.fail("the activities run from %v to %v", first, last)
	}
}

func testTailEnds(r *runner) {
	// This handle has no spec to put back.
	q := r.store.Queue(queueName)
	tail := Record(r.t, q)
	if gone, err := q.Remove(r.t.Context(), true); !gone || err != nil {
		r.fail("the queue is not removed; error %v", err)
	}
	if err := tail.End(); !errors.Is(err, queue.ErrNoQueue) {
		r.fail("the tail ended with %v", err)
	}
	if err := q.Tail(r.t.Context(), func([]queue.Activity, uint64) { r.t.Error("the store listens") }); !errors.Is(err, queue.ErrNoQueue) {
		r.fail("a new tail ended with %v", err)
	}
}
