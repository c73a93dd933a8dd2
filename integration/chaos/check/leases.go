package check

import (
	"slices"
	"time"

	"github.com/reconq/reconq/integration/chaos/schedule"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

const (
	// reaction is how long a worker on a busy machine may take to act on what it knows.
	reaction = time.Second
	// stopping is how long its threads may go on after SIGSTOP. A delivery that is made
	// later sits in its socket, and has no excuse for starting past its lease.
	stopping = 100 * time.Millisecond
	// rejoining is how long a worker may take to find a broker that is well again: its
	// longest backoff, or its wait for one that is silent.
	rejoining = time.Second
)

func (h *History) checkOverlap(v *Verdict) {
	open := map[string]history.Runs{}
	for _, r := range h.Runs {
		open[r.Key] = open[r.Key].Where(func(o history.Run) bool { return !o.Ended() || o.End.After(r.Start) })
		for _, o := range open[r.Key] {
			// The run with the older lease is the one that should have stopped.
			older, newer := o, r
			if older.Token > newer.Token {
				older, newer = newer, older
			}
			switch {
			case older.Ended() && h.lostBetween(older, newer, older.End):
				v.Excused[OverlapDataLoss]++
			case older.Ended() && h.frozenThrough(older, newer, older.End):
				v.Excused[OverlapFrozen]++
			default:
				v.add(OneHolder, "\n\t%v\n\t%v", o, r)
			}
		}
		open[r.Key] = append(open[r.Key], r)
	}
}

// checkTokens compares each run with the earlier ones of its key, and with those of
// any key that started more than a lease before it: no delivery may wait that long.
func (h *History) checkTokens(v *Verdict) {
	used, highest := map[uint64]history.Run{}, map[string]history.Run{}
	var longAgo history.Run
	next := 0
	for _, r := range h.Runs {
		for ; r.Start.Sub(h.Runs[next].Start) > h.LeaseTTL+reaction; next++ {
			if h.Runs[next].Token > longAgo.Token {
				longAgo = h.Runs[next]
			}
		}
		above := highest[r.Key]
		if r.Token > above.Token {
			highest[r.Key], above = r, longAgo
		}
		twin, twice := used[r.Token]
		used[r.Token] = r
		switch {
		case twice:
			v.add(TokensGrow, "two runs have one token:\n\t%v\n\t%v", twin, r)
		case r.Token > above.Token:
		case above.Key == r.Key && h.lostBetween(r, above, r.Start):
			v.Excused[LateStartDataLoss]++
		case h.frozenThrough(r, above, r.Start):
			v.Excused[LateStartFrozen]++
		default:
			v.add(TokensGrow, "the later run has the lower token:\n\t%v\n\t%v", above, r)
		}
	}
}

// granted returns when a run's lease was granted: a token is the store's clock in microseconds.
func granted(r history.Run) time.Time { return time.UnixMicro(int64(r.Token)) }

// mayHaveLapsed reports whether older's lease, if it was never renewed, was over when newer's was granted.
func (h *History) mayHaveLapsed(older, newer history.Run) bool {
	return granted(newer).Sub(granted(older)) >= h.LeaseTTL || h.lostBetween(older, newer, granted(older))
}

// frozenThrough reports whether older's worker was frozen while it held its lease,
// lost that lease to time, and acted at the given time, as soon as it was thawed.
func (h *History) frozenThrough(older, newer history.Run, acted time.Time) bool {
	if older.Key == newer.Key && !h.mayHaveLapsed(older, newer) {
		return false
	}
	return slices.ContainsFunc(h.Faults, func(f Fault) bool {
		return f.Kind == schedule.FreezeWorker && f.strikes(older.Worker) &&
			granted(older).Before(f.Begin.Add(stopping)) && f.Begin.Before(newer.Start) &&
			acted.After(f.Begin) && acted.Before(f.End.Add(reaction))
	})
}

// lostBetween reports whether Redis lost writes between the two leases, and older's
// worker acted at the given time: within the term that it had been promised, and no
// later than a renewal must have told it of the loss.
func (h *History) lostBetween(older, newer history.Run, acted time.Time) bool {
	return slices.ContainsFunc(h.Faults, func(f Fault) bool {
		lost := f.Kind == schedule.FailOverRedis || f.Kind == schedule.FlushRedis && slices.Contains(f.Keys, older.Key)
		return lost && granted(older).Before(f.End) && granted(newer).After(f.Begin) &&
			acted.Before(f.Begin.Add(h.LeaseTTL+reaction)) && acted.Before(h.toldBy(older, f))
	})
}

// toldBy returns when a run must have ended because its renewal was refused after a loss.
func (h *History) toldBy(r history.Run, loss Fault) time.Time {
	renewal := h.LeaseTTL/4 + reaction
	by := loss.End.Add(renewal)
	if loss.Kind == schedule.FailOverRedis {
		// Brokers without a primary end their streams.
		by = by.Add(rejoining)
	}
	if first := r.Start.Add(renewal); first.After(by) {
		by = first
	}
	for _, f := range slices.SortedFunc(slices.Values(h.Faults), func(a, b Fault) int { return a.Begin.Compare(b.Begin) }) {
		// The broker has to recover, and then the worker to find it.
		healed := f.End.Add(reaction + rejoining + renewal)
		if !f.Begin.Equal(loss.Begin) && f.hinders(r.Worker) && f.Begin.Before(by) && healed.After(by) {
			by = healed
		}
	}
	return by
}

// hinders reports whether a fault can keep a worker's renewals from the store.
func (f Fault) hinders(worker string) bool {
	switch f.Kind.Part() {
	case schedule.Worker, schedule.WorkerLink:
		return f.strikes(worker)
	case schedule.Broker, schedule.RedisLink, schedule.Redis:
		return true
	default:
		// A broker that lacks a kind may send its workers to another.
		return f.Kind == schedule.HideKind
	}
}

func (f Fault) strikes(worker string) bool {
	return slices.ContainsFunc(f.Targets, func(n int) bool { return schedule.WorkerName(n) == worker })
}
