package history

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	stored "github.com/reconq/reconq/broker/internal/history/reconqhistory"
	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// A pattern is detected from the latest patternRuns runs, and needs at least fewestRuns.
	patternRuns, fewestRuns = 10, 3
	// It takes this many own writes to make a loop. A controller may well need a few to finish its work.
	fewestOwnWrites = 6
	// It takes this many changes that undo the other writer's to make a loop.
	fewestOverwrites = 4
	// watchLag is how long after a run its last write may be seen.
	watchLag = 25 * time.Millisecond
	// A loop has stopped once its key has not run for this long, and for three of its periods.
	quietAfterLoop = time.Minute
	// Writes that are further apart than this are no loop. They may be a person's.
	longestLoopPeriod = 10 * time.Minute
)

// sample has a key's latest runs whose starts were recorded, the oldest first.
type sample []*stored.Entry

func (k key) sample() sample {
	s := slices.DeleteFunc(slices.Clone(k.Entries), func(e *stored.Entry) bool { return e.GetRun().GetReason() == pb.RunReason_RUN_REASON_UNSPECIFIED })
	return s[max(0, len(s)-patternRuns):]
}

// where returns the runs that pass a test.
func (s sample) where(test func(*pb.Run) bool) sample {
	return slices.DeleteFunc(slices.Clone(s), func(e *stored.Entry) bool { return !test(e.GetRun()) })
}

func (s sample) last() *pb.Run { return s[len(s)-1].GetRun() }

// pattern says what the runs have in common. loopsUntil is zero unless that is a loop.
func (s sample) pattern() (pattern pb.RunPattern, message string, loopsUntil queue.Time) {
	if len(s) < fewestRuns {
		return pb.RunPattern_RUN_PATTERN_UNSPECIFIED, "", 0
	}
	if undone := s.overwrites(); len(undone) >= fewestOverwrites && undone.period() <= longestLoopPeriod {
		c := undone.last().GetCause()
		a, b := min(c.GetWriter(), c.GetOverwrittenWriter()), max(c.GetWriter(), c.GetOverwrittenWriter())
		return pb.RunPattern_RUN_PATTERN_TWO_WRITERS, fmt.Sprintf("Two writers undo each other: %q and %q keep changing %s.", a, b, changed(c)), undone.loopsUntil()
	}
	if own := s.where((*pb.Run).GetOwnWrite); len(own) >= fewestOwnWrites && 4*len(own) >= 3*len(s) && own.period() <= longestLoopPeriod {
		c := own.last().GetCause()
		return pb.RunPattern_RUN_PATTERN_OWN_WRITES, fmt.Sprintf("Its own writes wake it: each run changes %s%s.", changed(c), own.writers(", as ")), own.loopsUntil()
	}
	if s.eachRunEndsWithAChange() {
		message := fmt.Sprintf("Its own writes probably wake it: during each run, %s is changed%s.", changed(s.last().GetCause()), s.writers(" by "))
		return pb.RunPattern_RUN_PATTERN_LIKELY_OWN_WRITES, message, s.loopsUntil()
	}
	pattern, message = s.calmPattern()
	return pattern, message, 0
}

func (s sample) calmPattern() (pb.RunPattern, string) {
	retries := s.where(func(r *pb.Run) bool { return r.GetReason() == pb.RunReason_RUN_REASON_RETRY })
	requeues := s.where(func(r *pb.Run) bool { return r.GetReason() == pb.RunReason_RUN_REASON_REQUEUE })
	resyncs := s.where(func(r *pb.Run) bool { return r.GetCause().GetEvent() == queue.ByResync.String() })
	events := s.where(func(r *pb.Run) bool { return r.GetReason() == pb.RunReason_RUN_REASON_EVENT })
	every := roughly(s.period())
	switch {
	case 2*len(retries) > len(s):
		return pb.RunPattern_RUN_PATTERN_FAILING, "It fails, and is retried."
	case 2*len(requeues) > len(s):
		return pb.RunPattern_RUN_PATTERN_TIMER, fmt.Sprintf("It requeues itself, about every %v.", every)
	case 2*len(resyncs) > len(s):
		return pb.RunPattern_RUN_PATTERN_TIMER, fmt.Sprintf("It is resynced, about every %v.", every)
	case len(events) == 0:
		return pb.RunPattern_RUN_PATTERN_FAILING, "It fails at times, and requeues itself at others."
	case events.last().GetCause().GetObject() == "":
		return pb.RunPattern_RUN_PATTERN_BUSY, fmt.Sprintf("Events wake it. The latest came by %s.", events.last().GetCause().GetEvent())
	}
	writers := cmp.Or(events.writers("They were made by "), "Their writer is unknown")
	return pb.RunPattern_RUN_PATTERN_BUSY, fmt.Sprintf("Changes wake it. The latest was to %s. %s.", changed(events.last().GetCause()), writers)
}

// overwrites returns the runs whose causes took fields from one writer to another, for the pair that did so last.
// One writer can take a field several times only if the other keeps taking it back.
func (s sample) overwrites() sample {
	all := s.where(func(r *pb.Run) bool {
		return r.GetCause().GetWriter() != "" && r.GetCause().GetOverwrittenWriter() != ""
	})
	if len(all) == 0 {
		return nil
	}
	latest := all.last().GetCause()
	pair := []string{latest.GetWriter(), latest.GetOverwrittenWriter()}
	return all.where(func(r *pb.Run) bool {
		c := r.GetCause()
		return c.GetObject() == latest.GetObject() && slices.Contains(pair, c.GetWriter()) && slices.Contains(pair, c.GetOverwrittenWriter())
	})
}

// eachRunEndsWithAChange reports whether exactly one similar change arrived during, or just after, each
// run. That suggests a loop even if the worker does not report its writes. Another writer's changes would
// not keep in step with the runs: some would come between two runs, or several during one.
func (s sample) eachRunEndsWithAChange() bool {
	if len(s) <= fewestOwnWrites {
		return false
	}
	latest := s.last()
	for i, e := range s[1:] {
		before, run := s[i].GetRun(), e.GetRun()
		c, ran := run.GetCause(), before.GetDuration().AsDuration()
		came := run.GetStartTime().AsTime().Add(-run.GetWait().AsDuration()).Sub(before.GetStartTime().AsTime())
		alike := c.GetEvent() == queue.ByUpdate.String() && c.GetObject() == latest.GetCause().GetObject() &&
			(c.GetWriter() == "" || latest.GetCause().GetWriter() == "" || c.GetWriter() == latest.GetCause().GetWriter())
		if !alike || len(s[i].GetWrites()) > 0 || run.GetEventCount() != 1 || came > ran+min(ran, watchLag) {
			return false
		}
	}
	return true
}

func (s sample) period() time.Duration {
	return s.last().GetStartTime().AsTime().Sub(s[0].GetRun().GetStartTime().AsTime()) / time.Duration(len(s)-1)
}

// roughly keeps about two digits of a period.
func roughly(d time.Duration) time.Duration {
	for _, unit := range []time.Duration{time.Minute, time.Second, 100 * time.Millisecond, 10 * time.Millisecond} {
		if d >= 10*unit {
			return d.Round(unit)
		}
	}
	return d.Round(time.Millisecond)
}

// loopsUntil returns when the loop counts as stopped if it has no more runs. Call it on the loop's runs
// only, so that unrelated later runs do not extend it.
func (s sample) loopsUntil() queue.Time {
	return queue.TimeOf(s.last().GetStartTime().AsTime()).Add(max(quietAfterLoop, 3*s.period()))
}

// writers names the causes' known writers after a prefix, or is empty.
func (s sample) writers(prefix string) string {
	var names []string
	for _, e := range s {
		if writer := e.GetRun().GetCause().GetWriter(); writer != "" {
			names = append(names, fmt.Sprintf("%q", writer))
		}
	}
	if slices.Sort(names); len(names) == 0 {
		return ""
	}
	names = slices.Compact(names)
	if last := len(names) - 1; last > 0 {
		return prefix + strings.Join(names[:last], ", ") + " and " + names[last]
	}
	return prefix + names[0]
}

// changed names the fields and the object of a cause.
func changed(c *pb.Cause) string {
	object := cmp.Or(c.GetObject(), "an object")
	if c.GetWatch() != "" && c.GetWatch() != "for" {
		object += " (" + c.GetWatch() + ")"
	}
	if len(c.GetChangedPaths()) == 0 {
		return object
	}
	return strings.Join(c.GetChangedPaths(), ", ") + " of " + object
}
