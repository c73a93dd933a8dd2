package clusterqueues

import (
	"fmt"
	"os"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconq/reconq/integration/internal/rig"
)

// countVersions returns a check of how many new resourceVersions a resource has had since
// the last check. The check first lets the brokers go round a few times, by waiting for them
// to answer edits of another resource, and fails unless the count is from least to most.
func (s *scene) countVersions(name string) (check func(what string, least, most int)) {
	s.t.Helper()
	list, err := s.api.List(rig.Context(s.t), metav1.ListOptions{})
	rig.Must(s.t, err)
	w, err := s.api.Watch(s.t.Context(), metav1.ListOptions{ResourceVersion: list.GetResourceVersion()})
	rig.Must(s.t, err)
	s.t.Cleanup(w.Stop)
	return func(what string, least, most int) {
		s.t.Helper()
		for round := range 3 {
			s.apply("marker", limit(round+1))
			s.waitActive("marker")
		}
		s.remove("marker")
		versions := 0
		for event := range w.ResultChan() {
			switch object, ok := event.Object.(*unstructured.Unstructured); {
			case !ok:
				s.t.Fatalf("the watch failed: %v", event.Object)
			case object.GetName() == name:
				// Only a slow machine gets to say that a queue is starting.
				if !strings.Contains(fmt.Sprint(object.Object["status"]), "reason:Starting") {
					versions++
				}
			case event.Type == "DELETED":
				if versions < least || versions > most {
					s.t.Errorf("%s gave %d resourceVersions, want %d to %d", what, versions, least, most)
				}
				return
			}
		}
		s.t.Fatal("the watch ended")
	}
}

func TestBrokersWriteStatusOnlyWhenItChanges(t *testing.T) {
	s := newScene(t)
	a, b := s.start(noFiles), s.start(noFiles)
	check := s.countVersions("q")
	s.apply("q", limit(1))
	s.waitActive("q")
	s.apply("q", limit(2))
	s.waitActive("q")
	for _, broker := range []*rig.Broker{a, b} {
		broker.Stop()
		broker.Start()
	}
	s.flushRedis()
	s.waitLimit("q", 2, a, b)
	check("two edits, each with its status, two restarts and a loss of data", 4, 4)
}

func TestBrokersWithDifferentRightsAgreeOnStatus(t *testing.T) {
	s := newScene(t)
	s.apply("q", "for: "+s.Objects(rig.Widget).Source())
	s.startVia(s.leastUser())
	contains(t, s.waitStatus("q", "True/Valid", "False/Forbidden"), "widgets")

	check := s.countVersions("q")
	s.start(noFiles)
	contains(t, s.waitStatus("q", "True/Valid", "True/PartlyActive"), "widgets")
	check("a broker that has the right", 1, 1)
}

func TestAFileOnOneBrokerWinsUntilItIsRemoved(t *testing.T) {
	s := newScene(t)
	s.apply("q", limit(1))
	without := s.start(noFiles)
	s.waitActive("q")

	check := s.countVersions("q")
	with := s.start(rig.Manifest("q", limit(9)))
	s.waitStatus("q", "False/OverriddenByFile", "False/OverriddenByFile")
	s.apply("q", limit(2))
	s.waitStatus("q", "False/OverriddenByFile", "False/OverriddenByFile")
	check("a file, and an edit with its status", 3, 3)
	s.waitLimit("q", 9, with, without)

	rig.Must(t, os.WriteFile(with.ConfigPath, []byte(noFiles), 0o600))
	s.waitActive("q")
	s.waitLimit("q", 2, with, without)
}

func TestBrokersWithDifferentStoresGiveUpOnStatus(t *testing.T) {
	s := newScene(t)
	s.apply("q", limit(1))
	s.start(noFiles)
	s.waitActive("q")
	check := s.countVersions("q")
	other := s.start(rig.Manifest("q", limit(9)), "--redis-prefix", s.Prefix+"-other")
	s.waitLog(other, "do all brokers of this cluster share one store?")
	check("a quarrel", 5, 6)
}

func TestALaggingBrokerDoesNotUndoALaterSpec(t *testing.T) {
	s := newScene(t)
	s.apply("q", limit(1))
	s.apply("q", limit(2))
	lagging, link := s.startVia(s.Cluster.Config)
	current := s.start(noFiles)
	s.waitLimit("q", 2, lagging, current)
	link.Cut()

	s.apply("q", limit(3))
	s.waitLimit("q", 3, lagging, current)

	// The new resource has a lower generation than the one that the lagging broker has.
	s.remove("q")
	s.waitStopped("q", current)
	s.apply("q", limit(4))
	s.waitActive("q")
	s.waitLimit("q", 4, lagging, current)

	// Both have that spec now, so either can put it back.
	s.flushRedis()
	s.waitLimit("q", 4, lagging, current)
	link.Heal()
	current.Stop()
	s.apply("q", limit(5))
	s.waitActive("q")
	s.waitLimit("q", 5, lagging)
}
