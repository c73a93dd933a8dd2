package mapping

import (
	"context"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

// quickRetries are the pauses before a task tries its failed changes again. After them those are set aside.
var quickRetries = []time.Duration{100 * time.Millisecond, 500 * time.Millisecond}

// maxTaskEvents bounds a task's memory. Changes whose keys would pass it are set aside.
const maxTaskEvents = 1_000_000

// changeSupply is where a task's changes came from, and what records in the store that they are mapped.
type changeSupply interface {
	// current reports whether the work is still wanted.
	current() bool
	// shared reports whether any broker could do it, so that it is left to the holder of the claim.
	shared() bool
	// batch returns a call to the store, without its events.
	batch(t *task, last bool) checkpoint.Batch
	// answered takes the answer to that, and reports whether the task can go on.
	answered(t *task, b *checkpoint.Batch, a *checkpoint.Applied) bool
}

// taskPhase is how far a task has come. The package's comment explains each.
type taskPhase uint8

const (
	opening taskPhase = iota
	asking
	storing
)

// task is some changes on their way through a worker into the store.
type task struct {
	work changeSupply
	// aside takes the changes that fail. retrying says that all came from there.
	aside    *asideList
	retrying bool
	// id differs from that of any other task, on any broker.
	id    string
	phase taskPhase
	// batches is how many the store has taken.
	batches int
	// versions are from the opening, which has found the mapper's revision in the roster.
	versions []queue.ReadVersion
	revision string

	// unmapped begins with the changes of call, if that is not nil.
	unmapped []WorkerChange
	call     Call
	// failed are tried again at retryAt, which has happened retries times before.
	failed  []WorkerChange
	retryAt time.Time
	retries int
	// setAside says that some change was left to the aside list. recovered are those from it that have succeeded.
	setAside  bool
	recovered []WorkerChange

	eventList
	// answered are the calls whose keys are among the events.
	answered []Call
}

// advance takes the watch's task a step further, and reports whether it did.
func (w *declaredWatch) advance(ctx context.Context, revision int64) (moved bool, err error) {
	t, now := w.task, w.Clock()
	if t.call != nil {
		results, ended := t.call.Results()
		if w.take(t, results); !ended {
			return false, nil
		}
		t.answered, t.call = append(t.answered, t.call), nil
	}
	if t.phase == asking && len(t.unmapped) == 0 && len(t.failed) > 0 {
		if now.Before(t.retryAt) {
			return false, nil
		}
		t.unmapped, t.failed, t.retries = t.failed, nil, t.retries+1
	}
	if len(t.unmapped) == 0 {
		t.phase = storing
	}

	switch {
	case !t.work.current(), t.phase == asking && (w.mapper == nil || w.mapper.Revision != t.revision), t.phase == opening && t.work.shared() && w.claim == claimedByAnotherBroker:
		w.abandon()
	case t.phase == opening && (w.mapper == nil || t.work.shared() && w.claim != claimedHere):
		return false, nil
	case t.phase == asking:
		t.call = w.mapper.Send(w.name, t.unmapped[:min(len(t.unmapped), w.BatchSize)], t.versions)
	default:
		return true, w.store(ctx, t, revision)
	}
	return true, nil
}

// take adds the results of the first unmapped changes to a task.
func (w *declaredWatch) take(t *task, results []ChangeResult) {
	now := w.Clock()
	for i, r := range results {
		c := t.unmapped[i]
		w.judgeMapper(r)
		if len(t.events) >= maxTaskEvents {
			r = ChangeResult{Error: "the changes before it have used up the keys that a broker holds at once", Lasting: true}
		}
		for _, k := range r.Keys {
			t.add(c.event(w.causeName(), k))
		}
		switch {
		case r.Error == "":
			if t.retrying {
				t.recovered = append(t.recovered, c)
			}
		case t.retries < len(quickRetries) && !r.Lasting && !t.aside.hasObject(&c):
			t.failed, t.retryAt = append(t.failed, c), now.Add(quickRetries[t.retries])
		case !t.aside.add(now, c):
			// With no room to set it aside, the checkpoint has to wait for it.
			t.failed, t.retryAt = append(t.failed, c), now.Add(maxAsideDelay)
		default:
			t.setAside = true
			w.noteFailure("a handler has failed on a change, which is set aside and will be tried again", c.latest().Key()+": "+r.Error)
		}
	}
	t.unmapped = t.unmapped[len(results):]
}

// store makes a task's next call to the store.
func (w *declaredWatch) store(ctx context.Context, t *task, revision int64) error {
	n := min(len(t.events), w.BatchSize)
	last := t.phase == storing && n == len(t.events)
	b := t.work.batch(t, last)
	b.Revision, b.Events, b.Opens = revision, t.events[:n], t.phase == opening
	answer, err := w.apply(ctx, &b)
	if err != nil {
		return err
	}
	w.working = w.working || answer.Verdict == checkpoint.Accepted && (t.phase == opening || n > 0)
	if last && answer.Verdict == checkpoint.Accepted && b.Gap {
		// The end of a gap has asked for a resync.
		w.Refresh()
	}
	if !t.work.answered(t, &b, &answer) || b.Opens && !w.lists(answer.Roster, w.mapper.Revision) {
		w.abandon()
		if answer.Verdict == checkpoint.Lagging || answer.Verdict == checkpoint.Busy {
			w.pausedUntil = w.Clock().Add(retryInterval)
		}
		return nil
	}
	t.events, t.batches = t.events[n:], t.batches+1
	if t.phase == opening {
		t.phase, t.versions, t.revision = asking, answer.Versions, w.mapper.Revision
	} else if last {
		confirm(t.answered)
		w.task = nil
	}
	return nil
}

// abandon ends a task that will not move the checkpoint. Its keys are still stored, because a worker may have
// included a key that came from no change, which mapping the changes again would not give.
func (w *declaredWatch) abandon() {
	w.loose.events, w.loose.calls = slices.Concat(w.loose.events, w.task.events), slices.Concat(w.loose.calls, w.task.answered)
	w.task = nil
}

// looseKeys are those of abandoned tasks, and the calls that they came from.
type looseKeys struct {
	events []queue.Event
	calls  []Call
}

// storeLoose stores some loose keys, and reports whether there were any.
func (w *declaredWatch) storeLoose(ctx context.Context, revision int64) (moved bool, err error) {
	n := min(len(w.loose.events), w.BatchSize)
	if n == 0 {
		confirm(w.loose.calls)
		w.loose = looseKeys{}
		return false, nil
	}
	if _, err := w.apply(ctx, &checkpoint.Batch{Revision: revision, Events: w.loose.events[:n]}); err != nil {
		return false, err
	}
	w.loose.events = w.loose.events[n:]
	return true, nil
}

func (w *declaredWatch) apply(ctx context.Context, b *checkpoint.Batch) (checkpoint.Applied, error) {
	spans := w.Telemetry.StartEvents(b.Events)
	answer, err := w.Store.Apply(ctx, *b)
	if err == nil {
		spans.EndTaken(b, &answer)
	}
	return answer, err
}

func confirm(calls []Call) {
	for _, call := range calls {
		call.Stored()
	}
}
