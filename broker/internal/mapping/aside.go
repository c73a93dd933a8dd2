package mapping

import (
	"slices"
	"time"
)

const (
	// maxAside is how many failed changes one list keeps.
	maxAside = 1024
	// A failed change waits this long for its next try, and twice as long after each.
	firstAsideDelay, maxAsideDelay = time.Second, 30 * time.Second
	// asidePerTask is small, since each try may hang, and other changes wait meanwhile.
	asidePerTask = 8
)

// asideList holds the changes that a handler has failed on, oldest first, until a try succeeds.
type asideList struct{ entries []asideEntry }

type asideEntry struct {
	WorkerChange
	delay time.Duration
	due   time.Time
}

func (l *asideList) find(c *WorkerChange) int {
	return slices.IndexFunc(l.entries, func(e asideEntry) bool { return e.Old == c.Old && e.New == c.New })
}

// hasObject reports whether some change of the same object is in the list.
func (l *asideList) hasObject(c *WorkerChange) bool {
	o := c.latest()
	return slices.ContainsFunc(l.entries, func(e asideEntry) bool { return e.latest().Name == o.Name && e.latest().Namespace == o.Namespace })
}

// add records a failure, and reports whether it had room. A full list gives up its oldest change
// of an object that exists, which a resync covers. Nothing would cover a delete.
func (l *asideList) add(now time.Time, c WorkerChange) bool {
	if i := l.find(&c); i >= 0 {
		e := &l.entries[i]
		e.delay = min(2*e.delay, maxAsideDelay)
		e.due = now.Add(e.delay)
		return true
	}
	if len(l.entries) == maxAside {
		i := slices.IndexFunc(l.entries, func(e asideEntry) bool { return e.New != nil })
		if i < 0 {
			return false
		}
		l.entries = slices.Delete(l.entries, i, i+1)
	}
	l.entries = append(l.entries, asideEntry{c, firstAsideDelay, now.Add(firstAsideDelay)})
	return true
}

// remove takes out changes whose keys are stored.
func (l *asideList) remove(changes []WorkerChange) {
	for _, c := range changes {
		if i := l.find(&c); i >= 0 {
			l.entries = slices.Delete(l.entries, i, i+1)
		}
	}
}

// due returns the next changes to try again.
func (l *asideList) due(now time.Time) (changes []WorkerChange) {
	for _, e := range l.entries {
		if !e.due.After(now) && len(changes) < asidePerTask {
			changes = append(changes, e.WorkerChange)
		}
	}
	return changes
}
