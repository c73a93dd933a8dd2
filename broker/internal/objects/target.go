package objects

import (
	"context"
	"errors"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/roster"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// source is the objects that a request names: a declaration, for each of some namespaces or for all.
type source struct {
	roster.Declaration
	namespaces []string
}

// sourceOf checks a request's scope. Without one it returns the queue's for objects.
func sourceOf(q SharedQueue, scope *pb.ObjectScope) (s source, err error) {
	if scope == nil {
		if q.For == nil {
			return s, refusal.New(refusal.ErrPrecondition, "queue %q has no spec.for, and the read names no other kind; add spec.for to its manifest", q.Name)
		}
		s.namespaces = q.For.Namespaces
		scope = &pb.ObjectScope{ApiVersion: q.For.APIVersion, Kind: q.For.Kind, FieldSelector: q.For.FieldSelector}
		if q.For.LabelSelector != nil {
			selector, err := metav1.LabelSelectorAsSelector(q.For.LabelSelector)
			if err != nil {
				return s, refusal.New(refusal.ErrPrecondition, "spec.for.labelSelector: %v", err)
			}
			scope.LabelSelector = selector.String()
		}
	} else if scope.GetNamespace() != "" {
		s.namespaces = []string{scope.GetNamespace()}
	}
	if s.Declaration, err = convert.Declaration(scope); err != nil {
		return s, refusal.New(refusal.ErrInvalid, "scope: %v", err)
	}
	return s, nil
}

// in returns the source's scope for one namespace, or for all.
func (s source) in(resource cluster.Resource, namespace string) cache.Scope {
	return cache.Scope{Resource: resource, Namespace: namespace, LabelSelector: s.LabelSelector, FieldSelector: s.FieldSelector, Form: s.Form}.Canonical()
}

// readTarget is where a read looks. Its caller may list all of the scope.
type readTarget struct {
	scope cache.Scope
	// namespace is the part of the scope that is read. It is empty for all of it.
	namespace string
	// ofFor is true if the read named no scope and so uses spec.for. Its caller may not know the kind.
	ofFor bool
	// floor is the version that the answer must have reached, if any.
	floor string
	// outcome is set if there is nothing to read: the kind was not found, or the namespace is outside the source.
	outcome *pb.ReadOutcome
}

// extent says whether a read is of one object or of a list.
type extent int

const (
	oneObject extent = iota
	manyObjects
)

// locate checks a read and its caller's right to it.
func (s *Service) locate(ctx context.Context, q SharedQueue, caller ReadCaller, read *pb.ObjectRead, size extent) (t readTarget, err error) {
	from, err := sourceOf(q, read.GetScope())
	if err != nil {
		return t, err
	}
	resource, err := s.kinds.resolve(ctx, q.Caches.Cluster(), from.GVK())
	if err != nil {
		return readTarget{outcome: undiscovered(err)}, ctx.Err()
	}
	if t.floor, err = floorOf(read.GetReadVersions(), resource); err != nil {
		return t, err
	}
	if t.namespace = read.GetNamespace(); !resource.Namespaced {
		t.namespace, from.namespaces = "", nil
	}

	t.scope, t.ofFor = from.in(resource, ""), read.GetScope() == nil
	// As in a cache, nothing is found in a namespace that cannot exist.
	empty := t.namespace != "" && len(validation.IsDNS1123Label(t.namespace)) > 0 || t.namespace == "" && resource.Namespaced && size == oneObject
	switch {
	case len(from.namespaces) == 0:
	case slices.Contains(from.namespaces, t.namespace):
		t.scope.Namespace = t.namespace
	case t.namespace == "" && size == manyObjects && len(from.namespaces) > 1:
		return t, refusal.New(refusal.ErrInvalid, "spec.for of queue %q has several namespaces; list one at a time", q.Name)
	default:
		t.scope.Namespace, empty = from.namespaces[0], empty || t.namespace != ""
	}
	if empty {
		t.outcome = &pb.ReadOutcome{}
		return t, t.allow(ctx, caller)
	}

	err = t.allow(ctx, caller)
	if errors.Is(err, refusal.ErrDenied) && t.scope.Namespace == "" && t.namespace != "" {
		// A caller that may read only this namespace gets a watch of only this namespace.
		t.scope.Namespace = t.namespace
		err = t.allow(ctx, caller)
	}
	return t, err
}

func (t *readTarget) allow(ctx context.Context, caller ReadCaller) error {
	return caller.MayRead(ctx, t.scope.Resource.GVK.Group, t.scope.Resource.Plural, t.scope.Namespace)
}

// floorOf returns the highest version that is given for a resource, or "".
func floorOf(versions []*pb.ReadVersion, resource cluster.Resource) (floor string, err error) {
	if len(versions) > queue.MaxRequestVersions {
		return "", refusal.New(refusal.ErrInvalid, "read_versions: there are %d; the limit is %d", len(versions), queue.MaxRequestVersions)
	}
	name := resource.GroupResource()
	for _, v := range versions {
		if v.GetResource() != name {
			continue
		}
		if err := (queue.ReadVersion{Resource: name, Version: v.GetResourceVersion()}).Check(); err != nil {
			return "", refusal.New(refusal.ErrInvalid, "read_versions: %v", err)
		}
		if reached(v.GetResourceVersion(), floor) {
			floor = v.GetResourceVersion()
		}
	}
	return floor, nil
}
