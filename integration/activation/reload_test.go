package activation

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// No stall outlasts this lease.
const longLease = "leaseTTL: 10m"

var (
	reloaded    = regexp.MustCompile(`level=INFO msg="reloaded the manifests"`)
	editRefused = regexp.MustCompile(`level=ERROR .*keeping the last good ones.*`)
)

// logs returns the line that a change makes the broker log.
func logs(t *testing.T, b *rig.Broker, line *regexp.Regexp, change func()) string {
	t.Helper()
	before := len(b.Log.Find(line))
	change()
	rig.Must(t, b.WaitUntil(rig.Context(t), func(context.Context) error {
		if len(b.Log.Find(line)) == before {
			return fmt.Errorf("no new line matches %q", line)
		}
		return nil
	}))
	return b.Log.Find(line)[before][0]
}

func edit(t *testing.T, b *rig.Broker, manifests string) {
	t.Helper()
	logs(t, b, reloaded, func() { write(t, b.ConfigPath, manifests) })
}

func waitMaxKeys(q *rig.Queue, want int) *pb.Queue {
	return q.WaitInfo(fmt.Sprintf("at maxKeys %d", want), func(info *pb.Queue) bool {
		return info.GetSpec().GetFields()["maxKeys"].GetNumberValue() == float64(want)
	})
}

func listQueues(t *testing.T, q *rig.Queue) (states map[string]pb.QueueState, manifestError string) {
	t.Helper()
	resp, err := q.Operator.ListQueues(rig.Context(t), &pb.ListQueuesRequest{})
	rig.Must(t, err)
	states = map[string]pb.QueueState{}
	for _, info := range resp.GetQueues() {
		states[info.GetName()] = info.GetStatus().GetState()
	}
	return states, resp.GetManifestError()
}

// untouched is the manifest of a queue that no edit changes.
func untouched(widgets *rig.Objects) string {
	return rig.Manifest("untouched", "for: "+widgets.Source(), longLease)
}

// holdUntouched finishes one run on that queue and starts another. The function that
// it returns checks that the stream, the lease and the watch have carried on.
func holdUntouched(t *testing.T, r *rig.Rig, b *rig.Broker, widgets *rig.Objects) (undisturbed func()) {
	t.Helper()
	q := r.Queue("untouched", b)
	waitQueue(q, active, "")
	s := openStream(t, b, q.Name)
	widgets.Create("done")
	s.ack(s.take())
	widgets.Create("running")
	running := s.take()
	return func() {
		t.Helper()
		rig.Equal(t, "the running key's ack is accepted", s.ack(running), true)
		last := widgets.Create("last")
		next := s.take()
		rig.Equal(t, "the untouched queue's next key", next.GetKey(), last)
		s.ack(next)
		info := q.WaitInfo("past three events", func(info *pb.Queue) bool { return watchNamed(info, "for").GetEvents() == 3 && !info.GetResyncing() })
		rig.Equal(t, "the untouched queue's keys", rig.CountsOf(info), rig.Counts{})
		rig.Equal(t, "the untouched queue's leases", info.GetTotals().GetLeases(), 3)
		rig.Equal(t, "what its worker was told", s.statuses(), []string{"Active"})
	}
}

func TestAQueueIsAddedAndChanged(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, widgets := r.Objects(rig.ConfigMap), r.Objects(rig.Widget)
	b := r.StartBroker(untouched(widgets))
	undisturbed := holdUntouched(t, r, b, widgets)
	keys := maps.CreateMany("old", 3)

	q, edited := r.Queue("q", b), time.Now()
	edit(t, b, untouched(widgets)+rig.Manifest("q", "for: "+maps.Source(), longLease))
	t.Logf("the edit was loaded after %v", time.Since(edited))
	waitQueue(q, active, "")
	worker := openStream(t, b, "q")
	for range keys {
		worker.ack(worker.take())
	}
	q.Enqueue("running")
	running := worker.take()
	q.EnqueueEvents(client.Event{Key: "waiting", Delay: time.Hour})
	q.Work(rig.Ack)

	edit(t, b, untouched(widgets)+rig.Manifest("q", "for: "+maps.Source(), longLease, "maxKeys: 2"))
	waitMaxKeys(q, 2)
	rig.Equal(t, "Enqueue past the new limit", status.Code(q.Client.Enqueue(rig.Context(t), "q", client.Event{Key: "third"})), codes.ResourceExhausted)
	q.Mark(maps)
	q.WaitInfo("done with any resync", func(info *pb.Queue) bool {
		return !info.GetResyncing() && rig.CountsOf(info) == rig.Counts{Waiting: 1, Leased: 1}
	})
	rig.Equal(t, "runs after a change of policy", len(q.Runs()), 0)
	rig.Equal(t, "what the worker was told", worker.statuses(), []string{"Active"})

	edit(t, b, untouched(widgets)+rig.Manifest("q", "for: "+maps.Source("{events: [Create], priority: 7}"), longLease))
	for _, key := range keys {
		rig.Equal(t, "cause of a run after a change of rules", q.WaitEnd(key, 1).Cause.Event, "Resync")
	}
	rig.Equal(t, "the ack of a run that spans both changes is accepted", worker.ack(running), true)
	maps.Touch("old-0")
	created := maps.Create("new")
	rig.Equal(t, "priority under the new rules", q.WaitEnd(created, 1).Priority, 7)
	q.WaitCounts(rig.Counts{Waiting: 1})
	rig.Equal(t, "runs", slices.Sorted(slices.Values(q.Runs().Keys())), append([]string{created}, keys...))
	undisturbed()
}

// All brokers load an edit at about the same time, so their Service would lose them all.
func TestAQueueThatIsSlowToStartAfterAnEditLeavesItsBrokerReady(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	proxy := r.Proxy(r.Cluster.Addr)
	kubeconfig, err := r.Cluster.WriteKubeconfig(r.Cluster.ConfigVia(proxy.Addr))
	rig.Must(t, err)
	b := r.StartBroker(rig.Manifest("old"), "--kubeconfig", kubeconfig)
	q := r.Queue("q", b)

	proxy.BlackHole()
	edit(t, b, rig.Manifest("old")+rig.Manifest("q", "for: "+r.Objects(rig.ConfigMap).Source()))
	waitQueue(q, pending, "Starting")
	if code, body := b.Get("/readyz"); code != http.StatusOK {
		t.Errorf("/readyz answers %d: %s", code, body)
	}
	proxy.Heal()
	waitQueue(q, active, "")
}

// The objects are deleted at once, so that no resync can make up for a lost event.
func TestNoEventIsLostWhileRulesChange(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps := r.Objects(rig.ConfigMap)
	manifest := func(n int) string {
		return rig.Manifest("q", "for: "+maps.Source(fmt.Sprintf("{priority: %d}", n)), fmt.Sprintf("maxKeys: %d", n))
	}
	b := r.StartBroker(manifest(1))
	q := r.Queue("q", b)
	waitQueue(q, active, "")

	var keys []string
	for n := 2; n <= 4; n++ {
		write(t, b.ConfigPath, manifest(n))
		q.WaitInfo("active under the new rules", func(info *pb.Queue) bool {
			name := fmt.Sprintf("brief-%d", len(keys))
			keys = append(keys, maps.Create(name))
			maps.Delete(name)
			return info.GetSpec().GetFields()["maxKeys"].GetNumberValue() == float64(n) && info.GetStatus().GetState() == active
		})
	}
	q.Work(rig.Ack)
	ranSince(t, q, time.Time{}, keys...)
}

func TestARemovedQueueKeepsItsKeysUntilItIsPurged(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, widgets := r.Objects(rig.ConfigMap), r.Objects(rig.Widget)
	both := untouched(widgets) + rig.Manifest("q", "for: "+maps.Source())
	b := r.StartBroker(both)
	undisturbed := holdUntouched(t, r, b, widgets)
	q := r.Queue("q", b)
	sdk := q.Work(rig.Ack)
	deleted := maps.Create("deleted")
	q.Quiesce(maps)
	sdk.Stop()
	q.EnqueueEvents(client.Event{Key: "ready"}, client.Event{Key: "waiting", Delay: time.Hour})
	worker := openStream(t, b, "q")
	worker.isTold(active, "")

	edit(t, b, untouched(widgets))
	rig.Equal(t, "end of the stream", status.Code(worker.end()), codes.NotFound)
	rig.Equal(t, "keys", rig.CountsOf(q.Info()), rig.Counts{Ready: 1, Waiting: 1})
	states, _ := listQueues(t, q)
	rig.Equal(t, "queues", states, map[string]pb.QueueState{"q": stopped, "untouched": active})
	q.Work(rig.Ack)
	maps.Delete("deleted")
	created, since := maps.Create("new"), time.Now()

	edit(t, b, both)
	ranSince(t, q, since, "ready", created, deleted)
	q.WaitCounts(rig.Counts{Waiting: 1})

	edit(t, b, untouched(widgets))
	out, _ := reconq(t, b, "purge", "q", "--yes")
	rig.Mentions(t, "reconq purge", out, "Dropped 1 key")
	states, _ = listQueues(t, q)
	rig.Equal(t, "queues after the purge", states, map[string]pb.QueueState{"untouched": active})
	expires := func(key string) bool { return strings.HasPrefix(key, "lane:") }
	rig.Equal(t, "lasting Redis keys after the purge", slices.DeleteFunc(r.RedisKeys("q"), expires), []string{})
	undisturbed()
}

func TestABadEditKeepsTheLastGoodSet(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, widgets := r.Objects(rig.ConfigMap), r.Objects(rig.Widget)
	good := untouched(widgets) + rig.Manifest("q", "for: "+maps.Source(), "maxKeys: 100")
	b := r.StartBroker(good)
	undisturbed := holdUntouched(t, r, b, widgets)
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	reported := func() string {
		t.Helper()
		states, listed := listQueues(t, q)
		rig.Equal(t, "queues", states, map[string]pb.QueueState{"q": active, "untouched": active})
		resp, err := q.Operator.GetQueue(rig.Context(t), &pb.GetQueueRequest{Queue: "q"})
		rig.Must(t, err)
		rig.Equal(t, "GetQueue's report", resp.GetManifestError(), listed)
		return listed
	}
	waitReport := func(want string) {
		t.Helper()
		rig.Eventually(t, func(context.Context) error {
			if _, got := listQueues(t, q); !regexp.MustCompile(want).MatchString(got) {
				return fmt.Errorf("the report is %q, want a match of %q", got, want)
			}
			return nil
		})
	}

	for _, bad := range []struct {
		change func()
		report string
	}{
		{func() {
			write(t, b.ConfigPath, rig.Manifest("q", "maxKeys: 5")+rig.Manifest("added", "maxKyes: 5"))
		}, `queues.yaml:12: spec.maxKyes: unknown field`},
		{func() { write(t, b.ConfigPath, "") }, "empty"},
		{func() { rig.Must(t, os.Remove(b.ConfigPath)) }, "no such file"},
	} {
		rig.Mentions(t, "the log", logs(t, b, editRefused, bad.change), bad.report)
		waitReport(bad.report)
		q.Mark(maps)
		waitMaxKeys(q, 100)
		rig.Mentions(t, "the report", reported(), bad.report)
		_, warning := reconq(t, b, "queues")
		rig.Mentions(t, "the warning of reconq queues", warning, "Warning", bad.report)
	}

	edit(t, b, good)
	waitReport("^$")
	rig.Equal(t, "the report after the fix", reported(), "")
	_, warning := reconq(t, b, "queues")
	rig.Equal(t, "the warning after the fix", warning, "")
	undisturbed()
}

func TestAMountedConfigMapIsReloaded(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]string{"directory": ".", "file": "main.yaml"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			widgets, dir := r.Objects(rig.Widget), t.TempDir()
			project(t, dir, map[string]string{"main.yaml": untouched(widgets) + rig.Manifest("q", "maxKeys: 10"), "old.yaml": rig.Manifest("old")})
			b := r.StartBroker("", "--config", filepath.Join(dir, config))
			undisturbed := holdUntouched(t, r, b, widgets)
			q := r.Queue("q", b)
			q.Enqueue("kept")

			logs(t, b, reloaded, func() {
				project(t, dir, map[string]string{"main.yaml": untouched(widgets) + rig.Manifest("q", "maxKeys: 20"), "new.yaml": rig.Manifest("new")})
			})
			rig.Equal(t, "keys", rig.CountsOf(waitMaxKeys(q, 20)), rig.Counts{Ready: 1})
			if name == "directory" {
				waitQueue(r.Queue("new", b), active, "")
				rig.Equal(t, "state of the queue whose file is gone", r.Queue("old", b).Info().GetStatus().GetState(), stopped)
			}
			undisturbed()
		})
	}
}

// project updates a folder in the steps that the kubelet takes for a ConfigMap.
func project(t *testing.T, dir string, files map[string]string) {
	t.Helper()
	data := filepath.Join(dir, "..data")
	old, _ := os.Readlink(data)
	fresh, err := os.MkdirTemp(dir, "..version")
	rig.Must(t, err)
	for name, text := range files {
		write(t, filepath.Join(fresh, name), text)
	}
	rig.Must(t, os.Symlink(filepath.Base(fresh), data+"_tmp"))
	rig.Must(t, os.Rename(data+"_tmp", data))
	for name := range files {
		if err := os.Symlink(filepath.Join("..data", name), filepath.Join(dir, name)); !os.IsExist(err) {
			rig.Must(t, err)
		}
	}
	if old == "" {
		return
	}
	entries, err := os.ReadDir(filepath.Join(dir, old))
	rig.Must(t, err)
	for _, entry := range entries {
		if _, kept := files[entry.Name()]; !kept {
			rig.Must(t, os.Remove(filepath.Join(dir, entry.Name())))
		}
	}
	rig.Must(t, os.RemoveAll(filepath.Join(dir, old)))
}
