package rule

import (
	"errors"
	"fmt"
	"strings"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
)

// mapping finds the keys of one watch's objects.
type mapping struct {
	spec    manifest.Mapping
	primary *Input
	objects *forIndex

	via   []*Input
	keys  *expr.Keys
	links *linkIndex
	// labelsPath is nil for an object's own labels, which are read without its body.
	labelsPath *expr.Path
}

func (m *Mapper) compileMapping(spec manifest.Mapping) (_ *mapping, err error) {
	p := &mapping{spec: spec, primary: m.primary, objects: m.objects}
	switch {
	case spec.Keys != "":
		p.keys, err = expr.CompileKeys(spec.Keys)
	case m.primary == nil:
		err = errors.New("only keys works without spec.for")
	case spec.Annotation != "" || spec.Label != "":
		m.objects.indexNames()
	case spec.ReferencedBy != nil || spec.SelectedBy != nil:
		p.links, err = m.objects.indexLinks(spec)
	case spec.Owner == nil && spec.All == "":
		err = errors.New("no mapping is set")
	}
	if err != nil {
		return nil, err
	}
	if s := spec.SelectedBy; s != nil && s.EffectiveLabelsPath() != "metadata.labels" {
		path, err := expr.ParsePath(s.LabelsPath)
		if err != nil {
			return nil, fmt.Errorf("selectedBy.labelsPath: %w", err)
		}
		p.labelsPath = &path
	}
	return p, nil
}

func (p *mapping) needsBody() bool {
	return p.keys != nil && !p.keys.MetadataOnly() || p.labelsPath != nil && !p.labelsPath.MetadataOnly()
}

// readsForIndex reports whether the keys of an object depend on which for objects exist.
func (p *mapping) readsForIndex(namespaced bool) bool {
	return p.links != nil || p.spec.All != "" || !namespaced && (p.spec.Annotation != "" || p.spec.Label != "")
}

// keysOf emits an object's keys, some of them repeatedly. They are not complete
// if a keys expression failed, now or on an indexed for object.
func (p *mapping) keysOf(kind schema.GroupKind, s *state, emit func(string)) (complete bool, err error) {
	switch {
	case p.keys != nil:
		keys, err := p.keys.Eval(s.body())
		if err != nil {
			return false, fmt.Errorf("map.keys: %w", err)
		}
		for _, key := range keys {
			if key != "" {
				emit(key)
			}
		}
	case p.spec.Annotation != "":
		if err := p.named(s.Namespace, s.Annotations()[p.spec.Annotation], emit); err != nil {
			return true, fmt.Errorf("annotation %s: %w", p.spec.Annotation, err)
		}
	case p.spec.Label != "":
		if err := p.named(s.Namespace, s.Labels()[p.spec.Label], emit); err != nil {
			return true, fmt.Errorf("label %s: %w", p.spec.Label, err)
		}
	case p.spec.All == manifest.ScopeNamespace && p.primary.resource.Namespaced:
		p.objects.each(s.Namespace, emit)
	case p.spec.All != "":
		p.objects.each("", emit)
	default:
		if p.spec.SelectedBy != nil {
			for _, set := range p.labelSets(s) {
				p.links.selectors.match(s.Namespace, set, emit)
			}
		}
		return p.keysOfAncestry(identify(kind, s.Object), controllerOf(s.Object), emit), nil
	}
	return true, nil
}

// keysOfAncestry emits the keys that owner and referencedBy give an object.
func (p *mapping) keysOfAncestry(id identity, owner controller, emit func(string)) (complete bool) {
	switch {
	case p.spec.Owner != nil:
		if top, owner := p.climb(id, owner); p.isOwner(owner.kind) {
			p.emitFor(top.namespace, owner.name, emit)
		}
	case p.spec.ReferencedBy != nil:
		top, _ := p.climb(id, owner)
		p.links.references.match(top, emit)
		return p.links.unreadable == 0
	}
	return true
}

// keysOfChildren is keysOfAncestry for the children of a via object.
func (p *mapping) keysOfChildren(id identity, owner controller, emit func(string)) (complete bool) {
	if p.isOwner(id.kind) {
		p.emitFor(id.namespace, id.name, emit)
		return true
	}
	return p.keysOfAncestry(id, owner, emit)
}

// isOwner reports whether the owner mapping looks for this kind.
func (p *mapping) isOwner(kind schema.GroupKind) bool {
	return p.spec.Owner != nil && kind == p.primary.GVK.GroupKind()
}

// named emits the for objects that a value names, as read from an object in this namespace.
func (p *mapping) named(namespace, value string, emit func(string)) error {
	if value == "" {
		return nil
	}
	namespace, name, ok := splitName(namespace, value)
	switch {
	case !ok:
		return fmt.Errorf("%.100q is neither name nor namespace/name", value)
	case namespace == "" && p.primary.resource.Namespaced:
		p.objects.eachNamed(name, emit)
	default:
		p.emitFor(namespace, name, emit)
	}
	return nil
}

// emitFor emits the key of a for object, which need not exist, unless the for
// source cannot hold it.
func (p *mapping) emitFor(namespace, name string, emit func(string)) {
	switch {
	case !p.primary.resource.Namespaced:
		emit(name)
	case namespace != "" && p.primary.covers(namespace):
		emit(namespace + "/" + name)
	}
}

// labelSets returns at least one set: an object without labels can still be selected.
func (p *mapping) labelSets(s *state) []labels.Set {
	if p.labelsPath == nil {
		return []labels.Set{s.Labels()}
	}
	var sets []labels.Set
	for _, value := range p.labelsPath.Values(s.body()) {
		fields, _ := value.(map[string]any)
		set, _ := labelSet(fields)
		sets = append(sets, set)
	}
	if sets == nil {
		return []labels.Set{nil}
	}
	return sets
}

// splitName reads "name" or "namespace/name". Without a namespace it returns home.
func splitName(home, text string) (namespace, name string, ok bool) {
	namespace, name, qualified := strings.Cut(text, "/")
	if !qualified {
		namespace, name = "", text
	}
	if namespace == "" {
		namespace = home
	}
	return namespace, name, name != "" && !strings.Contains(name, "/")
}
