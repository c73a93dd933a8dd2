package check

import (
	"maps"
	"slices"
	"time"

	"github.com/reconq/reconq/integration/chaos/schedule"
)

// checkEvents bounds the events that a round's runs carried, unless it is the first
// list, or a fault could have had events replayed. A retry carries none, so failures
// and lost leases need no allowance.
func (h *History) checkEvents(v *Verdict, quiet time.Time) {
	start := h.roundStart(quiet)
	if start.IsZero() || h.unmappedInRound(quiet) ||
		h.faultInRound(quiet, func(k schedule.Kind) bool { return k.LosesWrites() || k.LosesHistory() }) {
		return
	}
	carried := map[string]int{}
	for _, r := range h.Runs {
		// A run that is interrupted may hand its events back.
		if r.Start.After(start) && r.Start.Before(quiet) && r.Interrupted == "" {
			carried[r.Key] += r.Events
		}
	}
	most, held := h.mostEvents(quiet), h.mostHeldDeletes(quiet)
	var repeated []string
	for _, key := range slices.Sorted(maps.Keys(carried)) {
		if v.Bounded += carried[key]; carried[key] > most[key]+held[key] {
			repeated = append(repeated, key)
		} else if carried[key] > most[key] {
			v.Excused[RepeatHiddenKind]++
		}
	}
	// A batch is mapped again if its mapper changes, which the age of a stream is enough for.
	// That repeats the changes of a moment, and not those of a whole round.
	if h.Stateless && len(repeated) > 0 && len(repeated) <= len(carried)/3 {
		v.Excused[RepeatRemapped] += len(repeated)
		return
	}
	for _, key := range repeated {
		v.add(EventsCountOnce, "the runs of %q between %s and %s carried %d events, and at most %d changes map to it",
			key, stamp(start), stamp(quiet), carried[key], most[key])
	}
}

// mostEvents counts the changes before a time that can map to each key. A broker's index
// may be behind or ahead of an event, so a reference counts whenever it was made.
func (h *History) mostEvents(before time.Time) map[string]int {
	referrers := map[string][]string{}
	for _, c := range h.Changes {
		if c.Refers != "" {
			referrers[c.Refers] = append(referrers[c.Refers], c.Keys...)
		}
	}
	most := map[string]int{}
	for _, c := range h.Changes {
		if c.Sent.Before(before) {
			keys := slices.Concat(c.Keys, referrers[c.Object])
			slices.Sort(keys)
			for _, key := range slices.Compact(keys) {
				most[key]++
			}
		}
	}
	return most
}

// mostHeldDeletes counts, for each key, the brokers that may have lost the `for` kind in a round while they
// held the key's delete. Such a broker cannot tell later whether the store has the delete, so it stores it.
func (h *History) mostHeldDeletes(quiet time.Time) map[string]int {
	start, held := h.roundStart(quiet), map[string]int{}
	for _, f := range h.faultsOfRound(quiet) {
		for _, c := range h.Changes {
			if f.Kind == schedule.HideKind && c.Op == Delete && c.Sent.After(start) && c.Sent.Before(f.End) {
				for _, key := range c.Keys {
					held[key] += len(f.Targets)
				}
			}
		}
	}
	return held
}
