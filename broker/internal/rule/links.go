package rule

import (
	"fmt"
	"slices"

	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
)

// links is how one for object points at others: by references or, failing
// those, by selectors. Both are sorted and free of repeats.
type links struct {
	references []reference
	selectors  []*selector
	// unreadable says that the expression for the references failed.
	unreadable bool
}

func (l links) equal(other links) bool {
	return l.unreadable == other.unreadable && slices.Equal(l.references, other.references) &&
		slices.EqualFunc(l.selectors, other.selectors, sameSelector)
}

// linkSpec is the part of a mapping that reads the for objects.
type linkSpec struct {
	references      manifest.ReferencedBy
	selectorPath    string
	emptyMatchesAll bool
}

func linkSpecOf(m manifest.Mapping) (spec linkSpec) {
	if m.ReferencedBy != nil {
		spec.references = *m.ReferencedBy
	}
	if s := m.SelectedBy; s != nil {
		spec.selectorPath, spec.emptyMatchesAll = s.Path, s.EmptyMatches == manifest.EmptyMatchesAll
	}
	return spec
}

// linkIndex finds for objects by what they point at.
type linkIndex struct {
	spec linkSpec
	// A path that is not set is zero, and leads to nothing.
	referencePath, selectorPath expr.Path
	referenceKeys               *expr.References

	byKey      map[string]links
	references referenceIndex
	selectors  selectorIndex
	// unreadable counts the objects whose references are not known.
	unreadable int
}

func newLinkIndex(spec linkSpec) (_ *linkIndex, err error) {
	x := &linkIndex{spec: spec, byKey: map[string]links{}, references: newReferenceIndex(), selectors: newSelectorIndex()}
	switch r := spec.references; {
	case r.Path != "":
		x.referencePath, err = expr.ParsePath(r.Path)
	case r.Keys != "":
		x.referenceKeys, err = expr.CompileReferences(r.Keys)
	}
	if err != nil {
		return nil, fmt.Errorf("referencedBy: %w", err)
	}
	if spec.selectorPath != "" {
		if x.selectorPath, err = expr.ParsePath(spec.selectorPath); err != nil {
			return nil, fmt.Errorf("selectedBy: %w", err)
		}
	}
	return x, nil
}

func (x *linkIndex) needsBody() bool {
	return !x.referencePath.MetadataOnly() || !x.selectorPath.MetadataOnly() ||
		x.referenceKeys != nil && !x.referenceKeys.MetadataOnly()
}

// read returns a for object's links, which are valid even with an error. A nil state has none.
func (x *linkIndex) read(s *state) (l links, err error) {
	if s == nil {
		return l, nil
	}
	values := x.referencePath.Values(s.body())
	if x.referenceKeys != nil {
		if values, err = x.referenceKeys.Eval(s.body()); err != nil {
			l.unreadable, err = true, fmt.Errorf("referencedBy.keys: %w", err)
		}
	}
	if l.references = parseReferences(s.Namespace, values); len(l.references) == 0 {
		l.selectors = parseSelectors(x.selectorPath.Values(s.body()), x.spec.emptyMatchesAll)
	}
	return l, err
}

func (x *linkIndex) set(key string, l links) {
	old := x.byKey[key]
	if old.equal(l) {
		return
	}
	for _, r := range old.references {
		x.references.remove(key, r)
	}
	for _, s := range old.selectors {
		x.selectors.remove(s)
	}
	if old.unreadable {
		x.unreadable--
	}

	if l.equal(links{}) {
		delete(x.byKey, key)
		return
	}
	x.byKey[key] = l
	for _, r := range l.references {
		x.references.add(key, r)
	}
	for _, s := range l.selectors {
		x.selectors.add(key, queue.Namespace(key), s)
	}
	if l.unreadable {
		x.unreadable++
	}
}
