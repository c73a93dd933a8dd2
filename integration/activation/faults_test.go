package activation

import (
	"slices"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// ownCluster returns a rig on an API server that the test may break.
func ownCluster(t *testing.T, apiServerArgs ...string) *rig.Rig {
	t.Helper()
	cluster, err := testenv.StartCluster(t.Context(), apiServerArgs...)
	rig.Must(t, err)
	t.Cleanup(func() { rig.Must(t, cluster.Stop()) })
	return rig.NewOn(t, cluster, rig.New(t).Redis)
}

func TestASilentWatchIsNoticedShownAndCaughtUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, proxy := r.Objects(rig.ConfigMap), r.Proxy(r.Cluster.Addr)
	kubeconfig, err := r.Cluster.WriteKubeconfig(r.Cluster.ConfigVia(proxy.Addr))
	rig.Must(t, err)
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source()), "--kubeconfig", kubeconfig)
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	waitQueue(q, active, "")
	maps.Create("changed")
	maps.Create("deleted")
	maps.Create("untouched")
	q.Quiesce(maps)
	worker, before := openStream(t, b, "q"), len(q.Runs())

	// New connections get nowhere either, so that the state lasts until it is seen.
	proxy.BlackHole()
	since := time.Now()
	maps.Touch("changed")
	maps.Delete("deleted")
	maps.Create("new")
	info := waitWatch(q, "for", watchRetrying, "Silent")
	t.Logf("the silence was noticed after %v", time.Since(since))
	rig.Mentions(t, "the last error", watchNamed(info, "for").GetLastError(), "stopped answering")
	out, _ := reconq(t, b, "describe", "q")
	rig.Mentions(t, "reconq describe", squeeze(out), "State: active", "for ConfigMap (v1) retrying")
	rig.Equal(t, "runs during the silence", len(q.Runs()), before)

	proxy.Heal()
	q.Quiesce(maps)
	waitWatch(q, "for", watchActive, "")
	rig.Equal(t, "runs since", slices.Sorted(slices.Values(q.Runs()[before:].Keys())), []string{maps.Key("changed"), maps.Key("deleted"), maps.Key("new")})
	rig.Equal(t, "what the worker was told", worker.statuses(), []string{"Active"})
}

func TestAWatchLeavesAConnectionThatStaysSilent(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, proxy := r.Objects(rig.ConfigMap), r.Proxy(r.Cluster.Addr)
	kubeconfig, err := r.Cluster.WriteKubeconfig(r.Cluster.ConfigVia(proxy.Addr))
	rig.Must(t, err)
	q := r.Queue("q", r.StartBroker(rig.Manifest("q", "for: "+maps.Source()), "--kubeconfig", kubeconfig))
	q.Work(rig.Ack)
	q.Mark(maps)

	proxy.Silence()
	rig.Equal(t, "cause of the run", q.WaitEnd(maps.Create("new"), 1).Cause.Event, "Create")
	rig.Mentions(t, "the last error", watchNamed(waitWatch(q, "for", watchActive, ""), "for").GetLastError(), "stopped answering")
}

func TestAnOutageLeavesAQueueActive(t *testing.T) {
	t.Parallel()
	r := ownCluster(t)
	maps, gadgets := r.Objects(rig.ConfigMap), newCRD(t, r)
	gadgets.install()
	gadgets.Create("gate")
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source(), "watches: ["+watchOf(gadgets.Objects, byAnnotation)+"]",
		requires(gadgets.Kind, r.Namespace, "gate", "!has(object.spec)")))
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	q.Mark(maps)
	worker := openStream(t, b, "q")

	r.Cluster.Kill()
	q.WaitInfo("retrying every watch", func(info *pb.Queue) bool {
		return watchNamed(info, "for").GetState() == watchRetrying && watchNamed(info, "gadget").GetState() == watchRetrying
	})
	q.Enqueue("during")
	q.WaitEnd("during", 1)

	rig.Must(t, r.Cluster.Restart(t.Context()))
	q.Mark(maps)
	waitWatch(q, "gadget", watchActive, "")
	pointAt(gadgets.Objects, "gate", "after")
	q.WaitEnd(maps.Key("after"), 1)
	rig.Equal(t, "what the worker was told", worker.statuses(), []string{"Active"})

	gadgets.Touch("gate")
	worker.isTold(pending, "RequirementUnmet")
}
