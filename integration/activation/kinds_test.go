package activation

import (
	"context"
	"fmt"
	"net/http"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestACRDComesAndGoes(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gadgets, widgets := newCRD(t, r), r.Objects(rig.Widget)
	b := r.StartBroker(rig.Manifest("q", "for: "+gadgets.Source()) + neighborManifest(widgets))
	q, n := r.Queue("q", b), startNeighbor(r, b, widgets)
	q.Work(rig.Ack)
	worker, bystander := openStream(t, b, "q"), openStream(t, b, n.Name)

	for _, round := range []string{"first", "second"} {
		rig.Mentions(t, "what the worker is told", worker.isTold(pending, "NotServed"), `watch "for"`)
		waitQueue(q, pending, "NotServed")
		rig.Equal(t, "objects", watchNamed(waitWatch(q, "for", watchPending, "NotServed"), "for").GetObjects(), 0)
		b.WaitStatus("/readyz", http.StatusOK)
		q.Enqueue(round)
		withholds(t, q, n, round)(func() {
			begun := time.Now()
			gadgets.install()
			served := time.Now()
			worker.isTold(active, "")
			t.Logf("the queue was active %v after the %s install was served, and %v after it began", time.Since(served), round, time.Since(begun))
		})

		waitQueue(q, active, "")
		key := gadgets.Create(round)
		q.Quiesce(gadgets.Objects)
		rig.Equal(t, "runs of a new object", len(q.Runs().Of(key)), 1)
		if round == "first" {
			gadgets.remove()
		}
	}
	rig.Equal(t, "runs of the object that went with its CRD", len(q.Runs().Of(gadgets.Key("first"))), 2)
	rig.Equal(t, "what the neighbor's worker was told", bystander.statuses(), []string{"Active"})
}

// No resync can stand in for the deletes, nor for an object that came and went.
func TestEventsSurviveARestartWhileAWatchedCRDIsGone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gadgets, maps, widgets := newCRD(t, r), r.Objects(rig.ConfigMap), r.Objects(rig.Widget)
	gadgets.install()
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source(), "watches: ["+watchOf(gadgets.Objects, byAnnotation)+"]") + neighborManifest(widgets))
	q, n := r.Queue("q", b), startNeighbor(r, b, widgets)
	q.Work(rig.Ack)
	phases := []string{"pending", "down", "restarted"}
	for _, phase := range phases {
		maps.Create("changed-" + phase)
		maps.Create("deleted-" + phase)
	}
	q.Quiesce(maps)

	var keys []string
	change := func(phase string) {
		maps.Touch("changed-" + phase)
		maps.Delete("deleted-" + phase)
		keys = append(keys, maps.Key("changed-"+phase), maps.Key("deleted-"+phase), maps.Create("new-"+phase), maps.Create("brief-"+phase))
		maps.Delete("brief-" + phase)
	}
	gadgets.remove()
	openStream(t, b, "q").isTold(pending, "NotServed")
	change(phases[0])
	b.Stop()
	change(phases[1])
	b.Start()
	waitQueue(q, pending, "NotServed")
	change(phases[2])
	withholds(t, q, n, keys...)(gadgets.install)
}

func TestObjectsThatWentWithTheirCRDRunAfterARestart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gadgets := newCRD(t, r)
	gadgets.install()
	b := r.StartBroker(rig.Manifest("q", "for: "+gadgets.Source()))
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	gone := gadgets.Create("gone")
	q.Quiesce(gadgets.Objects)

	b.Stop()
	gadgets.remove()
	b.Start()
	waitQueue(q, pending, "NotServed")
	since := time.Now()
	gadgets.install()
	ranSince(t, q, since, gadgets.Create("new"), gone)
}

func TestAnOptionalWatchIsPendingAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gadgets, maps := newCRD(t, r), r.Objects(rig.ConfigMap)
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source(), "watches: ["+watchOf(gadgets.Objects, "optional: true, "+byAnnotation)+"]"))
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	waitQueue(q, active, "")
	worker := openStream(t, b, "q")

	for _, round := range []string{"first", "second"} {
		info := waitWatch(q, "gadget", watchPending, "NotServed")
		rig.Equal(t, "state of the other watch", watchNamed(info, "for").GetState(), watchActive)
		q.Mark(maps)

		gadgets.install()
		waitWatch(q, "gadget", watchActive, "")
		waitQueue(q, active, "")
		gadgets.Create("g")
		pointAt(gadgets.Objects, "g", round)
		rig.Equal(t, "the watch behind the run", q.WaitEnd(maps.Key(round), 1).Cause.Watch, "gadget")
		q.WaitEmpty()
		gadgets.remove()
		q.WaitEnd(maps.Key(round), 2)
	}
	rig.Equal(t, "what the worker was told", worker.statuses(), []string{"Active"})
}

func TestAViaKindIsIgnoredUntilItIsServed(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gadgets, maps, widgets := newCRD(t, r), r.Objects(rig.ConfigMap), r.Objects(rig.Widget)
	via := fmt.Sprintf("map: {owner: {}, via: [{apiVersion: %s, kind: Gadget}]}", gadgets.Kind.APIVersion)
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source(), "watches: ["+watchOf(widgets, via)+"]"))
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	waitQueue(q, active, "")
	worker := openStream(t, b, "q")
	top := maps.Create("top")
	q.Quiesce(maps)

	createOwned(widgets, "grandchild", gadgets.Kind, "middle")
	createOwned(widgets, "child", rig.ConfigMap, "parent")
	q.WaitEnd(maps.Key("parent"), 1)
	rig.Equal(t, "state of the watch", watchNamed(q.WaitEmpty(), "widget").GetState(), watchActive)
	rig.Equal(t, "runs without the via kind", q.Runs().Keys(), []string{top, maps.Key("parent")})

	gadgets.install()
	createOwned(gadgets.Objects, "middle", rig.ConfigMap, "top")
	q.WaitEnd(top, 2)
	// That run may have come from the resync, before the broker saw the middle's owner.
	rig.Eventually(t, func(context.Context) error {
		widgets.Touch("grandchild")
		if len(q.Runs().Of(top).Where(func(r history.Run) bool { return r.Cause.Object == widgets.Key("grandchild") })) == 0 {
			return fmt.Errorf("no change of the grandchild has run %s", top)
		}
		return nil
	})

	gadgets.remove()
	for i := range 3 {
		widgets.Touch("child")
		q.WaitEnd(maps.Key("parent"), i+2)
	}
	rig.Equal(t, "what the worker was told", worker.statuses(), []string{"Active"})
}

func createOwned(objects *rig.Objects, name string, kind rig.Kind, owner string) {
	objects.Create(name)
	objects.Patch(name, fmt.Sprintf(`{"metadata": {"ownerReferences": [{"apiVersion": %q, "kind": %q, "name": %q, "uid": "1", "controller": true}]}}`,
		kind.APIVersion, kind.Kind, owner))
}

func TestABrokenAggregatedAPIHoldsUpNoOtherKind(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	broken, gadgets, maps := newCRD(t, r), newCRD(t, r), r.Objects(rig.ConfigMap)
	apply(t, r, fmt.Sprintf(`{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.%s}, spec: {
  group: %[1]s, version: v1, groupPriorityMinimum: 100, versionPriority: 100, service: {namespace: %s, name: missing}}}`, broken.group, r.Namespace))
	rig.Eventually(t, func(ctx context.Context) error {
		var code int
		if r.Kube.Discovery().RESTClient().Get().AbsPath("/apis", broken.Kind.APIVersion).Do(ctx).StatusCode(&code); code != http.StatusServiceUnavailable {
			return fmt.Errorf("the aggregated API answers %d", code)
		}
		return nil
	})

	b := r.StartBroker(rig.Manifest("broken", "for: "+broken.Source()) + rig.Manifest("late", "for: "+gadgets.Source()) +
		rig.Manifest("q", "for: "+maps.Source(), "watches: ["+watchOf(broken.Objects, "optional: true, "+byAnnotation)+"]"))
	stuck, late, q := r.Queue("broken", b), r.Queue("late", b), r.Queue("q", b)
	late.Work(rig.Ack)
	q.Work(rig.Ack)
	q.Mark(maps)
	waitQueue(late, pending, "NotServed")
	gadgets.install()
	late.Mark(gadgets.Objects)

	waitWatch(q, "gadget", watchPending, "Unreachable")
	rig.Mentions(t, "the message", waitQueue(stuck, pending, "Unreachable").GetStatus().GetMessage(), broken.group)
}

func TestDescribeShowsEachWatch(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gadgets, maps, widgets := newCRD(t, r), r.Objects(rig.ConfigMap), r.Objects(rig.Widget)
	maps.CreateMany("listed", 4)
	widgets.Create("w")
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source("{events: [Create]}"), "watches:",
		"- "+watchOf(widgets, byAnnotation, `{when: "object.spec.size > 1"}`),
		"- "+watchOf(gadgets.Objects, "name: extra, optional: true, "+byAnnotation)))
	q := r.Queue("q", b)
	waitQueue(q, active, "")

	maps.Touch("listed-0")
	maps.Delete("listed-1")
	maps.CreateMany("new", 3)
	pointAt(widgets, "w", "failed")
	widgets.Patch("w", `{"spec": {"size": 0}}`)
	widgets.Patch("w", `{"spec": {"size": 1}}`)
	widgets.Patch("w", `{"spec": {"size": 2}, "metadata": {"annotations": {"target": "last"}}}`)
	for _, name := range []string{"new-0", "new-1", "new-2", "last"} {
		q.WaitState(maps.Key(name), pb.KeyState_KEY_STATE_READY)
	}
	got := q.WaitInfo("counting every event", func(info *pb.Queue) bool {
		own, other := watchNamed(info, "for"), watchNamed(info, "widget")
		return own.GetEvents() >= 5 && own.GetDropped() >= 2 && other.GetEvents() >= 4 && other.GetDropped() >= 2
	}).GetWatches()

	failure, absence := got[1].GetLastError(), "the cluster does not serve Gadget in "+gadgets.Kind.APIVersion
	rig.Mentions(t, "the expression's error", failure, "no such key: spec")
	rig.Equal(t, "watches", got, []*pb.Watch{
		{Name: "for", ApiVersion: "v1", Kind: "ConfigMap", State: watchActive, Objects: 6, Events: 5, Dropped: 2},
		{Name: "widget", ApiVersion: rig.Widget.APIVersion, Kind: "Widget", State: watchActive, Objects: 1, Events: 4, Dropped: 2, Errors: 1, LastError: failure},
		{Name: "extra", ApiVersion: gadgets.Kind.APIVersion, Kind: "Gadget", Optional: true, State: watchPending, Reason: "NotServed", LastError: absence},
	})
	out, _ := reconq(t, b, "describe", "q")
	rig.Mentions(t, "reconq describe", squeeze(out), "State: active",
		"NAME KIND STATE REASON OBJECTS EVENTS DROPPED ERRORS LAST ERROR",
		"for ConfigMap (v1) active - 6 5 2 0 -",
		"widget Widget (test.reconq.dev/v1) active - 1 4 2 1 "+failure,
		"extra (optional) Gadget ("+gadgets.Kind.APIVersion+") pending NotServed 0 0 0 0 "+absence)
}
