package rule

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/tidwall/btree"
)

// reference points at objects. An empty namespace or kind matches any.
type reference struct {
	name, namespace, kind string
	// group is "name/", which is "/" for the core group, or empty for any.
	group string
}

// parseReferences reads the references of an object in the namespace home. invalid is the first value
// that cannot be a name. An empty string and a map without a name are unset references, and are skipped.
func parseReferences(home string, values []any, freeNames bool) (references []reference, invalid string) {
	for _, value := range values {
		switch value := value.(type) {
		case nil:
		case string:
			names, bad := parseNames(home, value, freeNames)
			for _, n := range names {
				references = append(references, reference{name: n.name, namespace: n.namespace})
			}
			invalid = cmp.Or(invalid, bad)
		case map[string]any:
			text := func(field string) string { s, _ := value[field].(string); return s }
			r := reference{name: text("name"), namespace: cmp.Or(text("namespace"), home), kind: text("kind")}
			if apiVersion := text("apiVersion"); apiVersion != "" {
				r.group = groupOf(apiVersion) + "/"
			}
			if r.name != "" {
				references = append(references, r)
				if !(objectName{r.namespace, r.name}).isValid(freeNames) {
					invalid = cmp.Or(invalid, path.Join(text("namespace"), r.name))
				}
			}
		case []any:
			inner, bad := parseReferences(home, value, freeNames)
			references, invalid = append(references, inner...), cmp.Or(invalid, bad)
		default:
			invalid = cmp.Or(invalid, fmt.Sprint(value))
		}
	}
	slices.SortFunc(references, compareReferences)
	return slices.Compact(references), invalid
}

func compareReferences(a, b reference) int {
	if a.name != b.name {
		return strings.Compare(a.name, b.name)
	}
	return cmp.Or(strings.Compare(a.namespace, b.namespace), strings.Compare(a.kind, b.kind), strings.Compare(a.group, b.group))
}

// referenceIndex orders references by name and then namespace, so that those to
// one object are adjacent, whether or not it is cluster-scoped.
type referenceIndex struct{ tree *btree.BTreeG[referrer] }

// referrer is a reference, and the for object that has it.
type referrer struct {
	reference
	key string
}

func newReferenceIndex() referenceIndex {
	return referenceIndex{btree.NewBTreeGOptions(func(a, b referrer) bool {
		return cmp.Or(compareReferences(a.reference, b.reference), strings.Compare(a.key, b.key)) < 0
	}, btree.Options{NoLocks: true})}
}

func (x referenceIndex) add(key string, r reference)    { x.tree.Set(referrer{r, key}) }
func (x referenceIndex) remove(key string, r reference) { x.tree.Delete(referrer{r, key}) }

// match emits the keys of the for objects that point at an object.
func (x referenceIndex) match(id identity, emit func(string)) {
	group := id.kind.Group + "/"
	x.candidates(id, func(r referrer) {
		if (r.kind == "" || r.kind == id.kind.Kind) && (r.group == "" || r.group == group) {
			emit(r.key)
		}
	})
}

// candidates visits the references that have an object's name and reach its namespace.
func (x referenceIndex) candidates(id identity, visit func(referrer)) {
	for _, namespace := range reaching(id.namespace) {
		x.tree.Ascend(referrer{reference: reference{name: id.name, namespace: namespace}}, func(r referrer) bool {
			if r.name != id.name || id.namespace != "" && r.namespace != namespace {
				return false
			}
			visit(r)
			return true
		})
	}
}

// reaching returns where the links that can reach a namespace begin in an index:
// under it, and under none. Those to a cluster-scoped object are one range from none.
func reaching(namespace string) []string {
	if namespace == "" {
		return []string{""}
	}
	return []string{"", namespace}
}
