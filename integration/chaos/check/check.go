package check

import (
	"fmt"
	"slices"
	"strings"
	"time"
)

// Rule is something that must hold.
type Rule string

// The rules.
const (
	// ChangeRuns is that at each quiet point, every key's last change has been
	// followed by a run that started later and succeeded.
	ChangeRuns Rule = "lost change"
	// ReadsFinalState is that at each quiet point, every key's last run on a stateless worker
	// has read the objects as they are then.
	ReadsFinalState Rule = "stale read"
	// OneHolder is that no two runs of a key overlap.
	OneHolder Rule = "overlap"
	// TokensGrow is that no token is used twice, and that later runs have higher ones.
	TokensGrow Rule = "token order"
	// GroupInFlight is that no group has more runs at once than its maxInFlight.
	GroupInFlight Rule = "group over its maxInFlight"
	// GroupRate is that no group is granted leases faster than its rateLimit.
	GroupRate Rule = "group over its rateLimit"
	// LossHasCause is that no broker reports a loss before one of the queue's Redis keys was deleted.
	LossHasCause Rule = "false report of a loss"
	// StoreEmpties is that the store holds no key and no group at a quiet point.
	StoreEmpties Rule = "store not empty"
	// ResyncHasCause is that only a gap resyncs the queue. Any other resync would hide lost changes.
	ResyncHasCause Rule = "needless resync"
	// EventsCountOnce is that a change is one event for a key, however many brokers see it.
	EventsCountOnce Rule = "repeated event"
	// ProvesSomething is that a history has a change whose run no resync could explain.
	ProvesSomething Rule = "nothing checked"
	// Recovers is that no process crashes, and that all are at work at a quiet point.
	Recovers Rule = "no recovery"
)

// Excuse is a documented limit that lets a breach of a rule pass.
type Excuse string

// The excuses.
const (
	DeleteUnseen      Excuse = "delete that no broker saw"
	DeleteBrokerEnded Excuse = "delete whose brokers ended before they could store it"
	DeleteDataLoss    Excuse = "delete in a write that Redis lost"
	OverlapFrozen     Excuse = "overlap with a frozen worker"
	OverlapDataLoss   Excuse = "overlap after data loss"
	LateStartFrozen   Excuse = "late start by a frozen worker"
	LateStartDataLoss Excuse = "late start after data loss"
	InFlightFrozen    Excuse = "run over a group's maxInFlight with a frozen worker"
	InFlightDataLoss  Excuse = "run over a group's maxInFlight after data loss"
	RateDataLoss      Excuse = "run over a group's rateLimit after data loss"
	RepeatDataLoss    Excuse = "held change that was stored again after data loss"
	RepeatHiddenKind  Excuse = "held delete that was stored again after its kind was hidden"
	ResyncUnmapped    Excuse = "resync for a change that no worker could map"
	RepeatRemapped    Excuse = "key with events that a second mapper repeated"
)

// Excuses lists every excuse.
var Excuses = []Excuse{
	DeleteUnseen, DeleteBrokerEnded, DeleteDataLoss, OverlapFrozen, OverlapDataLoss, LateStartFrozen, LateStartDataLoss,
	InFlightFrozen, InFlightDataLoss, RateDataLoss, RepeatDataLoss, RepeatHiddenKind, ResyncUnmapped, RepeatRemapped,
}

// Violation is one breach of a rule.
type Violation struct {
	Rule   Rule
	Detail string
}

func (v Violation) String() string { return fmt.Sprintf("%s: %s", v.Rule, v.Detail) }

// Verdict is what Check found.
type Verdict struct {
	Violations []Violation
	Excused    map[Excuse]int
	// Owed counts the last changes that were checked, and Unaided those whose run
	// came before any resync could have stood in for a lost event.
	Owed, Unaided int
	// Held counts the deletes that a broker saw, and that ran although they lay in a gap.
	Held int
	// Bounded counts the events that were held against the changes behind them.
	Bounded int
	// Final counts the last runs that read the final state.
	Final int
	// AtMaxInFlight and AtRateLimit count the runs that brought a group to that limit. They leave out the
	// group "", which is where a broker puts the keys whose group it cannot find.
	AtMaxInFlight, AtRateLimit int
}

func (v *Verdict) add(rule Rule, format string, args ...any) {
	v.Violations = append(v.Violations, Violation{rule, fmt.Sprintf(format, args...)})
}

// Check applies every rule to a history.
func Check(h *History) Verdict {
	v := Verdict{Excused: map[Excuse]int{}}
	if len(h.Quiets) == 0 || len(h.Changes) > 0 && h.Changes[len(h.Changes)-1].Sent.After(h.Quiets[len(h.Quiets)-1].At) {
		v.add(Recovers, "the history does not end at a quiet point")
	}
	for _, q := range h.Quiets {
		h.checkChanges(&v, q.At)
		h.checkReads(&v, q.At)
		h.checkEvents(&v, q.At)
		if len(q.Stored) > 0 {
			v.add(StoreEmpties, "at %s it held %s", stamp(q.At), strings.Join(q.Stored, ", "))
		}
		if len(q.Unwell) > 0 {
			v.add(Recovers, "at %s: %s", stamp(q.At), strings.Join(q.Unwell, "; "))
		}
	}
	for _, crash := range h.Crashes {
		v.add(Recovers, "%s", crash)
	}
	h.checkResyncs(&v)
	h.checkOverlap(&v)
	h.checkTokens(&v)
	if h.Groups != (GroupLimits{}) {
		h.checkGroupsInFlight(&v)
		h.checkGroupRates(&v)
	}
	h.checkLossReports(&v)
	if v.Unaided == 0 && len(v.Violations) == 0 {
		v.add(ProvesSomething, "%d changes were owed a run, and none had it without a resync", v.Owed)
	}
	return v
}

// checkLossReports reports the first false one. A broker that starts repeats the report of an earlier loss.
func (h *History) checkLossReports(v *Verdict) {
	for _, at := range h.LossReports {
		// A log has its times in whole milliseconds.
		if !slices.ContainsFunc(h.Faults, func(f Fault) bool { return f.Index != "" && f.Begin.Before(at.Add(time.Millisecond)) }) {
			v.add(LossHasCause, "a broker reported one at %s, and no index had been deleted", stamp(at))
			return
		}
	}
}

// Settled reports whether a quiet point at the given time would find no run owed.
func Settled(h *History, at time.Time) bool {
	v := Verdict{Excused: map[Excuse]int{}}
	h.checkChanges(&v, at)
	h.checkReads(&v, at)
	return len(v.Violations) == 0
}

func stamp(t time.Time) string { return t.Format(time.StampMilli) }
