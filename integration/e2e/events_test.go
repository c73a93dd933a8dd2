package e2e

import (
	"context"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestEachChangeReachesAWorkerWithItsCause(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		old := objects.Create("old")
		q, _ := startQueue(r, "for: "+objects.Source())
		q.Work(rig.Ack)
		rig.Equal(t, "priority of an object from the first list", q.WaitEnd(old, 1).Priority, -100)

		key := objects.Create("a")
		rig.Equal(t, "first event", q.WaitEnd(key, 1).Cause.Event, "Create")
		version := objects.Touch("a")
		run := q.WaitEnd(key, 2)
		rig.Equal(t, "second cause", run.Cause, client.Cause{Watch: "for", Event: "Update", Object: key, ResourceVersion: version})
		objects.Delete("a")
		rig.Equal(t, "third event", q.WaitEnd(key, 3).Cause.Event, "Delete")

		rig.Equal(t, "keys left", rig.CountsOf(q.Quiesce(objects)), rig.Counts{})
		rig.Equal(t, "runs", q.Runs().Keys(), []string{old, key, key, key})
	})
}

func TestEventsDuringARunGiveOneMore(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		q, _ := startQueue(r, "for: "+objects.Source(everyChange), longLease)
		hold, release := rig.Hold()
		q.Work(hold)
		key := objects.Create("a")
		q.WaitStart(key, 1)
		var last string
		for range 100 {
			last = objects.Touch("a")
		}
		q.Mark(objects)
		release()
		q.WaitEmpty()

		rig.Equal(t, "runs", len(q.Runs()), 2)
		rig.Equal(t, "events in the second run", q.WaitEnd(key, 2).Events, 100)
		rig.Equal(t, "version of its cause", q.WaitEnd(key, 2).Cause.ResourceVersion, last)
	})
}

func TestEventsRaceAcks(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		q, _ := startQueue(r, "for: "+objects.Source(everyChange), longLease)
		// Each write lets the run in flight end, so the ack and the event reach the broker together.
		written := make(chan struct{})
		for range 2 {
			q.Work(func(ctx context.Context, _ client.Delivery) (client.Result, error) {
				select {
				case <-written:
				case <-ctx.Done():
				}
				return client.Result{}, nil
			})
		}
		key := objects.Create("a")
		q.WaitStart(key, 1)
		var last string
		for range 100 {
			last = objects.Touch("a")
			select {
			case written <- struct{}{}:
			default:
			}
		}
		close(written)
		q.Mark(objects)
		q.WaitEmpty()

		runs := q.Runs()
		rig.Must(t, runs.CheckOverlap())
		rig.Equal(t, "version of the last run's cause", runs[len(runs)-1].Cause.ResourceVersion, last)
		events := 0
		for _, run := range runs {
			events += run.Events
		}
		rig.Equal(t, "events over all runs", events, 101)
		t.Logf("the events gave %d runs", len(runs))
	})
}

// update is a change to an object, which reached the queue between two times.
type update struct {
	version    string
	sent, seen time.Time
}

// streamUpdates changes one object every 50ms until that has given n runs, and once
// more. It returns every run that this gave, and the updates that each merged.
func streamUpdates(t *testing.T, r *rig.Rig, objects *rig.Objects, timing string, n int) (history.Runs, [][]update) {
	t.Helper()
	q, _ := startQueue(r, "for: "+objects.Source(everyCreate, "{events: [Update], "+timing+"}"), longLease)
	q.Work(rig.Ack)
	key := objects.Create("a")
	q.WaitEnd(key, 1)
	events := q.WaitEmpty().GetTotals().GetEvents()

	ctx := rig.Context(t)
	tick := time.NewTicker(50 * time.Millisecond)
	defer tick.Stop()
	var updates []update
	for enough := false; !enough; <-tick.C {
		enough = len(q.Runs()) > n
		sent := time.Now()
		version := objects.Touch("a")
		// Asking without a pause keeps the two times close.
		for want := events + 1; events < want; {
			resp, err := q.Operator.GetQueue(ctx, &pb.GetQueueRequest{Queue: q.Name})
			rig.Must(t, err)
			events = resp.GetQueue().GetTotals().GetEvents()
		}
		updates = append(updates, update{version, sent, time.Now()})
	}
	q.WaitEmpty()

	runs := q.Runs()[1:]
	merged := make([][]update, len(runs))
	for i, run := range runs {
		if run.Events < 1 || run.Events > len(updates) || updates[run.Events-1].version != run.Cause.ResourceVersion {
			t.Fatalf("the run %v does not follow from the remaining updates %v", run, updates)
		}
		merged[i], updates = updates[:run.Events], updates[run.Events:]
	}
	if len(updates) > 0 {
		t.Fatalf("no run followed the updates %v", updates)
	}
	return runs, merged
}

// checkNotLate fails if the typical run came twice as late as it had to. A stall
// can make any one run late.
func checkNotLate(t *testing.T, runs history.Runs, merged [][]update, limit time.Duration) {
	t.Helper()
	waits := make([]time.Duration, len(runs))
	for i, run := range runs {
		waits[i] = run.Start.Sub(merged[i][0].seen)
	}
	t.Logf("the runs started %v after their first events", waits)
	if slices.Sort(waits); waits[len(waits)/2] >= 2*limit {
		t.Errorf("the median wait is %v, want about %v", waits[len(waits)/2], limit)
	}
}

func TestThrottleGivesOneRunAWindow(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		const window = 500 * time.Millisecond
		runs, merged := streamUpdates(t, r, objects, "throttle: 500ms", 4)
		for i, run := range runs {
			if waited := run.Start.Sub(merged[i][0].sent); waited < window {
				t.Errorf("the run %v started %v into its window of %v", run, waited, window)
			}
		}
		checkNotLate(t, runs, merged, window)
	})
}

func TestDebounceRunsAtMaxWhileEventsGoOn(t *testing.T) {
	t.Parallel()
	// A busy machine puts real pauses of 100ms between events, and those give runs
	// too. With the longer quiet, even such a machine reaches max.
	for _, quiet := range []time.Duration{100 * time.Millisecond, 800 * time.Millisecond} {
		t.Run("quiet "+quiet.String(), func(t *testing.T) {
			forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
				runs, merged := streamUpdates(t, r, objects, fmt.Sprintf("debounce: {quiet: %v, max: 1s}", quiet), 3)
				for i, run := range runs {
					if waited := run.Start.Sub(merged[i][0].sent); waited < time.Second && longestPause(merged[i], run.Start) < quiet {
						t.Errorf("the run %v started %v after its first event, and the events had not paused", run, waited)
					}
				}
				checkNotLate(t, runs, merged, time.Second)
			})
		})
	}
}

// longestPause bounds the time that the queue saw pass after any update, before
// the next one or the end.
func longestPause(updates []update, end time.Time) (longest time.Duration) {
	for _, u := range slices.Backward(updates) {
		longest, end = max(longest, end.Sub(u.sent)), u.seen
	}
	return longest
}

func TestLaterEventsMoveADebounceAndNotAThrottle(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		b := r.StartBroker(rig.Manifest("throttle", "for: "+objects.Source("{throttle: 1h}")) +
			rig.Manifest("debounce", "for: "+objects.Source("{debounce: {quiet: 1h, max: 2h}}")))
		throttle, debounce := r.Queue("throttle", b), r.Queue("debounce", b)
		key := objects.Create("a")
		due := func(q *rig.Queue, events uint32, reason pb.WaitReason) time.Time {
			info := q.WaitKey(key, "given every event", func(k *pb.KeyInfo) bool { return k.GetEventCount() == events })
			rig.Equal(t, "wait reason", info.GetWaitReason(), reason)
			return info.GetDueTime().AsTime()
		}
		window, pause := due(throttle, 1, pb.WaitReason_WAIT_REASON_THROTTLE), due(debounce, 1, pb.WaitReason_WAIT_REASON_DEBOUNCE)

		objects.Touch("a")
		rig.Equal(t, "the end of the window", due(throttle, 2, pb.WaitReason_WAIT_REASON_THROTTLE), window)
		if moved := due(debounce, 2, pb.WaitReason_WAIT_REASON_DEBOUNCE); !moved.After(pause) {
			t.Errorf("the debounced key is due at %v, want later than %v", moved, pause)
		}
	})
}
