package clusterqueue

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"

	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/serving"
)

var (
	second  = queue.Origin{UID: "a", Generation: 2}
	inForce = queue.InForce{Revision: 7, Origin: second}
	active  = serving.BrokerState{Revision: 7}
)

func TestTheVerdictDoesNotDependOnTheOrderOfBrokers(t *testing.T) {
	forbidden, unmet := serving.BrokerState{Revision: 7, Reason: "Forbidden", Message: "no"}, serving.BrokerState{Revision: 7, Reason: "RequirementUnmet"}
	for want, states := range map[string][]serving.BrokerState{
		"Active":       {active, {Revision: 7, Reason: "Starting"}, {Revision: 6, Reason: "Forbidden"}},
		"PartlyActive": {active, unmet, forbidden},
		"Forbidden":    {unmet, forbidden},
		"Starting":     {{Revision: 6}, {Revision: 7, Reason: "Starting"}},
		"Unreachable":  {{Revision: 7, Reason: "Unreachable", Message: "port 1"}, {Revision: 7, Reason: "Unreachable", Message: "port 2"}},
	} {
		got := judge(resource{origin: second}, inForce, states)
		slices.Reverse(states)
		if reversed := judge(resource{origin: second}, inForce, states); got != reversed || got.ready.reason != want {
			t.Errorf("got %+v and %+v, want %s", got, reversed, want)
		}
	}
}

func TestASpecThatALaterReleaseAcceptedIsNotCalledInvalid(t *testing.T) {
	if got := judge(resource{origin: second, invalid: errors.New("unknown field")}, inForce, []serving.BrokerState{active}); got.accepted != valid {
		t.Errorf("got %+v", got)
	}
}

func TestStartingIsWrittenLateAndOnlyForANewGeneration(t *testing.T) {
	r, rec, now := resource{origin: second, version: "1"}, &record{}, time.Now()
	if _, due := rec.due(r, starting, now); due {
		t.Error("it is written at once")
	}
	if status, due := rec.due(r, starting, now.Add(patience)); !due || status.ObservedGeneration != 2 {
		t.Errorf("got %+v, %v; want a write for generation 2", status, due)
	}
	r.status, _ = judge(r, inForce, []serving.BrokerState{active}).statusOf(r)
	if _, due := rec.due(r, starting, now.Add(time.Hour)); due {
		t.Error("it replaces an answer")
	}
}

func TestAWaitForFormat2HasTheLastWordOverOlderBrokers(t *testing.T) {
	r := resource{origin: second, good: &serving.Manifest{Spec: manifest.Spec{ShareObjects: true}, Origin: second}}
	v := judge(r, queue.InForce{Origin: queue.Origin{UID: "a", Generation: 1}, Wait: 23 * time.Second}, nil)
	if v.accepted != valid || v.ready.reason != reasonOlderBrokers || !strings.Contains(v.ready.message, "shareObjects") || !strings.Contains(v.ready.message, "about 30s") {
		t.Errorf("got %+v", v)
	}
	r.version = "1"
	if _, due := (&record{origin: second, verdict: v, writes: 3 * maxRepeats}).due(r, v, time.Now()); !due {
		t.Error("three older brokers wear it out")
	}
}

func TestAWarningStaysUntilABrokerKnowsBetter(t *testing.T) {
	r := resource{origin: second}
	step := func(when, want string, states ...serving.BrokerState) {
		t.Helper()
		r.status, _ = judge(r, queue.InForce{Revision: 7, Origin: r.origin}, states).statusOf(r)
		got := ""
		if c := meta.FindStatusCondition(r.status.Conditions, "Warning"); c != nil {
			got = c.Message
		}
		if got != want {
			t.Errorf("%s the warning is %q, want %q", when, got, want)
		}
	}
	warns := serving.BrokerState{Revision: 7, Warnings: []string{"b", "a"}}
	step("from two brokers", "a\nb", warns, warns, serving.BrokerState{Revision: 6, Warnings: []string{"old"}})
	step("after a restart", "a\nb", active)
	step("after a complete check", "", active, serving.BrokerState{Revision: 7, WarningsComplete: true})
	step("again", "a\nb", warns)
	r.origin.Generation++
	step("after an edit", "", active)
}
