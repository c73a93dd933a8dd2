package feed

import (
	"fmt"
	"sync"
	"testing"

	"golang.org/x/sync/errgroup"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	// dependantCount is enough for a pass of three chunks.
	dependantCount  = 2*queue.BatchSize + 8
	dependantSource = "v1/ConfigMap/dependants"
	forDependants   = "for: {apiVersion: v1, kind: ConfigMap, namespaces: [dependants]}"
	// fanOut maps each of the scene's Secrets to the whole dependants.
	fanOut = "for: {apiVersion: v1, kind: ConfigMap, namespaces: [dependants, $NS]}, watches: [{apiVersion: v1, kind: Secret, namespaces: [$NS], map: {all: Cluster}}]"
)

// dependants is a namespace of ConfigMaps that tests share and never change.
var dependants struct {
	once sync.Once
	// before is a version from before the first of them.
	before string
	err    error
}

func sceneWithDependants(t *testing.T) *scene {
	t.Helper()
	s := newScene(t)
	dependants.once.Do(func() {
		if dependants.before, dependants.err = write(t, namespaces, "", "dependants", ""); dependants.err != nil {
			return
		}
		var writers errgroup.Group
		writers.SetLimit(16)
		for i := range dependantCount {
			writers.Go(func() error {
				_, err := write(t, configMaps, "dependants", fmt.Sprintf("c%03d", i), "")
				return err
			})
		}
		dependants.err = writers.Wait()
	})
	must(t, dependants.err)
	return s
}

// allDependants describes each key of the dependants alike.
func allDependants(description string) []string {
	described := make([]string, dependantCount)
	for i := range described {
		described[i] = fmt.Sprintf("c%03d %s", i, description)
	}
	return described
}

func TestABrokerDiesInAFanOut(t *testing.T) {
	s := sceneWithDependants(t)
	a, b := s.running("A", fanOut), s.running("B", fanOut)
	before := s.checkpoint(s.sourceOf(secrets))
	chunksOfA, chunksOfB := a.calls.hold(isSecretBatch), b.calls.hold(isSecretBatch)
	version := s.put(secrets, "s", "")
	chunksOfA.reached()
	second := chunksOfA.step()
	a.stop()

	chunksOfB.reached()
	if got := chunksOfB.step().batch.Pass; got != second.batch.Pass {
		t.Fatalf("B continues at %+v, want A's %+v", got, second.batch.Pass)
	}
	chunksOfB.step()
	s.checkpointIs(s.sourceOf(secrets), before)
	chunksOfB.open()
	s.expect(allDependants("Create@0")...)
	s.checkpointIs(s.sourceOf(secrets), version)
}

func TestABrokerDiesInAResync(t *testing.T) {
	s := sceneWithDependants(t)
	a, b := s.running("A", forDependants), s.running("B", forDependants)
	chunksOfA, chunksOfB := a.calls.hold(isResync), b.calls.hold(isResync)
	must(t, s.queue.StartResync(t.Context()))
	chunksOfA.reached()
	chunksOfB.reached()
	chunksOfA.step()
	a.stop()

	chunksOfB.open()
	s.expect(allDependants("Resync@-100")...)
	b.calls.await("B's first chunk to be refused", answered(checkpoint.PassMoved))
}

func TestABrokerDiesInAList(t *testing.T) {
	// die leaves the first chunk of a list in the store, and returns the list's version.
	die := func(s *scene) (listed string) {
		old := s.broker("old")
		old.show(view{pinned: dependants.before})
		old.events.hold(isWatch)
		old.start(forDependants)
		s.expect()
		old.stop()

		a := s.broker("A")
		a.show(view{compacted: s.put(secrets, "unwatched", "")})
		chunks := a.calls.hold(isGap)
		a.start(forDependants)
		chunks.reached()
		listed = chunks.step().batch.To
		a.stop()
		return listed
	}
	takeOver := func(s *scene, version string, want []string) {
		b := s.broker("B")
		b.show(view{compacted: version, pinned: version})
		last, resync := b.calls.hold(func(c call) bool { return isGap(c) && !c.batch.Pass.More }), b.calls.hold(isResync)
		b.start(forDependants)
		last.reached()
		s.checkpointIs(dependantSource, dependants.before)
		last.open()
		resync.reached()
		s.checkpointIs(dependantSource, version)
		s.expect(want...)
		resync.open()
		s.expect(allDependants("Resync@-100")...)
	}

	t.Run("the same list continues", func(t *testing.T) {
		s := sceneWithDependants(t)
		takeOver(s, die(s), allDependants("List@0"))
	})
	// It may hold changes to the keys that were done, so it cannot skip those.
	t.Run("a later list starts over", func(t *testing.T) {
		s := sceneWithDependants(t)
		die(s)
		want := allDependants("List@0")
		copy(want, allDependants("List@0 x2")[:queue.BatchSize])
		takeOver(s, s.put(secrets, "unwatched", ""), want)
	})
}

func TestTheStoreLosesWritesInMidPass(t *testing.T) {
	for name, tc := range map[string]struct {
		isChunk func(call) bool
		begin   func(*scene)
		want    string
	}{
		"fan-out": {isSecretBatch, func(s *scene) { s.put(secrets, "s", "") }, "Create@0"},
		"resync":  {isResync, func(s *scene) { must(s.t, s.queue.StartResync(s.t.Context())) }, "Resync@-100"},
	} {
		for kept := range 2 {
			t.Run(fmt.Sprintf("%s keeps %d of 2 chunks", name, kept), func(t *testing.T) {
				s := sceneWithDependants(t)
				chunks := s.running("A", fanOut).calls.hold(tc.isChunk)
				tc.begin(s)
				chunks.reached()
				var restore func()
				for i := range 2 {
					if i == kept {
						restore = s.snapshot()
					}
					chunks.step()
				}
				restore()
				chunks.open()
				s.expect(allDependants(tc.want)...)
			})
		}
	}
}

func TestAFanOutFinishesWhileTheForKindKeepsChanging(t *testing.T) {
	s := sceneWithDependants(t)
	s.edit("busy")
	a, b := s.running("A", fanOut), s.running("B", fanOut)
	b.events.hold(of("secrets"))
	chunks := a.calls.hold(isSecretBatch)
	version := s.put(secrets, "s", "")
	chunks.reached()
	// Before each later chunk, B applies a change that A's mapping lacks.
	for range 2 {
		chunks.step()
		b.applied(configMaps, s.edit("busy"))
	}
	chunks.open()
	a.applied(secrets, version)
	a.calls.never("refused chunks", answered(checkpoint.Lagging))
	s.expect(append(allDependants("Create@0"), "busy Create@0 x3")...)
}

func TestBackloggedFanOutsMergeAndGoAfterOtherObjects(t *testing.T) {
	const edits = 20
	s := sceneWithDependants(t)
	// The two triggers give the dependants two effects, and another Secret gives one key.
	a := s.running("A", forDependants+`, watches: [
  {name: hot, apiVersion: v1, kind: Secret, namespaces: [$NS], map: {all: Cluster}, triggers: [
    {events: [Create], when: "object.metadata.name == 'hot'", priority: 9}, {when: "object.metadata.name == 'hot'"}]},
  {name: cold, apiVersion: v1, kind: Secret, namespaces: [$NS], map: {keys: "object.metadata.name == 'cold' ? ['cold'] : []"}}]`)
	heartbeat := a.calls.hold(isHeartbeat)
	heartbeat.reached()
	for range edits {
		s.put(secrets, "hot", "")
	}
	s.put(secrets, "cold", "")
	resource, err := a.cluster.Cluster().Resolve(t.Context(), secrets.GroupVersion().WithKind(secrets.kind))
	must(t, err)
	scope := cache.Scope{Resource: resource, Namespace: s.namespace}
	await(t, "the cache to have the changes", func() bool {
		sub := a.cluster.Subscribe(scope, cache.SubscribeOptions{})
		defer sub.Close()
		return sub.Get(s.namespace, "cold") != nil
	})
	heartbeat.open()

	s.expect(append(allDependants("Update@9 x2"), "cold Create@0")...)
	first := a.calls.await("a batch with events", func(c call) bool { return isSecretBatch(c) && len(c.batch.Events) > 0 })
	if events := first.batch.Events; len(events) != 1 || events[0].Key != "cold" {
		t.Errorf("the first batch has %d events, from %q on; want only that of cold", len(events), events[0].Key)
	}
}
