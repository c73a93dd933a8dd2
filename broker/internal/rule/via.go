package rule

import (
	"iter"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cache"
)

// identity names an object. The namespace of a cluster-scoped one is empty.
type identity struct {
	kind            schema.GroupKind
	namespace, name string
}

func identify(kind schema.GroupKind, o *cache.Object) identity {
	return identity{kind, o.Namespace, o.Name}
}

// controller is a controlling owner, or zero for none. It leaves out the UID:
// the keys of an owner that was made again are the same.
type controller struct {
	kind schema.GroupKind
	name string
}

func controllerOf(o *cache.Object) controller {
	c := o.Controller
	if c == nil {
		return controller{}
	}
	return controller{schema.GroupKind{Group: groupOf(c.APIVersion), Kind: c.Kind}, c.Name}
}

// owners is what a mapping needs to know of an object's owner references. It can be compared with ==.
type owners struct {
	controller controller
	// others has the names of all owners of the for kind, with a slash between them, which no name can hold.
	// It is empty unless the mapping has controllerOnly: false.
	others string
}

func (o owners) otherNames() iter.Seq[string] {
	return strings.FieldsFuncSeq(o.others, func(r rune) bool { return r == '/' })
}

// ownersOf returns no owners for a nil state.
func (p *mapping) ownersOf(s *state) owners {
	if s == nil {
		return owners{}
	}
	var names []string
	if p.spec.Owner.MapsToEveryOwner() {
		for _, ref := range (&unstructured.Unstructured{Object: s.body()}).GetOwnerReferences() {
			if p.isOwner(schema.GroupKind{Group: groupOf(ref.APIVersion), Kind: ref.Kind}) {
				names = append(names, ref.Name)
			}
		}
		slices.Sort(names)
	}
	return owners{controllerOf(s.Object), strings.Join(names, "/")}
}

func groupOf(apiVersion string) string {
	if group, _, found := strings.Cut(apiVersion, "/"); found {
		return group
	}
	return ""
}

// ancestry yields an object, and then each controlling owner above it that is of a via kind, each with
// its own owners. An ancestor that is not indexed is known from its child's reference, and has no owners.
func (f finder) ancestry(id identity, of owners) iter.Seq2[identity, owners] {
	return func(yield func(identity, owners) bool) {
		visited := make([]identity, 0, 4)
		for yield(id, of) && !f.isOwner(of.controller.kind) {
			i := slices.IndexFunc(f.via, func(in *Input) bool { return f.Served.has(in) && in.GVK.GroupKind() == of.controller.kind })
			if i < 0 {
				return
			}
			parent := identity{kind: of.controller.kind, name: of.controller.name}
			if f.Served[f.via[i].GVK].Namespaced {
				if id.namespace == "" {
					return // A cluster-scoped object cannot have a namespaced owner.
				}
				parent.namespace = id.namespace
			}
			if visited = append(visited, id); slices.Contains(visited, parent) {
				return
			}
			id, of = parent, f.Indexes.owners[f.via[i]][parent.namespace][parent.name]
		}
	}
}

// ownerIndex holds the owners of one kind's objects, by namespace and name.
type ownerIndex map[string]map[string]owners

func (x ownerIndex) put(p *mapping, o *cache.Object) {
	of := p.ownersOf(stateOf(o))
	if of == (owners{}) {
		x.remove(o)
		return
	}
	if x[o.Namespace] == nil {
		x[o.Namespace] = map[string]owners{}
	}
	x[o.Namespace][o.Name] = of
}

func (x ownerIndex) remove(o *cache.Object) {
	delete(x[o.Namespace], o.Name)
	if len(x[o.Namespace]) == 0 {
		delete(x, o.Namespace)
	}
}

func (x ownerIndex) replace(p *mapping, namespace string, objects []*cache.Object) {
	if namespace == "" {
		clear(x)
	}
	delete(x, namespace)
	for _, o := range objects {
		x.put(p, o)
	}
}
