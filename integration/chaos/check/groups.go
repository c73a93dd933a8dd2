package check

import (
	"slices"
	"strings"
	"time"

	"github.com/reconq/reconq/integration/internal/rig/history"
)

// tokenLead is how far a token can be ahead of the time of its grant: a microsecond for each lease of a batch.
const tokenLead = time.Millisecond

// checkGroupsInFlight counts each group's runs whenever one starts. The store should have counted all
// the others when it granted the newest lease. So each run too many needs an older one that has an excuse.
func (h *History) checkGroupsInFlight(v *Verdict) {
	open := map[string]history.Runs{}
	for _, r := range h.Runs {
		open[r.Group] = append(open[r.Group].Where(func(o history.Run) bool { return !o.Ended() || o.End.After(r.Start) }), r)
		runs := open[r.Group].InLeaseOrder()
		excess := len(runs) - h.Groups.MaxInFlight
		if excess == 0 && r.Group != "" {
			v.AtMaxInFlight++
		}
		if excess <= 0 {
			continue
		}
		newest, lost, frozen := runs[len(runs)-1], 0, 0
		for _, older := range runs[:len(runs)-1].Where(history.Run.Ended) {
			if h.lostBetween(older, newest, older.End) {
				lost++
			} else if h.mayHaveLapsed(older, newest) && h.frozenThrough(older, newest, older.End) {
				frozen++
			}
		}
		switch {
		case lost >= excess:
			v.Excused[InFlightDataLoss]++
		case lost+frozen >= excess:
			v.Excused[InFlightFrozen]++
		default:
			var list strings.Builder
			for _, run := range runs {
				list.WriteString("\n\t" + run.String())
			}
			v.add(GroupInFlight, "%q had %d runs at %s:%s", r.Group, len(runs), stamp(r.Start), &list)
		}
	}
}

// checkGroupRates plays each group's leases through a token bucket, at the times of their grants.
// A lease that never became a run is missing, so this bucket is never emptier than the store's.
func (h *History) checkGroupRates(v *Verdict) {
	// A bucket was last full at since, and is full again at paid.
	type bucket struct{ since, paid time.Time }
	buckets := map[string]bucket{}
	for _, r := range h.Runs.InLeaseOrder() {
		b, now := buckets[r.Group], granted(r)
		if !b.paid.After(now) {
			b = bucket{now, now}
		}
		b.paid = b.paid.Add(h.Groups.Every)
		// left is what remains in the bucket, as the time that it takes to earn.
		left := time.Duration(h.Groups.Burst)*h.Groups.Every - b.paid.Sub(now)
		switch {
		case left >= -tokenLead:
			if left < h.Groups.Every && r.Group != "" {
				v.AtRateLimit++
			}
		case slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.Kind.LosesWrites() && f.End.After(b.since) && f.Begin.Before(now) }):
			v.Excused[RateDataLoss]++
			b = bucket{now, now}
		default:
			v.add(GroupRate, "%q was granted a lease %v too early: %v", r.Group, -left, r)
			b = bucket{now, now}
		}
		buckets[r.Group] = b
	}
}
