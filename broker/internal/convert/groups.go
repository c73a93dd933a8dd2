package convert

import (
	"strings"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var groupStates = map[queue.GroupState]pb.GroupState{
	queue.GroupOpen:    pb.GroupState_GROUP_STATE_OPEN,
	queue.GroupLimited: pb.GroupState_GROUP_STATE_LIMITED,
	queue.GroupHeld:    pb.GroupState_GROUP_STATE_HELD,
	queue.GroupBroken:  pb.GroupState_GROUP_STATE_BROKEN,
}

// Group converts a stored group to its API message.
func Group(g queue.NamedGroup, p *queue.Policy, now queue.Time) *pb.Group {
	g.Advance(p, now)
	out := &pb.Group{
		Name: g.Name, State: groupStates[g.State(p, now)], Keys: uint64(g.Keys), Ready: uint64(g.Ready()), Leased: uint64(g.Leased),
		HoldTime: Timestamp(g.HeldUntil), ProbeTime: Timestamp(g.Breaker.ProbeAt), Failures: uint32(g.Breaker.Failures),
		Reason: strings.ToValidUTF8(g.Reason, ""),
	}
	add := func(limit pb.Limit, holds bool) {
		if holds {
			out.LimitedBy = append(out.LimitedBy, limit)
		}
	}
	add(pb.Limit_LIMIT_GROUP_HOLD, g.HeldUntil != 0)
	add(pb.Limit_LIMIT_GROUP_BREAKER, g.Breaker.IsOpen())
	add(pb.Limit_LIMIT_GROUP_IN_FLIGHT, g.Ready() > 0 && p.Groups.MaxInFlight > 0 && g.Leased >= p.Groups.MaxInFlight)
	add(pb.Limit_LIMIT_GROUP_RATE, g.Ready() > 0 && g.Bucket.Allows(p.Groups.RateLimit, now) == 0)
	return out
}

// GroupCounts describes the groups of a queue that has some.
func GroupCounts(s *queue.Stats) *pb.GroupCounts {
	return &pb.GroupCounts{
		Held: uint64(s.Groups[queue.GroupHeld]), Broken: uint64(s.Groups[queue.GroupBroken]), Limited: uint64(s.Groups[queue.GroupLimited]),
		Backlog: uint64(s.Backlog),
	}
}

// GroupName checks the group's name in an OperatorService request.
func GroupName(name string) error {
	if err := queue.CheckGroup(name); err != nil {
		return refusal.New(refusal.ErrInvalid, "%v", err)
	}
	return nil
}

// Hold returns how long a request holds its group.
func Hold(req *pb.HoldGroupRequest) (time.Duration, error) {
	d := queue.MaxDuration
	if req.GetDuration() != nil {
		d = req.GetDuration().AsDuration()
	}
	if err := queue.CheckDuration(d); err != nil {
		return 0, refusal.New(refusal.ErrInvalid, "%v", err)
	}
	if d < time.Microsecond {
		return 0, refusal.New(refusal.ErrInvalid, "duration must be above zero; to end a hold, release the group")
	}
	return d, GroupName(req.GetGroup())
}
