package limits

import (
	"context"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestASmallNamespaceGoesWithinARoundOfALargeOne(t *testing.T) {
	t.Parallel()
	const handlers = 8
	q, brokers := start(rig.New(t), 2, "fairness: Namespace")
	hold, release := rig.Hold()
	q.Enqueue(keys("large/", 10_000)...)
	for _, b := range brokers {
		q.WorkAt(b.Addr, hold, client.Concurrency(handlers/2))
	}
	// A namespace that is alone uses every slot.
	q.WaitCounts(rig.Counts{Leased: handlers, Ready: 10_000 - handlers})
	q.Enqueue("small/only")
	release()
	small := q.WaitEnd("small/only", 1)
	q.Pause()
	q.WaitInfo("no key leased", func(i *pb.Queue) bool { return i.GetKeys().GetLeased() == 0 })

	// Those in flight, and the large namespace's keys of this round and the next.
	if ahead := slices.DeleteFunc(q.Runs(), func(run history.Run) bool { return run.Token >= small.Token }); len(ahead) > handlers+2 {
		t.Errorf("%d keys went ahead of the small namespace's", len(ahead))
	}
}

func TestLowPriorityKeysDrainUnderSaturation(t *testing.T) {
	t.Parallel()
	const low = 100
	q, brokers := start(rig.New(t), 2)
	var events []client.Event
	for _, key := range keys("low/", low) {
		events = append(events, client.Event{Key: key, Priority: -100})
	}
	q.EnqueueEvents(events...)
	q.Enqueue(keys("normal/", 200)...)
	var lowRuns atomic.Int64
	for _, b := range brokers {
		// The normal keys come straight back, for as long as a low one is left.
		q.WorkAt(b.Addr, func(_ context.Context, d client.Delivery) (client.Result, error) {
			if strings.HasPrefix(d.Key, "low/") {
				lowRuns.Add(1)
			} else if lowRuns.Load() < low {
				return client.Result{RequeueAfter: time.Microsecond}, nil
			}
			return client.Result{}, nil
		})
	}
	q.WaitEmpty()

	var turns []int
	for i, run := range byToken(q.Runs()) {
		if run.Priority == -100 {
			turns = append(turns, i+1)
		}
	}
	for i, turn := range turns {
		if turn != 10*(i+1) {
			t.Fatalf("the low keys had leases %v, want every tenth", turns)
		}
	}
	if len(turns) != low {
		t.Errorf("%d low keys ran, want %d", len(turns), low)
	}
}

func TestEqualRequeuesComeBackSpreadOut(t *testing.T) {
	t.Parallel()
	const n = 10_000
	q, _ := start(rig.New(t), 1, "requeueJitterPercent: 10")
	q.Work(func(context.Context, client.Delivery) (client.Result, error) {
		return client.Result{RequeueAfter: 1000 * time.Hour}, nil
	}, client.Concurrency(64))
	began := time.Now()
	q.Enqueue(keys("k", n)...)
	q.WaitCounts(rig.Counts{Waiting: n})

	// The jitter spans 100 hours, next to which the time that the runs took is nothing.
	var tenths [10]int
	for req := (&pb.ListKeysRequest{Queue: q.Name, PageSize: 500}); ; {
		page, err := q.Operator.ListKeys(t.Context(), req)
		rig.Must(t, err)
		for _, k := range page.GetKeys() {
			jitter := k.GetDueTime().AsTime().Sub(began) - 1000*time.Hour
			if jitter < 0 || jitter > 100*time.Hour+time.Since(began) {
				t.Fatalf("%s has a jitter of %v", k.GetKey(), jitter)
			}
			tenths[min(9, jitter/(10*time.Hour))]++
		}
		if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
			break
		}
	}
	if slices.Min(tenths[:]) < n/10*8/10 || slices.Max(tenths[:]) > n/10*12/10 {
		t.Errorf("the tenths of the range have %v keys, want about %d each", tenths, n/10)
	}
}
