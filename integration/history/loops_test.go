package history_test

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// runsPerKey is the default of history.runsPerKey.
const runsPerKey = 10

func timestampPatch() []byte {
	return fmt.Appendf(nil, `{"status": {"checked": %q}}`, time.Now().Format(time.RFC3339Nano))
}

// waitLoop waits until the first of the busy keys is that of an object, in a loop.
func (s *scene) waitLoop(name string, pattern pb.RunPattern) (first *pb.KeyActivity) {
	s.t.Helper()
	rig.Eventually(s.t, func(context.Context) error {
		keys := s.busyKeys()
		if len(keys) == 0 || keys[0].GetKey() != s.objects.Key(name) || keys[0].GetPattern() != pattern || !keys[0].GetLooping() {
			return fmt.Errorf("the busy keys do not start with %s in a loop of %v: %v", name, pattern, keys)
		}
		first = keys[0]
		return nil
	})
	return first
}

func (s *scene) waitLoopingKeys(want int) {
	s.t.Helper()
	line := fmt.Sprintf("\nreconq_queue_looping_keys{queue=%q} %d\n", queueName, want)
	rig.Eventually(s.t, func(context.Context) error {
		if _, page := s.broker.Get("/metrics"); !strings.Contains(page, line) {
			return fmt.Errorf("the metrics lack %q", line)
		}
		return nil
	})
}

func TestAControllerThatWritesTheTimeLoops(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, m mode) {
		s := newScene(t, rig.New(t), m, rig.Widget)
		s.control(emptyWidget(), func(ctx context.Context, api kube.Client, widget kube.Object) (reconcile.Result, error) {
			if widget.GetName() == "quiet" {
				return reconcile.Result{}, nil
			}
			return reconcile.Result{}, api.Status().Patch(ctx, widget, kube.RawPatch(types.MergePatchType, timestampPatch()))
		})
		s.causeAt("quiet", s.createAs("user", "quiet", nil))
		s.waitLoopingKeys(0)

		// The writer is unknown at first, while the user's entry in managedFields has the same second as the operator's.
		s.createAs("user", "restless", widgetSpec())
		h := s.waitHistory("restless", "only its own writes, with their writer", func(h *pb.GetKeyHistoryResponse) bool {
			return len(h.GetRuns()) == runsPerKey &&
				!slices.ContainsFunc(h.GetRuns(), func(run *pb.Run) bool { return !run.GetOwnWrite() || run.GetCause().GetWriter() == "" })
		})
		var paths []string
		if m.hasBodies {
			paths = []string{"status.checked"}
		}
		for _, run := range h.GetRuns() {
			c := run.GetCause()
			rig.Equal(t, "the cause", []string{c.GetEvent(), c.GetObject(), c.GetWriter(), c.GetOverwrittenWriter()}, []string{"Update", s.objects.Key("restless"), operator, ""})
			rig.Equal(t, "the changed paths", c.GetChangedPaths(), paths)
		}
		rig.Mentions(t, "the message", s.waitLoop("restless", pb.RunPattern_RUN_PATTERN_OWN_WRITES).GetMessage(), append(paths, `"operator"`)...)
		s.waitLoopingKeys(1)
	})
}

func TestAPlainWorkerThatWritesTheTimeLoops(t *testing.T) {
	t.Parallel()
	for pattern, reports := range map[pb.RunPattern]bool{pb.RunPattern_RUN_PATTERN_OWN_WRITES: true, pb.RunPattern_RUN_PATTERN_LIKELY_OWN_WRITES: false} {
		t.Run(fmt.Sprint("reports its writes: ", reports), func(t *testing.T) {
			t.Parallel()
			s := newScene(t, rig.New(t), metadataRules, rig.Widget)
			s.queue.Work(func(ctx context.Context, d client.Delivery) (client.Result, error) {
				widget, err := s.objects.API.Patch(ctx, d.Name(), types.MergePatchType, timestampPatch(), metav1.PatchOptions{FieldManager: operator}, "status")
				if err == nil && reports {
					client.ReportWrite(ctx, "widgets.test.reconq.dev", widget.GetResourceVersion())
				}
				return client.Result{}, err
			})
			s.createAs(operator, "restless", widgetSpec())
			rig.Mentions(t, "the message", s.waitLoop("restless", pattern).GetMessage(), `"operator"`)
			s.waitLoopingKeys(1)
		})
	}
}

func TestTwoWritersThatUndoEachOtherLoop(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, m mode) {
		s := newScene(t, rig.New(t), m, rig.Widget)
		s.control(emptyWidget(), func(ctx context.Context, api kube.Client, widget kube.Object) (reconcile.Result, error) {
			return reconcile.Result{}, api.Patch(ctx, widget, kube.RawPatch(types.MergePatchType, []byte(`{"spec": {"replicas": 1}}`)))
		})
		s.createAs("user", "contested", widgetSpec())
		for range runsPerKey / 2 {
			rig.Eventually(t, func(ctx context.Context) error {
				widget, err := s.objects.API.Get(ctx, "contested", metav1.GetOptions{})
				if err == nil && !strings.Contains(fmt.Sprint(widget.Object["spec"]), "replicas:1") {
					err = fmt.Errorf("the operator has left the spec at %v", widget.Object["spec"])
				}
				return err
			})
			s.queue.WaitEmpty()
			s.patchAs("autoscaler", "contested", `{"spec": {"replicas": 3}}`)
		}
		message := s.waitLoop("contested", pb.RunPattern_RUN_PATTERN_TWO_WRITERS).GetMessage()
		rig.Mentions(t, "the message", message, `"autoscaler" and "operator"`)
		rig.Equal(t, "whether it names the field", strings.Contains(message, "spec.replicas"), m.hasBodies)
		s.waitLoopingKeys(1)
	})
}

func TestATimerAndABusyKeyAreNoLoop(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, m mode) {
		s := newScene(t, rig.New(t), m, rig.Widget)
		// Like most controllers, this one answers each edit with a write, which wakes it once more.
		s.control(emptyWidget(), func(ctx context.Context, api kube.Client, widget kube.Object) (result reconcile.Result, err error) {
			if widget.GetName() == "polled" {
				result.RequeueAfter = 50 * time.Millisecond
			}
			patch := fmt.Appendf(nil, `{"status": {"observedGeneration": %d}}`, widget.GetGeneration())
			return result, api.Status().Patch(ctx, widget, kube.RawPatch(types.MergePatchType, patch))
		})
		s.createAs("user", "polled", nil)
		version := s.createAs("user", "edited", nil)
		for i := range runsPerKey / 2 {
			s.causeAt("edited", version)
			s.waitHistory("edited", "the answer to an edit", func(h *pb.GetKeyHistoryResponse) bool {
				return h.GetRuns()[0].GetOwnWrite() && h.GetRuns()[0].GetResult() == pb.RunResult_RUN_RESULT_ACK
			})
			version = s.patchAs("user", "edited", fmt.Sprintf(`{"spec": {"edit": %d}}`, i))
		}
		for _, name := range []string{"polled", "edited"} {
			s.waitHistory(name, "many runs", func(h *pb.GetKeyHistoryResponse) bool { return h.GetActivity().GetRecentRuns() > runsPerKey })
		}

		patterns := map[string]pb.RunPattern{}
		for _, key := range s.busyKeys() {
			patterns[key.GetKey()] = key.GetPattern()
			rig.Equal(t, "whether "+key.GetKey()+" loops", key.GetLooping(), false)
		}
		rig.Equal(t, "the patterns", patterns, map[string]pb.RunPattern{
			s.objects.Key("polled"): pb.RunPattern_RUN_PATTERN_TIMER, s.objects.Key("edited"): pb.RunPattern_RUN_PATTERN_BUSY,
		})
		s.waitLoopingKeys(0)
	})
}

// This worker reports no writes, so only the timing of the changes shows that they are not its own.
func TestAKeyThatAnotherWriterKeepsBusyIsNoLoop(t *testing.T) {
	t.Parallel()
	s := newScene(t, rig.New(t), metadataRules, rig.Widget)
	s.queue.Work(rig.Ack)
	s.createAs("agent", "measured", widgetSpec())
	for range runsPerKey {
		s.causeAt("measured", s.patchAs("agent", "measured", string(timestampPatch()), "status"))
	}
	key := s.busyKeys()[0]
	rig.Equal(t, "the pattern", key.GetPattern(), pb.RunPattern_RUN_PATTERN_BUSY)
	rig.Mentions(t, "the message", key.GetMessage(), `"agent"`)
	s.waitLoopingKeys(0)
}
