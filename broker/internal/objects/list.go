package objects

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	maxTerms = 16
	// maxSelectorBytes leaves room for a selector that names a few thousand values.
	maxSelectorBytes = 256 << 10
	// partBytes is the most that a response holds, unless it has just one object.
	partBytes = 1 << 20
)

// list is the objects of one state that a request selects.
type list struct {
	version            string
	matches, unindexed []*cache.Object
}

// List reads a list, and passes it to send in parts.
func (s *Service) List(ctx context.Context, q SharedQueue, caller ReadCaller, req *pb.ListObjectsRequest, send func(*pb.ListObjectsResponse) error) error {
	selector, err := checkList(req)
	if err != nil {
		return refusal.New(refusal.ErrInvalid, "%v", err)
	}
	t, err := s.locate(ctx, q, caller, req.GetRead(), manyObjects)
	if err != nil {
		return err
	}
	if t.outcome != nil {
		s.count(q, nil, t.outcome.GetUnanswered())
		return send(&pb.ListObjectsResponse{Outcome: t.outcome})
	}
	h, err := s.hold(q, caller.Name(), t.scope)
	if err != nil {
		return err
	}
	var (
		l        list
		newIndex bool
	)
	obstacle, err := h.view.read(ctx, t.floor, func() { l, newIndex = h.view.list(t.namespace, caller.Name(), req) })
	if err != nil {
		return err
	}
	if obstacle != nil {
		s.count(q, h, obstacle.GetUnanswered())
		return send(&pb.ListObjectsResponse{Outcome: obstacle})
	}
	if newIndex {
		s.evictIndexes(caller.Name())
	}

	l.narrow(selector, int64(req.GetLimit()))
	done, err := s.reserve(caller.Name(), l.size())
	if err != nil {
		s.count(q, h, reasonTooLarge)
		return err
	}
	defer done()
	s.count(q, h, "")
	part := l.nextPart()
	part.Outcome = answered(t.scope.Resource, l.version)
	for {
		if err := send(part); err != nil || len(l.matches)+len(l.unindexed) == 0 {
			return err
		}
		// Check again before each part, because a slow reader may have lost its right meanwhile.
		if err := t.allow(ctx, caller); err != nil {
			return err
		}
		part = l.nextPart()
	}
}

func checkList(req *pb.ListObjectsRequest) (labels.Selector, error) {
	if n := len(req.GetTerms()); n > maxTerms {
		return nil, fmt.Errorf("there are %d terms; the limit is %d", n, maxTerms)
	}
	for _, t := range req.GetTerms() {
		if err := cmp.Or(queue.CheckRevision(req.GetRevision()), checkIndexName(t.GetIndex())); err != nil {
			return nil, err
		}
	}
	if len(req.GetLabelSelector()) > maxSelectorBytes {
		return nil, fmt.Errorf("label_selector is longer than %d bytes, which is the limit", maxSelectorBytes)
	}
	selector, err := labels.Parse(req.GetLabelSelector())
	if err != nil {
		return nil, fmt.Errorf("label_selector: %.1000s", err.Error())
	}
	return selector, nil
}

// list selects by namespace and terms, and reports whether that began an index. The caller holds the lock.
func (v *view) list(namespace, caller string, req *pb.ListObjectsRequest) (l list, newIndex bool) {
	l.version = v.changed
	if len(req.GetTerms()) == 0 {
		l.matches = slices.Clone(v.objects.in(namespace))
		return l, false
	}
	terms := make([]indexQuery, len(req.GetTerms()))
	for i, t := range req.GetTerms() {
		x, isNew := v.useIndex(indexName{caller, req.GetRevision(), t.GetIndex()})
		terms[i], newIndex = indexQuery{x, string(t.GetValue())}, newIndex || isNew
	}
	l.matches, l.unindexed = selectByTerms(terms, namespace)
	return l, newIndex
}

// narrow applies a selector, and a limit if that is above zero.
func (l *list) narrow(selector labels.Selector, limit int64) {
	if !selector.Empty() {
		differs := func(o *cache.Object) bool { return !o.Matches(selector) }
		l.matches, l.unindexed = slices.DeleteFunc(l.matches, differs), slices.DeleteFunc(l.unindexed, differs)
	}
	if limit > 0 && int64(len(l.matches)) >= limit {
		l.matches, l.unindexed = l.matches[:limit], nil
	}
}

func (l *list) size() (bytes int64) {
	for _, objects := range [][]*cache.Object{l.matches, l.unindexed} {
		for _, o := range objects {
			data, _ := o.Raw()
			bytes += int64(len(data))
		}
	}
	return bytes
}

// nextPart takes one response's worth of objects off the list.
func (l *list) nextPart() *pb.ListObjectsResponse {
	bytes := 0
	take := func(from *[]*cache.Object) (taken []*pb.Object) {
		for ; len(*from) > 0; *from = (*from)[1:] {
			o := convert.Object((*from)[0])
			if bytes > 0 && bytes+len(o.GetData()) > partBytes {
				break
			}
			taken, bytes = append(taken, o), bytes+len(o.GetData())
		}
		return taken
	}
	return &pb.ListObjectsResponse{Matches: take(&l.matches), Unindexed: take(&l.unindexed)}
}
