package failover

import (
	"context"
	"fmt"
	"testing"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
)

func newBrokers(r *rig.Rig, n int, spec ...string) []*rig.Broker {
	brokers := make([]*rig.Broker, n)
	for i := range brokers {
		brokers[i] = r.NewBroker(rig.Manifest("q", spec...))
	}
	return brokers
}

func TestKillEitherBroker(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	all := widgets.CreateMany("o", population)
	brokers := newBrokers(r, 2, "for: "+widgets.Source())
	q := r.Queue("q", brokers...)
	// The first has listed, has resynced and has the worker. It dies first, which
	// gives the second the worker.
	brokers[0].Start()
	q.Work(rig.Ack)
	settle(q, widgets)
	brokers[1].Start()
	ranOnce(t, "at the start", q.Runs(), all...)

	for i, b := range brokers {
		runs := runsFromNow(q)
		b.Kill()
		widgets.Touch(fmt.Sprint("o-", i))
		settle(q, widgets)
		ranOnce(t, fmt.Sprint("after the death of broker ", i), runs(), all[i])
		b.Start()
	}
	settle(q, widgets)
	rig.Equal(t, "runs in all", len(q.Runs()), population+2)
	unharmed(t, q)
}

func TestRollingRestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	all := widgets.CreateMany("o", population)
	brokers := newBrokers(r, 2, "for: "+widgets.Source())
	q := r.Queue("q", brokers...)
	startTogether(brokers...)
	hold, release := rig.Hold()
	for range 2 {
		q.Work(func(ctx context.Context, d client.Delivery) (client.Result, error) {
			if d.Namespace() == "long" {
				return hold(ctx, d)
			}
			return rig.Ack(ctx, d)
		})
	}
	settle(q, widgets)
	runs := runsFromNow(q)
	long := []string{"long/a", "long/b", "long/c"}
	q.Enqueue(long...)
	for _, key := range long {
		q.WaitStart(key, 1)
	}

	for i, b := range brokers {
		b.Stop()
		widgets.Touch(fmt.Sprint("o-", i))
		b.Start()
	}
	waitRenewed(q, long[0])
	release()
	settle(q, widgets)
	ranOnce(t, "during the restart", runs(), append(long, all[:2]...)...)
	unharmed(t, q)
}

func TestOneRunPerEvent(t *testing.T) {
	t.Parallel()
	for _, n := range []int{2, 3} {
		t.Run(fmt.Sprint(n, " brokers"), func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			widgets := r.Objects(rig.Widget)
			want := widgets.CreateMany("o", population)
			brokers := newBrokers(r, n, "for: "+widgets.Source())
			// The worker is on the first broker, which is never frozen.
			q := r.Queue("q", brokers[0])
			worker := q.Work(rig.Ack)
			startTogether(brokers...)
			events := settle(q, widgets).GetTotals().GetEvents()
			ranOnce(t, "from an empty store", q.Runs(), want...)

			// The queue is idle after each edit, so a second event could not hide by merging.
			edit := func(times int) {
				for range times {
					widgets.Touch("o-0")
					want = append(want, want[0])
					q.Quiesce(widgets)
					events += 2 // with the marker
				}
			}
			edit(3)
			// This broker sees the next events only when their runs are long over.
			late := brokers[n-1]
			rig.Must(t, late.Freeze())
			edit(3)
			rig.Must(t, late.Thaw())

			// A marker that only the late broker can apply shows that it has passed them.
			worker.Stop()
			throughLate := r.Queue("q", late)
			throughLate.Work(rig.Ack)
			for _, b := range brokers[:n-1] {
				b.Stop()
			}
			rig.Equal(t, "events stored", settle(throughLate, widgets).GetTotals().GetEvents(), events+1)
			ranOnce(t, "in all", append(q.Runs(), throughLate.Runs()...), want...)
		})
	}
}
