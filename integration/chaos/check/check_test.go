package check

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/chaos/schedule"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

// story builds a history, with times in seconds. A lease lasts 4s, and the quiet
// points are at 0, 100 and 200.
type story struct{ History }

func at(seconds float64) time.Time {
	return time.Unix(1e9, 0).Add(time.Duration(seconds * float64(time.Second)))
}

func (s *story) change(op Op, key string, sent float64, version uint64) {
	s.Changes = append(s.Changes, Change{Op: op, Object: key, Keys: []string{key}, Sent: at(sent), Version: version})
}

// run adds a successful run whose lease was granted as it started.
func (s *story) run(key string, worker int, start, end float64) *history.Run {
	s.Runs = append(s.Runs, history.Run{
		Delivery: client.Delivery{Key: key, Token: token(start)},
		Worker:   schedule.WorkerName(worker), Start: at(start), End: at(end),
	})
	return &s.Runs[len(s.Runs)-1]
}

func token(granted float64) uint64 { return uint64(at(granted).UnixMicro()) }

func (s *story) fault(kind schedule.Kind, begin, end float64, targets ...int) *Fault {
	s.Faults = append(s.Faults, Fault{Fault: schedule.Fault{Kind: kind, Targets: targets}, Begin: at(begin), End: at(end)})
	return &s.Faults[len(s.Faults)-1]
}

func (s *story) flush(when float64, checkpoint, relisted uint64, keys ...string) {
	f := s.fault(schedule.FlushRedis, when, when+0.01)
	f.Checkpoint, f.Relisted, f.Keys = checkpoint, relisted, keys
}

func (s *story) deleteIndex(when float64, index string) {
	s.fault(schedule.DeleteIndex, when, when+0.01).Index = index
}

func (s *story) gap(when float64, from, to uint64) { s.Gaps = append(s.Gaps, Gap{at(when), from, to}) }

// unserved adds a change of "a" at 11s and version 51 that gets no run.
func (s *story) unserved(op Op) {
	s.change(Edit, "b", 10, 50)
	s.change(op, "a", 11, 0)
	s.change(Edit, "b", 12, 52)
	s.run("b", 0, 13, 14)
}

// deleteInGap adds an unserved delete, in a gap from version 45, of an object that was
// created at the given time and version.
func (s *story) deleteInGap(created float64, version uint64) {
	s.change(Create, "a", created, version)
	s.unserved(Delete)
	s.fault(schedule.RestartAPIServer, 8, 9)
	s.gap(20, 45, 60)
}

// saw has brokers see the delete of "a", at version 51.
func (s *story) saw(when float64, brokers ...int) {
	for _, n := range brokers {
		s.Sightings = append(s.Sightings, Sighting{Broker: n, Object: "a", Version: 51, At: at(when)})
	}
}

// held adds an unserved delete that the given brokers saw at 11.1s, and a gap over it.
func (s *story) held(brokers ...int) {
	s.unserved(Delete)
	s.saw(11.1, brokers...)
	s.fault(schedule.CompactEtcd, 15, 15)
	s.gap(20, 45, 60)
}

// hiddenAfter adds a change of "a", two brokers that then lack its kind, and a run with some events.
func (s *story) hiddenAfter(op Op, events int) {
	s.change(op, "a", 1, 0)
	s.fault(schedule.HideKind, 2, 5, 0, 1)
	s.run("a", 0, 6, 7).Events = events
}

// heldForMappers adds a stateless queue's delete that broker 0 holds, while a worker is down until 25s.
func (s *story) heldForMappers(worker int) {
	s.Stateless = true
	s.held(0)
	s.fault(schedule.KillWorker, 10, 25, worker)
}

// failOver adds a failover that takes the checkpoint back to kept.
func (s *story) failOver(when float64, kept, checkpoint uint64, keys ...string) {
	f := s.fault(schedule.FailOverRedis, when, when+1)
	f.Kept, f.Checkpoint, f.Keys = kept, checkpoint, keys
}

// overlap adds a run of "a" from 10s to end, and another worker's from 15s to 16s.
func (s *story) overlap(end float64) {
	s.run("a", 0, 10, end)
	s.run("a", 1, 15, 16)
}

// late adds a run of "a" at 15s, and then one whose lease is from 10s.
func (s *story) late(start float64) {
	s.run("a", 1, 15, 15.1)
	s.run("a", 0, start, start+0.1).Token = token(10)
}

// referring adds a stateless queue's changes: "a" is written with content 2 and refers to "c", which
// is then written with content 3.
func (s *story) referring() {
	s.Stateless = true
	s.Changes = append(s.Changes,
		Change{Op: Create, Object: "a", Keys: []string{"a"}, Refers: "c", Content: "2", Sent: at(2)},
		Change{Op: EditReferenced, Object: "c", Keys: []string{"a"}, Content: "3", Sent: at(3)})
}

// repeating gives each of three keys of a stateless queue one change, and the first n two events.
func (s *story) repeating(n int) {
	s.Stateless = true
	for i, key := range []string{"a", "b", "c"} {
		s.change(Delete, key, 1, 1)
		if r := s.run(key, 0, float64(2+i), 9); i < n {
			r.Events = 2
		}
	}
}

// unmapped adds a broker's word of a change that was not mapped, and a resync at 30s.
func (s *story) unmapped(when float64) {
	s.Stateless, s.Unmapped = true, []time.Time{at(when)}
	s.run("a", 0, 30, 31).Cause.Event = "Resync"
}

// inGroup adds a run of a key of its own. A group may have 2 runs at once, and start 3 at once and then one a second.
func (s *story) inGroup(group string, worker int, start, end float64) *history.Run {
	s.Groups = GroupLimits{MaxInFlight: 2, Every: time.Second, Burst: 3}
	r := s.run(fmt.Sprint("key-", len(s.Runs)), worker, start, end)
	r.Group = group
	return r
}

// third adds three runs of a group that meet at 15s. The first, of "a" on worker 0, lasts from start to end.
func (s *story) third(start, end float64) {
	s.inGroup("g", 0, start, end).Key = "a"
	s.inGroup("g", 1, 14.5, 16)
	s.inGroup("g", 2, 15, 16)
}

// starts adds short runs of a group.
func (s *story) starts(group string, times ...float64) {
	for _, start := range times {
		s.inGroup(group, 0, start, start+0.01)
	}
}

type contents = map[string]string

func TestCheck(t *testing.T) {
	tests := []struct {
		name   string
		tell   func(*story)
		broken Rule
		excuse Excuse
	}{
		{"one run serves several changes", func(s *story) {
			s.change(Create, "a", 1, 1)
			s.change(Edit, "a", 2, 2)
			s.run("a", 0, 3, 4)
			s.run("a", 1, 4, 5)
		}, "", ""},
		{"no run", func(s *story) { s.unserved(Edit) }, ChangeRuns, ""},
		{"no run of one referrer", func(s *story) {
			s.Changes = []Change{{Op: EditReferenced, Keys: []string{"a", "b"}, Sent: at(1)}}
			s.run("a", 0, 2, 3)
		}, ChangeRuns, ""},
		{"the run started before the change", func(s *story) { s.change(Edit, "a", 2, 1); s.run("a", 0, 1, 3) }, ChangeRuns, ""},
		{"the run failed and was not retried", func(s *story) { s.change(Edit, "a", 1, 1); s.run("a", 0, 2, 3).Error = "no" }, ChangeRuns, ""},
		{"the run never ended", func(s *story) { s.change(Edit, "a", 1, 1); s.run("a", 0, 2, 3).End = time.Time{} }, ChangeRuns, ""},
		{"only the next round's resync ran it", func(s *story) {
			s.change(Edit, "a", 1, 1)
			s.flush(110, 1, 1)
			s.run("a", 0, 111, 112).Cause.Event = "Resync"
		}, ChangeRuns, ""},

		{"a delete with no run", func(s *story) { s.unserved(Delete) }, ChangeRuns, ""},
		{"a delete whose key was flushed", func(s *story) { s.unserved(Delete); s.flush(20, 60, 70, "a") }, "", DeleteDataLoss},
		{"a delete between a flush and the next list", func(s *story) { s.unserved(Delete); s.flush(10.5, 50, 51) }, "", DeleteUnseen},
		{"a delete that was gone before a flush", func(s *story) { s.unserved(Delete); s.flush(20, 51, 70, "b") }, ChangeRuns, ""},
		{"a delete after the list that followed a flush", func(s *story) { s.unserved(Delete); s.flush(5, 40, 50, "a") }, ChangeRuns, ""},
		{"a delete flushed in a later round", func(s *story) { s.unserved(Delete); s.flush(120, 40, 70, "a") }, ChangeRuns, ""},
		{"an edit whose key was flushed", func(s *story) { s.unserved(Edit); s.flush(20, 40, 70, "a") }, ChangeRuns, ""},
		{"a delete during a failover", func(s *story) { s.unserved(Delete); s.fault(schedule.FailOverRedis, 10, 12) }, ChangeRuns, ""},
		{"a delete in a gap", func(s *story) { s.unserved(Delete); s.fault(schedule.CompactEtcd, 15, 15); s.gap(20, 50, 51) }, "", DeleteUnseen},
		{"a delete before a gap", func(s *story) { s.unserved(Delete); s.fault(schedule.CompactEtcd, 15, 15); s.gap(20, 51, 60) }, ChangeRuns, ""},
		{"a delete after a gap", func(s *story) { s.unserved(Delete); s.fault(schedule.CompactEtcd, 5, 5); s.gap(9, 40, 50) }, ChangeRuns, ""},
		{"a delete in a gap that no fault made", func(s *story) { s.unserved(Delete); s.fault(schedule.KillAllBrokers, 5, 15); s.gap(20, 40, 60) }, ChangeRuns, ""},
		{"a delete of what was cached", func(s *story) { s.deleteInGap(7, 45) }, ChangeRuns, ""},
		{"a create and a delete in one gap", func(s *story) { s.deleteInGap(9, 46) }, "", DeleteUnseen},
		{"a delete that outlived every cache", func(s *story) { s.deleteInGap(1, 40); s.fault(schedule.KillAllBrokers, 7, 15, 0, 1, 2) }, "", DeleteUnseen},
		{"a delete that one cache outlived", func(s *story) { s.deleteInGap(1, 40); s.fault(schedule.KillBroker, 7, 15, 0, 1) }, ChangeRuns, ""},
		{"a delete of what the survivor may not have seen", func(s *story) { s.deleteInGap(7, 45); s.fault(schedule.KillBroker, 7, 15, 0, 1) }, "", DeleteUnseen},
		{"a delete that a failover put into a gap", func(s *story) { s.deleteInGap(1, 40); s.fault(schedule.FailOverRedis, 12, 13) }, "", DeleteUnseen},
		{"an edit in a gap", func(s *story) { s.unserved(Edit); s.fault(schedule.CompactEtcd, 15, 15); s.gap(20, 40, 60) }, ChangeRuns, ""},
		{"a delete that a cache without the kind missed", func(s *story) { s.deleteInGap(7, 45); s.fault(schedule.HideKind, 7, 15, 0, 1) }, "", DeleteUnseen},

		{"a held delete", func(s *story) { s.held(0) }, ChangeRuns, ""},
		{"a held delete that ran", func(s *story) { s.held(0); s.run("a", 0, 21, 22) }, "", ""},
		{"a held delete of a broker without Redis", func(s *story) { s.held(0); s.fault(schedule.CutRedisLink, 10, 21, 0) }, ChangeRuns, ""},
		{"a held delete of a frozen broker", func(s *story) { s.held(0); s.fault(schedule.FreezeBroker, 10, 21, 0) }, ChangeRuns, ""},
		{"a held delete of a broker that loses the kind", func(s *story) { s.held(0); s.fault(schedule.HideKind, 11.2, 21, 0) }, ChangeRuns, ""},
		{"its broker is killed at once", func(s *story) { s.held(0); s.fault(schedule.KillBroker, 11.2, 19, 0) }, "", DeleteBrokerEnded},
		{"another broker is killed", func(s *story) { s.held(0); s.fault(schedule.KillBroker, 11.2, 19, 1) }, ChangeRuns, ""},
		{"one of its two brokers is killed", func(s *story) { s.held(0, 1); s.fault(schedule.KillBroker, 11.2, 19, 0) }, ChangeRuns, ""},
		{"both of its brokers are stopped", func(s *story) { s.held(0, 1); s.fault(schedule.StopBroker, 11.2, 19, 0, 1) }, "", DeleteBrokerEnded},
		{"its broker was killed before it saw it", func(s *story) { s.held(0); s.fault(schedule.KillBroker, 9, 11, 0) }, ChangeRuns, ""},
		{"a slow link leads to a killed broker", func(s *story) {
			s.held(0)
			s.fault(schedule.KillBroker, 10.5, 11, 0)
			s.fault(schedule.DelayAPILink, 9, 15, 0).Delay = time.Second
		}, "", DeleteBrokerEnded},
		{"its broker is killed with time to spare", func(s *story) { s.held(0); s.fault(schedule.KillBroker, 14, 19, 0) }, ChangeRuns, ""},
		{"its broker is killed while it lacks Redis", func(s *story) {
			s.held(0)
			s.fault(schedule.KillBroker, 18, 19, 0)
			s.fault(schedule.CutRedisLink, 10, 21, 0)
		}, "", DeleteBrokerEnded},
		{"its broker is killed while another lacks Redis", func(s *story) {
			s.held(0)
			s.fault(schedule.KillBroker, 18, 19, 0)
			s.fault(schedule.CutRedisLink, 10, 21, 1)
		}, ChangeRuns, ""},
		{"its broker is killed long after Redis is back", func(s *story) {
			s.held(0)
			s.fault(schedule.RestartRedis, 10, 21)
			s.fault(schedule.KillBroker, 26, 27, 0)
		}, ChangeRuns, ""},
		{"its broker is killed, and the history is still there", func(s *story) {
			s.unserved(Delete)
			s.saw(11.1, 0)
			s.fault(schedule.KillBroker, 11.2, 19, 0)
		}, ChangeRuns, ""},
		{"it was sent into a black hole", func(s *story) { s.held(0); s.fault(schedule.BlackHoleAPILink, 10, 16, 0) }, "", DeleteUnseen},
		{"it was sent beside a black hole", func(s *story) { s.held(0); s.fault(schedule.BlackHoleAPILink, 10, 16, 1) }, ChangeRuns, ""},
		{"it was sent before the link was cut", func(s *story) { s.held(0); s.fault(schedule.CutAPILink, 12, 16, 0) }, ChangeRuns, ""},
		{"a flush took its write", func(s *story) { s.unserved(Delete); s.saw(11.1, 0); s.flush(12, 51, 60, "a") }, "", DeleteDataLoss},
		{"a flush took only an earlier write of its key", func(s *story) { s.unserved(Delete); s.saw(11.1, 0); s.flush(12, 50, 60, "a") }, ChangeRuns, ""},
		{"it was seen between a flush and the next list", func(s *story) { s.unserved(Delete); s.saw(11.1, 0); s.flush(10.5, 50, 51) }, ChangeRuns, ""},
		{"a failover took its write", func(s *story) { s.held(0); s.failOver(12, 45, 52, "a") }, "", DeleteDataLoss},
		{"a failover came before it was stored", func(s *story) { s.held(0); s.failOver(12, 45, 50, "a") }, ChangeRuns, ""},
		{"a failover kept its write", func(s *story) { s.held(0); s.failOver(12, 51, 52, "a") }, ChangeRuns, ""},
		{"a failover took other keys", func(s *story) { s.held(0); s.failOver(12, 45, 52, "b") }, ChangeRuns, ""},
		{"a failover took what was stored after the gap", func(s *story) { s.held(0); s.failOver(22, 60, 70, "a") }, "", DeleteDataLoss},
		{"a failover took its write, and the history is still there", func(s *story) {
			s.unserved(Delete)
			s.saw(11.1, 0)
			s.failOver(12, 45, 52, "a")
		}, ChangeRuns, ""},

		{"an overlap", func(s *story) { s.overlap(17) }, OneHolder, ""},
		{"an overlap with a run that never ended", func(s *story) { s.overlap(17); s.Runs[1].End = time.Time{} }, OneHolder, ""},
		{"an overlap with a frozen worker", func(s *story) { s.overlap(17.1); s.fault(schedule.FreezeWorker, 10.5, 17, 0) }, "", OverlapFrozen},
		{"an overlap while another worker is frozen", func(s *story) { s.overlap(17.1); s.fault(schedule.FreezeWorker, 10.5, 17, 1) }, OneHolder, ""},
		{"an overlap while a broker is frozen", func(s *story) { s.overlap(17.1); s.fault(schedule.FreezeBroker, 10.5, 17, 0) }, OneHolder, ""},
		{"an overlap that began before the freeze", func(s *story) { s.overlap(17.1); s.fault(schedule.FreezeWorker, 15.5, 17, 0) }, OneHolder, ""},
		{"a run that goes on after the thaw", func(s *story) { s.overlap(19); s.fault(schedule.FreezeWorker, 10.5, 17, 0) }, OneHolder, ""},
		{"a frozen worker's lease was taken early", func(s *story) {
			s.run("a", 0, 12, 17.1)
			s.run("a", 1, 15, 16)
			s.fault(schedule.FreezeWorker, 12.5, 17, 0)
		}, OneHolder, ""},
		{"an overlap after a flush", func(s *story) { s.overlap(15.9); s.flush(14, 1, 1, "a") }, "", OverlapDataLoss},
		{"an overlap past the next renewal", func(s *story) { s.overlap(17); s.flush(14, 1, 1, "a") }, OneHolder, ""},
		{"an overlap while renewals are cut off", func(s *story) { s.overlap(18); s.flush(14, 1, 1, "a"); s.fault(schedule.CutWorkerLink, 13, 17, 0) }, "", OverlapDataLoss},
		{"an overlap while another's are", func(s *story) { s.overlap(18); s.flush(14, 1, 1, "a"); s.fault(schedule.CutWorkerLink, 13, 17, 1) }, OneHolder, ""},
		{"an overlap until a later fault", func(s *story) { s.overlap(18); s.flush(14, 1, 1, "a"); s.fault(schedule.FreezeBroker, 17, 18, 0) }, OneHolder, ""},
		{"an overlap long after a failover", func(s *story) { s.overlap(17.5); s.fault(schedule.FailOverRedis, 13, 14) }, OneHolder, ""},
		{"an overlap after a failover", func(s *story) { s.overlap(16.5); s.fault(schedule.FailOverRedis, 13, 14) }, "", OverlapDataLoss},
		{"an overlap after a restart that lost nothing", func(s *story) { s.overlap(17); s.fault(schedule.RestartRedis, 13, 14) }, OneHolder, ""},
		{"an overlap that outlasts the lost lease", func(s *story) { s.overlap(20); s.flush(14, 1, 1, "a"); s.fault(schedule.CutWorkerLink, 13, 20, 0) }, OneHolder, ""},
		{"an overlap of two leases from before a flush", func(s *story) { s.overlap(17); s.flush(15.5, 1, 1, "a") }, OneHolder, ""},
		{"an overlap of two leases from after a failover", func(s *story) {
			s.fault(schedule.FailOverRedis, 9, 9.5)
			s.run("a", 0, 10, 12)
			s.run("a", 1, 11, 12)
		}, OneHolder, ""},

		{"a key's token falls", func(s *story) { s.late(16) }, TokensGrow, ""},
		{"a token is used twice", func(s *story) { s.run("a", 0, 1, 2); s.run("b", 1, 1, 2) }, TokensGrow, ""},
		{"the queue's token falls", func(s *story) { s.run("a", 0, 10, 11); s.run("b", 1, 20, 21).Token = token(5) }, TokensGrow, ""},
		{"two keys start out of turn", func(s *story) { s.run("a", 0, 10, 11); s.run("b", 1, 11, 12).Token = token(9) }, "", ""},
		{"a start as a worker thaws", func(s *story) { s.late(17.1); s.fault(schedule.FreezeWorker, 10, 17, 0) }, "", LateStartFrozen},
		{"an expired delivery from a frozen worker's socket", func(s *story) { s.late(17.1); s.fault(schedule.FreezeWorker, 9.5, 17, 0) }, TokensGrow, ""},
		{"a start long after the thaw", func(s *story) { s.late(19); s.fault(schedule.FreezeWorker, 10, 17, 0) }, TokensGrow, ""},
		{"a slow delivery of a flushed lease", func(s *story) { s.late(16); s.flush(14, 1, 1, "a") }, "", LateStartDataLoss},

		{"a group at its maxInFlight", func(s *story) { s.third(10, 15) }, "", ""},
		{"a third run in a group", func(s *story) { s.third(10, 17) }, GroupInFlight, ""},
		{"a third run in another group", func(s *story) { s.third(10, 17); s.Runs[1].Group = "" }, "", ""},
		{"a third run beside one that never ended", func(s *story) { s.third(10, 17); s.Runs[1].End = time.Time{} }, GroupInFlight, ""},
		{"a third run beside a frozen one", func(s *story) { s.third(10, 17.1); s.fault(schedule.FreezeWorker, 10.5, 17, 0) }, "", InFlightFrozen},
		{"a third run beside a frozen one that has its lease", func(s *story) { s.third(12, 17.1); s.fault(schedule.FreezeWorker, 12.5, 17, 0) }, GroupInFlight, ""},
		{"a third run while another worker is frozen", func(s *story) { s.third(10, 17.1); s.fault(schedule.FreezeWorker, 10.5, 17, 3) }, GroupInFlight, ""},
		{"a third run after a flush", func(s *story) { s.third(10, 15.9); s.flush(14, 1, 1, "a") }, "", InFlightDataLoss},
		{"a third run after a failover", func(s *story) { s.third(10, 16.5); s.fault(schedule.FailOverRedis, 13, 14) }, "", InFlightDataLoss},
		{"a third run long after a failover", func(s *story) { s.third(10, 17.5); s.fault(schedule.FailOverRedis, 13, 14) }, GroupInFlight, ""},
		{"a third run after a restart that lost nothing", func(s *story) { s.third(10, 15.9); s.fault(schedule.RestartRedis, 13, 14) }, GroupInFlight, ""},
		{"a third run after the index of leases was deleted", func(s *story) { s.third(10, 15.9); s.deleteIndex(14, "leased") }, GroupInFlight, ""},
		{"two runs too many, and one lost lease", func(s *story) {
			s.third(10, 15.9)
			s.inGroup("g", 3, 15.6, 16)
			s.flush(14, 1, 1, "a")
		}, GroupInFlight, InFlightDataLoss},

		{"a group at its rateLimit", func(s *story) { s.starts("g", 10, 10.1, 10.2, 11, 12, 13) }, "", ""},
		{"a burst that is too large", func(s *story) { s.starts("g", 10, 10.1, 10.2, 10.9) }, GroupRate, ""},
		{"a burst in each of two groups", func(s *story) { s.starts("g", 10, 10.1, 10.2); s.starts("h", 10.3, 10.4, 10.5) }, "", ""},
		{"a rate that is a little too high", func(s *story) { s.starts("g", 10, 10.1, 10.2, 11, 12, 12.99) }, GroupRate, ""},
		{"a slow link bunches the starts", func(s *story) { s.starts("g", 10, 10.1, 10.2, 10.3); s.Runs[1].Token = token(9) }, "", ""},
		{"a second burst after a flush", func(s *story) { s.starts("g", 10, 10.1, 10.2, 10.4, 10.5, 10.6); s.flush(10.3, 1, 1) }, "", RateDataLoss},
		{"a burst that is too large after a flush", func(s *story) { s.flush(9, 1, 1); s.starts("g", 10, 10.1, 10.2, 10.3) }, GroupRate, ""},
		{"a second burst after a restart", func(s *story) { s.starts("g", 10, 10.1, 10.2, 10.5); s.fault(schedule.RestartRedis, 10.3, 10.4) }, GroupRate, ""},

		{"a loss is reported after an index was deleted", func(s *story) { s.deleteIndex(10, "ready"); s.LossReports = []time.Time{at(11), at(150)} }, "", ""},
		{"a loss is reported before that", func(s *story) { s.deleteIndex(10, "ready"); s.LossReports = []time.Time{at(9)} }, LossHasCause, ""},
		{"a loss is reported after a failover", func(s *story) { s.failOver(10, 1, 1); s.LossReports = []time.Time{at(12)} }, LossHasCause, ""},

		{"an event counts twice", func(s *story) { s.change(Edit, "a", 1, 1); s.run("a", 0, 2, 3).Events = 2 }, EventsCountOnce, ""},
		{"an event runs twice", func(s *story) {
			s.change(Edit, "a", 1, 1)
			s.run("a", 0, 2, 3).Events = 1
			s.run("a", 0, 4, 5).Events = 1
		}, EventsCountOnce, ""},
		{"a failover replays an event", func(s *story) {
			s.change(Edit, "a", 1, 1)
			s.run("a", 0, 2, 3).Events = 2
			s.fault(schedule.FailOverRedis, 1, 2)
		}, "", ""},
		{"an index is ahead of an event", func(s *story) {
			s.Changes = append(s.Changes, Change{Op: EditReferenced, Object: "c", Sent: at(1)}, Change{Op: Edit, Object: "a", Keys: []string{"a"}, Refers: "c", Sent: at(2)})
			s.run("a", 0, 3, 4).Events = 2
		}, "", ""},
		{"two brokers hold a delete as they lose its kind", func(s *story) { s.hiddenAfter(Delete, 3) }, "", RepeatHiddenKind},
		{"they store it more than once each", func(s *story) { s.hiddenAfter(Delete, 4) }, EventsCountOnce, ""},
		{"they repeat an edit", func(s *story) { s.hiddenAfter(Edit, 3) }, EventsCountOnce, ""},
		{"a mapper repeats the events of a few keys", func(s *story) { s.repeating(1) }, "", RepeatRemapped},
		{"a rule repeats the events of a few keys", func(s *story) { s.repeating(1); s.Stateless = false }, EventsCountOnce, ""},
		{"mappers repeat the events of most keys", func(s *story) { s.repeating(2) }, EventsCountOnce, ""},

		{"the last run read the final state", func(s *story) {
			s.referring()
			s.run("a", 0, 3.1, 4).Read = contents{"a": "2", "c": "1"}
			s.run("a", 0, 5, 6).Read = contents{"a": "2", "c": "3"}
		}, "", ""},
		{"it read an old object", func(s *story) { s.referring(); s.run("a", 0, 5, 6).Read = contents{"a": "1", "c": "3"} }, ReadsFinalState, ""},
		{"it read an old reference", func(s *story) { s.referring(); s.run("a", 0, 5, 6).Read = contents{"a": "2", "c": "1"} }, ReadsFinalState, ""},
		{"it found no object", func(s *story) { s.referring(); s.run("a", 0, 5, 6) }, ReadsFinalState, ""},
		{"it found a deleted object", func(s *story) {
			s.referring()
			s.change(Delete, "a", 4, 0)
			s.run("a", 0, 5, 6).Read = contents{"a": "2", "c": "3"}
		}, ReadsFinalState, ""},
		{"it came before a delete that Redis lost", func(s *story) {
			s.referring()
			s.change(Delete, "a", 4, 0)
			s.run("a", 0, 4.01, 6).Read = contents{"a": "2", "c": "3"}
			s.flush(5, 60, 70, "a")
		}, "", DeleteDataLoss},
		{"a later round's run went back in time", func(s *story) {
			s.referring()
			s.run("a", 0, 5, 6).Read = contents{"a": "2", "c": "3"}
			s.run("a", 0, 105, 106).Read = contents{"a": "2", "c": "1"}
		}, ReadsFinalState, ""},

		{"a held change after a failover", func(s *story) {
			s.fault(schedule.FailOverRedis, 9, 10)
			s.run("a", 0, 11, 12).Cause.Event = "List"
		}, "", RepeatDataLoss},
		{"a resync after a failover", func(s *story) {
			s.fault(schedule.FailOverRedis, 9, 10)
			s.run("a", 0, 11, 12).Cause.Event = "Resync"
		}, ResyncHasCause, ""},
		{"a resync for a frozen mapper", func(s *story) { s.unmapped(12); s.fault(schedule.FreezeWorker, 9, 13, 0) }, "", ResyncUnmapped},
		{"a change is set aside with no fault", func(s *story) { s.unmapped(12) }, ResyncHasCause, ""},
		{"a change is set aside long after a fault", func(s *story) { s.unmapped(25); s.fault(schedule.FreezeWorker, 9, 13, 0) }, ResyncHasCause, ""},
		{"a change is set aside after the resync", func(s *story) { s.unmapped(40); s.fault(schedule.FreezeWorker, 9, 41, 0) }, ResyncHasCause, ""},
		{"a held delete's broker is killed while it lacks mappers", func(s *story) {
			s.heldForMappers(0)
			s.fault(schedule.KillBroker, 29, 30, 0)
		}, "", DeleteBrokerEnded},
		{"it is killed while it lacks other workers", func(s *story) {
			s.heldForMappers(schedule.Controllers)
			s.fault(schedule.KillBroker, 29, 30, 0)
		}, ChangeRuns, ""},
		{"it outlives the lack of mappers", func(s *story) { s.heldForMappers(0); s.fault(schedule.KillBroker, 12, 30, 1) }, ChangeRuns, ""},

		{"nothing was owed", func(s *story) { s.Changes = nil }, ProvesSomething, ""},
		{"only a list ran anything", func(s *story) { s.Runs[0].Cause.Event = "List" }, ProvesSomething, ""},

		{"a key is left in the store", func(s *story) { s.Quiets[2].Stored = []string{"a"} }, StoreEmpties, ""},
		{"a broker stays unwell", func(s *story) { s.Quiets[1].Unwell = []string{"broker-0"} }, Recovers, ""},
		{"a crash", func(s *story) { s.Crashes = []string{"broker-0"} }, Recovers, ""},
		{"no quiet point", func(s *story) { s.Quiets = nil }, Recovers, ""},
		{"a change after the last quiet point", func(s *story) { s.change(Edit, "a", 201, 1) }, Recovers, ""},
		{"a resync after a flush", func(s *story) { s.flush(10, 1, 1); s.run("a", 0, 11, 12).Cause.Event = "Resync" }, "", ""},
		{"a resync after a failover", func(s *story) { s.fault(schedule.FailOverRedis, 9, 10); s.run("a", 0, 11, 12).Cause.Event = "Resync" }, ResyncHasCause, ""},
		{"a resync after a broker lacked the kind", func(s *story) { s.fault(schedule.HideKind, 9, 10, 0); s.run("a", 0, 11, 12).Cause.Event = "Resync" }, ResyncHasCause, ""},
		{"a resync a round after a flush", func(s *story) { s.flush(10, 1, 1); s.run("a", 0, 111, 112).Cause.Event = "List" }, ResyncHasCause, ""},
	}
	for _, tt := range tests {
		t.Run(tt.name, func(t *testing.T) {
			s := story{History{LeaseTTL: 4 * time.Second, Quiets: []Quiet{{At: at(0)}, {At: at(100)}, {At: at(200)}}}}
			s.change(Create, "first", -3, 1)
			s.run("first", 0, -2, -1)
			tt.tell(&s)
			v := Check(&s.History)

			var got, want []Rule
			for _, violation := range v.Violations {
				got = append(got, violation.Rule)
			}
			if tt.broken != "" {
				want = []Rule{tt.broken}
			}
			if !slices.Equal(slices.Compact(got), want) {
				t.Errorf("violations are %v, want %v", v.Violations, want)
			}
			excused := map[Excuse]int{}
			if tt.excuse != "" {
				excused[tt.excuse] = 1
			}
			if !maps.Equal(v.Excused, excused) {
				t.Errorf("excused %v, want %v", v.Excused, excused)
			}
			if len(s.Quiets) > 0 {
				if got, want := Settled(&s.History, at(100)) && Settled(&s.History, at(200)), tt.broken != ChangeRuns && tt.broken != ReadsFinalState; got != want {
					t.Errorf("Settled is %t, want %t", got, want)
				}
			}
		})
	}
}
