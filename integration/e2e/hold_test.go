package e2e

import (
	"context"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func holdsOnRefused(_ context.Context, d client.Delivery) (client.Result, error) {
	if d.Name() == "refused" {
		return client.Result{}, client.HoldGroup(rig.ErrFail, time.Hour)
	}
	return client.Result{}, nil
}

func TestAHandlerHoldsItsGroup(t *testing.T) {
	t.Parallel()
	q, _ := startQueue(rig.New(t), "groups: {}", longLease, longBackoff)
	q.Work(holdsOnRefused)
	q.Enqueue("a/refused")
	q.WaitFailures("a/refused", 1)

	q.EnqueueEvents(client.Event{Key: "a/held"}, client.Event{Key: "b/held", Group: new("a")}, client.Event{Key: "b/free"})
	rig.Equal(t, "group of the free key", q.WaitEnd("b/free", 1).Group, "b")
	rig.Equal(t, "leases", q.WaitCounts(rig.Counts{Waiting: 1, Ready: 2}).GetTotals().GetLeases(), 2)

	_, err := q.Operator.ReleaseGroup(rig.Context(t), &pb.ReleaseGroupRequest{Queue: q.Name, Group: "a"})
	rig.Must(t, err)
	for _, key := range []string{"a/held", "b/held"} {
		rig.Equal(t, "group of "+key, q.WaitEnd(key, 1).Group, "a")
	}
}

func TestWithoutGroupsAHandlerHoldsOnlyItsKey(t *testing.T) {
	t.Parallel()
	q, _ := startQueue(rig.New(t), longLease)
	q.Work(holdsOnRefused)
	q.Enqueue("a/refused")
	rig.Equal(t, "wait reason", q.WaitFailures("a/refused", 1).GetWaitReason(), pb.WaitReason_WAIT_REASON_HOLD)
	q.Enqueue("a/free")
	rig.Equal(t, "group", q.WaitEnd("a/free", 1).Group, "")

	err := q.Client.Enqueue(rig.Context(t), q.Name, client.Event{Key: "k", Group: new("a")})
	refused(t, "a group", err, codes.FailedPrecondition, "groups")
}
