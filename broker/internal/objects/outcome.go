package objects

import (
	"errors"
	"fmt"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// The reasons why a view cannot answer, in addition to the cache's reasons for not watching.
const (
	reasonStarting  = "Starting"
	reasonBehind    = "Behind"
	reasonUnordered = "Unordered"
	reasonRestored  = "Restored"
	// These two appear only in the counts: the reader asked for a live read, or a list was too large.
	reasonLive     = "Live"
	reasonTooLarge = "TooLarge"
)

// answered is the outcome of a read that saw a resource at a version, which may be empty.
func answered(resource cluster.Resource, version string) *pb.ReadOutcome {
	if !queue.Ordered(version) {
		return &pb.ReadOutcome{}
	}
	return &pb.ReadOutcome{Version: &pb.ReadVersion{Resource: resource.GroupResource(), ResourceVersion: version}}
}

func unanswered(reason, format string, args ...any) *pb.ReadOutcome {
	return &pb.ReadOutcome{Unanswered: reason, Message: queue.CleanError(fmt.Sprintf(format, args...))}
}

// failed is the outcome when the API server does not give a scope.
func failed(scope cache.Scope, status cache.SubscriptionStatus) *pb.ReadOutcome {
	if status.Reason == cache.ReasonForbidden {
		return unanswered(status.Reason, "the brokers may not read %s; add this rule to their role: %s", scope, scope.Resource.WatchRule())
	}
	return unanswered(status.Reason, "the broker cannot read %s: %s", scope, status.LastError)
}

// undiscovered is the outcome when a kind was not found.
func undiscovered(err error) *pb.ReadOutcome {
	if errors.Is(err, cluster.ErrNotServed) {
		return unanswered(cache.ReasonNotServed, "%v", err)
	}
	return unanswered(cache.ReasonUnreachable, "%v", err)
}
