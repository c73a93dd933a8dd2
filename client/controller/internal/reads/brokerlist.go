package reads

import (
	"context"
	"errors"
	"io"
	"math"
	"slices"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// The limits of object.proto.
const (
	maxTerms          = 16
	maxIndexName      = 253
	maxIndexedObjects = 10_000
)

// indexValuesBacklog is how many requests may wait to be sent. Values that find no room
// are dropped, and worked out again at the next list.
const indexValuesBacklog = 256

// coldAbove is how many unindexed objects in one response make an index count as cold.
const coldAbove = 64

var errOtherIsFilling = errors.New("another list is filling the index")

var errSilent = status.Errorf(codes.DeadlineExceeded, "the broker sent nothing for %v", brokerPatience)

// brokerListing is one list from a broker.
type brokerListing struct {
	wire    wire
	query   *readQuery
	request *reconqv1.ListObjectsRequest
	// remembered are the terms that the broker applies, where it has their index values. others are applied only here.
	remembered, others []indexTerm
	found              []client.Object
	// isFilling is true while this list holds view.filling, which lets one list at a time fill the indexes.
	isFilling bool
}

func (b *brokers) newListing(w wire, q *readQuery, queue string, read *reconqv1.ObjectRead) *brokerListing {
	l := &brokerListing{wire: w, query: q, request: &reconqv1.ListObjectsRequest{
		Queue: queue, Read: read, LabelSelector: q.labels.String(), Revision: b.options.Revision,
	}}
	for _, t := range q.terms {
		name := w.indexName(t.field)
		if slices.Contains(b.options.VolatileIndexes, t.field) || len(name) > maxIndexName || len(l.remembered) == maxTerms {
			l.others = append(l.others, t)
			continue
		}
		l.remembered = append(l.remembered, t)
		l.request.Terms = append(l.request.Terms, &reconqv1.IndexTerm{Index: name, Value: []byte(t.value)})
	}
	// The broker may stop at the limit only if none of its matches is left out here.
	if len(l.others) == 0 && (q.labels.Empty() || w.view.transformer() == nil) {
		l.request.Limit = uint32(min(q.limit, math.MaxInt32)) //nolint:gosec // A limit is not negative.
	}
	return l
}

// list reads a list from a broker. Only one list at a time may fill a cold index; the others wait for it.
// Otherwise runs that start together would each fetch and decode the whole namespace.
func (b *brokers) list(ctx context.Context, w wire, q *readQuery, queue string, read *reconqv1.ObjectRead) (result, *miss, error) {
	l := b.newListing(w, q, queue, read)
	defer l.endFilling()
	got, why, err := b.listOnce(ctx, l, queue)
	if !errors.Is(err, errOtherIsFilling) {
		return got, why, err
	}
	select {
	case w.view.filling <- struct{}{}:
	case <-ctx.Done():
		return result{}, nil, ctx.Err()
	}
	l.isFilling, l.found = true, nil
	return b.listOnce(ctx, l, queue)
}

// startFilling tries to become the one list that fills the view's indexes, and reports whether it is.
func (l *brokerListing) startFilling() bool {
	if !l.isFilling {
		select {
		case l.wire.view.filling <- struct{}{}:
			l.isFilling = true
		default:
		}
	}
	return l.isFilling
}

func (l *brokerListing) endFilling() {
	if l.isFilling {
		<-l.wire.view.filling
	}
}

func (b *brokers) listOnce(ctx context.Context, l *brokerListing, queue string) (got result, why *miss, err error) {
	// A large list may take any time, as long as its parts keep coming.
	callCtx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	silence := time.AfterFunc(brokerPatience, func() { cancel(errSilent) })
	defer silence.Stop()

	stream, err := b.options.Objects.ListObjects(callCtx, l.request, largeResponses)
	for first := true; err == nil; first = false {
		var response *reconqv1.ListObjectsResponse
		if response, err = stream.Recv(); errors.Is(err, io.EOF) && !first {
			got.objects = l.found
			return got, nil, nil
		} else if err != nil {
			break
		}
		silence.Stop()
		if first {
			if got, why = resultOf(response.GetOutcome()); why != nil {
				return result{}, why, nil
			}
		}
		if len(response.GetUnindexed()) >= coldAbove && !l.startFilling() {
			return result{}, nil, errOtherIsFilling
		}
		if err := l.takeMatches(response.GetMatches()); err != nil {
			return result{}, nil, err
		}
		values, err := l.takeUnindexed(response.GetUnindexed())
		if err != nil {
			return result{}, nil, err
		}
		b.remember(ctx, l, values)
		silence.Reset(brokerPatience)
	}
	if errors.Is(context.Cause(callCtx), errSilent) {
		err = errSilent
	}
	why, err = b.failed(ctx, queue, err)
	return result{}, why, err
}

func (l *brokerListing) full() bool { return l.query.limit > 0 && len(l.found) >= l.query.limit }

func (l *brokerListing) takeMatches(matches []*reconqv1.Object) error {
	for _, encoded := range matches {
		if l.full() {
			break
		}
		object, err := l.wire.decode(encoded)
		if err != nil {
			return err
		}
		if l.query.matches(object, l.others) {
			l.found = append(l.found, object)
		}
	}
	return nil
}

// takeUnindexed runs the index functions, and returns what they gave for each remembered term.
func (l *brokerListing) takeUnindexed(unindexed []*reconqv1.Object) ([][]*reconqv1.IndexedObject, error) {
	byTerm := make([][]*reconqv1.IndexedObject, len(l.remembered))
	for _, encoded := range unindexed {
		object, err := l.wire.unmarshal(encoded)
		if err != nil {
			return nil, err
		}
		// The transform may change these.
		namespace, name, version := object.GetNamespace(), object.GetName(), object.GetResourceVersion()
		if object, err = l.wire.view.asStored(object); err != nil {
			return nil, err
		}
		matches := !l.full()
		for i, t := range l.remembered {
			values := t.extract(object)
			matches = matches && slices.Contains(values, t.value)
			indexed := &reconqv1.IndexedObject{Namespace: namespace, Name: name, ResourceVersion: version}
			for _, value := range values {
				indexed.Values = append(indexed.Values, []byte(value))
			}
			byTerm[i] = append(byTerm[i], indexed)
		}
		if matches && l.query.matches(object, l.others) {
			l.found = append(l.found, object)
		}
	}
	return byTerm, nil
}

// remember sends index values to the broker. It waits for the broker only while this list is filling an
// index, because the next list in line needs the values.
func (b *brokers) remember(ctx context.Context, l *brokerListing, byTerm [][]*reconqv1.IndexedObject) {
	for i, all := range byTerm {
		for objects := range slices.Chunk(all, maxIndexedObjects) {
			request := &reconqv1.RememberIndexValuesRequest{
				Queue: l.request.GetQueue(), Scope: l.request.GetRead().GetScope(), Revision: l.request.GetRevision(),
				Index: l.request.GetTerms()[i].GetIndex(), Objects: objects,
			}
			if l.isFilling && b.sendValues(ctx, request) == nil {
				continue
			}
			select {
			case b.indexValues <- request:
			default:
			}
		}
	}
}

func (b *brokers) sendValues(ctx context.Context, request *reconqv1.RememberIndexValuesRequest) error {
	ctx, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	_, err := b.options.Objects.RememberIndexValues(ctx, request)
	return err
}

// sendIndexValues sends queued index values until ctx ends, and logs only the first refusal. Without the
// values, lists are still correct, but slow.
func (b *brokers) sendIndexValues(ctx context.Context) {
	for logged := false; ; {
		var request *reconqv1.RememberIndexValuesRequest
		select {
		case request = <-b.indexValues:
		case <-ctx.Done():
			return
		}
		if err := b.sendValues(ctx, request); err != nil && !unreachable(err) && ctx.Err() == nil && !logged {
			logged = true
			b.options.Logger.Error(err, "The broker does not remember a field index's values, so each list by it reads its whole namespace",
				"kind", request.GetScope().GetKind(), "index", request.GetIndex())
		}
	}
}
