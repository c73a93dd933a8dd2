package broker

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/serving"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// maxGroupsListed bounds a listing of groups.
const maxGroupsListed = 1000

// ListGroups returns a queue's groups that are held back or have runs.
func (b *Broker) ListGroups(ctx context.Context, req *pb.ListGroupsRequest) (*pb.ListGroupsResponse, error) {
	return operate(b, req.GetQueue(), func(q stored) (*pb.ListGroupsResponse, error) {
		running := map[string]bool{}
		all, err := eachLease(ctx, q, func(e *queue.Entry, _ queue.Time) { running[e.Record.Lease.Group] = true })
		if err != nil {
			return nil, err
		}
		names := slices.Sorted(maps.Keys(running))
		page, err := q.ListGroups(ctx, maxGroupsListed+1, names[:min(len(names), maxGroupsListed+1)])
		groups, err := q.describeGroups(ctx, page, err)
		// A group can be both held back and running.
		seen := map[string]bool{}
		groups = slices.DeleteFunc(groups, func(g *pb.Group) bool {
			defer func() { seen[g.GetName()] = true }()
			return seen[g.GetName()]
		})
		return &pb.ListGroupsResponse{
			Groups: groups[:min(len(groups), maxGroupsListed)], Truncated: !all || len(groups) > maxGroupsListed, ReadTime: convert.Timestamp(page.Now),
		}, err
	})
}

// HoldGroup keeps a group's keys from starting.
func (b *Broker) HoldGroup(ctx context.Context, req *pb.HoldGroupRequest) (*pb.HoldGroupResponse, error) {
	d, err := convert.Hold(req)
	if err != nil {
		return nil, err
	}
	return steer(b, req.GetQueue(), func(q stored) (*pb.HoldGroupResponse, error) {
		page, err := q.Hold(ctx, req.GetGroup(), d, req.GetReason())
		groups, err := q.describeGroups(ctx, page, err)
		if err != nil {
			return nil, err
		}
		return &pb.HoldGroupResponse{Group: groups[1], ReadTime: convert.Timestamp(page.Now)}, nil
	})
}

// ReleaseGroup ends a group's hold, and closes its breaker.
func (b *Broker) ReleaseGroup(ctx context.Context, req *pb.ReleaseGroupRequest) (*pb.ReleaseGroupResponse, error) {
	if err := convert.GroupName(req.GetGroup()); err != nil {
		return nil, err
	}
	return steer(b, req.GetQueue(), func(q stored) (*pb.ReleaseGroupResponse, error) {
		page, err := q.Hold(ctx, req.GetGroup(), 0, "")
		groups, err := q.describeGroups(ctx, page, err)
		if err != nil {
			return nil, err
		}
		return &pb.ReleaseGroupResponse{PreviousState: groups[0].GetState()}, nil
	})
}

// describeGroups takes the result of a call to the store.
func (q stored) describeGroups(ctx context.Context, page queue.GroupPage, err error) (groups []*pb.Group, _ error) {
	if err != nil {
		return nil, noGroups(q.served, err)
	}
	spec, err := q.storedSpec(ctx)
	if err != nil {
		return nil, err
	}
	policy := spec.Policy()
	for _, g := range page.Groups {
		groups = append(groups, convert.Group(g, &policy, page.Now))
	}
	return groups, nil
}

// storedSpec reads the spec in force. This broker may not serve the queue, or may be about to adopt a new spec.
func (q stored) storedSpec(ctx context.Context) (spec manifest.Spec, _ error) {
	inForce, err := q.Spec(ctx)
	if err != nil {
		return spec, err
	}
	if spec, err = manifest.ParseSpec(q.name, inForce.Manifest); err != nil {
		return spec, refusal.New(ErrPrecondition, "upgrade this broker, which cannot read the spec of queue %q: %v", q.name, err)
	}
	return spec, nil
}

// noGroups adds to queue.ErrNoGroups that the groups wait for format 2, if they do.
func noGroups(served *serving.Instance, err error) error {
	if errors.Is(err, queue.ErrNoGroups) && served != nil && served.SpecWaiting() != "" {
		return refusal.New(ErrPrecondition, "queue %q has no groups yet: %s", served.Name, served.SpecWaiting())
	}
	return err
}
