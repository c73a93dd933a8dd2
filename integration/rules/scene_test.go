package rules

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	markerStem = "marker-"
	// notMarker keeps markers from a watch that would map any object to keys.
	notMarker = `when: "!object.metadata.name.startsWith('` + markerStem + `')"`
)

// watches is spec.watches with one more watch, which maps markers to keys of their
// own. It has the same source as the others, and so keeps its place among their events.
func watches(source string, rules ...string) string {
	rules = append(rules, `name: marker, map: {keys: object.metadata.name}, `+
		`triggers: [{events: [Create], when: "object.metadata.name.startsWith('`+markerStem+`')"}]`)
	text := "watches:"
	for _, rule := range rules {
		text += "\n    - {" + source + ", " + rule + "}"
	}
	return text
}

// scene follows a queue's runs step by step. A source keeps its order, so once a
// marker from each has run, every earlier change has given all the keys that it will.
type scene struct {
	*rig.Queue
	t       *testing.T
	markers []marker
	round   int
	// seen is the last token that a step has accounted for.
	seen uint64
}

// marker is an object that gives a key whose name starts with markerStem. In its
// fields, $name is its name.
type marker struct {
	objects *rig.Objects
	fields  []string
}

// start runs a queue with one worker, and returns once its first resync is done.
func start(t *testing.T, r *rig.Rig, spec ...string) *scene {
	t.Helper()
	return follow(t, r.Queue("q", r.StartBroker(rig.Manifest("q", spec...))))
}

// follow is start for a queue that the test has set up.
func follow(t *testing.T, q *rig.Queue) *scene {
	t.Helper()
	s := &scene{Queue: q, t: t}
	s.Work(rig.Ack)
	s.waitResynced()
	s.skip()
	return s
}

func (s *scene) waitResynced() {
	s.t.Helper()
	s.WaitInfo("active", func(info *pb.Queue) bool { return info.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_ACTIVE })
	s.WaitInfo("resynced", func(info *pb.Queue) bool { return !info.GetResyncing() })
}

// markWith adds a source to those that each step waits for.
func (s *scene) markWith(objects *rig.Objects, fields ...string) {
	s.markers = append(s.markers, marker{objects, fields})
}

// settle returns once all changes so far have reached the queue, and it is idle.
func (s *scene) settle() *pb.Queue {
	s.t.Helper()
	s.round++
	name := fmt.Sprint(markerStem, s.round)
	for _, m := range s.markers {
		version := create(s.t, m.objects, name, strings.ReplaceAll(strings.Join(m.fields, "\n"), "$name", name))
		s.waitRun("a marker "+m.objects.Kind.Kind, func(run history.Run) bool { return run.Cause.ResourceVersion == version })
	}
	return s.WaitIdle()
}

func (s *scene) waitRun(of string, ok func(history.Run) bool) {
	s.t.Helper()
	rig.Eventually(s.t, func(context.Context) error {
		if !slices.ContainsFunc(s.Runs(), ok) {
			return fmt.Errorf("no run of %s", of)
		}
		return nil
	})
}

// take returns the runs since it was last called, markers aside.
func (s *scene) take() history.Runs {
	runs := s.Runs().Where(func(run history.Run) bool { return run.Token > s.seen }).InLeaseOrder()
	if len(runs) > 0 {
		s.seen = runs[len(runs)-1].Token
	}
	return runs.Where(func(run history.Run) bool { return !strings.HasPrefix(run.Name(), markerStem) })
}

// skip ends a step that only sets the scene.
func (s *scene) skip() {
	s.t.Helper()
	s.settle()
	s.take()
}

// expect ends a step, which must have run exactly these keys and left none waiting.
func (s *scene) expect(step string, keys ...string) history.Runs {
	s.t.Helper()
	rig.Equal(s.t, "keys left after "+step, rig.CountsOf(s.settle()), rig.Counts{})
	runs := s.take()
	rig.Equal(s.t, "runs after "+step, slices.Sorted(slices.Values(runs.Keys())), slices.Sorted(slices.Values(keys)))
	if s.t.Failed() {
		s.t.FailNow()
	}
	return runs
}

// waitWatch waits until GetQueue shows a watch as ok wants.
func (s *scene) waitWatch(name, want string, ok func(*pb.Watch) bool) (watch *pb.Watch) {
	s.t.Helper()
	s.WaitInfo(fmt.Sprintf("showing the watch %q %s", name, want), func(info *pb.Queue) bool {
		return slices.ContainsFunc(info.GetWatches(), func(w *pb.Watch) bool {
			watch = w
			return w.GetName() == name && ok(w)
		})
	})
	return watch
}

func (s *scene) waitErrors(name string, n uint64) *pb.Watch {
	s.t.Helper()
	return s.waitWatch(name, fmt.Sprint("with ", n, " errors"), func(w *pb.Watch) bool { return w.GetErrors() == n })
}
