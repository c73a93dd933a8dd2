package checkpoint

import (
	"slices"

	"github.com/reconq/reconq/broker/internal/cache"
)

// backlog is the changes that a broker has read and that the store may lack. Every change
// that is read enters it, and leaves it only once the store is known to have its effect.
type backlog struct {
	// ordered changes are stored together with the checkpoint. Their versions never fall.
	ordered []cache.Change
	// unordered changes have no certain place in the order, so every broker stores them.
	unordered []cache.Change
	// missed changes are those that a gap may have jumped over. A gap is closed from the objects
	// that exist, so it lacks the keys that only a change's old state gives: those of a deleted
	// object, or of the owner that an object has left. Each has an old state.
	missed []cache.Change
}

func (b *backlog) size() int { return len(b.ordered) + len(b.unordered) + len(b.missed) }

func (b *backlog) add(changes []cache.Change) {
	for _, c := range changes {
		if c.Version == "" {
			b.unordered = append(b.unordered, c)
		} else {
			b.ordered = append(b.ordered, c)
		}
	}
}

func (b *backlog) miss(changes ...cache.Change) {
	for _, c := range changes {
		if c.Old != nil {
			b.missed = append(b.missed, c)
		}
	}
}

// abandonOrder gives up storing the ordered changes with the checkpoint. A replay or a gap
// will cover them, and nobody knows yet which.
func (b *backlog) abandonOrder() {
	b.miss(b.ordered...)
	b.ordered = nil
}

// upTo returns the ordered changes at or below a version.
func (b *backlog) upTo(version string) []cache.Change {
	if i := slices.IndexFunc(b.ordered, func(c cache.Change) bool { return before(version, c.Version) }); i >= 0 {
		return b.ordered[:i]
	}
	return b.ordered
}

// dropFirst removes the first n changes of a list, and frees the list once it is empty.
func dropFirst(changes []cache.Change, n int) []cache.Change {
	if n == len(changes) {
		return nil
	}
	return slices.Delete(changes, 0, n)
}
