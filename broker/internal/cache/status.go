package cache

import "time"

// SubscriptionState says whether a subscription is following the server.
type SubscriptionState string

// The states of a subscription.
const (
	// Syncing means that the first list is under way.
	Syncing SubscriptionState = "Syncing"
	// Watching means that changes arrive as they happen.
	Watching SubscriptionState = "Watching"
	// Retrying means that the server is away or silent.
	Retrying SubscriptionState = "Retrying"
	// Refused means that the server gave a definite no. The source keeps asking.
	Refused SubscriptionState = "Refused"
)

// Reasons for the state Refused.
const (
	ReasonForbidden       = "Forbidden"
	ReasonNotServed       = "NotServed"
	ReasonInvalidSelector = "InvalidSelector"
)

// Reasons for the state Retrying.
const (
	ReasonSilent       = "Silent"
	ReasonUnreachable  = "Unreachable"
	ReasonUnauthorized = "Unauthorized"
	ReasonThrottled    = "Throttled"
	ReasonServerError  = "ServerError"
)

// SubscriptionStatus describes the list and watch behind a subscription.
type SubscriptionStatus struct {
	State SubscriptionState
	// Reason is set while the state is Retrying or Refused.
	Reason string
	// LastError is the latest failure. It stays after a recovery.
	LastError string
	// Objects is the size of the cache.
	Objects int
	// Outdated says that the cluster has gone back in time, and that the list after that is not in yet.
	Outdated bool
	// Restarts counts the times that a working watch failed or had to list again.
	Restarts int
	// LastHeard is when the server last answered.
	LastHeard time.Time
}
