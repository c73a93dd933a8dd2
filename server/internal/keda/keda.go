// Package keda tells KEDA how much work a queue has, so that it can scale the workers.
package keda

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strconv"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/broker"
	pb "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/internal/keda/externalscaler"
)

const (
	metricName            = "reconq-keys"
	defaultKeysPerReplica = "10"
	pollInterval          = 500 * time.Millisecond
)

// undecided are the reasons for which a queue is pending on a broker that has not heard
// from the cluster.
var undecided = []string{"Starting", "Unreachable", "Silent", "Unauthorized", "Throttled", "ServerError"}

// Scaler is KEDA's external scaler.
type Scaler struct {
	externalscaler.UnsafeExternalScalerServer
	Broker *broker.Broker
	// Stopping ends the streams, which KEDA then opens elsewhere.
	Stopping <-chan struct{}
}

// QueueOf returns the queue that a trigger names.
func QueueOf(ref *externalscaler.ScaledObjectRef) string { return ref.GetScalerMetadata()["queue"] }

// demand returns how many keys workers could be running now. A queue that needs a worker to
// declare its watches, or to map their changes, counts as having at least one.
func (s Scaler) demand(ctx context.Context, ref *externalscaler.ScaledObjectRef) (int64, error) {
	if QueueOf(ref) == "" {
		return 0, status.Error(codes.InvalidArgument, "the trigger's metadata must have a queue")
	}
	response, err := s.Broker.GetQueue(ctx, &pb.GetQueueRequest{Queue: QueueOf(ref)})
	if err != nil {
		return 0, err
	}
	q := response.GetQueue()
	if state := q.GetStatus(); state.GetState() == pb.QueueState_QUEUE_STATE_STOPPED || slices.Contains(undecided, state.GetReason()) {
		// This broker does not know yet what the others may be delivering.
		return 0, status.Errorf(codes.Unavailable, "queue %q: %s", q.GetName(), state.GetMessage())
	}
	if q.GetNeedsWorker() != "" {
		return max(runnable(q), 1), nil
	}
	return runnable(q), nil
}

// runnable returns how many keys a queue's state and limits let run at once.
func runnable(q *pb.Queue) int64 {
	ready, leased := int64(q.GetKeys().GetReady()), int64(q.GetKeys().GetLeased())
	if g := q.GetGroups(); g.GetHeld()+g.GetBroken()+g.GetLimited() > 0 {
		// More workers would not get the keys that their groups hold back.
		ready -= int64(g.GetBacklog())
	}
	switch limits := q.GetLimitedBy(); {
	case q.GetStatus().GetState() != pb.QueueState_QUEUE_STATE_ACTIVE:
		return leased
	case slices.Contains(limits, pb.Limit_LIMIT_RATE) || slices.Contains(limits, pb.Limit_LIMIT_IN_FLIGHT):
		// More workers would get no more keys.
		return max(leased, 1)
	}
	if most := int64(q.GetSpec().GetFields()["maxInFlight"].GetNumberValue()); most > 0 {
		return min(ready+leased, max(most, leased))
	}
	return ready + leased
}

// IsActive implements externalscaler.ExternalScalerServer.
func (s Scaler) IsActive(ctx context.Context, ref *externalscaler.ScaledObjectRef) (*externalscaler.IsActiveResponse, error) {
	keys, err := s.demand(ctx, ref)
	return &externalscaler.IsActiveResponse{Result: keys > 0}, err
}

// StreamIsActive tells KEDA when the queue becomes active. It never reports that the queue is idle, and
// leaves that to KEDA's polls: some KEDA releases would scale to zero on that message, whatever their
// other triggers say. It avoids returning errors, because each one doubles KEDA's delay before it
// reconnects.
func (s Scaler) StreamIsActive(ref *externalscaler.ScaledObjectRef, stream externalscaler.ExternalScaler_StreamIsActiveServer) error {
	if err := stream.SendHeader(nil); err != nil {
		return err
	}
	for was := false; ; {
		now, err := s.IsActive(stream.Context(), ref)
		if now.GetResult() && !was {
			err = stream.Send(now)
		}
		if err != nil && status.Code(err) != codes.Unavailable && !errors.Is(err, broker.ErrUnavailable) {
			return err
		}
		was = now.GetResult()
		select {
		case <-time.After(pollInterval):
		case <-s.Stopping:
			return nil
		case <-stream.Context().Done():
			return stream.Context().Err()
		}
	}
}

// GetMetricSpec implements externalscaler.ExternalScalerServer.
func (Scaler) GetMetricSpec(_ context.Context, ref *externalscaler.ScaledObjectRef) (*externalscaler.GetMetricSpecResponse, error) {
	text := cmp.Or(ref.GetScalerMetadata()["keysPerReplica"], defaultKeysPerReplica)
	target, err := strconv.ParseInt(text, 10, 32)
	if err != nil || target < 1 {
		return nil, status.Errorf(codes.InvalidArgument, "keysPerReplica is %.40q, and must be a whole number above zero", text)
	}
	return &externalscaler.GetMetricSpecResponse{MetricSpecs: metric(metricName, target)}, nil
}

// GetMetrics implements externalscaler.ExternalScalerServer.
func (s Scaler) GetMetrics(ctx context.Context, request *externalscaler.GetMetricsRequest) (*externalscaler.GetMetricsResponse, error) {
	keys, err := s.demand(ctx, request.GetScaledObjectRef())
	return &externalscaler.GetMetricsResponse{MetricValues: metric(cmp.Or(request.GetMetricName(), metricName), keys)}, err
}

func metric(name string, amount int64) []*externalscaler.Metric {
	return []*externalscaler.Metric{{Name: name, Whole: amount, Amount: float64(amount)}}
}
