package limits

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func keys(stem string, n int) []string {
	list := make([]string, n)
	for i := range list {
		list[i] = fmt.Sprint(stem, i)
	}
	return list
}

func byToken(runs history.Runs) history.Runs {
	return slices.SortedFunc(slices.Values(runs), func(a, b history.Run) int { return cmp.Compare(a.Token, b.Token) })
}

func TestOneRateHoldsForAllBrokersAndAllKindsOfRun(t *testing.T) {
	t.Parallel()
	const burst, step, objects = 5, time.Second / 50, 100
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	q, brokers := start(r, 3, "for: "+widgets.Source(), "rateLimit: {limit: 50, burst: 5}")
	q.Pause()
	for i := range 20 {
		// Each object runs for its event, for a retry and for a requeue.
		q.WorkAt(brokers[i%3].Addr, func(_ context.Context, d client.Delivery) (client.Result, error) {
			switch {
			case d.Events > 0:
				return client.Result{}, rig.ErrFail
			case d.Attempt > 1:
				return client.Result{RequeueAfter: time.Millisecond}, nil
			}
			return client.Result{}, nil
		})
	}
	widgets.CreateMany("w", objects)
	q.WaitInfo("20 workers and every key", func(i *pb.Queue) bool { return i.GetWorkers() == 20 && i.GetKeys().GetReady() == objects })
	q.Resume()
	q.WaitEmpty()

	runs := byToken(q.Runs())
	if len(runs) != 3*objects {
		t.Fatalf("%d runs, want %d", len(runs), 3*objects)
	}
	workers := map[string]bool{}
	for i, first := range runs {
		workers[first.Worker] = true
		for n, last := range runs[i:] {
			if span := leasedAt(last).Sub(leasedAt(first)); n+1 > burst+int((span+tokenSlack)/step) {
				t.Fatalf("%d leases were granted within %v", n+1, span)
			}
		}
	}
	// Any eight workers are on at least two brokers.
	if len(workers) < 8 {
		t.Errorf("only %d workers ran a key", len(workers))
	}
	t.Logf("%.1f leases a second, on %d workers", float64(len(runs)-burst)/leasedAt(runs[len(runs)-1]).Sub(leasedAt(runs[0])).Seconds(), len(workers))
}

func TestARateThatHoldsKeysBackIsNamed(t *testing.T) {
	t.Parallel()
	q, brokers := start(rig.New(t), 1, "rateLimit: {limit: 1, period: 1h}")
	q.Work(rig.Ack)
	q.Enqueue("first", "second")
	q.WaitEnd("first", 1)
	expectSaid(t, brokers[0], "Held back by: rateLimit", "describe", "q")
	expectSaid(t, brokers[0], "is not running because the queue is at its rateLimit", "explain", "q", "second")
}

func TestMaxInFlightHoldsAcrossBrokers(t *testing.T) {
	t.Parallel()
	q, brokers := start(rig.New(t), 2, "maxInFlight: 3")
	hold, release := rig.Hold()
	for _, b := range brokers {
		q.WorkAt(b.Addr, hold, client.Concurrency(8))
	}
	q.Enqueue(keys("k", 200)...)
	q.WaitCounts(rig.Counts{Leased: 3, Ready: 197})
	expectSaid(t, brokers[1], "Held back by: maxInFlight", "describe", "q")
	expectSaid(t, brokers[1], "the queue is at its maxInFlight", "explain", "q", "k199")
	release()
	if limits := q.WaitEmpty().GetLimitedBy(); len(limits) > 0 {
		t.Errorf("an empty queue is held back by %v", limits)
	}
	if most := mostAtOnce(q.Runs()); most != 3 {
		t.Errorf("%d runs at once, want 3", most)
	}
}

func mostAtOnce(runs history.Runs) (most int) {
	for _, run := range runs {
		n := 0
		for _, other := range runs {
			if !other.Start.After(run.Start) && (!other.Ended() || other.End.After(run.Start)) {
				n++
			}
		}
		most = max(most, n)
	}
	return most
}

func TestSlowRetriesTakeOnlyTheirOwnSlots(t *testing.T) {
	t.Parallel()
	q, brokers := start(rig.New(t), 2, "retry: {maxInFlight: 2}")
	hold, release := rig.Hold()
	for _, b := range brokers {
		q.WorkAt(b.Addr, func(ctx context.Context, d client.Delivery) (client.Result, error) {
			if d.Attempt > 1 {
				return hold(ctx, d)
			}
			if strings.HasPrefix(d.Key, "bad") {
				return client.Result{}, rig.ErrFail
			}
			return client.Result{}, nil
		})
	}
	bad := keys("bad", 30)
	q.Enqueue(bad...)
	q.WaitInfo("30 failures and two slow retries", func(i *pb.Queue) bool {
		return i.GetTotals().GetNacks() == 30 && rig.CountsOf(i) == rig.Counts{Leased: 2, Ready: 28}
	})
	q.Enqueue(keys("good", 50)...)
	q.WaitInfo("the fresh keys done", func(i *pb.Queue) bool { return i.GetTotals().GetAcks() == 50 })
	waiting := bad[slices.IndexFunc(bad, func(key string) bool { return q.Key(key).GetState() == pb.KeyState_KEY_STATE_READY })]
	expectSaid(t, brokers[0], "the queue is at its retry.maxInFlight", "explain", "q", waiting)

	release()
	q.WaitEmpty()
	if most := mostAtOnce(slices.DeleteFunc(q.Runs(), func(run history.Run) bool { return run.Attempt == 1 })); most != 2 {
		t.Errorf("%d retries at once, want 2", most)
	}
}

func TestAFreshKeySpendsNoRetryToken(t *testing.T) {
	t.Parallel()
	q, brokers := start(rig.New(t), 2, "retry: {rateLimit: {limit: 1, period: 1h, burst: 3}}")
	q.Work(func(ctx context.Context, d client.Delivery) (client.Result, error) {
		if d.Key == "bad" {
			return rig.Fail(ctx, d)
		}
		return rig.Ack(ctx, d)
	})
	q.Enqueue(keys("before", 50)...)
	q.WaitEmpty()
	// The bucket is still full: the first run, and then three retries.
	q.Enqueue("bad")
	q.WaitFailures("bad", 4)
	expectSaid(t, brokers[1], "the queue is at its retry.rateLimit", "explain", "q", "bad")
	expectSaid(t, brokers[1], "Held back by: retry.rateLimit", "describe", "q")

	// It is empty now, and holds up neither a new key nor an event on the failing one.
	q.Enqueue("after", "bad")
	q.WaitEnd("after", 1)
	q.WaitFailures("bad", 5)
	q.WaitState("bad", pb.KeyState_KEY_STATE_READY)
	if n := q.Info().GetTotals().GetNacks(); n != 5 {
		t.Errorf("the failing key ran %d times, want 5", n)
	}
}

func TestControllersThatFightAreHeldToMinInterval(t *testing.T) {
	t.Parallel()
	const interval, rounds = 300 * time.Millisecond, 6
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	spec := []string{"for: " + widgets.Source(), "minInterval: 300ms"}
	manifests := rig.Manifest("red", spec...) + rig.Manifest("blue", spec...)
	brokers := []*rig.Broker{r.StartBroker(manifests), r.StartBroker(manifests)}
	var queues []*rig.Queue
	for _, colour := range []string{"red", "blue"} {
		q := r.Queue(colour, brokers...)
		for _, b := range brokers {
			q.WorkAt(b.Addr, func(ctx context.Context, d client.Delivery) (client.Result, error) {
				_, err := widgets.API.Patch(ctx, d.Name(), types.MergePatchType, fmt.Appendf(nil, `{"spec":{"colour":%q}}`, colour), metav1.PatchOptions{})
				return client.Result{}, err
			})
		}
		queues = append(queues, q)
	}
	key := widgets.Create("contested")
	for _, q := range queues {
		q.WaitEnd(key, rounds)
		runs := q.Runs()
		for i := 1; i < len(runs); i++ {
			if gap := leasedAt(runs[i]).Sub(leasedAt(runs[i-1])); gap < interval-tokenSlack {
				t.Errorf("%s: run %d came %v after the one before", q.Name, i+1, gap)
			}
		}
	}
}

func TestManyChildrenWithinMinIntervalCostOneRun(t *testing.T) {
	t.Parallel()
	const children = 500
	r := rig.New(t)
	widgets, maps := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
	maps.CreateMany("child", children)
	spec := []string{
		"for: " + widgets.Source(),
		fmt.Sprintf("watches: [{apiVersion: v1, kind: ConfigMap, namespaces: [%s], map: {label: parent}}]", r.Namespace),
		"minInterval: 1h",
	}
	q, brokers := start(r, 2, spec...)
	q.Work(rig.Ack)
	q.WaitInfo("the first resync over", func(i *pb.Queue) bool { return !i.GetResyncing() })
	key := widgets.Create("parent")
	first := q.WaitEnd(key, 1)

	var group errgroup.Group
	group.SetLimit(16)
	for _, name := range keys("child-", children) {
		group.Go(func() error {
			_, err := maps.API.Patch(t.Context(), name, types.MergePatchType, []byte(`{"metadata":{"labels":{"parent":"parent"}}}`), metav1.PatchOptions{})
			return err
		})
	}
	rig.Must(t, group.Wait())
	info := q.WaitKey(key, "all events merged", func(k *pb.KeyInfo) bool { return k.GetEventCount() == children })
	expectSaid(t, brokers[0], "is waiting for the queue's minInterval", "explain", "q", key)

	// The worker was free all along, and the one run that is owed has all the events.
	if wait := info.GetDueTime().AsTime().Sub(leasedAt(first)); len(q.Runs()) != 1 || (wait-time.Hour).Abs() > tokenSlack {
		t.Errorf("runs = %v, and the next is due %v after the first; want one, and an hour", q.Runs(), wait)
	}
}
