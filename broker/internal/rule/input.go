package rule

import (
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cluster"
)

// Input is one kind that one watch reads. It is part of its Rules, so callers
// must not alter it.
type Input struct {
	Watch string
	// A Via input has its watch's name, Optional and Namespaces, but no selectors.
	For, Via, Optional bool

	GVK                          schema.GroupVersionKind
	Namespaces                   []string
	LabelSelector, FieldSelector string

	rules    *Rules
	triggers []trigger
	// mapping is nil for the for input. A watch shares it with its via inputs.
	mapping *mapping
}

// NeedsBody reports whether the rules read more of the kind than its metadata.
func (in *Input) NeedsBody(r cluster.Resource) bool {
	switch {
	case in.Via:
		return false
	case slices.ContainsFunc(in.triggers, trigger.needsBody):
		return true
	case in.For:
		return len(in.triggers) == 0 && statusMovesGeneration(r) ||
			slices.ContainsFunc(in.rules.links, (*linkRule).needsBody)
	default:
		return in.mapping.needsBody()
	}
}

// Lookups returns the other inputs whose indexes Map reads for this one.
func (in *Input) Lookups(r cluster.Resource) []*Input {
	if in.For {
		return nil
	}
	var lookups []*Input
	if in.mapping.readsForIndex(r.Namespaced) {
		lookups = append(lookups, in.rules.primary)
	}
	for _, via := range in.mapping.via {
		if via != in {
			lookups = append(lookups, via)
		}
	}
	return lookups
}

// needsRunAtCreate reports whether a new for object must run at once, to make up for this input's
// changes that were mapped before the index had the object. Say that a child changes just after its
// owner is created, and that the broker sees the child first: under existingOnly that gives no key.
//
// The other mappings that look for existing objects are content with the run that a trigger gives.
func (in *Input) needsRunAtCreate(r cluster.Resource, triggered bool) bool {
	if in.For || in.mapping.links != nil {
		return false
	}
	return in.mapping.spec.ExistingOnly || !triggered && in.mapping.readsForIndex(r.Namespaced)
}

// covers reports whether the input reads a namespace.
func (in *Input) covers(namespace string) bool {
	return len(in.Namespaces) == 0 || slices.Contains(in.Namespaces, namespace)
}
