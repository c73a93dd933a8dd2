package rule

import (
	"errors"
	"fmt"

	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
)

// mapping says how one watch's objects lead to keys.
type mapping struct {
	spec    manifest.Mapping
	primary *Input

	via   []*Input
	keys  *expr.KeysExpression
	links *linkRule
	// labelsPath is nil for an object's own labels, which are read without its body.
	labelsPath *expr.Path
}

func (r *Rules) compileMapping(w manifest.Watch) (_ *mapping, err error) {
	spec := w.Map
	p := &mapping{spec: spec, primary: r.primary}
	switch {
	case spec.ExistingOnly && r.primary == nil:
		err = errors.New("existingOnly needs spec.for")
	case spec.Keys != "":
		p.keys, err = expr.CompileKeys(spec.Keys)
	case r.primary == nil:
		err = errors.New("only keys works without spec.for")
	case spec.Annotation != "" || spec.Label != "":
		r.findsByName = true
	case spec.ReferencedBy != nil || spec.SelectedBy != nil:
		p.links, err = r.addLinks(w)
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
	return p.links != nil || p.spec.ExistingOnly || p.spec.All != "" || !namespaced && (p.spec.Annotation != "" || p.spec.Label != "")
}

// isOwner reports whether the owner mapping looks for this kind.
func (p *mapping) isOwner(kind schema.GroupKind) bool {
	return p.spec.Owner != nil && kind == p.primary.GVK.GroupKind()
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
