package monitoring

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestTheScalerWakesAQueueThatNeedsAWorker(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	b := r.StartBroker(rig.Manifest("sites", "shareObjects: true"))
	q, scaler := r.Queue("sites", b), b.Scaler(map[string]string{"queue": "sites"})
	// expect waits for IsActive, GetMetrics and the gauge to show a demand of one, or of none.
	expect := func(when string, want bool) {
		t.Helper()
		wantMetric, gauge := "\x0a\x01m", 0
		if want {
			wantMetric, gauge = wantMetric+"\x10\x01"+"\x19\x00\x00\x00\x00\x00\x00\xf0\x3f", 1
		}
		rig.Eventually(t, func(ctx context.Context) error {
			active, activeErr := scaler.IsActive(ctx)
			metric, metricErr := scaler.Metric(ctx, "m")
			if err := errors.Join(activeErr, metricErr); err != nil {
				return err
			}
			if active != want || metric != wantMetric {
				return fmt.Errorf("%s: active is %t and the metric %q, want %t and %q", when, active, metric, want, wantMetric)
			}
			return nil
		})
		waitMetrics(t, b, fmt.Sprintf(`reconq_queue_needs_worker{queue="sites"} %d`, gauge))
	}
	leave := func(stop func()) {
		t.Helper()
		q.WaitMapping()
		q.WaitEmpty()
		stop()
		q.WaitDeclared("without a worker", func(w *pb.DeclaredWatch) bool { return w.GetDeclarers() == 0 })
	}

	expect("with no declarations", true)
	leave(q.Map("first", nil, widgets.Scope()))
	expect("after the first worker has left", false)

	key := widgets.Create("a")
	expect("with a change and no worker", true)
	if counts := rig.CountsOf(q.Info()); counts != (rig.Counts{}) {
		t.Fatalf("the queue has keys, which would wake it anyway: %+v", counts)
	}
	q.WaitDeclared("lagging", func(w *pb.DeclaredWatch) bool { return w.GetLag().AsDuration() > 0 })
	if lag := parse(t, waitMetrics(t, b)).only("reconq_mapping_lag_seconds"); len(lag) != 1 || lag[0].value <= 0 {
		t.Errorf("a change waits, and the lag is %v", lag)
	}

	stop := q.Map("second", nil, widgets.Scope())
	q.WaitState(key, pb.KeyState_KEY_STATE_READY)
	q.Work(rig.Ack)
	leave(stop)
	expect("after the change has run", false)
}
