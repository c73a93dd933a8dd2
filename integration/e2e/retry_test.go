package e2e

import (
	"context"
	"errors"
	"slices"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestFailingKeysHoldUpNoFreshEvent(t *testing.T) {
	t.Parallel()
	const n = 1000
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	watch := "for: " + objects.Source(everyChange)
	b := r.StartBroker(rig.Manifest("slow", watch, longLease, longBackoff) +
		rig.Manifest("fast", watch, longLease, "retry: {initialDelay: 1ms, maxDelay: 1ms}"))
	slow, fast := r.Queue("slow", b), r.Queue("fast", b)
	failing := objects.CreateMany("failing", n)

	// In one queue every retry is an hour away, and in the other every retry is due.
	slow.Work(rig.Fail, client.Concurrency(64))
	slow.WaitCounts(rig.Counts{Waiting: n})
	fast.WaitCounts(rig.Counts{Ready: n})
	fast.Work(rig.Fail, client.Concurrency(64))
	rig.Eventually(t, func(context.Context) error {
		if len(fast.Runs().Where(func(run history.Run) bool { return run.Attempt == 2 })) < n {
			return errors.New("not every key has been retried")
		}
		return nil
	})
	fast.Pause()
	before := fast.WaitCounts(rig.Counts{Ready: n}).GetTotals()

	// The key that failed last is at the back of the retries.
	retries := fast.Runs()
	last := retries[len(retries)-1]
	fresh := objects.Create("fresh")
	objects.Touch(last.Name())

	slow.Quiesce(objects)
	rig.Equal(t, "attempts of the new key", slow.Runs().Of(fresh).Attempts(), []int{1})
	rig.Equal(t, "attempts of the changed key", slow.Runs().Of(last.Key).Attempts(), []int{1, 2})
	rig.Equal(t, "runs in all", len(slow.Runs()), len(failing)+2)

	fast.WaitKey(last.Key, "changed", func(k *pb.KeyInfo) bool { return k.GetEventCount() == 1 })
	fast.Resume()
	fast.WaitInfo("running again", func(info *pb.Queue) bool { return info.GetTotals().GetLeases() > before.GetLeases()+64 })
	fast.Pause()
	fast.WaitInfo("without leases", func(info *pb.Queue) bool { return info.GetKeys().GetLeased() == 0 })
	// The marker is fresh as well, and one lease in ten goes to the oldest key.
	first := fast.Runs()[len(retries):].InLeaseOrder()[:3].Keys()
	if !slices.Contains(first, fresh) || !slices.Contains(first, last.Key) {
		t.Errorf("the first leases went to %q, want %q and %q before the %d retries", first, fresh, last.Key, n)
	}
}

func TestAPlainAckLeavesNothingOfARequeue(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		q, _ := startQueue(r, "for: "+objects.Source(everyChange))
		q.Work(func(_ context.Context, d client.Delivery) (client.Result, error) {
			if d.Cause.Event == "Create" {
				return client.Result{RequeueAfter: 5 * time.Hour}, nil
			}
			return client.Result{}, nil
		})
		stored := func() []string {
			return slices.DeleteFunc(r.RedisKeys(q.Name), func(key string) bool {
				return !slices.Contains([]string{"records", "ready", "waiting", "leased", "parked", "timers"}, key)
			})
		}

		key := objects.Create("a")
		first := q.WaitEnd(key, 1)
		info := q.WaitState(key, waiting)
		rig.Equal(t, "wait reason", info.GetWaitReason(), pb.WaitReason_WAIT_REASON_REQUEUE)
		if acked := info.GetDueTime().AsTime().Add(-5 * time.Hour); acked.Before(first.Start) || acked.After(time.Now()) {
			t.Errorf("the key is due at %v, want 5h after the run %v", info.GetDueTime().AsTime(), first)
		}
		if got := stored(); !slices.Contains(got, "records") || !slices.Contains(got, "waiting") {
			t.Errorf("Redis has %q, want a record that waits", got)
		}

		objects.Touch("a")
		q.WaitEnd(key, 2)
		q.WaitEmpty()
		rig.Equal(t, "the key", q.Key(key), &pb.KeyInfo{Key: key, State: absent})
		rig.Equal(t, "runs", len(q.Runs()), 2)
		if got := stored(); len(got) > 0 {
			t.Errorf("Redis still has %q", got)
		}
	})
}

func TestFailuresSurviveARestart(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		const hold = 3 * time.Second
		q, b := startQueue(r, "for: "+objects.Source(everyChange), longLease, longBackoff)
		handler := func(_ context.Context, d client.Delivery) (client.Result, error) {
			if d.Name() == "soon" && d.Attempt == 1 {
				return client.Result{}, client.RetryAfter(rig.ErrFail, hold)
			}
			return client.Result{}, rig.ErrFail
		}
		w := q.Work(handler)
		late := objects.Create("late")
		for n := range uint32(2) {
			q.WaitFailures(late, n+1)
			objects.Touch("late")
		}
		before := q.WaitFailures(late, 3)
		soon := objects.Create("soon")
		q.WaitKey(soon, "failing", func(k *pb.KeyInfo) bool { return k.GetFailures() > 0 })

		w.Stop()
		b.Kill()
		b.Start()
		q.Work(handler)

		retry := q.WaitEnd(soon, 2)
		rig.Equal(t, "attempt of the retry that came due", retry.Attempt, 2)
		if waited := retry.Start.Sub(q.WaitEnd(soon, 1).End); waited < hold {
			t.Errorf("the retry came after %v, want at least %v", waited, hold)
		}
		q.Quiesce(objects)
		after := q.Key(late)
		rig.Equal(t, "wait reason", after.GetWaitReason(), pb.WaitReason_WAIT_REASON_BACKOFF)
		rig.Equal(t, "failures", after.GetFailures(), 3)
		rig.Equal(t, "due time", after.GetDueTime(), before.GetDueTime())
		rig.Equal(t, "last error", after.GetLastError(), rig.ErrFail.Error())

		objects.Touch("late")
		q.WaitFailures(late, 4)
		rig.Equal(t, "attempts", q.Runs().Of(late).Attempts(), []int{1, 2, 3, 4})
	})
}

func TestAnEventWakesAParkedOrDroppedKey(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		q, _ := startQueue(r, "for: "+objects.Source(everyChange), "retry: {initialDelay: 1ms, maxAttempts: 3}")
		q.Work(func(_ context.Context, d client.Delivery) (client.Result, error) {
			switch {
			case d.Cause.Event == "Update":
				return client.Result{}, nil
			case d.Name() == "terminal":
				return client.Result{}, client.Terminal(rig.ErrFail)
			case d.Name() == "dropped":
				return client.Result{}, client.RetryAfter(rig.ErrFail, time.Hour)
			}
			return client.Result{}, rig.ErrFail
		})
		attempts := map[string][]int{"terminal": {1, 2}, "exhausted": {1, 2, 3, 4}, "dropped": {1, 1}}
		for name := range attempts {
			objects.Create(name)
		}
		q.WaitState(objects.Key("terminal"), parked)
		q.WaitState(objects.Key("exhausted"), parked)
		q.WaitState(objects.Key("dropped"), waiting)
		_, err := q.Operator.DropKeys(rig.Context(t), &pb.DropKeysRequest{Queue: q.Name, Keys: []string{objects.Key("dropped")}})
		rig.Must(t, err)
		rig.Equal(t, "keys before the events", rig.CountsOf(q.Quiesce(objects)), rig.Counts{Parked: 2})

		for name := range attempts {
			objects.Touch(name)
		}
		rig.Equal(t, "keys after the events", rig.CountsOf(q.Quiesce(objects)), rig.Counts{})
		for name, want := range attempts {
			rig.Equal(t, "attempts of "+name, q.Runs().Of(objects.Key(name)).Attempts(), want)
		}
	})
}

func TestAPanicIsANack(t *testing.T) {
	t.Parallel()
	q, _ := startQueue(rig.New(t), longBackoff)
	q.Work(func(_ context.Context, d client.Delivery) (client.Result, error) {
		if d.Key == "bad" {
			panic("out of cheese")
		}
		return client.Result{}, nil
	}, client.Concurrency(1))

	q.Enqueue("bad")
	info := q.WaitFailures("bad", 1)
	rig.Equal(t, "wait reason", info.GetWaitReason(), pb.WaitReason_WAIT_REASON_BACKOFF)
	rig.Mentions(t, "the last error", info.GetLastError(), "panic", "out of cheese")

	q.Enqueue("good")
	totals := q.WaitIdle().GetTotals()
	rig.Equal(t, "totals", totals, &pb.Totals{Events: 2, Leases: 2, Acks: 1, Nacks: 1})
}
