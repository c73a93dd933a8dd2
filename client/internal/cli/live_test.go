package cli

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// freezingBroker reports a loss on each of two streams and then falls silent, and refuses a third.
type freezingBroker struct {
	reconqv1.OperatorServiceClient
	streams int
}

func (b *freezingBroker) TailQueue(ctx context.Context, _ *reconqv1.TailQueueRequest, _ ...grpc.CallOption,
) (grpc.ServerStreamingClient[reconqv1.TailQueueResponse], error) {
	if b.streams++; b.streams > 2 {
		return nil, status.Error(codes.PermissionDenied, "no")
	}
	return &freezingStream{ctx: ctx, left: []*reconqv1.TailQueueResponse{{}, {Lost: 7}}}, nil
}

func (*freezingBroker) GetQueue(ctx context.Context, _ *reconqv1.GetQueueRequest, _ ...grpc.CallOption) (*reconqv1.GetQueueResponse, error) {
	<-ctx.Done()
	return nil, ctx.Err()
}

type freezingStream struct {
	grpc.ClientStream
	ctx  context.Context
	left []*reconqv1.TailQueueResponse
}

func (s *freezingStream) Recv() (*reconqv1.TailQueueResponse, error) {
	if len(s.left) == 0 {
		<-s.ctx.Done()
		return nil, s.ctx.Err()
	}
	next := s.left[0]
	s.left = s.left[1:]
	return next, nil
}

func TestTailReportsLossesAndLeavesAFrozenBroker(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var stdout, stderr strings.Builder
		a := &app{server: "b", timeout: time.Second, output: formatJSON, stdout: &stdout, stderr: &stderr, operator: &freezingBroker{}}
		err := (&tail{app: a, req: &reconqv1.TailQueueRequest{Queue: "jobs"}}).run(t.Context())
		wantText(t, fmt.Sprint(err), "b refused the call: no; ask its operator for access")
		wantText(t, stdout.String(), `{"lost":"7"}`+"\n"+`{"reconnected":true}`+"\n"+`{"lost":"7"}`+"\n")
		const twice = "Lost up to 7 lines; read faster, or narrow with --key or --namespace.\nLost the broker; reconnecting.\n"
		wantText(t, stderr.String(), "Following the keys in jobs; Ctrl-C stops.\n"+twice+"Reconnected; lines may have been missed meanwhile.\n"+twice)
	})
}

func TestTailLineIsOneHarmlessLine(t *testing.T) {
	for kind := range reconqv1.ActivityKind_name {
		var b strings.Builder
		key := &reconqv1.KeyInfo{Key: hostile, LastError: hostile, Cause: &reconqv1.Cause{Object: hostile}}
		if err := (&tail{app: &app{stdout: &b}}).writeLine(&reconqv1.Activity{Kind: reconqv1.ActivityKind(kind), Key: key, Worker: hostile}); err != nil {
			t.Fatal(err)
		}
		wantText(t, b.String(), printable(strings.TrimSuffix(b.String(), "\n"))+"\n")
	}
}

func TestWatchPrintsWhatChanged(t *testing.T) {
	var b strings.Builder
	rows := newQueueRows()
	for _, queues := range [][]*reconqv1.Queue{
		{{Name: "a"}, {Name: "b"}},
		{{Name: "a"}, {Name: "b", Keys: &reconqv1.KeyCounts{Ready: 5_000_000}}},
		{{Name: "a"}},
	} {
		for _, q := range queues {
			q.Status = &reconqv1.QueueStatus{State: reconqv1.QueueState_QUEUE_STATE_ACTIVE}
		}
		if err := rows.update(queues).flush(&b); err != nil {
			t.Fatal(err)
		}
	}
	wantText(t, b.String(), `NAME   STATE     READY     LEASED   WAITING   PARKED    OLDEST   WORKERS   REASON
a      active    0         0        0         0         -        0         -
b      active    0         0        0         0         -        0         -
b      active    5000000   0        0         0         -        0         -
b      gone
`)
}
