package bridge

import (
	"bytes"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/structured-merge-diff/v6/fieldpath"
)

// recentWrite is how old a managedFields entry may be, by this machine's clock, and still be attributed to
// the current update. It allows for the timestamp's resolution of one second, and for the watch's delay.
const recentWrite = 5 * time.Second

// ownership is what one manager's entries in an object's managedFields add up to.
type ownership struct {
	latest time.Time
	// fields has the JSON of each entry's set of fields.
	fields [][]byte
}

func ownerships(object metav1.Object) map[string]ownership {
	managers := map[string]ownership{}
	for _, entry := range object.GetManagedFields() {
		o := managers[entry.Manager]
		if entry.Time != nil && entry.Time.After(o.latest) {
			o.latest = entry.Time.Time
		}
		if entry.FieldsV1 != nil {
			fields, _ := entry.FieldsV1.MarshalJSON() // If that fails, so does parsing the result.
			o.fields = append(o.fields, fields)
		}
		managers[entry.Manager] = o
	}
	return managers
}

// fieldSet returns false if an entry cannot be parsed.
func (o ownership) fieldSet() (*fieldpath.Set, bool) {
	all := fieldpath.NewSet()
	for _, fields := range o.fields {
		set := fieldpath.NewSet()
		if set.FromJSON(bytes.NewReader(fields)) != nil {
			return nil, false
		}
		all = all.Union(set)
	}
	return all, true
}

// creatorOf returns the manager that created an object, or "" if it has none or several.
func creatorOf(object metav1.Object) string {
	return sole(slices.Collect(maps.Keys(ownerships(object))))
}

// writersOf returns the manager that made an update, and the other manager that lost fields by it.
// Each is "" unless the managedFields point to exactly one.
func writersOf(old, object metav1.Object, now time.Time) (writer, overwritten string) {
	before, after := ownerships(old), ownerships(object)
	if len(before) == 0 || len(after) == 0 || old.GetUID() != object.GetUID() {
		return "", ""
	}
	var wrote, lost []string
	for manager := range before {
		if _, ok := after[manager]; !ok {
			lost = append(lost, manager)
		}
	}
	for manager, is := range after {
		was, gained := before[manager], false
		if !slices.EqualFunc(was.fields, is.fields, bytes.Equal) {
			had, hadOK := was.fieldSet()
			has, hasOK := is.fieldSet()
			if !hadOK || !hasOK {
				return "", ""
			}
			gained = !has.Difference(had).Empty()
			if !had.Difference(has).Empty() {
				lost = append(lost, manager)
			}
		}
		if gained || is.latest.After(was.latest) {
			wrote = append(wrote, manager)
		}
	}
	if len(wrote) == 0 && len(lost) == 0 && !mayLeaveNoTrace(old, object) {
		return repeatedWriter(after, now), ""
	}
	// Removing a field leaves no trace of who did it, and after a relist one update can stand for several.
	if writer = sole(wrote); writer == "" {
		return "", ""
	}
	return writer, sole(slices.DeleteFunc(lost, func(manager string) bool { return manager == writer }))
}

// repeatedWriter returns who made an update that left the managedFields as they were. That happens when
// a manager changes its own fields twice in one second, so it is the one with the newest time.
func repeatedWriter(managers map[string]ownership, now time.Time) string {
	var (
		newest []string
		latest time.Time
	)
	for manager, o := range managers {
		if o.latest.After(latest) {
			newest, latest = nil, o.latest
		}
		if o.latest.Equal(latest) {
			newest = append(newest, manager)
		}
	}
	if now.Sub(latest) > recentWrite {
		return ""
	}
	return sole(newest)
}

// mayLeaveNoTrace reports whether an update may be one that managedFields do not show. The start of a deletion
// and the binding of a Pod are recorded under no manager, and a write to the scale subresource without a time.
func mayLeaveNoTrace(old, object metav1.Object) bool {
	return !old.GetDeletionTimestamp().Equal(object.GetDeletionTimestamp()) || mayBeBinding(old, object) ||
		slices.ContainsFunc(object.GetManagedFields(), func(e metav1.ManagedFieldsEntry) bool { return e.Time == nil })
}

// mayBeBinding is true of every update of a Pod that is watched unstructured, or as metadata alone.
func mayBeBinding(old, object metav1.Object) bool {
	oldPod, wasPod := old.(*corev1.Pod)
	if pod, isPod := object.(*corev1.Pod); wasPod && isPod {
		return oldPod.Spec.NodeName != pod.Spec.NodeName
	}
	untyped, ok := object.(runtime.Object)
	return ok && untyped.GetObjectKind().GroupVersionKind() == corev1.SchemeGroupVersion.WithKind("Pod")
}

func sole(managers []string) string {
	if len(managers) != 1 {
		return ""
	}
	return managers[0]
}
