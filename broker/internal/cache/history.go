package cache

import (
	"maps"
	"sort"
	"time"

	"k8s.io/apimachinery/pkg/watch"
)

// changeLog is a history: an unbroken stretch of a scope's past, with the objects at head and every change
// since base. A relist starts a new history. The old one then never changes again, and lives until its last
// reader has finished it.
type changeLog struct {
	objects    map[objectKey]*Object
	base, head position
	// confirmed is the newest version that the server itself has named. It is behind
	// head only where head was inferred from a quiet watch.
	confirmed string
	// restores is the pool's count of restores when the history began. Versions can
	// be compared only between histories with the same count.
	restores int

	log   []logEntry
	first int // the cursor of log[0]; cursors count entries since the list
	bytes int
}

// logEntry is one change, with what is needed to undo it.
type logEntry struct {
	at      position
	prev    *Object // what the cache held before, or nil
	object  *Object // the new state, or the last one if deleted
	deleted bool
	// received is when the event reached this process.
	received time.Time
}

func newChangeLog(objects map[objectKey]*Object, at position, restores int) *changeLog {
	return &changeLog{objects: objects, base: at, head: at, confirmed: at.version, restores: restores}
}

// size counts what only the log keeps alive. A new state is in the cache, or
// is the prev of a later entry.
func (e logEntry) size() int {
	if e.deleted {
		return e.prev.size() + e.object.size()
	}
	return e.prev.size()
}

// certain reports whether the entry has a version of its own.
func (e logEntry) certain() bool { return e.at.extra == 0 }

// replaced reports whether another object of the same name was there before.
func (e logEntry) replaced() bool { return e.prev != nil && e.prev.UID != e.object.UID }

// appendChanges appends one change, or two if the object was replaced.
func (e logEntry) appendChanges(changes []Change) []Change {
	prev, version := e.prev, ""
	if e.certain() {
		version = e.at.version
	}
	if e.replaced() {
		changes = append(changes, Change{Old: prev, Version: version})
		prev = nil
	}
	if e.deleted {
		return append(changes, Change{Old: e.object, Version: version})
	}
	return append(changes, Change{Old: prev, New: e.object, Version: version})
}

// apply records an event, whatever its version.
func (h *changeLog) apply(e event) {
	o := e.object
	if e.kind != quiet && before(h.confirmed, o.Version) {
		h.confirmed = o.Version
	}
	newer := before(h.head.version, o.Version)
	if newer {
		h.head = position{version: o.Version}
	}
	if !e.isChange() {
		return
	}
	if !newer {
		h.head.extra++
	}
	next := logEntry{at: h.head, prev: h.objects[o.key()], object: o, deleted: e.kind == watch.Deleted, received: time.Now()}
	if next.deleted {
		delete(h.objects, o.key())
	} else {
		h.objects[o.key()] = o
	}
	h.log = append(h.log, next)
	h.bytes += next.size()
}

// repeats reports whether an event only announces an object exactly as it is held,
// which a watch without a version does for every object when it begins.
func (h *changeLog) repeats(e event) bool {
	held := h.objects[e.object.key()]
	return e.kind == watch.Added && held != nil && sameContent(held, e.object)
}

// full reports whether the log has to lose an entry before it takes another.
func (h *changeLog) full(o Options) bool { return len(h.log) >= o.LogChanges || h.bytes >= o.LogBytes }

func (h *changeLog) dropOldest() {
	h.base = h.log[0].at
	h.bytes -= h.log[0].size()
	h.log[0] = logEntry{}
	h.log = h.log[1:]
	h.first++
}

// end is the cursor of a reader that has seen everything.
func (h *changeLog) end() int { return h.first + len(h.log) }

// reaches reports whether the log goes back as far as a position.
func (h *changeLog) reaches(p position) bool { return h.base == p || h.base.before(p) }

// continues reports whether a reader of another history could carry on in this one.
// It cannot at the version of this history's list, which includes every change with
// that version, because the reader may have had only the first of them.
func (h *changeLog) continues(p position) bool {
	return h.reaches(p) && !h.head.before(p) && (h.first > 0 || h.base.version != p.version)
}

// cursorAfter finds the first entry that is later than a position.
func (h *changeLog) cursorAfter(p position) int {
	return h.first + sort.Search(len(h.log), func(i int) bool { return p.before(h.log[i].at) })
}

// stateAt returns the objects as they were at a cursor.
func (h *changeLog) stateAt(cursor int) map[objectKey]*Object {
	state := maps.Clone(h.objects)
	for i := len(h.log) - 1; i >= cursor-h.first; i-- {
		if e := h.log[i]; e.prev == nil {
			delete(state, e.object.key())
		} else {
			state[e.object.key()] = e.prev
		}
	}
	return state
}

// read returns up to limit changes from a cursor on, and the cursor and position
// after them. It never splits an entry, so a limit of 1 can yield two.
func (h *changeLog) read(cursor, limit int) (changes []Change, next int, at position) {
	for next = cursor; next < h.end(); next++ {
		e := h.log[next-h.first]
		more := e.appendChanges(changes)
		if len(more) > limit && next > cursor {
			return changes, next, at
		}
		changes, at = more, e.at
	}
	return changes, next, h.head
}

// plausible reports whether a fresh list's version can be a position in one order
// of all its objects' versions.
func (h *changeLog) plausible() bool {
	for _, o := range h.objects {
		if before(h.head.version, o.Version) {
			return false
		}
	}
	return ordered(h.head.version)
}

// reuse takes over the unchanged objects of an older history, so that
// subscribers who hold on to those do not pay for two copies.
func (h *changeLog) reuse(old *changeLog) {
	for key, o := range h.objects {
		if was := old.objects[key]; was != nil && sameContent(was, o) {
			h.objects[key] = was
		}
	}
}

// keepMetadataOnly lets go of every object's body.
func (h *changeLog) keepMetadataOnly() {
	for key, o := range h.objects {
		h.objects[key] = o.metadataOnly()
	}
	h.bytes = 0
	for i := range h.log {
		e := &h.log[i]
		e.prev, e.object = e.prev.metadataOnly(), e.object.metadataOnly()
		h.bytes += e.size()
	}
}
