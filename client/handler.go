package client

import (
	"context"
	"errors"
	"strings"
	"time"
)

// Handler runs one key. A nil error acks the run, and any other retries it with
// backoff, unless it is marked by [Terminal], [RetryAfter] or [HoldGroup]. A panic
// is logged and counts as an error.
//
// The context has the values of the context given to [Client.Work]. It is cancelled in three cases: with
// the cause [ErrLeaseLost], [ErrRunTimeout], [ErrSuperseded] or [ErrCancelled]; when the [ShutdownGrace]
// is over; and after the handler has returned. If the broker traces the key's event, the context also has
// the run's span, from OpenTelemetry's global tracer provider.
type Handler func(ctx context.Context, d Delivery) (Result, error)

// Delivery is a request to look at the current state of one key.
type Delivery struct {
	// Queue is the queue that the key came from.
	Queue string
	// Key is "namespace/name" for a Kubernetes object, or "name" if it is cluster-scoped.
	Key string
	// Token identifies the lease. Within a queue tokens only grow, so another system can use it as a fencing token.
	Token uint64
	// Attempt is one more than the number of runs in a row that have failed.
	Attempt int
	// Priority is the priority that the key ran at, from -100 to 100.
	Priority int
	// Events counts the events merged into this run. It is zero for a plain
	// retry or requeue.
	Events int
	// Cause is the latest event on the key.
	Cause Cause
	// ReadVersions gives, for resources such as "pods" or "deployments.apps",
	// the resourceVersion that a cache must have reached to be read in this run.
	// Deliveries share the map: do not change it.
	ReadVersions map[string]string
	// ReadLive is true if a recent run may have made a write that ReadVersions does not cover. This run
	// should then read from the API server and not from a cache.
	ReadLive bool
	// Group is the key's group. It is empty in a queue without groups.
	Group string
}

// Namespace returns the part of the key before its first slash, or "" if it has none.
func (d Delivery) Namespace() string {
	if namespace, _, ok := strings.Cut(d.Key, "/"); ok {
		return namespace
	}
	return ""
}

// Name returns the part of the key after its first slash, or all of it if it has none.
func (d Delivery) Name() string {
	if _, name, ok := strings.Cut(d.Key, "/"); ok {
		return name
	}
	return d.Key
}

// Cause describes an event. It is for logs: a run looks at the current state,
// whatever its cause.
type Cause struct {
	// Watch is "for", or a name under spec.watches. For an enqueued event it is the
	// [EventCause.Kind], and otherwise empty.
	Watch string
	// Event is "Create", "Update", "Delete", "List", "Resync", "Enqueue" or
	// "Retry". New words may appear.
	Event string
	// Object is the key of the object that changed, if there is one.
	Object string
	// ResourceVersion is that object's version.
	ResourceVersion string
}

// Result says what happens after a run. If the handler also returns an error, only Priority is used.
type Result struct {
	// RequeueAfter, if above zero, runs the key again after this long. If the key runs sooner for another
	// reason, the requeue is dropped.
	RequeueAfter time.Duration
	// Priority is the priority of the retry or requeue, clamped to -100 to 100. When it is nil, a retry
	// keeps the priority of this run and a requeue gets 0.
	Priority *int
}

// The values that [context.Cause] returns for a handler's context.
var (
	// ErrLeaseLost means that a broker refused to renew the lease, or that it could not be renewed in
	// time. If the handler then returns an error, the key is released without counting a failure. If the
	// lease has already expired by then, the expiry counts as a failure.
	ErrLeaseLost = errors.New("the lease on the key is lost")
	// ErrRunTimeout means that the run is about to pass the queue's runTimeout.
	// An error that the handler then returns is a failure.
	ErrRunTimeout = errors.New("the run reached the queue's runTimeout")
	// ErrSuperseded means that an event with [Event.Interrupt] has arrived. If the handler then returns an
	// error, no failure is counted and the next run starts at once. A [Terminal] error is logged and
	// treated the same way, because it is about an older state. An error from [RetryAfter] or [HoldGroup]
	// does count as a failure, and its pause applies.
	ErrSuperseded = errors.New("a newer event superseded the run")
	// ErrCancelled means that an administrator has cancelled the run. An error that the handler then
	// returns is a failure.
	ErrCancelled = errors.New("someone cancelled the run")
)

// Terminal marks err as one that no retry can fix: the key is parked until an event or an administrator
// wakes it. The mark survives wrapping and overrides [RetryAfter]. Terminal(nil) is nil.
func Terminal(err error) error {
	if err == nil {
		return nil
	}
	return terminalError{err}
}

// RetryAfter marks err so that the key is retried after exactly d, and no event
// brings it forward, as an HTTP 429 asks. If d is not above zero, the usual
// backoff applies. The mark survives wrapping. RetryAfter(nil, d) is nil: to run
// again after a success, set [Result.RequeueAfter].
func RetryAfter(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return retryAfterError{err, d}
}

// HoldGroup marks err so that no key in this key's group starts for d. Use it, for example, after an HTTP
// 429 from an account that the keys share. In a queue without groups it acts like [RetryAfter]. If d is
// not above zero, nothing is held. The mark survives wrapping, and the group is held even if the error is
// also [Terminal]. HoldGroup(nil, d) is nil.
func HoldGroup(err error, d time.Duration) error {
	if err == nil {
		return nil
	}
	return holdGroupError{RetryAfter(err, d), d}
}

type holdGroupError struct {
	error
	hold time.Duration
}

func (e holdGroupError) Unwrap() error { return e.error }

type terminalError struct{ error }

func (e terminalError) Unwrap() error { return e.error }

type retryAfterError struct {
	error
	after time.Duration
}

func (e retryAfterError) Unwrap() error { return e.error }
