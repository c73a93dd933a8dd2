package convert

import (
	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Activation describes whether a queue is active.
func Activation(s activation.Status) *pb.QueueStatus {
	if s == activation.Active {
		return &pb.QueueStatus{State: pb.QueueState_QUEUE_STATE_ACTIVE}
	}
	return &pb.QueueStatus{State: pb.QueueState_QUEUE_STATE_PENDING, Reason: s.Reason, Message: queue.CleanError(s.Message)}
}

var watchStates = map[activation.WatchState]pb.WatchState{
	activation.WatchActive:   pb.WatchState_WATCH_STATE_ACTIVE,
	activation.WatchRetrying: pb.WatchState_WATCH_STATE_RETRYING,
	activation.WatchPending:  pb.WatchState_WATCH_STATE_PENDING,
}

// Watches describes a queue's watches.
func Watches(described []activation.WatchDescription) (watches []*pb.Watch) {
	for _, d := range described {
		watches = append(watches, &pb.Watch{
			Name: d.Input.Watch, ApiVersion: d.Input.GVK.GroupVersion().String(), Kind: d.Input.GVK.Kind, Optional: d.Input.Optional,
			State: watchStates[d.State], Reason: d.Reason, Objects: uint64(d.Objects),
			Events: d.Events, Dropped: d.Dropped, Errors: d.Errors, LastError: queue.CleanError(d.LastError),
		})
	}
	return watches
}
