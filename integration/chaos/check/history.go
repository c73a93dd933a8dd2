// Package check judges the recorded history of a chaos run. It reads no clock and
// does no I/O.
package check

import (
	"slices"
	"time"

	"github.com/reconq/reconq/integration/chaos/schedule"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

// History is what happened to one queue in one run. Its times are all from one machine's clock.
type History struct {
	Queue string
	// Stateless says that the workers map the changes, and report what they read.
	Stateless bool
	LeaseTTL  time.Duration
	// Groups is zero if the queue has none.
	Groups GroupLimits
	// Changes were made one at a time, in this order.
	Changes []Change
	// Runs are in the order of their start. A kill ends its worker's runs with an error.
	Runs      history.Runs
	Faults    []Fault
	Gaps      []Gap
	Sightings []Sighting
	// Unmapped are the times at which a broker said that it would resync because no worker
	// had mapped a change, or declared a watch.
	Unmapped []time.Time
	// LossReports are the times at which a broker said that the store had lost a part of the queue.
	LossReports []time.Time
	// RefusedPages counts the brokers' requests for a page of a list that were throttled.
	RefusedPages int
	// Quiets are in order, and the last one ends the run.
	Quiets []Quiet
	// Crashes describe the processes that ended unasked.
	Crashes []string
}

// GroupLimits are the limits of each of a queue's groups.
type GroupLimits struct {
	MaxInFlight int
	// A group may start Burst runs at once, and earns another each time that Every has passed.
	Every time.Duration
	Burst int
}

// Op is what a change did.
type Op string

// The ops. EditReferenced changes an object of the watched kind, and the others one of the `for` kind.
const (
	Create         Op = "create"
	Edit           Op = "edit"
	Delete         Op = "delete"
	EditReferenced Op = "edit-referenced"
)

// Change is one write that the API server made.
type Change struct {
	Op     Op
	Object string
	// Keys are those that the change owes a run.
	Keys []string
	// Refers is the object of the watched kind that it made Object refer to, if any.
	Refers string `json:",omitempty"`
	// Content differs for each change, and is empty once Object is deleted.
	Content string `json:",omitempty"`
	// Sent is the start of the first attempt that may have made it.
	Sent time.Time
	// Version is its resourceVersion, or 0 if the API server did not say, as for a delete.
	Version uint64
}

// Fault is a planned fault as it happened.
type Fault struct {
	schedule.Fault
	// Begin and End enclose it. A freeze begins once its signals are sent. A failover
	// begins when the primary is killed, and ends when the replica has taken over.
	Begin, End time.Time
	Loss
}

// Loss is what a fault of Redis took from one queue.
type Loss struct {
	// Keys are those that the primary held as it was flushed or failed over, and
	// Checkpoint is the `for` kind's at that instant.
	Keys       []string `json:",omitempty"`
	Checkpoint uint64   `json:",omitempty"`
	// Kept is the checkpoint of the replica that took over, and Relisted the first that
	// was seen after a flush.
	Kept, Relisted uint64 `json:",omitempty"`
	// Index is the sorted set that was deleted.
	Index string `json:",omitempty"`
}

// Sighting is a delete of a `for` object that a watch sent to a broker. No name is used
// for two objects.
type Sighting struct {
	Broker  int
	Object  string
	Version uint64
	// At is when it entered the broker's link to the API server.
	At time.Time
}

// Gap is a broker's report that it could not watch the `for` kind from one version,
// and listed it at another.
type Gap struct {
	At       time.Time
	From, To uint64
}

// Quiet is a point at which writes had stopped, every fault but throttling was
// healed, and the system had either settled or used up the time that it is given.
type Quiet struct {
	At time.Time
	// Waited is how long after the last write that was.
	Waited time.Duration
	// Stored is what the store still held.
	Stored []string
	// Unwell are the brokers and workers that were not back at work.
	Unwell []string
}

// roundStart returns the time of the last quiet point before t, or else zero.
func (h *History) roundStart(t time.Time) (start time.Time) {
	for _, q := range h.Quiets {
		if q.At.Before(t) {
			start = q.At
		}
	}
	return start
}

// faultsOfRound returns the faults of the round that ends at a quiet point, in the order of their start.
func (h *History) faultsOfRound(quiet time.Time) []Fault {
	start := h.roundStart(quiet)
	faults := slices.DeleteFunc(slices.Clone(h.Faults), func(f Fault) bool { return f.Begin.Before(start) || f.Begin.After(quiet) })
	slices.SortFunc(faults, func(a, b Fault) int { return a.Begin.Compare(b.Begin) })
	return faults
}

// faultInRound reports whether a matching fault began in t's round, and before t.
func (h *History) faultInRound(t time.Time, matches func(schedule.Kind) bool) bool {
	start := h.roundStart(t)
	for _, f := range h.Faults {
		if matches(f.Kind) && f.Begin.After(start) && f.Begin.Before(t) {
			return true
		}
	}
	return false
}
