package cache

import "slices"

// missedDeletes are deletes that a cache saw, and that a subscriber can no longer
// read in its log. If the server has forgotten them too, they are the only trace of
// objects that came and went. They have the same bounds as a log.
type missedDeletes struct {
	deletes []missedDelete // oldest first
	bytes   int
	// overflowed is set once a delete has not fitted.
	overflowed bool
}

type missedDelete struct {
	object   *Object
	at       position
	restores int
}

// add keeps what an entry deleted, if anything.
func (m *missedDeletes) add(e logEntry, restores int, bounds Options) {
	if !e.deleted && !e.replaced() {
		return
	}
	for _, c := range e.appendChanges(nil) {
		switch {
		case c.New != nil:
		case len(m.deletes) >= bounds.LogChanges || m.bytes >= bounds.LogBytes:
			m.overflowed = true
		default:
			m.deletes = append(m.deletes, missedDelete{c.Old, e.at, restores})
			m.bytes += c.Old.size()
		}
	}
}

// forgetUpTo lets go of the deletes that the subscriber has now read after all.
func (m *missedDeletes) forgetUpTo(at position, restores int) {
	for len(m.deletes) > 0 && m.deletes[0].restores == restores && !at.before(m.deletes[0].at) {
		m.bytes -= m.deletes[0].object.size()
		m.deletes[0] = missedDelete{}
		m.deletes = m.deletes[1:]
	}
}

func (m *missedDeletes) objects() []*Object {
	objects := make([]*Object, len(m.deletes))
	for i, d := range m.deletes {
		objects[i] = d.object
	}
	return objects
}

// vanished returns a delete for each object of a history that the list of the next one lacks.
func vanished(old, next *changeLog) (deletes []logEntry) {
	for _, o := range old.objects {
		if !holds(next.objects, o) {
			deletes = append(deletes, logEntry{at: next.head, prev: o, object: o, deleted: true})
		}
	}
	slices.SortFunc(deletes, func(a, b logEntry) int { return compareKeys(a.object, b.object) })
	return deletes
}
