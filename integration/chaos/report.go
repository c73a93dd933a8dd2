package main

import (
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/chaos/schedule"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

const violationsShown = 5

// report prints a line for each seed as it ends, and then the totals.
type report struct {
	out      io.Writer
	duration time.Duration

	mu                      sync.Mutex
	seeds, failed, quiets   int
	events, faults, refused int
	longestSettle           time.Duration
	ops                     map[check.Op]int
	kinds                   map[schedule.Kind]int
	queues                  map[string]*totals
}

// totals are those of one queue.
type totals struct {
	check.Verdict
	runs, failedRuns, deletedIndexes int
}

func newReport(out io.Writer, duration time.Duration) *report {
	return &report{out: out, duration: duration, ops: map[check.Op]int{}, kinds: map[schedule.Kind]int{}, queues: map[string]*totals{}}
}

func (r *report) add(res result) {
	r.mu.Lock()
	defer r.mu.Unlock()
	// The queues have the same changes, faults and quiet points.
	h := &check.History{}
	if len(res.queues) > 0 {
		h = res.queues[0].history
	}
	r.seeds++
	r.events, r.faults, r.quiets, r.refused = r.events+len(h.Changes), r.faults+len(h.Faults), r.quiets+len(h.Quiets), r.refused+h.RefusedPages
	for _, q := range h.Quiets {
		r.longestSettle = max(r.longestSettle, q.Waited)
	}
	for _, c := range h.Changes {
		r.ops[c.Op]++
	}
	for _, f := range h.Faults {
		r.kinds[f.Kind]++
	}

	status := "ok"
	if res.failed() {
		status = "FAILED"
	}
	fmt.Fprintf(r.out, "seed %d: %s in %v: %d events, %d faults\n", res.seed, status, res.took.Round(time.Second), len(h.Changes), len(h.Faults))
	for _, q := range res.queues {
		r.addQueue(q.history, q.verdict)
	}
	if !res.failed() {
		return
	}
	r.failed++
	if res.err != nil {
		fmt.Fprintf(r.out, "  the run was not completed: %v\n", res.err)
	}
	fmt.Fprintf(r.out, "  history and logs: %s\n  run it again: make chaos SEED=%d DURATION=%v\n", res.dir, res.seed, r.duration)
}

func (r *report) addQueue(h *check.History, v check.Verdict) {
	t := r.queues[h.Queue]
	if t == nil {
		t = &totals{Verdict: check.Verdict{Excused: map[check.Excuse]int{}}}
		r.queues[h.Queue] = t
	}
	t.runs, t.failedRuns = t.runs+len(h.Runs), t.failedRuns+len(h.Runs.Where(func(run history.Run) bool { return run.Error != "" }))
	t.Owed, t.Unaided, t.Held, t.Bounded, t.Final = t.Owed+v.Owed, t.Unaided+v.Unaided, t.Held+v.Held, t.Bounded+v.Bounded, t.Final+v.Final
	t.AtMaxInFlight, t.AtRateLimit = t.AtMaxInFlight+v.AtMaxInFlight, t.AtRateLimit+v.AtRateLimit
	for _, f := range h.Faults {
		if f.Index != "" {
			t.deletedIndexes++
		}
	}
	t.Violations = append(t.Violations, v.Violations...)
	excused := 0
	for excuse, n := range v.Excused {
		t.Excused[excuse] += n
		excused += n
	}
	fmt.Fprintf(r.out, "  queue %s: %d runs, %d excused, %d violations\n", h.Queue, len(h.Runs), excused, len(v.Violations))
	fmt.Fprint(r.out, lines(v.Violations[:min(len(v.Violations), violationsShown)]))
}

// finish prints the totals, and returns an error if a seed failed.
func (r *report) finish() error {
	row := func(n int, label string) { fmt.Fprintf(r.out, "%8d  %s\n", n, label) }
	fmt.Fprintln(r.out)
	row(r.seeds, fmt.Sprintf("seeds of %v", r.duration))
	row(r.events, "events")
	for _, op := range []check.Op{check.Create, check.Edit, check.Delete, check.EditReferenced} {
		row(r.ops[op], "  "+string(op))
	}
	row(r.faults, "faults")
	for _, kind := range schedule.Kinds() {
		row(r.kinds[kind], "  "+string(kind))
	}
	row(r.refused, "pages of lists refused")
	row(int(r.longestSettle.Milliseconds()), "ms to settle, at the longest")
	for _, name := range slices.Sorted(maps.Keys(r.queues)) {
		t := r.queues[name]
		fmt.Fprintf(r.out, "\nqueue %s\n", name)
		row(t.runs, "runs")
		row(t.failedRuns, "  failed, cancelled or killed")
		if t.AtMaxInFlight+t.AtRateLimit > 0 {
			row(t.AtMaxInFlight, "  that brought a group to its maxInFlight")
			row(t.AtRateLimit, "  that brought a group to its rateLimit")
		}
		row(t.deletedIndexes, "indexes deleted")
		row(t.Owed, fmt.Sprintf("last changes, checked at %d quiet points", r.quiets))
		row(t.Unaided, "  run without a resync's help")
		row(t.Held, "  deletes that a broker saw, run in spite of a gap")
		if t.Final > 0 {
			row(t.Final, "last runs that read the final state")
		}
		row(t.Bounded, "delivered events, checked for repeats")
		for _, excuse := range check.Excuses {
			row(t.Excused[excuse], "excused: "+string(excuse))
		}
		row(len(t.Violations), "violations")
	}
	if r.failed > 0 {
		return fmt.Errorf("%d of %d seeds failed", r.failed, r.seeds)
	}
	return nil
}

func describe(seed uint64, rounds []schedule.Round) string {
	var text strings.Builder
	for i, round := range rounds {
		fmt.Fprintf(&text, "seed %d, round %d, %v\n%s", seed, i+1, round.Length, lines(round.Faults))
	}
	return text.String()
}

func lines[T fmt.Stringer](items []T) string {
	var text strings.Builder
	for _, item := range items {
		fmt.Fprintf(&text, "  %v\n", item)
	}
	return text.String()
}
