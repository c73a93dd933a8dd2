package mapping

import (
	"strconv"

	"github.com/reconq/reconq/broker/internal/checkpoint"
)

// changesTask returns a task for what the tracker wants stored, or nil.
func (w *declaredWatch) changesTask() *task {
	// A first checkpoint has nothing to map. After a restore of etcd it must not be left to the
	// holder of the claim, which may be cut off and would put the old one back.
	tracker := w.source.Tracker
	a := tracker.Assign(w.Clock(), w.claim != claimedByAnotherBroker || tracker.Checkpoint() == "")
	if a == nil {
		return nil
	}
	t := &task{work: assigned{w, a}, aside: &w.aside}
	for _, raw := range a.Changes {
		c, passes := WorkerChange{Change: raw, Origin: Listed}, true
		if !a.Listed {
			var err error
			c.Origin = Watched
			if c.effect, passes, err = w.filter.Decide(raw); err != nil {
				w.noteFailure("a watch's triggers have failed on an object, which is mapped all the same", err.Error())
			}
		}
		// Skip a change that an abandoned task has already set aside, so that it does not delay this task too.
		if w.aside.find(&c) >= 0 {
			t.setAside = true
		} else if passes {
			t.unmapped = append(t.unmapped, c)
		}
	}
	return t
}

// assigned is the work of a tracker's assignment.
type assigned struct {
	watch      *declaredWatch
	assignment *checkpoint.Assignment
}

func (a assigned) current() bool { return a.assignment.Current() }
func (a assigned) shared() bool  { return a.assignment.Shared }

func (a assigned) batch(t *task, last bool) checkpoint.Batch {
	b := a.assignment.Batch(a.watch.Clock())
	b.Pass = checkpoint.Pass{Private: t.id, More: !last, End: strconv.Itoa(t.batches + 1)}
	if t.batches > 0 {
		b.Pass.After = strconv.Itoa(t.batches)
	}
	if t.setAside {
		// The change that was set aside now exists only in this broker's memory, so request a resync in case
		// the broker dies.
		b.Resync = max(b.Resync, checkpoint.ResyncSoon)
	}
	return b
}

func (a assigned) answered(_ *task, b *checkpoint.Batch, answer *checkpoint.Applied) bool {
	a.watch.source.Answered(b, answer)
	// If the checkpoint has moved, another mapper has had some of the changes.
	return answer.Verdict == checkpoint.Accepted && (!a.shared() || answer.Previous == b.From)
}

// retryTask returns a task for the changes that were set aside and are due, or nil.
func (w *declaredWatch) retryTask() *task {
	due := w.aside.due(w.Clock())
	if len(due) == 0 || w.mapper == nil {
		return nil
	}
	return &task{work: retried{w}, aside: &w.aside, retrying: true, unmapped: due}
}

// retried is the work on changes that were set aside. It moves no checkpoint.
type retried struct{ watch *declaredWatch }

func (r retried) current() bool { return r.watch.mapper != nil || r.watch.task.phase == storing }
func (retried) shared() bool    { return false }

func (retried) batch(_ *task, last bool) checkpoint.Batch {
	return checkpoint.Batch{Pass: checkpoint.Pass{More: !last, End: "retry"}}
}

func (retried) answered(t *task, b *checkpoint.Batch, _ *checkpoint.Applied) bool {
	if !b.Pass.More {
		t.aside.remove(t.recovered)
	}
	return true
}
