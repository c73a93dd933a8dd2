package e2e

import (
	"testing"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// shortLease is soon over, and yet outlasts the stalls of a busy machine.
const shortLease = "leaseTTL: 3s"

func TestAKilledWorkersKeyComesBackAfterTheLease(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		q, _ := startQueue(r, "for: "+objects.Source(everyChange), shortLease)
		doomed := q.StartWorkerProcess("--run-time=1h")
		key := objects.Create("a")
		q.WaitStart(key, 1)
		heir := q.Work(rig.Ack)
		lease := q.WaitState(key, leased).GetLease()
		rig.Equal(t, "holder", lease.GetHolder(), doomed.Name)
		doomed.Kill()

		second := q.WaitEnd(key, 2)
		if expiry := lease.GetExpireTime().AsTime(); second.Start.Before(expiry) {
			t.Errorf("the run %v started before the lease ended at %v", second, expiry)
		}
		rig.Equal(t, "worker", second.Worker, heir.Name)
		rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 1, Leases: 2, Acks: 1, Expiries: 1})
		rig.Equal(t, "attempts", q.Runs().Attempts(), []int{1, 2})
	})
}

func TestAFrozenWorkersLateAckIsRefused(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		q, b := startQueue(r, "for: "+objects.Source(everyChange), shortLease)
		q.AllowOverlap = true
		frozen := q.StartWorkerProcess("--run-time=1h", "--always-ack")
		key := objects.Create("a")
		first := q.WaitStart(key, 1)
		rig.Must(t, frozen.Freeze())
		hold, release := rig.Hold()
		q.Work(hold)
		second := q.WaitStart(key, 2)

		rig.Must(t, frozen.Thaw())
		late := q.WaitEnd(key, 1)
		rig.Equal(t, "why the frozen run was cancelled", late.Interrupted, client.ErrLeaseLost.Error())
		rig.Equal(t, "its error", late.Error, "")
		frozen.Stop() // It waits for the answers to its outcomes.
		rig.Equal(t, "the stale token is accepted", openStream(t, b.Dial(), hello(q.Name)).settle(ack(key, first.Token)), false)

		info := q.Key(key)
		rig.Equal(t, "token of the lease", info.GetLease().GetToken(), second.Token)
		rig.Equal(t, "failures", info.GetFailures(), 1)
		rig.Equal(t, "acks", q.Info().GetTotals().GetAcks(), 0)
		release()
		rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 1, Leases: 2, Acks: 1, Expiries: 1})
	})
}

func TestAStoppedWorkerCostsNoFailure(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		q, _ := startQueue(r, "for: "+objects.Source(everyChange), longLease, longBackoff)
		key := objects.Create("a")

		impatient := q.StartWorkerProcess("--run-time=1h", "--shutdown-grace=10ms")
		q.WaitStart(key, 1)
		impatient.Stop()
		rig.Equal(t, "failures of the key that was given back", q.WaitState(key, ready).GetFailures(), 0)

		patient := q.StartWorkerProcess("--run-time=500ms", "--shutdown-grace=1h")
		q.WaitStart(key, 2)
		patient.Stop()
		rig.Equal(t, "why the run within the grace was cancelled", q.WaitEnd(key, 2).Interrupted, "")

		rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 1, Leases: 2, Acks: 1, Releases: 1})
		rig.Equal(t, "attempts", q.Runs().Attempts(), []int{1, 1})
	})
}

func TestARunOutlivesItsBroker(t *testing.T) {
	t.Parallel()
	for name, end := range map[string]func(*rig.Broker){
		"SIGTERM": (*rig.Broker).Stop,
		"SIGKILL": func(b *rig.Broker) { b.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			manifest := rig.Manifest("q", longLease)
			first, next := r.StartBroker(manifest), r.NewBroker(manifest)
			q := r.Queue("q", first, next)
			hold, release := rig.Hold()
			q.Work(hold)
			q.Enqueue("a")
			run := q.WaitStart("a", 1)

			end(first)
			next.Start()
			// A key that starts now shows that the worker has moved.
			q.WaitState("a", leased)
			q.Enqueue("b")
			q.WaitStart("b", 1)
			rig.Equal(t, "token of the lease", q.Key("a").GetLease().GetToken(), run.Token)
			rig.Equal(t, "the run has ended", q.WaitStart("a", 1).Ended(), false)

			release()
			rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 2, Leases: 2, Acks: 2})
			rig.Equal(t, "why the run was cancelled", q.WaitEnd("a", 1).Interrupted, "")
		})
	}
}
