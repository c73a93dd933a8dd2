package e2e

import (
	"context"
	"sync/atomic"
	"testing"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestARunIsInterruptedThroughAnotherBroker(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	manifest := rig.Manifest("q", longLease, longBackoff)
	near, far := r.StartBroker(manifest), r.StartBroker(manifest)
	q := r.Queue("q", far)
	hold, _ := rig.Hold()
	q.WorkAt(near.Addr, hold)
	q.Enqueue("a")

	for n := 1; n <= 3; n++ {
		q.WaitStart("a", n)
		q.EnqueueEvents(client.Event{Key: "a", Interrupt: true})
		rig.Equal(t, "why the run ended", q.WaitEnd("a", n).Interrupted, client.ErrSuperseded.Error())
	}
	// The fourth run is left to finish, but an operator can still cancel it.
	q.WaitStart("a", 4)
	q.EnqueueEvents(client.Event{Key: "a", Interrupt: true, Backoff: client.BackoffWait})
	rig.Equal(t, "interruption", q.Key("a").GetLease().GetInterruption(), pb.Interruption_INTERRUPTION_UNSPECIFIED)
	_, err := q.Operator.CancelRuns(rig.Context(t), &pb.CancelRunsRequest{Queue: q.Name, Keys: []string{"a"}})
	rig.Must(t, err)
	rig.Equal(t, "why the last run ended", q.WaitEnd("a", 4).Interrupted, client.ErrCancelled.Error())
	rig.Equal(t, "last error", q.WaitFailures("a", 1).GetLastError(), client.ErrCancelled.Error())
	rig.Equal(t, "attempts", q.Runs().Attempts(), []int{1, 1, 1, 1})
}

func TestATriggerInterruptsARun(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	key := objects.Create("a")
	q, _ := startQueue(r, "for: "+objects.Source(everyCreate, "{events: [Update], interrupt: true}"), longLease, longBackoff)
	var started atomic.Bool
	q.Work(func(ctx context.Context, _ client.Delivery) (client.Result, error) {
		if !started.Swap(true) {
			<-ctx.Done()
		}
		return client.Result{}, ctx.Err()
	})
	q.WaitStart(key, 1)
	objects.Touch("a")
	rig.Equal(t, "why the run ended", q.WaitEnd(key, 1).Interrupted, client.ErrSuperseded.Error())
	totals := q.WaitEmpty().GetTotals()
	rig.Equal(t, "releases and nacks", []uint64{totals.GetReleases(), totals.GetNacks()}, []uint64{1, 0})
}
