// Package activation tests how a real broker's queues start, stop and change: as
// kinds, rights and required objects come and go, and as manifests are edited.
package activation

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	active  = pb.QueueState_QUEUE_STATE_ACTIVE
	pending = pb.QueueState_QUEUE_STATE_PENDING
	stopped = pb.QueueState_QUEUE_STATE_STOPPED

	watchActive   = pb.WatchState_WATCH_STATE_ACTIVE
	watchPending  = pb.WatchState_WATCH_STATE_PENDING
	watchRetrying = pb.WatchState_WATCH_STATE_RETRYING

	// byAnnotation maps an object to the key that pointAt gave it.
	byAnnotation = "map: {annotation: target}"
)

func TestMain(m *testing.M) { rig.Main(m) }

var serial atomic.Int64

// crd is a custom kind in a group of its own, which a test may install and remove.
type crd struct {
	*rig.Objects
	t       *testing.T
	cluster *testenv.Cluster
	group   string
}

// newCRD returns a kind, Gadget, that is not installed.
func newCRD(t *testing.T, r *rig.Rig) *crd {
	group := fmt.Sprintf("g%d.test.reconq.dev", serial.Add(1))
	kind := rig.Kind{APIVersion: group + "/v1", Kind: "Gadget", Resource: "gadgets", Content: "spec"}
	return &crd{Objects: r.Objects(kind), t: t, cluster: r.Cluster, group: group}
}

func (c *crd) install() {
	c.t.Helper()
	manifest := strings.NewReplacer("test.reconq.dev", c.group, "widget", "gadget", "Widget", "Gadget").Replace(string(rig.WidgetCRD))
	rig.Must(c.t, c.cluster.InstallCRD(rig.Context(c.t), []byte(manifest)))
}

func (c *crd) remove() {
	c.t.Helper()
	rig.Must(c.t, c.cluster.RemoveCRD(rig.Context(c.t), "gadgets."+c.group))
}

// watchOf returns the YAML of a watch on some objects, with further fields.
func watchOf(objects *rig.Objects, fields string, triggers ...string) string {
	return "{" + fields + ", " + strings.TrimPrefix(objects.Source(triggers...), "{")
}

func pointAt(objects *rig.Objects, name, target string) {
	objects.Patch(name, fmt.Sprintf(`{"metadata": {"annotations": {"target": %q}}}`, target))
}

// waitQueue also waits for an active queue's resync, which could run a new object twice.
func waitQueue(q *rig.Queue, state pb.QueueState, reason string) *pb.Queue {
	return q.WaitInfo(fmt.Sprintf("%v with the reason %q", state, reason), func(info *pb.Queue) bool {
		return info.GetStatus().GetState() == state && info.GetStatus().GetReason() == reason && (state != active || !info.GetResyncing())
	})
}

func watchNamed(info *pb.Queue, name string) *pb.Watch {
	for _, w := range info.GetWatches() {
		if w.GetName() == name {
			return w
		}
	}
	return nil
}

func waitWatch(q *rig.Queue, name string, state pb.WatchState, reason string) *pb.Queue {
	return q.WaitInfo(fmt.Sprintf("showing the watch %q as %v with the reason %q", name, state, reason), func(info *pb.Queue) bool {
		return watchNamed(info, name).GetState() == state && watchNamed(info, name).GetReason() == reason
	})
}

// ranSince waits until each key has had a run that began after a time.
func ranSince(t *testing.T, q *rig.Queue, since time.Time, keys ...string) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		ran := q.Runs().Where(func(r history.Run) bool { return r.Start.After(since) }).Keys()
		if missing := slices.DeleteFunc(slices.Clone(keys), func(key string) bool { return slices.Contains(ran, key) }); len(missing) > 0 {
			return fmt.Errorf("%q have not run since %v", missing, since)
		}
		return nil
	})
}

// neighbor is a queue, named "neighbor", that nothing in a test should affect.
type neighbor struct {
	*rig.Queue
	objects *rig.Objects
}

func neighborManifest(objects *rig.Objects) string {
	return rig.Manifest("neighbor", "for: "+objects.Source())
}

func startNeighbor(r *rig.Rig, b *rig.Broker, objects *rig.Objects) *neighbor {
	n := &neighbor{r.Queue("neighbor", b), objects}
	n.Work(rig.Ack)
	waitQueue(n.Queue, active, "")
	return n
}

// works returns once a new object has led to a run.
func (n *neighbor) works() { n.Mark(n.objects) }

// withholds checks that a queue keeps some keys from its worker, while its neighbor
// takes an event all the way to an ack. The function that it returns checks, after
// a fix, that none of them ran before that began, and that all have run since.
func withholds(t *testing.T, q *rig.Queue, n *neighbor, keys ...string) (releasedBy func(fix func())) {
	t.Helper()
	before := q.WaitInfo("without leases", func(info *pb.Queue) bool { return info.GetKeys().GetLeased() == 0 })
	from := time.Now()
	for _, key := range keys {
		q.WaitState(key, pb.KeyState_KEY_STATE_READY)
	}
	rig.Eventually(t, func(ctx context.Context) error {
		resp, err := q.Operator.ListWorkers(ctx, &pb.ListWorkersRequest{Queue: q.Name})
		if err == nil && !slices.ContainsFunc(resp.GetWorkers(), func(w *pb.Worker) bool { return w.GetCredits() > 0 }) {
			err = fmt.Errorf("no worker asks for keys: %v", resp)
		}
		return err
	})
	n.works()
	rig.Equal(t, "leases granted", q.Info().GetTotals().GetLeases(), before.GetTotals().GetLeases())
	return func(fix func()) {
		t.Helper()
		until := time.Now()
		fix()
		ranSince(t, q, until, keys...)
		if early := q.Runs().Where(func(r history.Run) bool { return r.Start.After(from) && r.Start.Before(until) }); len(early) > 0 {
			t.Errorf("a pending queue delivered %v", early)
		}
	}
}

// run runs a program to a successful end.
func run(t *testing.T, build func(context.Context) (string, error), args ...string) (stdout, stderr string) {
	t.Helper()
	program, err := build(t.Context())
	rig.Must(t, err)
	var out, errOut strings.Builder
	cmd := exec.CommandContext(rig.Context(t), program, args...)
	cmd.Env = append(os.Environ(), "GORACE=atexit_sleep_ms=0", "KUBECONFIG="+os.DevNull, "KUBERNETES_SERVICE_HOST=")
	cmd.Stdout, cmd.Stderr = &out, &errOut
	if err := cmd.Run(); err != nil {
		t.Fatalf("%v: %v\n%s", cmd, err, &errOut)
	}
	return out.String(), errOut.String()
}

func reconq(t *testing.T, b *rig.Broker, args ...string) (stdout, stderr string) {
	t.Helper()
	return run(t, testenv.Reconq, append(args, "--server", b.Addr)...)
}

// squeeze undoes a table's alignment.
func squeeze(text string) string { return strings.Join(strings.Fields(text), " ") }
