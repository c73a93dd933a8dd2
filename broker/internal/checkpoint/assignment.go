package checkpoint

import (
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/rule"
)

// Assignment is a tracker's next work, for a source whose changes a worker maps. Its driver
// finds the keys and adds them to the assignment's batch, in place of calling [Tracker.Next].
type Assignment struct {
	Changes []cache.Change
	// Listed says that the changes were not watched as they happened, or can no longer be stored in order. A
	// change without an old state is then an object that may have changed in a gap.
	Listed bool
	// Shared says that any broker could do the work. Otherwise only this one may know of it.
	Shared bool

	tracker *Tracker
	plan    *plan
}

// Assign returns the most urgent work, or nil. It ends any earlier assignment. Shared work is
// given out only if mayShare is set.
func (t *Tracker) Assign(now time.Time, mayShare bool) *Assignment {
	t.plan = nil
	b, ok := t.Next(now, noKeys{})
	if !ok || b.ordered() && !mayShare {
		t.plan = nil
		return nil
	}
	a := &Assignment{Shared: b.ordered(), tracker: t, plan: t.plan}
	switch t.plan.work {
	case orderedWork:
		a.Changes = t.backlog.ordered
	case unorderedWork:
		a.Changes = t.backlog.unordered
	case missedWork:
		a.Changes, a.Listed = t.backlog.missed, true
	case gapWork:
		a.Changes, a.Listed = t.list.changed, true
	}
	a.Changes = slices.Clone(a.Changes[:t.plan.changes])
	return a
}

// Current reports whether the tracker still wants the work done.
func (a *Assignment) Current() bool { return a.tracker.plan == a.plan }

// Batch returns the batch that ends a Current assignment, without events. The store's
// answer goes to [Tracker.Answered].
func (a *Assignment) Batch(now time.Time) Batch {
	b, _ := a.tracker.Next(now, noKeys{})
	return b
}

// HasPrivateWork reports whether the tracker holds changes that no other broker may know of.
func (t *Tracker) HasPrivateWork() bool {
	return len(t.backlog.missed)+len(t.backlog.unordered) > 0 || t.state == UnorderedGap
}

// TakeBack returns changes to the tracker, which will assign them again although the checkpoint has passed
// them. It keeps only those with an old state, so the caller must have requested a resync for the rest.
func (t *Tracker) TakeBack(changes ...cache.Change) { t.backlog.miss(changes...) }

// noKeys makes plans that have no events.
type noKeys struct{}

func (noKeys) Lookups() ([]Position, bool)              { return nil, true }
func (noKeys) Map(changes []cache.Change) []rule.Mapped { return make([]rule.Mapped, len(changes)) }
func (noKeys) MapListed(cache.Change) rule.Mapped       { return rule.Mapped{} }
