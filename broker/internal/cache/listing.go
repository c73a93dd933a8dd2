package cache

import (
	"bytes"
	"cmp"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/watch"
)

// pendingList holds what is needed to build a listed update. It refers to nothing that can still change, so the
// slow part of the work needs no lock.
type pendingList struct {
	state    map[objectKey]*Object
	version  string
	restored bool
	// reached is the state that the subscriber had, or nil if it is owed no difference.
	reached map[objectKey]*Object
	// deleted are the last states of objects that the cache saw go since then, or since the subscription began.
	deleted []*Object
}

func (l *pendingList) update(full bool) Update {
	u := Update{Listed: true, Objects: sortedObjects(l.state), Version: l.version, Restored: l.restored}
	type identity struct {
		objectKey
		uid string
	}
	reported := map[identity]bool{}
	for _, o := range l.deleted {
		id := identity{o.key(), o.UID}
		if !reported[id] && !holds(l.reached, o) && !holds(l.state, o) {
			reported[id] = true
			u.Changes = append(u.Changes, Change{Old: o, Version: l.version})
		}
	}
	if l.reached == nil {
		return u
	}
	for _, e := range difference(l.reached, l.state, full) {
		change := logEntry{at: position{version: l.version}, prev: l.reached[e.object.key()], object: e.object, deleted: e.kind == watch.Deleted}
		u.Changes = change.appendChanges(u.Changes)
	}
	return u
}

// holds reports whether a state has some version of an object.
func holds(state map[objectKey]*Object, o *Object) bool {
	held := state[o.key()]
	return held != nil && held.UID == o.UID
}

// difference returns events that lead from one state to another, deletes first. It
// compares contents, because a restored etcd and some aggregated APIs give one
// version to two states of an object.
func difference(from, to map[objectKey]*Object, full bool) []event {
	var deletes, writes []event
	for key, was := range from {
		if to[key] == nil {
			deletes = append(deletes, event{watch.Deleted, was})
		}
	}
	for key, now := range to {
		if was := from[key]; was == nil || !bytes.Equal(was.head, now.head) || full && !sameContent(was, now) {
			writes = append(writes, event{watch.Modified, now})
		}
	}
	byKey := func(a, b event) int { return compareKeys(a.object, b.object) }
	slices.SortFunc(deletes, byKey)
	slices.SortFunc(writes, byKey)
	return append(deletes, writes...)
}

func sortedObjects(objects map[objectKey]*Object) []*Object {
	return slices.SortedFunc(maps.Values(objects), compareKeys)
}

func compareKeys(a, b *Object) int {
	return cmp.Or(cmp.Compare(a.Namespace, b.Namespace), cmp.Compare(a.Name, b.Name))
}

func sameContent(a, b *Object) bool {
	return bytes.Equal(a.head, b.head) && bytes.Equal(a.rest, b.rest) && bytes.Equal(a.raw.content(), b.raw.content())
}
