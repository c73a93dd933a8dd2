package rule

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
)

// finder finds the keys that a mapping gives the objects of one change, and
// collects an event for each.
type finder struct {
	Mapper
	*mapping
	// effect is the event that each key gets, without key and cause.
	effect queue.Event
	out    *collector
}

var namespaceKind = schema.GroupKind{Kind: "Namespace"}

func (f finder) emit(key string) {
	if !f.spec.ExistingOnly || f.Indexes.objects.keys.Contains(key) {
		f.out.add(key, f.effect)
	}
}

// keysOf emits an object's keys, some of them repeatedly. They are not complete
// if a keys expression failed, now or on an indexed for object.
func (f finder) keysOf(kind schema.GroupKind, s *state) (complete bool, err error) {
	switch {
	case f.keys != nil:
		keys, err := f.keys.Eval(s.body())
		if err != nil {
			return false, fmt.Errorf("map.keys: %w", err)
		}
		for _, key := range keys {
			if key != "" {
				f.emit(key)
			}
		}
	case f.spec.Annotation != "":
		if err := f.named(s.Namespace, s.Annotations()[f.spec.Annotation]); err != nil {
			return true, fmt.Errorf("annotation %s: %w", f.spec.Annotation, err)
		}
	case f.spec.Label != "":
		if err := f.named(s.Namespace, s.Labels()[f.spec.Label]); err != nil {
			return true, fmt.Errorf("label %s: %w", f.spec.Label, err)
		}
	case f.spec.All != "":
		var namespace string
		if f.spec.All == manifest.ScopeNamespace && f.forIsNamespaced() {
			if namespace = s.Namespace; kind == namespaceKind {
				namespace = s.Name
			}
		}
		f.search(inNamespace(namespace), func(emit func(string)) { f.Indexes.objects.each(namespace, emit) })
	default:
		if f.spec.SelectedBy != nil {
			f.selecting(s)
		}
		return f.keysOfAncestry(identify(kind, s.Object), f.ownersOf(s)), nil
	}
	return true, nil
}

// selecting emits the for objects whose selectors match an object.
func (f finder) selecting(s *state) {
	namespace := s.Namespace
	if f.spec.SelectedBy.Namespaces == manifest.AllNamespaces {
		namespace = ""
	}
	for _, set := range f.labelSets(s) {
		f.search(selecting{namespace, fmt.Sprintf("%q", map[string]string(set))}, func(emit func(string)) {
			f.linkIndex().selectors.match(namespace, set, emit)
		})
	}
}

// keysOfAncestry emits the keys that owner and referencedBy give an object.
func (f finder) keysOfAncestry(id identity, of owners) (complete bool) {
	switch {
	case f.spec.Owner != nil:
		for ancestor, of := range f.ancestry(id, of) {
			if f.isOwner(of.controller.kind) {
				f.emitFor(ancestor.namespace, of.controller.name)
			}
			for name := range of.otherNames() {
				f.emitFor(ancestor.namespace, name)
			}
		}
	case f.spec.ReferencedBy != nil:
		top := id
		for ancestor := range f.ancestry(id, of) {
			top = ancestor
		}
		f.search(referringTo(top), func(emit func(string)) { f.linkIndex().references.match(top, emit) })
		return f.linkIndex().unreadable == 0
	}
	return true
}

// keysOfChildren is keysOfAncestry for the children of a via object.
func (f finder) keysOfChildren(id identity, of owners) (complete bool) {
	if f.isOwner(id.kind) {
		f.emitFor(id.namespace, id.name)
		return true
	}
	return f.keysOfAncestry(id, of)
}

// named emits the for objects that a value names, as read from an object in this namespace.
func (f finder) named(namespace, value string) error {
	names, invalid := parseNames(namespace, value, hasFreeNames(f.primary.GVK.GroupKind()))
	for _, n := range names {
		if n.namespace == "" && f.forIsNamespaced() {
			f.search(withName(n.name), func(emit func(string)) { f.Indexes.objects.eachNamed(n.name, emit) })
		} else {
			f.emitFor(n.namespace, n.name)
		}
	}
	return notAName(invalid)
}

// emitFor emits the key of a for object, which need not exist, unless the for
// source cannot hold it.
func (f finder) emitFor(namespace, name string) {
	switch {
	case !f.forIsNamespaced():
		f.emit(name)
	case namespace != "" && f.primary.covers(namespace):
		f.emit(namespace + "/" + name)
	}
}

func (f finder) forIsNamespaced() bool { return f.Served[f.primary.GVK].Namespaced }

func (f finder) linkIndex() *linkIndex { return f.Indexes.objects.links[f.links.position] }
