package failover

import (
	"context"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/metadata"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	mib = 1 << 20

	outage = time.Minute
	// A source's log holds 16 MiB, which is a quarter of this load.
	bulkyObjects, bulkySize, bulkyEdits = 8, 128 << 10, 512
	// allowedGrowth is the log, one batch taken from it, and 8 MiB of buffers.
	allowedGrowth = 40 * mib
)

// This file comes first, and the test turns parallel only once Redis is down, so
// the minute passes while the package's other tests run.
func TestRedisAwayForAMinute(t *testing.T) {
	r := onOwnRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	objects := r.Objects(rig.ConfigMap)
	objects.CreateMany("o", 10)
	bulky := objects.CreateMany("bulky", bulkyObjects)
	for i := range bulky {
		objects.Patch(fmt.Sprint("bulky-", i), fmt.Sprintf(`{"data": {"bulk": %q}}`, strings.Repeat("x", bulkySize)))
	}
	// A rule that reads the data makes the broker watch whole objects.
	b := r.StartBroker(rig.Manifest("q", "for: "+objects.Source("{events: [Create, Delete]}", "{changed: [data]}")))
	q := r.Queue("q", b)
	worker := q.Work(rig.Ack)
	settle(q, objects)
	worker.Stop()
	q.WaitInfo("without workers", noWorkers)
	q.Enqueue("enqueued")
	runs, before, eventsBefore := runsFromNow(q), readMemory(t, b), q.Info().GetTotals().GetEvents()

	r.Redis.Kill()
	killed := time.Now()
	edited, created, deleted := change(objects, 0)
	var load errgroup.Group
	load.Go(func() error { return editBulky(t.Context(), r) })
	t.Cleanup(func() { _ = load.Wait() }) // Its error is reported below.
	t.Parallel()

	q.Work(rig.Ack)
	if reason := b.WaitStatus("/readyz", http.StatusServiceUnavailable); !strings.Contains(reason, "store") {
		t.Errorf("the broker is not ready, but does not blame the store: %s", reason)
	}
	rig.Must(t, load.Wait())
	// The log has long been full, so the broker cannot have read these.
	editedLate, createdLate, deletedLate := change(objects, 5)
	time.Sleep(time.Until(killed.Add(outage)))

	after := readMemory(t, b)
	t.Logf("after %d MiB of events in %v, the heap's goal went from %.0f to %.0f MiB, and resident memory from %.0f to %.0f MiB",
		bulkyEdits*bulkySize/mib, time.Since(killed).Round(time.Second), before.goal/mib, after.goal/mib, before.resident/mib, after.resident/mib)
	// The goal is twice what the last collection found alive.
	if growth := (after.goal - before.goal) / 2; growth > allowedGrowth {
		t.Errorf("the live heap grew by %.0f MiB, want at most %d", growth/mib, allowedGrowth/mib)
	}
	for path, want := range map[string]int{"/healthz": http.StatusOK, "/readyz": http.StatusServiceUnavailable} {
		got, _ := b.Get(path)
		rig.Equal(t, path+" at the end of the outage", got, want)
	}

	returned := time.Now()
	rig.Must(t, r.Redis.Restart(rig.Context(t)))
	b.WaitStatus("/readyz", http.StatusOK)
	// On a busy machine the backlog can outlast one wait, so each wait asks only for progress.
	caughtUp := func() bool { return len(runs().Of(createdLate)) > 0 }
	for stored := eventsBefore; !caughtUp(); {
		stored = q.WaitInfo("catching up", func(info *pb.Queue) bool {
			return info.GetTotals().GetEvents() >= stored+bulkyEdits/8 || caughtUp()
		}).GetTotals().GetEvents()
	}
	info := settle(q, objects)
	t.Logf("%d events were caught up in %v", info.GetTotals().GetEvents()-eventsBefore, time.Since(returned).Round(time.Second))

	// If the API server has dropped the history by now, a resync runs the rest too.
	var urgent []string
	for _, run := range runs() {
		if run.Priority != resyncPriority {
			urgent = append(urgent, run.Key)
		}
	}
	want := append(bulky, "enqueued", edited, created, deleted, editedLate, createdLate, deletedLate)
	slices.Sort(urgent)
	slices.Sort(want)
	rig.Equal(t, "the keys that ran for an event", slices.Compact(urgent), want)
	unharmed(t, q)
}

// editBulky spreads its edits over the first three quarters of the outage.
func editBulky(ctx context.Context, r *rig.Rig) error {
	// This client is not sent the objects back.
	api := metadata.NewForConfigOrDie(r.Cluster.Config).Resource(corev1.SchemeGroupVersion.WithResource("configmaps")).Namespace(r.Namespace)
	start := time.Now()
	for i := range bulkyEdits {
		time.Sleep(time.Until(start.Add(outage * 3 / 4 / bulkyEdits * time.Duration(i))))
		patch := fmt.Appendf(nil, `{"data": {"edit": "%d"}}`, i)
		if _, err := api.Patch(ctx, fmt.Sprint("bulky-", i%bulkyObjects), types.MergePatchType, patch, metav1.PatchOptions{}); err != nil {
			return err
		}
	}
	return nil
}

// memory is in bytes.
type memory struct{ goal, resident float64 }

func readMemory(t *testing.T, b *rig.Broker) memory {
	t.Helper()
	_, metrics := b.Get("/metrics")
	gauge := func(name string) float64 {
		match := regexp.MustCompile(`(?m)^` + name + ` (\S+)$`).FindStringSubmatch(metrics)
		if match == nil {
			t.Fatalf("/metrics lacks %s", name)
		}
		value, err := strconv.ParseFloat(match[1], 64)
		rig.Must(t, err)
		return value
	}
	return memory{gauge("go_memstats_next_gc_bytes"), gauge("process_resident_memory_bytes")}
}
