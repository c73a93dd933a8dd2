package activation

import (
	"errors"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/rule"
)

// Kind is a kind that the queue watches or requires an object of.
type Kind struct {
	Inputs []*InputUse

	gvk          schema.GroupVersionKind
	requirements []*requirement
	// served is the queue's, and has this kind exactly while err is nil.
	served rule.Served
	// err is why the kind is not known to be served.
	err error
	// search is the discovery under way, or nil.
	search KindSearch
}

// Served reports whether the cluster serves the kind.
func (k *Kind) Served() bool { return k.err == nil }

// Missing reports whether the cluster has said that it does not serve the kind.
func (k *Kind) Missing() bool { return errors.Is(k.err, cluster.ErrNotServed) }

// Resource returns how the kind is served.
func (k *Kind) Resource() cluster.Resource { return k.served[k.gvk] }

// Follow looks for the kind while it is not served, and reads its required objects while it
// is. It reports whether the kind has just been found.
func (k *Kind) Follow(c KindFinder) (found bool) {
	found = !k.Served() && k.find(c)
	for _, r := range k.requirements {
		r.read()
	}
	return found
}

func (k *Kind) find(c KindFinder) bool {
	if k.search == nil {
		k.search = c.Discover(k.gvk)
	}
	resource, err := k.search.Answer()
	if err != nil {
		// Once the cluster has said that the kind is not served, an outage does not change that.
		if !k.Missing() {
			k.err = err
		}
		return false
	}
	k.close()
	k.served[k.gvk], k.err = resource, nil
	for _, r := range k.requirements {
		r.subscribe(c, resource)
	}
	return true
}

// Removed reports whether a kind that was found has since been refused as unknown.
func (k *Kind) Removed() bool {
	return slices.ContainsFunc(k.Inputs, func(in *InputUse) bool {
		return slices.ContainsFunc(in.Sources, func(s InputSource) bool { return s.Status().Reason == cache.ReasonNotServed })
	}) || slices.ContainsFunc(k.requirements, func(r *requirement) bool {
		return r.sub != nil && r.sub.Status().Reason == cache.ReasonNotServed
	})
}

// Lose makes a kind missing, and takes its inputs' sources away. It has to be found anew,
// since it may come back with another scope or other subresources.
func (k *Kind) Lose() {
	k.close()
	delete(k.served, k.gvk)
	k.err = cluster.ErrNotServed
	for _, in := range k.Inputs {
		in.Sources = nil
	}
}

func (k *Kind) close() {
	if k.search != nil {
		k.search.Close()
		k.search = nil
	}
	for _, r := range k.requirements {
		r.close()
	}
}

func (k *Kind) obstacle() Status {
	switch {
	case k.Served():
		return Active
	case errors.Is(k.err, cluster.ErrUnanswered):
		return stillListing
	case k.Missing():
		return Status{cache.ReasonNotServed, fmt.Sprintf("the cluster does not serve %s in %s", k.gvk.Kind, k.gvk.GroupVersion())}
	}
	return Status{cache.ReasonUnreachable, k.err.Error()}
}
