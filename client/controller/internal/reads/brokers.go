package reads

import (
	"context"
	"slices"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"sigs.k8s.io/controller-runtime/pkg/client"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// brokerPatience is the wait for each response. It is longer than a broker waits to catch up.
	brokerPatience = 3 * time.Second
	// brokerProbePause follows each probe that no broker answered.
	brokerProbePause = 500 * time.Millisecond
	maxResponseBytes = 16 << 20

	reasonBehind    = "Behind"
	reasonUnordered = "Unordered"
	reasonNoBroker  = "NoBroker"
)

var largeResponses = grpc.MaxCallRecvMsgSize(maxResponseBytes)

// miss says why a read goes to the API server: in one CamelCase word, and in a sentence.
type miss struct{ reason, detail string }

// result is a broker's answer, and the version of the resource that it is at.
type result struct {
	objects []client.Object
	version string
}

// brokers reads objects through the brokers. After a read finds no broker, later reads skip the brokers
// until a background probe gets an answer.
type brokers struct {
	options RemoteOptions
	// probes holds the request for the next probe. indexValues holds the values that are waiting to be sent.
	probes      chan *reconqv1.GetObjectRequest
	indexValues chan *reconqv1.RememberIndexValuesRequest

	mu sync.Mutex
	// queues are the queues that a read may name. Reads use the first.
	queues []string
	// outage is nil while the brokers answer.
	outage *miss
}

func newBrokers(o RemoteOptions) *brokers {
	return &brokers{
		options: o, probes: make(chan *reconqv1.GetObjectRequest, 1),
		indexValues: make(chan *reconqv1.RememberIndexValuesRequest, indexValuesBacklog),
	}
}

func (b *brokers) useQueue(name string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if !slices.Contains(b.queues, name) {
		b.queues = append(b.queues, name)
	}
}

// route returns the queue to name in a read, and a miss if the read should skip the brokers.
func (b *brokers) route() (queue string, why *miss) {
	b.mu.Lock()
	defer b.mu.Unlock()
	if len(b.queues) == 0 {
		return "", &miss{"NoQueue", "no stateless controller has a queue yet"}
	}
	return b.queues[0], b.outage
}

// read returns an answer that is at or after the floor, or a miss if the API server should be asked
// instead. It returns an error only if asking the API server would not help.
func (b *brokers) read(ctx context.Context, w wire, q *readQuery, floor string) (got result, why *miss, err error) {
	queue, why := b.route()
	if queue == "" {
		return result{}, why, nil
	}
	read := &reconqv1.ObjectRead{Scope: w.scope(), Namespace: q.namespace}
	if floor != "" {
		read.ReadVersions = []*reconqv1.ReadVersion{{Resource: w.view.resource, ResourceVersion: floor}}
	}
	switch {
	case why != nil:
	case q.name != "":
		got, why, err = b.get(ctx, w, &reconqv1.GetObjectRequest{Queue: queue, Read: read, Name: q.name})
	default:
		got, why, err = b.list(ctx, w, q, queue, read)
	}
	if why != nil && why.reason == reasonNoBroker {
		select {
		case b.probes <- &reconqv1.GetObjectRequest{Queue: queue, Read: &reconqv1.ObjectRead{Scope: read.GetScope(), Namespace: q.namespace}, Name: "any"}:
		default:
		}
	}
	return got, why, err
}

func (b *brokers) get(ctx context.Context, w wire, request *reconqv1.GetObjectRequest) (result, *miss, error) {
	callCtx, cancel := context.WithTimeout(ctx, brokerPatience)
	defer cancel()
	response, err := b.options.Objects.GetObject(callCtx, request, largeResponses)
	if err != nil {
		why, err := b.failed(ctx, request.GetQueue(), err)
		return result{}, why, err
	}
	got, why := resultOf(response.GetOutcome())
	if why != nil || response.GetObject() == nil {
		return got, why, nil
	}
	object, err := w.decode(response.GetObject())
	if err != nil {
		return result{}, nil, err
	}
	got.objects = []client.Object{object}
	return got, nil, nil
}

func resultOf(outcome *reconqv1.ReadOutcome) (result, *miss) {
	if outcome.GetUnanswered() != "" {
		return result{}, &miss{outcome.GetUnanswered(), outcome.GetMessage()}
	}
	return result{version: outcome.GetVersion().GetResourceVersion()}, nil
}

// failed turns the error of a call into a miss, unless the reader itself has given up.
func (b *brokers) failed(ctx context.Context, queue string, err error) (*miss, error) {
	if ctx.Err() != nil {
		return nil, ctx.Err()
	}
	// gRPC can see that a deadline has passed before the context does.
	if deadline, ok := ctx.Deadline(); ok && !time.Now().Before(deadline) {
		return nil, context.DeadlineExceeded
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	if unreachable(err) {
		b.outage = &miss{reasonNoBroker, status.Convert(err).Message()}
		return b.outage, nil
	}
	// Only this queue may be refused, for example if it lacks shareObjects, so try another queue next time.
	if b.queues[0] == queue {
		b.queues = append(b.queues[1:], queue)
	}
	return &miss{status.Code(err).String(), status.Convert(err).Message()}, nil
}

func unreachable(err error) bool {
	return status.Code(err) == codes.Unavailable || status.Code(err) == codes.DeadlineExceeded
}

// sendProbes probes the brokers during an outage. Any answer ends the outage, even a refusal. A probe that
// times out also moves the connection away from a frozen broker.
func (b *brokers) sendProbes(ctx context.Context) {
	for {
		var request *reconqv1.GetObjectRequest
		select {
		case request = <-b.probes:
		case <-ctx.Done():
			return
		}
		callCtx, cancel := context.WithTimeout(ctx, brokerPatience)
		_, err := b.options.Objects.GetObject(callCtx, request, largeResponses)
		cancel()
		if !unreachable(err) {
			b.mu.Lock()
			b.outage = nil
			b.mu.Unlock()
			continue
		}
		select {
		case <-time.After(brokerProbePause):
		case <-ctx.Done():
		}
	}
}
