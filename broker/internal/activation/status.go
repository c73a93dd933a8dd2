package activation

import "github.com/reconq/reconq/broker/internal/cache"

// Status says why a queue, or something that it needs, is pending.
type Status struct {
	Reason, Message string
}

var (
	// Active is the status of what is not pending.
	Active = Status{}
	// Starting is the status of a queue that has not heard from the cluster yet.
	Starting = Status{"Starting", "the queue is starting"}

	stillListing = Status{Starting.Reason, "the first list is under way"}
)

// definite reports whether the cluster has said no, as opposed to not answering.
func (s Status) definite() bool {
	switch s.Reason {
	case Starting.Reason, cache.ReasonUnreachable, cache.ReasonSilent, cache.ReasonUnauthorized, cache.ReasonThrottled, cache.ReasonServerError:
		return false
	}
	return true
}

// cacheObstacle says why a cache holds things up. Once it has been listed, only a refusal does.
func cacheObstacle(status cache.SubscriptionStatus, listed bool) Status {
	switch {
	case status.State == cache.Refused, status.State == cache.Retrying && !listed:
		return Status{status.Reason, status.LastError}
	case !listed:
		return stillListing
	}
	return Active
}
