package feed

import (
	"fmt"
	"net/http"
	"path"
	"strings"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

func TestAGapWithNoCheckpointResyncsOnce(t *testing.T) {
	s := newScene(t, "x", "y")
	s.put(secrets, "s", "metadata: {labels: {owner: x}}")
	a := s.broker("A")
	list := a.requests.hold(of("secrets"))
	a.start(byLabel)
	a.calls.await("the first source's gap", isGap)
	beats := a.calls.count(isHeartbeat)
	await(t, "a round that knows of the resync", func() bool { return a.calls.count(isHeartbeat) >= beats+2 })
	list.open()
	s.expect("x Resync@-100", "y Resync@-100")
}

// fail runs a ConfigMap's key, and leaves it in backoff after one failure.
func (s *scene) fail(name string) {
	s.t.Helper()
	ctx, key := s.t.Context(), path.Join(s.namespace, name)
	must(s.t, s.queue.Enqueue(ctx, []queue.Event{{Key: key}}, nil))
	leased, err := s.queue.Exchange(ctx, queue.Exchange{Requesters: []string{"worker"}})
	must(s.t, err)
	_, err = s.queue.Exchange(ctx, queue.Exchange{Outcomes: []queue.Outcome{{Key: key, Token: leased.Deliveries[0].Token, Result: queue.Nack}}})
	must(s.t, err)
}

func TestAGapWithTheHistoryGonePutsChangedObjectsFirst(t *testing.T) {
	// The trigger would drop every edit, were it asked.
	const spec = "for: {apiVersion: v1, kind: ConfigMap, namespaces: [$NS], triggers: [{events: [Delete]}]}, retry: {initialDelay: 1h, maxDelay: 1h}"
	s := newScene(t, "same", "edited", "failing", "failing-edited")
	s.running("A", spec).stop()
	s.fail("failing")
	s.fail("failing-edited")
	s.edit("edited")
	s.edit("failing-edited")

	b := s.broker("B")
	b.show(view{compacted: s.edit("created")})
	resync := b.calls.hold(isResync)
	b.start(spec)
	resync.reached()
	if r, _, err := s.queue.Get(t.Context(), s.namespace+"/failing-edited"); err != nil || r.State() != queue.Ready || r.Failures != 1 {
		t.Errorf("got %+v, %v; want a ready key that keeps its failure, as after Bypass", r, err)
	}
	s.expect("edited List@0", "created List@0", "failing-edited List@0")
	resync.open()
	s.expect("same Resync@-100", "edited Resync@-100", "created Resync@-100", "failing-edited Resync@-100")
	if r, _, err := s.queue.Get(t.Context(), s.namespace+"/failing"); err != nil || r.State() != queue.Waiting || r.Next.Reason != queue.ForBackoff {
		t.Errorf("got %+v, %v; want a key that is still in backoff", r, err)
	}
}

// miss makes changes that a broker's watches never bring, and then ends their history.
func (b *broker) miss(changes func()) {
	b.scene.t.Helper()
	lost := b.events.hold(isWatch)
	changes()
	compacted := b.scene.put(accounts, "unwatched", "")
	lost.reached()
	b.reconnect(view{compacted: compacted})
	lost.open()
}

func TestAGapFindsDeletesByDiffingTheCache(t *testing.T) {
	t.Run("for", func(t *testing.T) {
		s := newScene(t, "same", "edited", "deleted")
		s.running("A", forMaps).miss(func() {
			s.delete(configMaps, "deleted")
			s.edit("edited")
		})
		s.expect("deleted Delete@0", "edited Resync@0 x2", "same Resync@-100")
	})
	t.Run("watched", func(t *testing.T) {
		s := newScene(t)
		s.put(secrets, "deleted", "")
		s.put(secrets, "same", "")
		s.running("A", `watches: [{apiVersion: v1, kind: Secret, namespaces: [$NS], map: {keys: object.metadata.name}}]`).
			miss(func() { s.delete(secrets, "deleted") })
		s.expect("deleted Delete@0", "same Resync@-100")
	})
}

func TestDeletesFromARelistSurviveALossOfWrites(t *testing.T) {
	s := newScene(t, "same", "edited", "deleted")
	a := s.running("A", forMaps)
	restore := s.snapshot()
	s.edit("edited")
	s.expect("edited Update@0")

	gap := a.calls.hold(isBatch)
	a.miss(func() { s.delete(configMaps, "deleted") })
	gap.reached()
	restore()
	gap.open()
	s.expect("deleted Delete@0", "edited Resync@0 x2", "same Resync@-100")
}

func TestDeletesFromARelistSurviveABrokerWithoutACacheClosingTheGap(t *testing.T) {
	s := newScene(t, "same", "deleted")
	a := s.running("A", forMaps)
	gap := a.calls.hold(isBatch)
	a.miss(func() { s.delete(configMaps, "deleted") })
	gap.reached()

	b := s.broker("B")
	b.show(view{compacted: s.put(secrets, "unwatched", "")})
	b.start(forMaps).idle()
	gap.open()
	s.expect("deleted Delete@0", "same Resync@-100")
}

func TestTwoBrokersCloseOneGap(t *testing.T) {
	eitherFirst(t, func(t *testing.T, order func(a, b *gate[call]) (_, _ *gate[call])) {
		s := newScene(t, "same", "edited")
		s.running("old", forMaps).stop()
		compacted := s.edit("edited")
		var gaps []*gate[call]
		// B's list is the later one.
		for _, name := range []string{"A", "B"} {
			b := s.broker(name)
			b.show(view{compacted: compacted, pinned: s.put(secrets, "unwatched", "")})
			gap := b.calls.hold(isGap)
			b.start(forMaps)
			gap.reached()
			gaps = append(gaps, gap)
		}

		first, second := order(gaps[0], gaps[1])
		first.open()
		s.expect("edited Resync@0 x2", "same Resync@-100")
		second.open()
		// An event that both have sent shows that neither has a gap left to send.
		version := s.edit("same")
		for _, b := range s.brokers[1:] {
			b.applied(configMaps, version)
		}
		s.expect("same Update@0")
	})
}

func TestAQueueWithoutForResyncsWhatItsWatchesMapTo(t *testing.T) {
	const spec = `watches: [{apiVersion: v1, kind: ConfigMap, namespaces: [$NS], map: {keys: "['all', '%s-' + object.metadata.name]"}}]`
	s := newScene(t, "x", "y")
	a := s.broker("A").start(fmt.Sprintf(spec, "old"))
	s.expect("all Resync@-100", "old-x Resync@-100", "old-y Resync@-100")
	a.stop()
	s.broker("B").start(fmt.Sprintf(spec, "new"))
	s.expect("all Resync@-100", "new-x Resync@-100", "new-y Resync@-100")
}

func TestAWatchedKindWentWhileTheBrokerWasDown(t *testing.T) {
	s := newScene(t, "owner")
	definitions := resource{schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}, "CustomResourceDefinition"}
	widgets := resource{schema.GroupVersionResource{Group: s.namespace + ".example.com", Version: "v1", Resource: "widgets"}, "Widget"}
	name := widgets.GroupResource().String()
	_, err := write(t, definitions, "", name, `spec: {group: `+widgets.Group+`, scope: Namespaced, names: {plural: widgets, kind: Widget},
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]}`)
	must(t, err)
	await(t, "the kind to be served", func() bool {
		_, err := write(t, widgets, s.namespace, "w", "metadata: {labels: {owner: owner}}")
		return err == nil
	})
	const spec = forMaps + ", watches: [{apiVersion: $NS.example.com/v1, kind: Widget, namespaces: [$NS], optional: true, map: {label: owner}}]"
	a := s.running("A", spec)
	await(t, "the kind's checkpoint", func() bool { return s.checkpoint(s.sourceOf(widgets)) != "" })
	s.settle()
	a.stop()

	client := api.Resource(definitions.GroupVersionResource)
	must(t, client.Delete(t.Context(), name, metav1.DeleteOptions{}))
	await(t, "the kind to go", func() bool {
		_, err := api.Resource(widgets.GroupVersionResource).List(t.Context(), metav1.ListOptions{})
		return apierrors.IsNotFound(err)
	})
	b := s.broker("B").start(spec)
	s.expect("owner Resync@-100")
	s.checkpointIs(s.sourceOf(widgets), "")

	since := time.Now()
	await(t, "the time in which it would resync again", func() bool { return time.Since(since) > 2*heartbeatInterval })
	s.expect()
	if n := b.calls.count(isResync); n != 1 {
		t.Errorf("got %d resyncs, want 1", n)
	}
}

func TestAHeldDeleteRunsAfterAnotherBrokerHasClosedTheGap(t *testing.T) {
	for name, editRules := range map[string]bool{"same rules": false, "the rules have changed meanwhile": true} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "same", "deleted")
			a := s.running("A", forMaps)
			held := a.calls.hold(isBatch)
			s.delete(configMaps, "deleted")
			held.reached()

			spec := forMaps
			if editRules {
				spec = strings.Replace(forMaps, "}", ", triggers: [{priority: 7}]}", 1)
			}
			b := s.broker("B")
			b.show(view{compacted: s.put(secrets, "unwatched", "")})
			b.start(spec)
			s.expect("same Resync@-100")

			if editRules {
				a.leftovers = a.feed.Stop()
				a.start(spec)
			}
			held.open()
			s.expect("deleted Delete@0")
		})
	}
}

func TestABrokerThatLacksAKindLeavesItsCheckpointToTheOthers(t *testing.T) {
	// The watch is optional, so its checkpoint has only the short grace.
	const spec = forMaps + ", watches: [{apiVersion: v1, kind: Secret, namespaces: [$NS], optional: true, map: {label: owner}}]"
	s := newScene(t, "x")
	s.put(secrets, "s", "metadata: {labels: {owner: x}}")
	a, b := s.running("A", spec), s.broker("B")
	b.show(view{refused: map[string]int{"secrets": http.StatusNotFound}})
	b.start(spec)
	since := time.Now()
	await(t, "the grace to pass", func() bool { return time.Since(since) > checkpoint.ShortGrace+2*heartbeatInterval })
	s.expect()
	b.calls.never("dropped checkpoints", isForget)
	a.calls.never("later gaps", func(c call) bool { return isGap(c) && c.answer.Previous != "" })
}

func TestDeletesThatFellOffTheLogOutlastAChangeOfTheRules(t *testing.T) {
	s := newScene(t, "same", "x", "y", "z")
	a := s.brokerOn("A", newLink(t, cache.Options{LogChanges: 1})).start(forMaps)
	s.settle()
	heartbeat := a.calls.hold(isHeartbeat)
	heartbeat.reached()
	for _, name := range []string{"x", "y", "z"} {
		s.delete(configMaps, name)
	}
	compacted := s.edit("same")
	// The cache takes an event only after it has logged the one before.
	await(t, "the cache to have the deletes", func() bool { return a.events.count(isWatch) == 4 })
	a.show(view{compacted: compacted})

	a.leftovers = a.feed.Stop()
	heartbeat.open()
	a.start(strings.Replace(forMaps, "}", ", triggers: [{priority: 7}]}", 1))
	s.expect("x Delete@0", "y Delete@0", "z Delete@0", "same Resync@0 x2")
}
