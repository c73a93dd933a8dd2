package feed

import (
	"testing"

	"github.com/reconq/reconq/broker/internal/queue"
)

// beforeRestore has far higher versions than the server's own, which stand for those after.
var beforeRestore = view{prefix: "1"}

func (s *scene) runningBeforeRestore(name string) *broker {
	s.t.Helper()
	b := s.broker(name)
	b.show(beforeRestore)
	b.start(forMaps)
	s.settle()
	await(s.t, name+" to watch", func() bool {
		b.mu.Lock()
		defer b.mu.Unlock()
		return len(b.watches) > 0
	})
	return b
}

// readVersion returns what a worker's cache of ConfigMaps must have reached.
func (s *scene) readVersion() string {
	s.t.Helper()
	ctx := s.t.Context()
	must(s.t, s.queue.Enqueue(ctx, []queue.Event{{Key: "probe"}}, nil))
	leased, err := s.queue.Exchange(ctx, queue.Exchange{Requesters: []string{"worker"}})
	must(s.t, err)
	_, err = s.queue.Exchange(ctx, queue.Exchange{Outcomes: []queue.Outcome{{Key: "probe", Token: leased.Deliveries[0].Token}}})
	must(s.t, err)
	if len(leased.Versions) != 1 || leased.Versions[0].Resource != "configmaps" {
		s.t.Fatalf("got the read versions %v, want that of configmaps", leased.Versions)
	}
	return leased.Versions[0].Version
}

func TestARestoredEtcdDropsTheCheckpointAndReadVersion(t *testing.T) {
	for name, restore := range map[string]func(*scene, *broker){
		"under a running broker": func(_ *scene, a *broker) { a.reconnect(view{}) },
		"while all are down":     func(s *scene, a *broker) { a.stop(); s.broker("B").start(forMaps) },
	} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t, "x", "y")
			a := s.runningBeforeRestore("A")
			old := s.readVersion()

			restore(s, a)
			s.expect("x Resync@-100", "y Resync@-100")
			version := s.edit("x")
			s.expect("x Update@0")
			s.checkpointIs(s.sourceOf(configMaps), version)
			if got := s.readVersion(); got != version || queue.CompareVersions(got, old) >= 0 {
				t.Errorf("the read version went from %s to %s, want it back at %s", old, got, version)
			}
		})
	}
}

func TestARestoredEtcdPassesTheCheckpointBeforeAnyProbe(t *testing.T) {
	s := newScene(t, "x", "y")
	a := s.runningBeforeRestore("A")
	// Only the relist shows the low version: the feed cannot read it until that has changed.
	heartbeat := a.calls.hold(isHeartbeat)
	heartbeat.reached()
	lists := a.requests.count(isList)
	a.reconnect(view{})
	await(t, "the relist", func() bool { return a.requests.count(isList) > lists })
	a.show(view{prefix: "2"})

	heartbeat.open()
	s.expect("x Resync@-100", "y Resync@-100")
}

func TestALaggingBrokerKeepsTheCheckpoint(t *testing.T) {
	s := newScene(t, "x", "y")
	s.running("A", forMaps)
	b := s.running("B", forMaps)
	b.events.hold(isWatch)
	probes := b.requests.count(isProbe)
	version := s.edit("x")
	s.expect("x Update@0")

	await(t, "B to ask for the cluster's version", func() bool { return b.requests.count(isProbe) > probes })
	// This waits for whatever B makes of the answer.
	b.stop()
	b.calls.never("dropped checkpoints", isForget)
	s.checkpointIs(s.sourceOf(configMaps), version)
	s.expect()
}
