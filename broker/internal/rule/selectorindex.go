package rule

import (
	"cmp"
	"maps"
	"slices"

	"github.com/tidwall/btree"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/selection"
)

// selectorIndex files each selector under one label that it requires, so that
// an object meets only the selectors filed under its own labels. Of several
// such labels a selector takes the one with the fewest selectors so far. So a label
// that many selectors have in common has few of them filed under it.
type selectorIndex struct {
	tree *btree.BTreeG[posting]
	// postingCounts counts the postings of each term in each namespace, and in allNamespaces.
	postingCounts map[shelf]int
}

// allNamespaces is no namespace's name.
const allNamespaces = "*"

// labelTerm is a label that an object must have. The zero term is for selectors that
// require none, and every object has it.
type labelTerm struct{ label, value string }

// anyValue is no label's value. It stands in the term of an Exists requirement.
const anyValue = "*"

type shelf struct {
	labelTerm
	namespace string
}

type posting struct {
	shelf
	key      string
	selector *selector
}

func newSelectorIndex() selectorIndex {
	return selectorIndex{tree: btree.NewBTreeGOptions(postingBefore, btree.Options{NoLocks: true}), postingCounts: map[shelf]int{}}
}

func postingBefore(a, b posting) bool {
	switch {
	case a.label != b.label:
		return a.label < b.label
	case a.value != b.value:
		return a.value < b.value
	case a.namespace != b.namespace:
		return a.namespace < b.namespace
	case a.key != b.key:
		// This includes a search's pivot, which has neither key nor selector.
		return a.key < b.key
	default:
		return a.selector.text < b.selector.text
	}
}

func (x selectorIndex) add(key, namespace string, s *selector) {
	for _, t := range x.chooseTerms(namespace, s) {
		p := posting{shelf{t, namespace}, key, s}
		s.postings = append(s.postings, p)
		x.tree.Set(p)
		x.count(p.shelf, 1)
	}
}

func (x selectorIndex) remove(s *selector) {
	for _, p := range s.postings {
		x.tree.Delete(p)
		x.count(p.shelf, -1)
	}
}

func (x selectorIndex) count(at shelf, delta int) {
	for _, s := range []shelf{at, {at.labelTerm, allNamespaces}} {
		if x.postingCounts[s] += delta; x.postingCounts[s] == 0 {
			delete(x.postingCounts, s)
		}
	}
}

// chooseTerms returns terms of which each object that the selector matches has one.
func (x selectorIndex) chooseTerms(namespace string, s *selector) []labelTerm {
	best := []labelTerm{{}}
	bestHere, bestAnywhere := -1, 0
	for i := range s.requirements {
		terms := termsOf(&s.requirements[i])
		if terms == nil {
			continue
		}
		var here, anywhere int
		for _, t := range terms {
			here, anywhere = max(here, x.postingCounts[shelf{t, namespace}]), max(anywhere, x.postingCounts[shelf{t, allNamespaces}])
		}
		if bestHere < 0 || cmp.Or(cmp.Compare(here, bestHere), cmp.Compare(anywhere, bestAnywhere)) < 0 {
			best, bestHere, bestAnywhere = terms, here, anywhere
		}
	}
	return best
}

// termsOf returns nil for a requirement that an object without labels meets.
func termsOf(r *labels.Requirement) (terms []labelTerm) {
	switch r.Operator() {
	case selection.Equals, selection.In:
		for _, value := range r.Values().List() {
			terms = append(terms, labelTerm{r.Key(), value})
		}
	case selection.Exists:
		terms = []labelTerm{{r.Key(), anyValue}}
	}
	return terms
}

// match emits the keys of the for objects that select an object.
func (x selectorIndex) match(namespace string, set labels.Set, emit func(string)) {
	x.candidates(namespace, set, func(p posting) {
		if p.selector.matches(set) {
			emit(p.key)
		}
	})
}

// candidates visits the selectors that reach a namespace and are filed under one of these labels.
func (x selectorIndex) candidates(namespace string, set labels.Set, visit func(posting)) {
	terms := []labelTerm{{}}
	for _, label := range slices.Sorted(maps.Keys(set)) {
		terms = append(terms, labelTerm{label, set[label]}, labelTerm{label, anyValue})
	}
	for _, t := range terms {
		if x.postingCounts[shelf{t, allNamespaces}] == 0 {
			continue
		}
		for _, from := range reaching(namespace) {
			x.tree.Ascend(posting{shelf: shelf{t, from}}, func(p posting) bool {
				if p.labelTerm != t || namespace != "" && p.namespace != from {
					return false
				}
				visit(p)
				return true
			})
		}
	}
}
