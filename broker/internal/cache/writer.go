package cache

import (
	"slices"
	"time"
	"unique"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// manager summarizes one field manager's entries in an object's managedFields, which are too large to keep.
type manager struct {
	name unique.Handle[string]
	// wrote is the time of the manager's newest entry, in Unix seconds. owns is the total size of its lists of
	// fields.
	wrote, owns uint32
}

func managersOf(entries []metav1.ManagedFieldsEntry) (managers []manager) {
	for _, e := range entries {
		name := unique.Make(e.Manager)
		i := slices.IndexFunc(managers, func(m manager) bool { return m.name == name })
		if i < 0 {
			i, managers = len(managers), append(managers, manager{name: name})
		}
		if e.Time != nil {
			managers[i].wrote = max(managers[i].wrote, uint32(e.Time.Unix()))
		}
		if e.FieldsV1 != nil {
			managers[i].owns += uint32(e.FieldsV1.Size())
		}
	}
	return managers
}

// hidesWrites is true of a Pod, whose binding to a node is recorded under no manager, and of an
// object that has an entry without a time, as a write to the scale subresource makes.
func hidesWrites(gvk schema.GroupVersionKind, entries []metav1.ManagedFieldsEntry) bool {
	return gvk.Group == "" && gvk.Kind == "Pod" || slices.ContainsFunc(entries, func(e metav1.ManagedFieldsEntry) bool { return e.Time == nil })
}

// justNow allows for the lag of a watch, and for the difference between two clocks.
const justNow = 5 * time.Second

// Writers returns the manager that turned old, which may be nil, into o, and the one that it took
// fields from. Each is empty unless managedFields leave no doubt.
//
// The times in managedFields are in whole seconds, so the newest entry may not be the writer's. But only the
// writer's entry can have become newer or longer. If no entry has changed at all, the same manager has written
// twice within a second.
func (o *Object) Writers(old *Object, now time.Time) (writer, overwritten string) {
	if old == nil {
		return newest(o.managers).String(), ""
	}
	var active, shrunk []manager
	for _, m := range o.managers {
		if was := old.manager(m.name); m.wrote > was.wrote || m.owns > was.owns {
			active = append(active, m)
		}
	}
	for _, was := range old.managers {
		if o.manager(was.name).owns < was.owns && !slices.ContainsFunc(active, func(m manager) bool { return m.name == was.name }) {
			shrunk = append(shrunk, was)
		}
	}
	switch latest := newest(o.managers); {
	case len(active) == 1 && len(shrunk) == 1:
		return active[0].String(), shrunk[0].String()
	case len(active) > 0:
		return newest(active).String(), ""
	case len(shrunk) == 0 && !o.hidesWrites && o.Deleting == old.Deleting && now.Sub(time.Unix(int64(latest.wrote), 0)).Abs() < justNow:
		return latest.String(), ""
	}
	return "", ""
}

func (o *Object) manager(name unique.Handle[string]) manager {
	if i := slices.IndexFunc(o.managers, func(m manager) bool { return m.name == name }); i >= 0 {
		return o.managers[i]
	}
	return manager{}
}

// newest returns the zero manager if there is none, or a tie.
func newest(managers []manager) (found manager) {
	for i, m := range managers {
		if i == 0 || m.wrote > found.wrote {
			found = m
		} else if m.wrote == found.wrote {
			found.name = unique.Handle[string]{}
		}
	}
	return found
}

func (m manager) String() string {
	if m.name == (unique.Handle[string]{}) {
		return ""
	}
	return m.name.Value()
}
