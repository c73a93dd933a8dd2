package rule

import (
	"slices"

	"github.com/reconq/reconq/broker/internal/queue"
)

// mergeAbove is the most events that a change can have and still keep them all.
// Small changes are cheap to store, and stay apart so that each one is counted
// and shows as a cause.
const mergeAbove = 16

// An indexSearch says which for objects to look up in an index. It is one of the
// comparable types below. Within one call of Map, equal searches find the same keys.
type indexSearch any

type (
	inNamespace string
	withName    string
	referringTo identity
	selecting   struct{ namespace, labels string }
)

// search is a query, and the effect that its keys get.
type search struct {
	query  indexSearch
	effect queue.Event
}

// laterChanges remembers what the later changes of one call of Map have given, while
// Map goes from the last change to the first.
type laterChanges struct {
	// searched holds the searches that found more than mergeAbove keys, each with
	// the number of the change that made it, counted from the last.
	searched map[search]int
	// finished is how many changes have been mapped and merged.
	finished int
	// given holds the events, without their causes, of the last inGiven changes. It
	// is filled only when a large change needs it.
	given   map[queue.Event]bool
	inGiven int
}

// search emits the keys that walk finds in an index. It skips the walk if a later
// change has made the same search and found many keys: this change is then large
// too, and would leave out every one of them.
func (f finder) search(q indexSearch, walk func(emit func(string))) {
	later := f.out.later
	if later == nil {
		walk(f.emit)
		return
	}
	s := search{q, f.effect}
	if by, found := later.searched[s]; found {
		// The old and the new state of one change often make the same search.
		f.out.Merged = f.out.Merged || by != later.finished
		return
	}
	var distinct []string
	walk(func(key string) {
		if len(distinct) <= mergeAbove && !slices.Contains(distinct, key) {
			distinct = append(distinct, key)
		}
		f.emit(key)
	})
	if len(distinct) > mergeAbove {
		if later.searched == nil {
			later.searched = map[search]int{}
		}
		later.searched[s] = later.finished
	}
}

// merge removes from a large change the events that the following changes have.
func (b *laterChanges) merge(m *Mapped, following []Mapped) {
	b.finished++
	if large := m.Merged || len(m.Events) > mergeAbove; !large || len(m.Events) == 0 {
		return
	}
	if b.given == nil {
		b.given = map[queue.Event]bool{}
	}
	for _, other := range following[:len(following)-b.inGiven] {
		for _, e := range other.Events {
			b.given[withoutCause(e)] = true
		}
	}
	b.inGiven = len(following)

	// The kept events are copied, so that the array which held all of them can be freed.
	var kept []queue.Event
	for _, e := range m.Events {
		if !b.given[withoutCause(e)] {
			kept = append(kept, e)
		}
	}
	m.Events, m.Merged = kept, m.Merged || len(kept) < len(m.Events)
}

func withoutCause(e queue.Event) queue.Event {
	e.Cause = queue.Cause{}
	return e
}
