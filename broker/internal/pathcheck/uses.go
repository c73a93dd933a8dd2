package pathcheck

import (
	"fmt"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
)

// use is one path in a spec.
type use struct {
	// field is where the spec has it, as in spec.for.triggers[0].changed[0].
	field   string
	kind    schema.GroupVersionKind
	steps   []string
	purpose purpose
}

// purpose is what a rule does with the values at a path.
type purpose uint8

const (
	toCompare purpose = iota
	inExpression
	asReference
	asSelector
	asLabels
	asGroup
)

func (p purpose) wants() string {
	return map[purpose]string{
		asReference: `a name or a map with the field "name"`, asSelector: "a label selector", asLabels: "a map of labels", asGroup: "a string, number or boolean",
	}[p]
}

// accepts reports whether values of a shape can serve the purpose.
func (u use) accepts(s *Shape) bool {
	if s.form == formUnknown {
		return true
	}
	switch u.purpose {
	case asReference:
		// A list may be a list of lists, but no schema repeats that without end.
		for depth := 0; s.form == formList && depth < maxDepth; depth++ {
			s = s.rest
		}
		return s.form == formUnknown || s.form == formText || s.form == formObject && s.field("name") != nil
	case asSelector, asLabels:
		// A struct of strings can serve as a map of labels.
		return s.form == formObject && (s.mayHoldText() || u.purpose == asSelector && (s.fields["matchLabels"] != nil || s.fields["matchExpressions"] != nil))
	case asGroup:
		return s.form != formList && s.form != formObject
	default:
		return true
	}
}

// Paths has the paths of one spec.
type Paths []use

// PathsIn returns the paths in a valid spec, with those that its CEL expressions follow.
func PathsIn(spec manifest.Spec) (paths Paths) {
	if spec.For != nil {
		paths.addTriggers("spec.for", spec.For.Resource, spec.For.Triggers)
	}
	for i, w := range spec.Watches {
		at := fmt.Sprintf("spec.watches[%d]", i)
		paths.addTriggers(at, w.Resource, w.Triggers)
		paths.addExpression(at+".map.keys", w.Resource, w.Map.Keys)
		if r := w.Map.ReferencedBy; r != nil {
			paths.addPath(at+".map.referencedBy.path", spec.For.Resource, r.Path, asReference)
			paths.addExpression(at+".map.referencedBy.keys", spec.For.Resource, r.Keys)
		}
		if s := w.Map.SelectedBy; s != nil {
			paths.addPath(at+".map.selectedBy.path", spec.For.Resource, s.Path, asSelector)
			paths.addPath(at+".map.selectedBy.labelsPath", w.Resource, s.LabelsPath, asLabels)
		}
	}
	for i, r := range spec.Requires {
		paths.addExpression(fmt.Sprintf("spec.requires[%d].when", i), r.Resource, r.When)
	}
	if source := spec.GroupSource(); source != nil {
		paths.addPath("spec.groups.path", source.Resource, spec.Groups.Path, asGroup)
	}
	return paths
}

func (p *Paths) addTriggers(watch string, kind manifest.Resource, triggers []manifest.Trigger) {
	for i, t := range triggers {
		for j, path := range t.Changed {
			p.addPath(fmt.Sprintf("%s.triggers[%d].changed[%d]", watch, i, j), kind, path, toCompare)
		}
		p.addExpression(fmt.Sprintf("%s.triggers[%d].when", watch, i), kind, t.When)
	}
}

// addPath skips a path that is not set, which does not parse.
func (p *Paths) addPath(field string, kind manifest.Resource, text string, why purpose) {
	if path, err := expr.ParsePath(text); err == nil {
		*p = append(*p, use{field, kind.GroupVersionKind(), path.Steps(), why})
	}
}

func (p *Paths) addExpression(field string, kind manifest.Resource, source string) {
	if source == "" {
		return
	}
	for _, steps := range expr.FieldsRead(source) {
		*p = append(*p, use{field, kind.GroupVersionKind(), steps, inExpression})
	}
}
