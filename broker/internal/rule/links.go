package rule

import (
	"cmp"
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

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
	references manifest.ReferencedBy
	// freeNames says that the references may lead to a kind whose names are not DNS subdomains.
	freeNames bool
	// secret says that the for objects are Secrets, whose values must not reach a message.
	secret bool

	selectorPath                       string
	emptyMatchesAll, missingMatchesAll bool
}

func (r *Rules) linkSpecOf(w manifest.Watch) (spec linkSpec) {
	if w.Map.ReferencedBy != nil {
		spec.references, spec.secret = *w.Map.ReferencedBy, r.primary.GVK.GroupKind() == schema.GroupKind{Kind: "Secret"}
		spec.freeNames = slices.ContainsFunc(append([]manifest.Resource{w.Resource}, w.Map.Via...), func(kind manifest.Resource) bool {
			return hasFreeNames(kind.GroupVersionKind().GroupKind())
		})
	}
	if s := w.Map.SelectedBy; s != nil {
		spec.selectorPath, spec.emptyMatchesAll = s.Path, s.EmptyMatches == manifest.EmptyMatchesAll
		spec.missingMatchesAll = cmp.Or(s.MissingMatches, s.EmptyMatches) == manifest.EmptyMatchesAll
	}
	return spec
}

// linkRule reads the links of for objects.
type linkRule struct {
	spec linkSpec
	// position is the rule's place in Rules.links, and its index's in forIndex.links.
	position int
	// A path that is not set is zero, and leads to nothing.
	referencePath, selectorPath expr.Path
	referenceKeys               *expr.References
}

// addLinks returns the link rule of a mapping. Watches that read the for objects
// in the same way share one, and so share an index.
func (r *Rules) addLinks(w manifest.Watch) (*linkRule, error) {
	spec := r.linkSpecOf(w)
	if i := slices.IndexFunc(r.links, func(other *linkRule) bool { return other.spec == spec }); i >= 0 {
		return r.links[i], nil
	}
	added, err := compileLinks(spec, len(r.links))
	if err != nil {
		return nil, err
	}
	r.links = append(r.links, added)
	return added, nil
}

func compileLinks(spec linkSpec, position int) (_ *linkRule, err error) {
	x := &linkRule{spec: spec, position: position}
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

func (x *linkRule) needsBody() bool {
	return !x.referencePath.MetadataOnly() || !x.selectorPath.MetadataOnly() ||
		x.referenceKeys != nil && !x.referenceKeys.MetadataOnly()
}

// read returns a for object's links, which are valid even with an error. A nil state has none.
func (x *linkRule) read(s *state) (l links, err error) {
	if s == nil {
		return l, nil
	}
	values := x.referencePath.Values(s.body())
	if x.referenceKeys != nil {
		if values, err = x.referenceKeys.Eval(s.body()); err != nil {
			l.unreadable, err = true, fmt.Errorf("referencedBy.keys: %w", err)
		}
	}
	var invalid string
	if l.references, invalid = parseReferences(s.Namespace, values, x.spec.freeNames); len(l.references) == 0 {
		l.selectors = parseSelectors(x.selectorPath.Values(s.body()), x.spec.emptyMatchesAll, x.spec.missingMatchesAll)
	}
	switch {
	case invalid != "" && x.spec.secret:
		err = errors.New("referencedBy: a value in this Secret cannot be an object's name")
	case invalid != "":
		err = fmt.Errorf("referencedBy: %w", notAName(invalid))
	}
	return l, err
}

// relinked reports whether a change adds, alters or removes an indexed reference
// or selector. The error says that the references of the new state are not known.
func (r *Rules) relinked(c change) (relinked bool, first error) {
	for _, rule := range r.links {
		// The old state's error was reported when that state was new, and the index reports invalid names.
		before, _ := rule.read(c.before)
		after, err := rule.read(c.after)
		if relinked = relinked || !before.equal(after); after.unreadable {
			first = cmp.Or(first, err)
		}
	}
	return relinked, first
}

// linkIndex finds for objects by what they point at.
type linkIndex struct {
	rule *linkRule

	byKey      map[string]links
	references referenceIndex
	selectors  selectorIndex
	// unreadable counts the objects whose references are not known.
	unreadable int
}

func newLinkIndex(rule *linkRule) *linkIndex {
	return &linkIndex{rule: rule, byKey: map[string]links{}, references: newReferenceIndex(), selectors: newSelectorIndex()}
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
