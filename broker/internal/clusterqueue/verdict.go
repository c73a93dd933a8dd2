package clusterqueue

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/serving"
)

// verdict is a status without its times.
type verdict struct {
	accepted, ready finding
	// warning is zero while no broker knows whether the spec has paths that give nothing.
	warning finding
	// provisional says that the brokers have yet to answer.
	provisional bool
}

type finding struct {
	holds           bool
	reason, message string
}

var (
	valid      = finding{true, "Valid", "the spec has no mistakes"}
	noWarning  = finding{reason: "NoWarning"}
	overridden = finding{false, "OverriddenByFile", "a broker has a file for a queue of this name, which wins"}
	starting   = verdict{accepted: valid, ready: finding{false, activation.Starting.Reason, activation.Starting.Message}, provisional: true}
)

// maxMessage is how many characters always fit in the 32 KiB of a condition's message.
const maxMessage = 8000

// reasonOlderBrokers says that a generation waits for format 2.
const reasonOlderBrokers = "WaitingForOlderBrokers"

// outages are the reasons whose messages differ from one try to the next.
var outages = []string{cache.ReasonUnreachable, cache.ReasonSilent, cache.ReasonUnauthorized, cache.ReasonThrottled, cache.ReasonServerError}

// judge reads only the resource and what the store holds, and names no broker. So all
// brokers reach the same verdict, and it outlasts their restarts.
func judge(r resource, inForce queue.InForce, states []serving.BrokerState) verdict {
	switch {
	case inForce.Origin == r.origin:
		// Even if this broker finds mistakes: one of a later release has found none.
		v := judgeInForce(inForce.Revision, states)
		v.warning = judgePaths(inForce.Revision, states)
		return v
	case r.invalid != nil:
		message := queue.CleanError(r.invalid.Error())
		v := verdict{accepted: finding{false, "Invalid", message}, ready: finding{false, "Invalid", message}}
		if inForce.Origin.UID == r.origin.UID {
			v.ready.message = fmt.Sprintf("generation %d stays in force: %s", inForce.Origin.Generation, message)
		}
		return v
	case serving.AnyFile(states):
		return verdict{accepted: overridden, ready: overridden}
	case inForce.Wait > 0 && r.good != nil && len(r.good.Spec.Format2Fields()) > 0:
		return verdict{accepted: valid, ready: finding{false, reasonOlderBrokers, serving.WhyWaiting(r.good.Spec, inForce.Wait)}}
	}
	return starting
}

// judgeForeign is for a queue that belongs to another cluster, whose spec and brokers say
// nothing about this resource. Without a refusal the queue is about to be taken over.
func judgeForeign(r resource, refusal activation.Status) verdict {
	if r.invalid != nil || refusal == activation.Active {
		return judge(r, queue.InForce{}, nil)
	}
	return verdict{accepted: valid, ready: finding{false, refusal.Reason, queue.CleanError(refusal.Message)}}
}

func judgeInForce(revision int64, states []serving.BrokerState) verdict {
	active := false
	var pending []finding
	for _, s := range states {
		switch {
		case s.Revision != revision || s.Reason == starting.ready.reason:
		case s.Reason == "":
			active = true
		case slices.Contains(outages, s.Reason):
			pending = append(pending, finding{false, s.Reason, "a kind cannot be listed; `reconq describe` has the last error"})
		default:
			pending = append(pending, finding{false, s.Reason, s.Message})
		}
	}
	if len(pending) == 0 {
		if active {
			return verdict{accepted: valid, ready: finding{true, "Active", "the queue is active"}}
		}
		return starting
	}
	first := slices.MinFunc(pending, func(a, b finding) int {
		return cmp.Or(cmp.Compare(a.reason, b.reason), cmp.Compare(a.message, b.message))
	})
	if active {
		first = finding{true, "PartlyActive", "the queue is pending on some brokers: " + first.message}
	}
	return verdict{accepted: valid, ready: first}
}

// judgePaths joins the warnings of the brokers that run by a revision. A broker that has yet to read the
// cluster's schemas goes by its compiled-in types, which can be wrong, so it counts only while no broker has read them.
func judgePaths(revision int64, states []serving.BrokerState) finding {
	var warnings []string
	complete := slices.ContainsFunc(states, func(s serving.BrokerState) bool { return s.Revision == revision && s.WarningsComplete })
	for _, s := range states {
		if s.Revision == revision && s.WarningsComplete == complete {
			warnings = append(warnings, s.Warnings...)
		}
	}
	slices.Sort(warnings)
	switch {
	case !complete && len(warnings) == 0:
		return finding{}
	case len(warnings) == 0:
		return noWarning
	}
	return finding{true, "PathGivesNothing", fmt.Sprintf("%.*s", maxMessage, strings.Join(slices.Compact(warnings), "\n"))}
}

// statusOf returns the status that a resource should have, and whether that is a change.
func (v verdict) statusOf(r resource) (manifest.Status, bool) {
	generation := r.origin.Generation
	status := manifest.Status{ObservedGeneration: generation, Conditions: slices.Clone(r.status.Conditions)}
	accepted := meta.SetStatusCondition(&status.Conditions, v.accepted.condition("Accepted", generation))
	ready := meta.SetStatusCondition(&status.Conditions, v.ready.condition("Ready", generation))
	var warning bool
	// Until a broker knows, as after a restart, the warning stays if it is about this generation.
	if old := meta.FindStatusCondition(status.Conditions, "Warning"); v.warning.holds {
		warning = meta.SetStatusCondition(&status.Conditions, v.warning.condition("Warning", generation))
	} else if old != nil && (v.warning == noWarning || old.ObservedGeneration != generation) {
		warning = meta.RemoveStatusCondition(&status.Conditions, "Warning")
	}
	return status, accepted || ready || warning || r.status.ObservedGeneration != generation
}

func (f finding) condition(name string, generation int64) metav1.Condition {
	c := metav1.Condition{Type: name, Status: metav1.ConditionFalse, Reason: f.reason, Message: f.message, ObservedGeneration: generation}
	if f.holds {
		c.Status = metav1.ConditionTrue
	}
	return c
}
