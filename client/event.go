package client

import (
	"errors"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// Event asks for a run of a key. Set at most one of Delay, Throttle and
// Debounce; with none, the key is ready now.
type Event struct {
	// Key is 1 to 1,024 bytes of UTF-8 without control characters.
	Key string
	// Priority is -100 to 100. Higher runs first, and merged events keep the highest.
	Priority int
	// Backoff says what the event does to a failing key.
	Backoff Backoff
	// Delay runs the key after this long. A key has one such timer: the earliest time wins, and the timer
	// stays set if the key runs sooner for another reason.
	Delay time.Duration
	// Throttle runs the key at the end of a window of this length. Later events do not extend the window.
	Throttle time.Duration
	// Debounce runs the key once its events have paused.
	Debounce Debounce
	// ReadVersions gives the resourceVersions that later runs must have seen, by resource. Set it for an
	// event that comes from a change in the cluster. It raises the queue's [Delivery.ReadVersions]. One
	// call may name up to 64 resources.
	ReadVersions map[string]string
	// Cause says what happened. It is shown in [Delivery.Cause] and to people who inspect the queue.
	Cause EventCause
	// Interrupt asks the key's current run, if any, to stop: see [ErrSuperseded]. After three
	// interruptions in a row, a run is allowed to finish. Interrupt cannot be combined with Delay.
	Interrupt bool
	// Group, if not nil, is the key's group from now on: up to 253 bytes of UTF-8 without
	// control characters, and possibly empty. A queue without groups refuses it with the
	// code FailedPrecondition. When nil, the broker finds the group by the queue's spec.
	Group *string
}

// EventCause says why an event was sent. Each field is optional. An invalid field is left out, and the
// event is still recorded.
type EventCause struct {
	// Kind is the kind of the object that changed, in up to 317 bytes. It becomes [Cause.Watch].
	Kind string
	// Object is that object's key.
	Object string
	// Event is "Create", "Update", "Delete" or "List". Without it, [Cause.Event] is "Enqueue".
	Event string
	// ResourceVersion is the version that the change gave the object, in up to 64 bytes. If a run
	// of the key has passed it to [ReportWrite], the key's history shows the event as its own write.
	ResourceVersion string
	// Writer is the field manager that made the change, in up to 128 bytes.
	Writer string
	// OverwrittenWriter is the field manager whose fields Writer took over, in up to 128 bytes.
	OverwrittenWriter string
}

// proto converts the cause, and leaves out invalid text, which would make the whole request fail.
func (c EventCause) proto() *reconqv1.EventCause {
	if c == (EventCause{}) {
		return nil
	}
	valid := func(text string, limit int) string {
		if text == "" || checkText("the cause", text, limit) != nil {
			return ""
		}
		return text
	}
	return &reconqv1.EventCause{
		Kind:              valid(c.Kind, maxKindBytes),
		Object:            valid(c.Object, maxKeyBytes),
		Event:             valid(c.Event, len("Create")),
		ResourceVersion:   valid(c.ResourceVersion, maxVersionBytes),
		Writer:            valid(c.Writer, maxWriterBytes),
		OverwrittenWriter: valid(c.OverwrittenWriter, maxWriterBytes),
	}
}

// Debounce waits for a pause in a key's events.
type Debounce struct {
	// Quiet is the length of the pause, above zero.
	Quiet time.Duration
	// Max is the longest wait after the first event, at least Quiet.
	Max time.Duration
}

// Backoff says what an event does to a failing key. No event ends the wait that
// [RetryAfter] asked for.
type Backoff int

const (
	// BackoffBypass is the default. The key runs without waiting for its backoff,
	// or wakes if it is parked. Its failure count is kept.
	BackoffBypass Backoff = iota
	// BackoffReset is as BackoffBypass, and zeroes the failure count.
	BackoffReset
	// BackoffWait makes the event wait for the key's next retry. A parked key stays parked.
	BackoffWait
)

func (e Event) check() error {
	if err := checkText("the key", e.Key, maxKeyBytes); err != nil {
		return err
	}
	if e.Priority < -maxPriority || e.Priority > maxPriority {
		return fmt.Errorf("the priority is %d, and must be -100 to 100", e.Priority)
	}
	if e.Backoff < BackoffBypass || e.Backoff > BackoffWait {
		return fmt.Errorf("the backoff is %d, which is not BackoffBypass, BackoffReset or BackoffWait", e.Backoff)
	}
	for resource, version := range e.ReadVersions {
		if err := checkVersion(resource, version); err != nil {
			return err
		}
	}
	if e.Group != nil && *e.Group != "" {
		if err := checkText("the group's name", *e.Group, maxNameBytes); err != nil {
			return err
		}
	}
	debounced := e.Debounce != Debounce{}
	switch {
	case e.Interrupt && e.Delay != 0:
		return errors.New("an event that interrupts cannot have a delay")
	case e.Delay != 0 && e.Throttle != 0, debounced && (e.Delay != 0 || e.Throttle != 0):
		return errors.New("only one of delay, throttle and debounce may be set")
	case e.Delay < 0 || e.Delay > maxDuration:
		return fmt.Errorf("the delay is %v, and must be zero to 87,600 hours", e.Delay)
	case e.Throttle < 0 || e.Throttle > maxDuration:
		return fmt.Errorf("the throttle is %v, and must be zero to 87,600 hours", e.Throttle)
	case debounced && e.Debounce.Quiet <= 0:
		return fmt.Errorf("the debounce's quiet is %v, and must be above zero", e.Debounce.Quiet)
	case e.Debounce.Max < e.Debounce.Quiet || e.Debounce.Max > maxDuration:
		return fmt.Errorf("the debounce's max is %v, and must be from its quiet (%v) to 87,600 hours", e.Debounce.Max, e.Debounce.Quiet)
	}
	return nil
}

func (e Event) fill(event *reconqv1.Event, traceparent string) {
	event.Key, event.Priority, event.Interrupt = e.Key, int32(e.Priority), e.Interrupt
	event.Cause, event.Traceparent = e.Cause.proto(), traceparent
	if e.Group != nil {
		event.Group = new(*e.Group) // The request can outlive a call whose context has ended.
	}
	switch e.Backoff {
	case BackoffReset:
		event.Backoff = reconqv1.Backoff_BACKOFF_RESET
	case BackoffWait:
		event.Backoff = reconqv1.Backoff_BACKOFF_WAIT
	}
	switch {
	case e.Delay != 0:
		event.Timing = &reconqv1.Event_Delay{Delay: durationpb.New(e.Delay)}
	case e.Throttle != 0:
		event.Timing = &reconqv1.Event_Throttle{Throttle: durationpb.New(e.Throttle)}
	case e.Debounce != Debounce{}:
		event.Timing = &reconqv1.Event_Debounce{Debounce: &reconqv1.Debounce{
			Quiet: durationpb.New(e.Debounce.Quiet),
			Max:   durationpb.New(e.Debounce.Max),
		}}
	}
}
