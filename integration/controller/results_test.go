package controller_test

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	stock "sigs.k8s.io/controller-runtime/pkg/controller"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// add gives the replica a controller without sources.
func (p *replica) add(name string, o stock.Options, run reconcile.Func) stock.Controller {
	p.t.Helper()
	o.Reconciler = run
	c, err := stock.New(name, p, o)
	rig.Must(p.t, err)
	return c
}

func TestResultsKeepTheirMeaning(t *testing.T) {
	t.Parallel()
	for _, mode := range []controller.Mode{controller.ModeRules, controller.ModeForward} {
		t.Run(string(mode), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			// Metrics are global, so the controller's name must be this test's alone.
			name := r.Namespace
			b := r.StartBroker(rig.Manifest(name, "retry: {initialDelay: 1h, maxDelay: 1h}"))
			q := r.Queue(name, b)
			p := newReplica(t, r, controller.Options{Server: b.Addr, Mode: mode})
			p.add(name, stock.Options{}, answer)
			p.start()

			want := map[string]string{
				"ok":             "ABSENT UNSPECIFIED 0 0 ",
				"error":          "WAITING BACKOFF 7 1 broken",
				"error-priority": "WAITING BACKOFF 100 1 broken",
				"after":          "WAITING REQUEUE 7 0 ",
				"after-priority": "WAITING REQUEUE -3 0 ",
				"requeue":        "WAITING BACKOFF 7 1 the reconciler returned Requeue",
				"terminal":       "PARKED UNSPECIFIED 0 1 wrapped: terminal error: broken",
				"panic":          "WAITING BACKOFF 7 1 panic: oh no",
				"/twin":          `PARKED UNSPECIFIED 0 1 write this key as "twin"`,
			}
			for key := range want {
				q.EnqueueEvents(client.Event{Key: key, Priority: 7})
			}
			q.WaitCounts(rig.Counts{Waiting: 6, Parked: 2})
			p.stop() // Whatever was to be forwarded has been.
			got := map[string]string{}
			for key := range want {
				k := q.Key(key)
				got[key] = strings.NewReplacer("KEY_STATE_", "", "WAIT_REASON_", "").Replace(
					fmt.Sprint(k.GetState(), k.GetWaitReason(), k.GetPriority(), k.GetFailures(), " ", k.GetLastError()))
			}
			if diff := cmp.Diff(want, got); diff != "" {
				t.Errorf("the keys differ (-want +got):\n%s", diff)
			}
			if events := q.Info().GetTotals().GetEvents(); events != uint64(len(want)) {
				t.Errorf("the queue had %d events, want %d: a requeue is an outcome, and no event", events, len(want))
			}

			if diff := cmp.Diff(map[string]float64{
				"total success": 1, "total error": 4, "total requeue_after": 2, "total requeue": 1,
				"errors_total": 4, "panics_total": 1, "timeouts_total": 0, "time_seconds": 8,
			}, reconcileMetrics(t, name)); diff != "" {
				t.Errorf("the metrics differ (-want +got):\n%s", diff)
			}
			if line := fmt.Sprintf(`msg=hello controller=%s object.name=ok namespace="" name=ok reconcileID=`, name); !p.log.Contains(line) {
				t.Errorf("the log lacks %s", line)
			}
		})
	}
}

func answer(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
	broken := errors.New("broken")
	switch request.Name {
	case "error":
		return reconcile.Result{RequeueAfter: time.Millisecond}, broken
	case "error-priority":
		return reconcile.Result{Priority: new(5000)}, broken
	case "after":
		return reconcile.Result{RequeueAfter: time.Hour}, nil
	case "after-priority":
		return reconcile.Result{RequeueAfter: time.Hour, Priority: new(-3)}, nil
	case "requeue":
		return reconcile.Result{Requeue: true}, nil
	case "terminal":
		return reconcile.Result{}, fmt.Errorf("wrapped: %w", reconcile.TerminalError(broken))
	case "panic":
		panic("oh no")
	}
	if stock.ReconcileIDFromContext(ctx) != "" {
		ctrllog.FromContext(ctx).Info("hello")
	}
	return reconcile.Result{}, nil
}

func reconcileMetrics(t *testing.T, controller string) map[string]float64 {
	families, err := metrics.Registry.Gather()
	rig.Must(t, err)
	values := map[string]float64{}
	for _, family := range families {
		name, ok := strings.CutPrefix(family.GetName(), "controller_runtime_reconcile_")
		for _, m := range family.GetMetric() {
			if labels := m.GetLabel(); ok && labels[0].GetValue() == controller {
				key := name
				if len(labels) > 1 {
					key += " " + labels[1].GetValue()
				}
				values[key] = m.GetCounter().GetValue() + float64(m.GetHistogram().GetSampleCount())
			}
		}
	}
	return values
}

func TestConcurrencyTimeoutAndShutdown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("q") + rig.Manifest("timed", "retry: {maxAttempts: 1}"))
	q, timed := r.Queue("q", b), r.Queue("timed", b)
	var running atomic.Int64
	block := func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		running.Add(1)
		<-ctx.Done()
		return reconcile.Result{}, ctx.Err()
	}
	p := newReplica(t, r, controller.Options{Server: b.Addr})
	p.add("q", stock.Options{MaxConcurrentReconciles: 3}, block)
	p.add("timed", stock.Options{ReconciliationTimeout: time.Millisecond}, block)
	p.start()

	q.Enqueue("a", "b", "c", "d", "e")
	until(t, "three keys run", func() bool { return running.Load() == 3 })
	q.WaitCounts(rig.Counts{Leased: 3, Ready: 2})
	timed.Enqueue("a")
	if got := timed.WaitState("a", pb.KeyState_KEY_STATE_PARKED).GetLastError(); got != context.DeadlineExceeded.Error() {
		t.Errorf("a run that timed out failed with %q", got)
	}
	p.stop()
	if totals := q.WaitCounts(rig.Counts{Ready: 5}).GetTotals(); totals.GetReleases() != 3 || totals.GetNacks()+totals.GetExpiries() > 0 {
		t.Errorf("a stopping replica must give its keys back: %v", totals)
	}
}

func TestALostLeaseCancelsTheRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("q", "leaseTTL: 2s"))
	link := r.Proxy(b.Addr)
	var cause atomic.Value
	p := newReplica(t, r, controller.Options{Server: link.Addr})
	p.add("q", stock.Options{}, func(ctx context.Context, _ reconcile.Request) (reconcile.Result, error) {
		if cause.Load() == nil {
			link.BlackHole()
			<-ctx.Done()
			cause.Store(context.Cause(ctx))
			link.Heal()
		}
		return reconcile.Result{}, ctx.Err()
	})
	p.start()
	q := r.Queue("q", b)
	q.Enqueue("a")
	waitAcks(q, 1)
	if err, _ := cause.Load().(error); !errors.Is(err, client.ErrLeaseLost) {
		t.Errorf("the run was cancelled by %v", err)
	}
}
