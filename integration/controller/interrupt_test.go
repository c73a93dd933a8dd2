package controller_test

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"time"

	stock "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAnInterruptionEndsAReconcile(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		answer func(context.Context) error
		// errors is how many the controller counts: never one for the superseded run.
		errors float64
	}{
		"error": {func(ctx context.Context) error { return fmt.Errorf("calling the cloud: %w", ctx.Err()) }, 1},
		"nil":   {func(context.Context) error { return nil }, 0},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			// Metrics are global, so the controller's name must be this test's alone.
			b := r.StartBroker(rig.Manifest(r.Namespace, "leaseTTL: 10m", "retry: {initialDelay: 1h, maxDelay: 1h}"))
			q := r.Queue(r.Namespace, b)
			runs := make(chan context.Context, 10)
			p := newReplica(t, r, controller.Options{Server: b.Addr, Mode: controller.ModeForward})
			p.add(q.Name, stock.Options{}, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
				runs <- ctx
				<-ctx.Done()
				return reconcile.Result{}, tc.answer(ctx)
			})
			p.start()

			q.Enqueue("a")
			until(t, "the first run has started", func() bool { return len(runs) == 1 })
			q.EnqueueEvents(client.Event{Key: "a", Interrupt: true})
			until(t, "the second run has started", func() bool { return len(runs) == 2 })
			rig.Equal(t, "failures after the superseded run", q.Key("a").GetFailures(), 0)
			_, err := q.Operator.CancelRuns(rig.Context(t), &pb.CancelRunsRequest{Queue: q.Name, Keys: []string{"a"}})
			rig.Must(t, err)
			rig.Mentions(t, "the last error", q.WaitFailures("a", 1).GetLastError(), client.ErrCancelled.Error())

			for _, want := range []error{client.ErrSuperseded, client.ErrCancelled} {
				if got := context.Cause(<-runs); !errors.Is(got, want) {
					t.Errorf("a run ended with the cause %v, want %v", got, want)
				}
			}
			p.stop() // Whatever was to be forwarded has been.
			rig.Equal(t, "totals", q.Info().GetTotals(), &pb.Totals{Events: 2, Leases: 2, Releases: 1, Nacks: 1})
			rig.Equal(t, "errors that the controller counts", reconcileMetrics(t, q.Name)["errors_total"], tc.errors)
		})
	}
}

func TestAReconcilerHoldsItsGroup(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("q", "groups: {}"))
	q := r.Queue("q", b)
	p := newReplica(t, r, controller.Options{Server: b.Addr})
	p.add("q", stock.Options{}, func(_ context.Context, request reconcile.Request) (reconcile.Result, error) {
		if request.Namespace == "limited" {
			return reconcile.Result{}, fmt.Errorf("wrapped: %w", client.HoldGroup(errors.New("429"), time.Hour))
		}
		return reconcile.Result{}, nil
	})
	p.start()

	q.Enqueue("limited/a")
	q.WaitFailures("limited/a", 1)
	q.Enqueue("limited/b", "free/a")
	q.WaitInfo("past the run of the free key", func(info *pb.Queue) bool { return info.GetTotals().GetAcks() == 1 })
	resp, err := q.Operator.GetKey(rig.Context(t), &pb.GetKeyRequest{Queue: q.Name, Key: "limited/b"})
	rig.Must(t, err)
	rig.Equal(t, "limits of the group's other key", resp.GetLimitedBy(), []pb.Limit{pb.Limit_LIMIT_GROUP_HOLD})
	rig.Equal(t, "reason", resp.GetGroup().GetReason(), "wrapped: 429")
	rig.Equal(t, "leases", q.Info().GetTotals().GetLeases(), 2)
}
