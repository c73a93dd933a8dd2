package objects

import (
	"cmp"
	"context"
	"fmt"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	maxIndexNameBytes = 253
	maxIndexedObjects = 10_000
)

func checkIndexName(name string) error {
	if name == "" || len(name) > maxIndexNameBytes {
		return fmt.Errorf("the name of an index must have 1 to %d bytes, not %d", maxIndexNameBytes, len(name))
	}
	return nil
}

// Remember stores the values that an index function returned. The caller needs no right to read the
// objects: the call only fills in an index that the same caller's list created, and reveals nothing about
// them.
func (s *Service) Remember(ctx context.Context, q SharedQueue, caller ReadCaller, req *pb.RememberIndexValuesRequest) error {
	if err := cmp.Or(queue.CheckRevision(req.GetRevision()), checkIndexName(req.GetIndex())); err != nil {
		return refusal.New(refusal.ErrInvalid, "%v", err)
	}
	if n := len(req.GetObjects()); n > maxIndexedObjects {
		return refusal.New(refusal.ErrInvalid, "there are %d objects; the limit is %d", n, maxIndexedObjects)
	}
	from, err := sourceOf(q, req.GetScope())
	if err != nil {
		return err
	}
	resource, err := s.kinds.resolve(ctx, q.Caches.Cluster(), from.GVK())
	if err != nil {
		// Values may be forgotten at any time, and the next list says what is wrong.
		return ctx.Err()
	}

	// A list may have been drawn from the whole scope, or from a watch of one of its namespaces.
	byNamespace := map[string][]*pb.IndexedObject{"": req.GetObjects()}
	for _, o := range req.GetObjects() {
		if namespace := o.GetNamespace(); namespace != "" && resource.Namespaced {
			byNamespace[namespace] = append(byNamespace[namespace], o)
		}
	}
	name, views := indexName{caller.Name(), req.GetRevision(), req.GetIndex()}, s.viewsOf(caller.Name())
	for namespace, results := range byNamespace {
		if v := views[viewName{q.Caches, from.in(resource, namespace)}]; v != nil {
			err = cmp.Or(err, v.remember(name, results, s.limits.indexBytes))
		}
	}
	s.evictIndexes(caller.Name())
	return err
}

// remember fills in an index, if the view has it. One that outgrows a limit is dropped.
func (v *view) remember(name indexName, results []*pb.IndexedObject, limit int) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	x := v.indexes[name]
	if x == nil {
		return nil
	}
	if x.remember(results); x.size() > limit {
		delete(v.indexes, name)
		return refusal.New(refusal.ErrExhausted, "the values of index %q of %s take more than %d bytes, which is the limit for all of a caller's indexes", name.index, v.scope, limit)
	}
	return nil
}
