package objects

import (
	"bytes"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Get reads one object.
func (s *Service) Get(ctx context.Context, q SharedQueue, caller ReadCaller, req *pb.GetObjectRequest) (*pb.GetObjectResponse, error) {
	if _, known := pb.Fallback_name[int32(req.GetFallback())]; !known {
		return nil, refusal.New(refusal.ErrInvalid, "fallback %d is not known to this broker", req.GetFallback())
	}
	t, err := s.locate(ctx, q, caller, req.GetRead(), oneObject)
	switch {
	case err != nil:
		return nil, err
	case t.outcome != nil:
		s.count(q, nil, t.outcome.GetUnanswered())
		return &pb.GetObjectResponse{Outcome: t.outcome}, nil
	case req.GetFallback() == pb.Fallback_FALLBACK_ALWAYS:
		s.count(q, nil, reasonLive)
		return t.fetch(ctx, q.Caches, req.GetName())
	}

	h, err := s.hold(q, caller.Name(), t.scope)
	if err != nil {
		return nil, err
	}
	var response *pb.GetObjectResponse
	obstacle, err := h.view.read(ctx, t.floor, func() {
		response = t.answer(h.view.objects.get(t.namespace, req.GetName()), h.view.removed)
	})
	if err != nil {
		return nil, err
	}
	s.count(q, h, obstacle.GetUnanswered())
	switch {
	case obstacle == nil:
		return response, nil
	case req.GetFallback() == pb.Fallback_FALLBACK_IF_NEEDED:
		return t.fetch(ctx, q.Caches, req.GetName())
	}
	return &pb.GetObjectResponse{Outcome: obstacle}, nil
}

// answer builds the response for an object, or for its absence if o is nil. An object is reported at its
// own version, because no state at or after that version has an older copy. An absence is reported at
// absentSince, a version since which the object has not existed.
func (t *readTarget) answer(o *cache.Object, absentSince string) *pb.GetObjectResponse {
	version := absentSince
	if o != nil && version != "" {
		version = o.Version
	}
	object := convert.Object(o)
	if object != nil && t.ofFor {
		object.Data = withKind(object.GetData(), t.scope.Resource.GVK)
	}
	return &pb.GetObjectResponse{Outcome: answered(t.scope.Resource, version), Object: object}
}

// withKind adds apiVersion and kind to the JSON of an item of a built-in kind's list, which lacks
// them. The API server starts only such an object with its metadata, so none has to be decoded.
func withKind(data []byte, gvk schema.GroupVersionKind) []byte {
	if !bytes.HasPrefix(data, []byte(`{"metadata":`)) {
		return data
	}
	return slices.Concat(fmt.Appendf(nil, `{"kind":%q,"apiVersion":%q,`, gvk.Kind, gvk.GroupVersion()), data[1:])
}

// fetch asks the API server.
func (t *readTarget) fetch(ctx context.Context, caches *cache.Set, name string) (*pb.GetObjectResponse, error) {
	scope := t.scope
	scope.Namespace = t.namespace
	patient, cancel := context.WithTimeout(ctx, caches.Cluster().Patience())
	defer cancel()
	o, version, err := caches.Fetch(patient, scope, name)
	if err != nil {
		return &pb.GetObjectResponse{Outcome: failed(scope, scope.Failure(err))}, ctx.Err()
	}
	return t.answer(o, version), nil
}
