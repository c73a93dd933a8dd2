package failover

import (
	"context"
	"slices"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestEveryBrokerDown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	widgets.CreateMany("o", population)
	// A list would skip the triggers, so the edit that matches none shows a replay.
	brokers := newBrokers(r, 2, "for: "+widgets.Source("{events: [Create, Delete]}", "{changed: [spec]}"))
	q := r.Queue("q", brokers...)
	startTogether(brokers...)
	worker := q.Work(rig.Ack)
	settle(q, widgets)
	worker.Stop()
	runs := runsFromNow(q)

	brokers[0].Stop()
	brokers[1].Kill()
	edited, created, deleted := change(widgets, 0)
	widgets.Patch("o-9", `{"metadata": {"labels": {"matches": "no-trigger"}}}`)
	fleeting := widgets.Create("fleeting")
	widgets.Delete("fleeting")
	last := widgets.Create("last")

	startTogether(brokers...)
	q.WaitState(last, pb.KeyState_KEY_STATE_READY)
	q.Work(rig.Ack)
	settle(q, widgets)
	ranOnce(t, "on return", runs(), edited, created, deleted, fleeting, last)
	rig.Equal(t, "the cause of the deleted object's run", runs().Of(deleted)[0].Cause.Event, "Delete")
}

// Two queues share one loss of history, since it takes an API server of its own.
func TestHistoryCompacted(t *testing.T) {
	t.Parallel()
	cluster, err := testenv.StartCluster(t.Context())
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, cluster.Stop()) })
	r := rig.NewOn(t, cluster, startRedis(t))
	objects := r.Objects(rig.ConfigMap)
	all := objects.CreateMany("o", population)
	// change(90) edits o-90, which fails too, and deletes o-91. Both sort late in a resync.
	backedOff := all[10:13]
	failing := append([]string{all[90]}, backedOff...)
	handler := func(ctx context.Context, d client.Delivery) (client.Result, error) {
		if slices.Contains(failing, d.Key) && d.Attempt == 1 {
			return rig.Fail(ctx, d)
		}
		return rig.Ack(ctx, d)
	}

	// The brokers of one queue are down during the loss. That of the other stays up,
	// with its cache, but cannot reach the API server.
	spec := []string{"for: " + objects.Source(), longBackoff}
	down := newBrokers(r, 2, spec...)
	link := r.Proxy(cluster.Addr)
	kubeconfig, err := cluster.WriteKubeconfig(cluster.ConfigVia(link.Addr))
	rig.Must(t, err)
	cutOff := r.NewBroker(rig.Manifest("cached", spec...), "--kubeconfig", kubeconfig)
	startTogether(down[0], down[1], cutOff)
	restarted, cached := r.Queue("q", down...), r.Queue("cached", cutOff)

	type state struct {
		runs    func() history.Runs
		backoff map[string]*pb.KeyInfo
	}
	before := map[*rig.Queue]*state{restarted: {}, cached: {}}
	var workers []*rig.Worker
	for q := range before {
		workers = append(workers, q.Work(handler))
	}
	for q := range before {
		settle(q, objects)
	}
	for q, s := range before {
		s.backoff = map[string]*pb.KeyInfo{}
		for _, key := range backedOff {
			s.backoff[key] = q.WaitFailures(key, 1)
		}
		s.runs = runsFromNow(q)
	}
	for _, w := range workers {
		w.Stop()
	}

	down[0].Kill()
	down[1].Kill()
	link.Cut()
	edited, created, deleted := change(objects, 90)
	rig.Must(t, cluster.Compact(rig.Context(t)))
	rig.Must(t, cluster.Restart(t.Context()))
	link.Heal()
	startTogether(down...)

	unchanged := slices.DeleteFunc(slices.Clone(all), func(key string) bool { return key == deleted || slices.Contains(failing, key) })
	for q, changed := range map[*rig.Queue][]string{restarted: {edited, created}, cached: {edited, created, deleted}} {
		// No worker runs until the resync is whole, so that the order is the store's alone.
		q.WaitInfo("resynced", func(info *pb.Queue) bool {
			return !info.GetResyncing() && rig.CountsOf(info).Ready >= uint64(len(unchanged))
		})
		q.Work(handler)
		q.WaitCounts(rig.Counts{Waiting: uint64(len(backedOff))})

		runs := before[q].runs().InLeaseOrder()
		ranOnce(t, "first in "+q.Name, runs[:len(changed)], changed...)
		ranOnce(t, "next in "+q.Name, runs[len(changed):], unchanged...)
		for _, run := range runs {
			if slices.Contains(changed, run.Key) != (run.Priority == 0) || slices.Contains(unchanged, run.Key) != (run.Priority == resyncPriority) {
				t.Errorf("%s: priority %d for %v", q.Name, run.Priority, run)
			}
		}
		for key, was := range before[q].backoff {
			if now := q.Key(key); now.GetFailures() != 1 || !proto.Equal(now.GetDueTime(), was.GetDueTime()) {
				t.Errorf("%s: the backoff has changed from %v to %v", q.Name, was, now)
			}
		}
	}
}
