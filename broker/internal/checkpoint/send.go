package checkpoint

import (
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/rule"
)

// ChangeMapper turns a source's changes into events, as [rule.Mapper] does for one input.
type ChangeMapper interface {
	// Lookups returns the versions of the indexes that mapping reads, unless it has to wait
	// for one of them to be filled.
	Lookups() (lookups []Position, ready bool)
	Map(changes []cache.Change) []rule.Mapped
	MapListed(change cache.Change) rule.Mapped
}

// Next returns the batch to send now, if there is one. The driver sets its Revision.
func (t *Tracker) Next(now time.Time, m ChangeMapper) (Batch, bool) {
	if t.plan == nil && t.HasWork() {
		t.plan = t.makePlan(now, m)
	}
	if t.plan == nil {
		return Batch{}, false
	}
	b := t.plan.next(t.BatchSize)
	if t.state.unordered() {
		b.Source, b.Counted, b.Versions = CountName(t.Name), true, nil
	}
	return b, true
}

// makePlan maps the most urgent work. Changes that only this broker may know of go first, because no other
// broker can store them once the checkpoint has moved.
func (t *Tracker) makePlan(now time.Time, m ChangeMapper) *plan {
	var lookups []Position
	if t.backlog.size() > 0 || (t.list != nil && len(t.list.changed) > 0) {
		var ready bool
		if lookups, ready = m.Lookups(); !ready {
			return nil
		}
	}
	var p *plan
	switch {
	case len(t.backlog.missed) > 0:
		p = t.planMissed(m)
	case len(t.backlog.unordered) > 0:
		p = t.planUnordered(m)
	case t.state == Gap || t.state == UnorderedGap:
		p = t.planGap(m)
	case t.state == Following && t.settled != t.read && !t.pause.holds(now, t.backlog.ordered, t.BatchSize, m):
		p = t.planOrdered(m)
	default:
		return nil
	}
	if p.started = now; p.changes > 0 {
		p.batch.Lookups = lookups
	}
	return p
}

func (t *Tracker) planMissed(m ChangeMapper) *plan {
	p := &plan{work: missedWork, changes: len(t.backlog.missed)}
	var newest string
	for _, c := range t.backlog.missed {
		mapped := m.MapListed(c)
		if c.New != nil {
			mapped.Events = withoutKeys(mapped.Events, m.MapListed(cache.Change{New: c.New, Version: c.Version}).Events)
		}
		p.add(mapped, t.BatchSize)
		if queue.Ordered(c.Version) && before(newest, c.Version) {
			newest = c.Version
		}
	}
	p.batch.Versions = t.readVersion(newest)
	return p.sorted(t.BatchSize)
}

func withoutKeys(events, covered []queue.Event) (rest []queue.Event) {
	keys := make(map[string]bool, len(covered))
	for _, e := range covered {
		keys[e.Key] = true
	}
	for _, e := range events {
		if !keys[e.Key] {
			rest = append(rest, e)
		}
	}
	return rest
}

func (t *Tracker) planUnordered(m ChangeMapper) *plan {
	p := &plan{work: unorderedWork, changes: len(t.backlog.unordered), batch: Batch{Versions: t.readVersion(t.read)}}
	return p.addChanges(t.backlog.unordered, m, t.BatchSize)
}

func (t *Tracker) planGap(m ChangeMapper) *plan {
	p := &plan{work: gapWork, changes: len(t.list.changed)}
	for _, c := range t.list.changed {
		p.add(m.MapListed(c), t.BatchSize)
	}
	p.batch.Gap, p.batch.Resync = true, ResyncNow
	if t.state == Gap {
		// Deletes in the gap have no version but the list's, so workers must have reached that.
		p.batch.Source, p.batch.From, p.batch.To = t.Name, t.settled, t.read
		p.batch.Newest, p.batch.Versions = t.list.newest, t.readVersion(t.read)
	}
	return p.sorted(t.BatchSize)
}

func (t *Tracker) planOrdered(m ChangeMapper) *plan {
	to := t.read
	if t.joining != "" {
		to = t.joining
	}
	changes := t.backlog.upTo(to)
	p := &plan{work: orderedWork, changes: len(changes), batch: Batch{Source: t.Name, From: t.settled, To: to}}
	if len(changes) == 0 {
		return p
	}
	// The read version covers every change, including those that gave no key. For example, a Secret may change
	// just before a Site starts to refer to it. The Site's run must see the new Secret, since no further event
	// will follow.
	p.batch.Newest = changes[len(changes)-1].Version
	p.batch.Versions = t.readVersion(p.batch.Newest)
	return p.addChanges(changes, m, t.BatchSize)
}

func (t *Tracker) readVersion(version string) []queue.ReadVersion {
	if !queue.Ordered(version) {
		return nil
	}
	return []queue.ReadVersion{{Resource: t.Resource, Version: version}}
}

// Answered takes the store's answer to the batch that Next has just returned. It reports
// whether there may be more to do at once, as opposed to after a short wait.
func (t *Tracker) Answered(now time.Time, b *Batch, a *Applied) (moved bool) {
	p := t.plan
	// The lookups need checking only once in a pass. Any change that the indexes lacked after that check is
	// applied later than these changes happened, so its own events cover them.
	if a.Verdict != Lagging {
		p.batch.Lookups = nil
	}
	switch a.Verdict {
	case Accepted:
		if p.batch.Pass.After = b.PassEnd(); !b.Pass.More {
			t.finish(now, p)
		}
	case PassMoved:
		p.batch.Pass.After = a.After
		p.sort()
	case Lagging:
		t.plan = nil
	}

	state, settled := t.state, t.settled
	if b.Counted {
		t.observeCount(a.Previous)
		t.count = a.Version
	} else if b.Source != "" {
		t.observe(now, a.Progress)
	}
	joined := a.Verdict == Busy && t.join(a.Pass, b)
	return a.Verdict == Accepted || a.Verdict == PassMoved || joined || t.state != state || t.settled != settled
}

// finish ends a plan whose last batch was accepted. Ordered changes are not removed here. They leave the
// backlog when the tracker sees the checkpoint move, whichever broker moved it.
func (t *Tracker) finish(now time.Time, p *plan) {
	switch {
	case p.work == missedWork:
		t.backlog.missed = dropFirst(t.backlog.missed, p.changes)
	case p.work == unorderedWork:
		t.backlog.unordered = dropFirst(t.backlog.unordered, p.changes)
	case t.state == UnorderedGap:
		// The resync covers whatever the store has lost up to now.
		t.state, t.list, t.count = Unordered, nil, ""
	}
	t.pause.begin(now, p)
	t.plan = nil
}

// join makes the next plan end where another broker's pass does, so that it can continue
// that pass. It reports whether that is worth a try.
func (t *Tracker) join(pass string, refused *Batch) bool {
	to, ok := passTarget(pass)
	if !ok || t.state != Following || (to == refused.To && t.settled == refused.From) || !before(t.settled, to) || before(t.read, to) {
		return false
	}
	t.joining, t.plan = to, nil
	return true
}
