// Package convert translates between the API's messages and package queue. What
// comes in is checked on the way, so a store never sees a value past its limit.
package convert

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Count refuses a list whose length is outside least to MaxRequestItems.
func Count(what string, n, least int) error {
	if n < least {
		return refusal.New(refusal.ErrInvalid, "the request has no %s", what)
	}
	if n > queue.MaxRequestItems {
		return refusal.New(refusal.ErrInvalid, "the request has %d %s; the limit is %d", n, what, queue.MaxRequestItems)
	}
	return nil
}

// Keys checks the keys in an OperatorService request.
func Keys(keys ...string) error {
	for _, key := range keys {
		if err := queue.CheckKey(key); err != nil {
			return refusal.New(refusal.ErrInvalid, "%v", err)
		}
	}
	return Count("keys", len(keys), 1)
}

// Enqueue returns the events and read versions of a request.
func Enqueue(req *pb.EnqueueRequest) ([]queue.Event, []queue.ReadVersion, error) {
	if err := Count("events", len(req.GetEvents()), 1); err != nil {
		return nil, nil, err
	}
	events := make([]queue.Event, len(req.GetEvents()))
	for i, e := range req.GetEvents() {
		if err := event(e, &events[i]); err != nil {
			return nil, nil, refusal.New(refusal.ErrInvalid, "events[%d]: %v", i, err)
		}
	}
	versions, err := readVersions(req.GetReadVersions())
	if err != nil {
		return nil, nil, refusal.New(refusal.ErrInvalid, "read_versions: %v", err)
	}
	return events, versions, nil
}

func event(in *pb.Event, out *queue.Event) error {
	out.Key, out.Priority, out.Traceparent = in.GetKey(), int(in.GetPriority()), in.GetTraceparent()
	if c := in.GetCause(); c != nil {
		out.Cause = senderCause(c)
	}
	if err := queue.CheckKey(out.Key); err != nil {
		return err
	}
	if err := queue.CheckPriority(out.Priority); err != nil {
		return err
	}
	out.Interrupt, out.HasGroup, out.Group = in.GetInterrupt(), in.Group != nil, in.GetGroup()
	if err := queue.CheckGroup(out.Group); err != nil {
		return err
	}
	switch in.GetBackoff() {
	case pb.Backoff_BACKOFF_UNSPECIFIED, pb.Backoff_BACKOFF_BYPASS:
	case pb.Backoff_BACKOFF_RESET:
		out.Backoff = queue.Reset
	case pb.Backoff_BACKOFF_WAIT:
		out.Backoff = queue.Wait
	default:
		return fmt.Errorf("backoff %d is not known to this broker", in.GetBackoff())
	}

	switch t := in.GetTiming().(type) {
	case *pb.Event_Delay:
		if out.Delay = t.Delay.AsDuration(); out.Delay > 0 && out.Interrupt {
			return errors.New("an event with a delay cannot interrupt")
		}
		return named("delay", queue.CheckDuration(out.Delay))
	case *pb.Event_Throttle:
		out.Quiet, out.Max = t.Throttle.AsDuration(), t.Throttle.AsDuration()
		return named("throttle", queue.CheckDuration(out.Max))
	case *pb.Event_Debounce:
		out.Quiet, out.Max = t.Debounce.GetQuiet().AsDuration(), t.Debounce.GetMax().AsDuration()
		if out.Quiet <= 0 || out.Max < out.Quiet {
			return errors.New("debounce: quiet must be above zero, and max at least quiet")
		}
		return named("debounce", queue.CheckDuration(out.Max))
	}
	return nil
}

// senderEvents are the events that a sender may name. Any other word gives queue.ByEnqueue.
var senderEvents = map[string]queue.CauseEvent{
	"Create": queue.ByCreate, "Update": queue.ByUpdate, "Delete": queue.ByDelete, "List": queue.ByList,
}

// senderCause converts the cause that a sender gave. It drops invalid fields, so that a bad cause does not
// lose the event.
func senderCause(in *pb.EventCause) queue.Cause {
	out := queue.Cause{
		Event: senderEvents[in.GetEvent()], Version: queue.TextOrNone(in.GetResourceVersion(), queue.MaxVersionBytes),
		Writer: queue.TextOrNone(in.GetWriter(), queue.MaxWriterBytes), Overwritten: queue.TextOrNone(in.GetOverwrittenWriter(), queue.MaxWriterBytes),
	}
	if queue.CheckKind(in.GetKind()) == nil {
		out.Watch = in.GetKind()
	}
	if queue.CheckKey(in.GetObject()) == nil {
		out.Object = in.GetObject()
	}
	return out
}

// Kinds returns a worker's watched kinds, sorted and each once.
func Kinds(list *pb.KindList) ([]string, error) {
	if n := len(list.GetKinds()); n > queue.MaxKinds {
		return nil, refusal.New(refusal.ErrInvalid, "watched_kinds: there are %d; the limit is %d", n, queue.MaxKinds)
	}
	if len(list.GetKinds()) == 0 {
		return nil, nil
	}
	for _, kind := range list.GetKinds() {
		if err := queue.CheckKind(kind); err != nil {
			return nil, refusal.New(refusal.ErrInvalid, "watched_kinds: %v", err)
		}
	}
	return slices.Compact(slices.Sorted(slices.Values(list.GetKinds()))), nil
}

func named(field string, err error) error {
	if err != nil {
		return fmt.Errorf("%s: %w", field, err)
	}
	return nil
}

func readVersions(in []*pb.ReadVersion) ([]queue.ReadVersion, error) {
	if len(in) > queue.MaxRequestVersions {
		return nil, fmt.Errorf("there are %d; the limit is %d", len(in), queue.MaxRequestVersions)
	}
	var out []queue.ReadVersion
	for _, v := range in {
		version := queue.ReadVersion{Resource: v.GetResource(), Version: v.GetResourceVersion()}
		if err := version.Check(); err != nil {
			return nil, err
		}
		out = append(out, version)
	}
	return out, nil
}

// maxWritesKept bounds the versions that a run's history has.
const maxWritesKept = 8

// Outcome returns an outcome and its writes. Values that a handler can get wrong, such as a priority out
// of range, are corrected and not refused, because the worker would only send them again.
func Outcome(in *pb.Outcome) (queue.Outcome, []queue.ReadVersion, error) {
	writes, err := readVersions(in.GetWrites())
	out := queue.Outcome{Key: LeasedKey(in.GetKey()), Token: in.GetToken(), Unversioned: in.GetUnversionedWrite() || err != nil}
	for _, write := range writes[:min(len(writes), maxWritesKept)] {
		out.Wrote = strings.TrimSpace(out.Wrote + " " + write.Version)
	}
	if in.Priority != nil {
		out.Priority = new(min(max(int(in.GetPriority()), queue.MinPriority), queue.MaxPriority))
	}
	switch r := in.GetResult().(type) {
	case *pb.Outcome_Ack:
		out.After = wait(r.Ack.GetRequeueAfter())
	case *pb.Outcome_Release:
		out.Result = queue.Release
	case *pb.Outcome_Nack:
		out.Result, out.After, out.Error = queue.Nack, wait(r.Nack.GetRetryAfter()), queue.CleanError(string(r.Nack.GetError()))
		if out.HoldGroup = wait(r.Nack.GetHoldGroup()); r.Nack.GetTerminal() {
			out.Result = queue.Terminal
		}
	default:
		return out, nil, refusal.New(refusal.ErrInvalid, "the outcome of key %.80q has no ack, nack or release", in.GetKey())
	}
	return out, writes, nil
}

// LeasedKey returns the key of an outcome or renewal. One that is too long to have
// been delivered becomes the empty key, which no lease has either.
func LeasedKey(key string) string {
	if len(key) > queue.MaxKeyBytes {
		return ""
	}
	return key
}

// wait brings an outcome's duration within its limits. A store counts in
// microseconds, and less than one must not turn a requeue into none.
func wait(d *durationpb.Duration) time.Duration {
	if d.AsDuration() <= 0 {
		return 0
	}
	return min(max(d.AsDuration(), time.Microsecond), queue.MaxDuration)
}
