package convert

import (
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Term describes a lease to a worker. The worker counts the ttl from the stamp of its request, so Term
// adds stampAge, which is how old that stamp was when the store was called.
func Term(t queue.Term, stampAge time.Duration) *pb.Term {
	return &pb.Term{Ttl: durationpb.New(t.TTL + stampAge), Last: t.Last}
}

// Deliveries describes new leases to their workers. stampAge(i) is the stampAge to pass to Term for
// delivery i. The messages are allocated together, and consecutive ones share an equal term or cause.
func Deliveries(in []queue.Delivery, stampAge func(i int) time.Duration) []pb.Delivery {
	out := make([]pb.Delivery, len(in))
	for i := range in {
		d, m := &in[i], &out[i]
		m.Key, m.Token, m.Attempt, m.Priority = d.Key, d.Token, uint32(d.Attempt), int32(d.Priority)
		m.EventCount, m.ReadLive, m.Group = uint32(d.Events), d.ReadLive, d.Group
		if i > 0 && d.Term == in[i-1].Term && stampAge(i) == stampAge(i-1) {
			m.Term = out[i-1].GetTerm()
		} else {
			m.Term = Term(d.Term, stampAge(i))
		}
		if i > 0 && d.Cause == in[i-1].Cause {
			m.Cause = out[i-1].GetCause()
		} else {
			m.Cause = Cause(d.Cause)
		}
	}
	return out
}

// Cause describes an event.
func Cause(c queue.Cause) *pb.Cause {
	out := &pb.Cause{
		Watch: c.Watch, Event: c.Event.String(), Object: c.Object, ResourceVersion: c.Version, Writer: c.Writer, OverwrittenWriter: c.Overwritten,
	}
	if c.Paths != "" {
		out.ChangedPaths = strings.Split(c.Paths, "\n")
	}
	return out
}

// ReadVersions describes how fresh a worker's caches must be.
func ReadVersions(versions []queue.ReadVersion) []*pb.ReadVersion {
	var out []*pb.ReadVersion
	for _, v := range versions {
		out = append(out, &pb.ReadVersion{Resource: v.Resource, ResourceVersion: v.Version})
	}
	return out
}

// Timestamp returns nil for a time that is not set.
func Timestamp(t queue.Time) *timestamppb.Timestamp {
	if t == 0 {
		return nil
	}
	return timestamppb.New(t.Wall())
}

var keyStates = map[queue.State]pb.KeyState{
	queue.Absent:  pb.KeyState_KEY_STATE_ABSENT,
	queue.Waiting: pb.KeyState_KEY_STATE_WAITING,
	queue.Ready:   pb.KeyState_KEY_STATE_READY,
	queue.Leased:  pb.KeyState_KEY_STATE_LEASED,
	queue.Parked:  pb.KeyState_KEY_STATE_PARKED,
}

var waitReasons = map[queue.Reason]pb.WaitReason{
	queue.ForDelay:    pb.WaitReason_WAIT_REASON_DELAY,
	queue.ForThrottle: pb.WaitReason_WAIT_REASON_THROTTLE,
	queue.ForDebounce: pb.WaitReason_WAIT_REASON_DEBOUNCE,
	queue.ForBackoff:  pb.WaitReason_WAIT_REASON_BACKOFF,
	queue.ForHold:     pb.WaitReason_WAIT_REASON_HOLD,
	queue.ForRequeue:  pb.WaitReason_WAIT_REASON_REQUEUE,
	queue.ForInterval: pb.WaitReason_WAIT_REASON_INTERVAL,
}

var interruptions = map[queue.Interruption]pb.Interruption{
	queue.Superseded: pb.Interruption_INTERRUPTION_SUPERSEDED, queue.Cancelled: pb.Interruption_INTERRUPTION_CANCELLED,
}

// Interruption names a reason to stop a run in the API.
func Interruption(i queue.Interruption) pb.Interruption { return interruptions[i] }

// KeyState names a state in the API.
func KeyState(s queue.State) pb.KeyState { return keyStates[s] }

// KeyInfo converts a key's record to its API message.
func KeyInfo(key string, r *queue.Record) *pb.KeyInfo {
	info := &pb.KeyInfo{Key: key, State: KeyState(r.State())}
	switch r.State() {
	case queue.Absent:
		return info
	case queue.Waiting:
		run := r.Upcoming()
		info.WaitReason, info.DueTime, info.Priority = waitReasons[run.Reason], Timestamp(run.At), int32(run.Priority)
	case queue.Ready:
		info.DueTime, info.Priority = Timestamp(r.Owed.Due), int32(r.Priority)
	case queue.Leased:
		l := &r.Lease
		info.Priority = int32(l.Priority)
		info.Lease = &pb.Lease{Holder: l.Holder, Token: l.Token, StartTime: Timestamp(l.Started), ExpireTime: Timestamp(l.Expires)}
		info.Lease.Interruption = Interruption(l.Interruption)
	case queue.Parked:
		info.ForgetTime = Timestamp(r.ParkedUntil)
	}
	info.Failures, info.LastError, info.FailingTime, info.Group = uint32(r.Failures), r.LastError, Timestamp(r.FailingSince), r.Group
	info.Cause, info.EventCount, info.TimerTime = Cause(r.Cause), uint32(r.Events), Timestamp(r.Timer.At)
	return info
}

// Queue describes what a store knows of a queue.
func Queue(name string, s *queue.Stats) *pb.Queue {
	t := &s.Totals
	q := &pb.Queue{
		Name: name, Resyncing: s.Resyncing, Reindexing: s.Upkeep.Reindexing, Loss: loss(s.Upkeep.Loss, s.Now),
		Keys: &pb.KeyCounts{Waiting: uint64(s.Waiting), Ready: uint64(s.Ready), Leased: uint64(s.Leased), Parked: uint64(s.Parked)},
		Totals: &pb.Totals{
			Events: uint64(t.Events), Merged: uint64(t.Merged), Leases: uint64(t.Leases), Acks: uint64(t.Acks),
			Nacks: uint64(t.Nacks), Releases: uint64(t.Releases), Expiries: uint64(t.Expiries),
		},
	}
	if s.OldestReady != 0 {
		q.OldestReadyAge = durationpb.New(max(0, s.Now.Sub(s.OldestReady)))
	}
	if s.ClockStep != 0 {
		q.ClockStep = durationpb.New(s.ClockStep)
	}
	return q
}

// refillSlack is how long a rate limit still counts as holding keys back after its bucket has refilled. It
// takes a moment for the next lease to be granted.
const refillSlack = 20 * time.Millisecond

// Limits returns the limits that hold back some ready key.
func Limits(p *queue.Policy, s *queue.Stats) (limits []pb.Limit) {
	add := func(limit pb.Limit, holds bool) {
		if holds {
			limits = append(limits, limit)
		}
	}
	lately := s.Now.Add(-refillSlack)
	add(pb.Limit_LIMIT_RATE, s.Ready > 0 && s.Bucket.Allows(p.RateLimit, lately) == 0)
	add(pb.Limit_LIMIT_IN_FLIGHT, s.Ready > 0 && p.MaxInFlight > 0 && s.Leased >= p.MaxInFlight)
	add(pb.Limit_LIMIT_RETRY_RATE, s.RetryReady && s.RetryBucket.Allows(p.RetryRateLimit, lately) == 0)
	add(pb.Limit_LIMIT_RETRY_IN_FLIGHT, s.RetryReady && p.RetryMaxInFlight > 0 && s.Retrying >= p.RetryMaxInFlight)
	return limits
}

// LimitsOf returns those of a queue's limits that hold back one key.
func LimitsOf(r *queue.Record, limits []pb.Limit) []pb.Limit {
	return slices.DeleteFunc(limits, func(l pb.Limit) bool {
		return !r.Ready || (!r.IsRetry() && (l == pb.Limit_LIMIT_RETRY_RATE || l == pb.Limit_LIMIT_RETRY_IN_FLIGHT))
	})
}

var pausedStatus = &pb.QueueStatus{State: pb.QueueState_QUEUE_STATE_PAUSED, Reason: "Paused", Message: "an administrator paused the queue"}

// Status combines whether a queue is paused, which the store knows, with what the
// broker knows. The result must not be changed.
func Status(status *pb.QueueStatus, paused bool) *pb.QueueStatus {
	if paused && status.GetState() != pb.QueueState_QUEUE_STATE_STOPPED {
		return pausedStatus
	}
	return status
}
