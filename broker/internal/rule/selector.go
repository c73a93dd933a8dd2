package rule

import (
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
)

// selector is a valid label selector. Without requirements it matches everything.
type selector struct {
	requirements labels.Requirements
	// text is the same for selectors that differ only in order.
	text string
	// postings is where a selectorIndex has filed it.
	postings []posting
}

func sameSelector(a, b *selector) bool { return a.text == b.text }

func (s *selector) matches(set labels.Set) bool {
	for i := range s.requirements {
		if !s.requirements[i].Matches(set) {
			return false
		}
	}
	return true
}

// parseSelectors returns those of the selectors that can match something.
func parseSelectors(values []any, emptyMatchesAll, missingMatchesAll bool) (selectors []*selector) {
	if len(values) == 0 && missingMatchesAll {
		return []*selector{{}}
	}
	for _, value := range values {
		if requirements, ok := parseSelector(value); ok && (len(requirements) > 0 || emptyMatchesAll) {
			selectors = append(selectors, &selector{requirements: requirements, text: requirements.String()})
		}
	}
	slices.SortFunc(selectors, func(a, b *selector) int { return strings.Compare(a.text, b.text) })
	return slices.CompactFunc(selectors, sameSelector)
}

// parseSelector reads a metav1.LabelSelector or a plain label map.
func parseSelector(value any) (_ labels.Requirements, ok bool) {
	fields, ok := value.(map[string]any)
	if !ok {
		return nil, false
	}
	var parsed metav1.LabelSelector
	_, hasLabels := fields["matchLabels"]
	_, hasExpressions := fields["matchExpressions"]
	if set, plain := labelSet(fields); plain {
		parsed.MatchLabels = set
	} else if !hasLabels && !hasExpressions || runtime.DefaultUnstructuredConverter.FromUnstructured(fields, &parsed) != nil {
		return nil, false
	}
	requirements, err := requirementsOf(&parsed)
	return requirements, err == nil
}

// requirementsOf returns a selector's requirements in a fixed order.
func requirementsOf(s *metav1.LabelSelector) (labels.Requirements, error) {
	parsed, err := metav1.LabelSelectorAsSelector(s)
	if err != nil {
		return nil, err
	}
	requirements, _ := parsed.Requirements()
	slices.SortFunc(requirements, func(a, b labels.Requirement) int { return strings.Compare(a.String(), b.String()) })
	return requirements, nil
}

// labelSet returns the fields that are strings, and whether all are.
func labelSet(fields map[string]any) (set labels.Set, all bool) {
	set = make(labels.Set, len(fields))
	for name, value := range fields {
		if text, ok := value.(string); ok {
			set[name] = text
		}
	}
	return set, len(set) == len(fields)
}
