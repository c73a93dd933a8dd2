package check

import (
	"maps"
	"math"
	"slices"
	"time"

	"github.com/reconq/reconq/integration/chaos/schedule"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

// checkChanges judges the round that ends at a quiet point. Later runs do not count,
// so a later resync hides nothing.
func (h *History) checkChanges(v *Verdict, quiet time.Time) {
	start := h.roundStart(quiet)
	last := map[string]int{}
	for i, c := range h.Changes {
		if c.Sent.After(start) && c.Sent.Before(quiet) {
			for _, key := range c.Keys {
				last[key] = i
			}
		}
	}
	served := map[string]history.Run{}
	for _, r := range h.Runs {
		i, changed := last[r.Key]
		if _, done := served[r.Key]; !done && changed && r.Start.After(h.Changes[i].Sent) && r.Ended() && !r.End.After(quiet) && r.Error == "" {
			served[r.Key] = r
		}
	}
	for _, key := range slices.Sorted(maps.Keys(last)) {
		v.Owed++
		if r, ok := served[key]; ok {
			if !fromResync(r) {
				v.Unaided++
			}
		} else if excuse := h.excuseDelete(last[key], key, quiet); excuse != "" {
			v.Excused[excuse]++
		} else {
			c := h.Changes[last[key]]
			v.add(ChangeRuns, "%q had no successful run between the %s of %s at %s (version %d) and the quiet point at %s",
				key, c.Op, c.Object, stamp(c.Sent), c.Version, stamp(quiet))
		}
	}
}

// excuseDelete says why change i may go without a run. Only a delete may: a resync
// finds every object that still exists.
func (h *History) excuseDelete(i int, key string, quiet time.Time) Excuse {
	if h.Changes[i].Op != Delete {
		return ""
	}
	inRound := func(t time.Time) bool { return t.After(h.roundStart(quiet)) && t.Before(quiet) }
	for _, f := range h.Faults {
		if f.Kind != schedule.FlushRedis || !inRound(f.Begin) {
			continue
		}
		stored := slices.Contains(f.Flushed, key) && h.Changes[i].Sent.Before(f.End)
		if stored || h.mayLieBetween(i, f.Checkpoint, f.Relisted) {
			return DeleteInFlush
		}
	}
	for _, g := range h.Gaps {
		// A broker's word is not enough: a fault must have taken the history.
		if inRound(g.At) && h.faultInRound(g.At, schedule.Kind.LosesHistory) && h.mayLieBetween(i, g.From, g.To) && !h.cachedAcross(i, g, quiet) {
			return DeleteInGap
		}
	}
	return ""
}

// cachedAcross reports whether some broker must have had the object of delete i in its
// cache as a gap began, and have lived to compare that cache with a list.
func (h *History) cachedAcross(i int, g Gap, quiet time.Time) bool {
	created := slices.IndexFunc(h.Changes, func(c Change) bool { return c.Op == Create && c.Object == h.Changes[i].Object })
	if created < 0 || h.mayBeAbove(created, g.From) {
		return false
	}
	born, start := h.Changes[created].Sent, h.roundStart(quiet)
	restarted, lagging, troubled := false, false, map[int]bool{}
	for _, f := range h.Faults {
		if f.Begin.Before(start) || f.Begin.After(quiet) {
			continue
		}
		switch part := f.Kind.Part(); {
		case f.Kind.LosesWrites():
			// The delete may have left every cache before Redis lost it.
			return false
		case f.Kind.LosesHistory():
			lagging = lagging || f.Begin.Sub(born) < 2*reaction
		case part == schedule.Redis:
			lagging = true
		case part == schedule.Broker || part == schedule.APILink || part == schedule.RedisLink:
			restarted = restarted || f.Kind.EndsBroker() && f.End.After(born)
			for _, n := range f.Targets {
				troubled[n] = true
			}
		}
	}
	// The broker that applied the create had the object. Any other may have lagged.
	return !restarted || !lagging && len(troubled) < schedule.Brokers
}

func (h *History) mayBeAbove(i int, version uint64) bool {
	if own := h.Changes[i].Version; own != 0 {
		return own > version
	}
	return h.mayLieBetween(i, version, math.MaxUint64)
}

// mayLieBetween reports whether change i can have a version above from, and at most
// to. Its own is not known, but is between those of its neighbours.
func (h *History) mayLieBetween(i int, from, to uint64) bool {
	least, most := uint64(0), uint64(math.MaxUint64)
	for j := i - 1; j >= 0; j-- {
		if version := h.Changes[j].Version; version != 0 {
			least = version + uint64(i-j)
			break
		}
	}
	for j := i + 1; j < len(h.Changes); j++ {
		if version := h.Changes[j].Version; version != 0 {
			most = version - uint64(j-i)
			break
		}
	}
	return most > from && least <= to
}

func fromResync(r history.Run) bool { return r.Cause.Event == "Resync" || r.Cause.Event == "List" }

// checkResyncs reports the first needless resync of each round.
func (h *History) checkResyncs(v *Verdict) {
	reported := map[int64]bool{}
	for _, r := range h.Runs {
		round := h.roundStart(r.Start)
		// What comes before the first quiet point is the first list.
		if fromResync(r) && !round.IsZero() && !reported[round.UnixNano()] && !h.faultInRound(r.Start, schedule.Kind.MayResync) {
			reported[round.UnixNano()] = true
			v.add(ResyncHasCause, "no fault of this round leaves a gap, yet: %v", r)
		}
	}
}
