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
	// unordered changes have no version to compare with the checkpoint, so every broker stores them.
	unordered []cache.Change
	// missed changes are those that a gap may have skipped. A gap is closed by listing the objects that exist
	// now, which misses the keys that only a change's old state gives. For example, a list does not show a
	// deleted Pod, so its owner would get no run. Each missed change has an old state.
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

// abandonOrder stops trying to store the ordered changes with the checkpoint. Either a replay or a gap will
// cover them. In case it is a gap, they are kept as missed changes.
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
