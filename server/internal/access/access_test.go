package access

import (
	"context"
	"errors"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAMethodWithoutARuleIsDenied(t *testing.T) {
	g := NewGuard(Open{}, Limits{Streams: 1, Requests: 1}, slog.New(slog.DiscardHandler))
	const method = "/reconq.v1.OperatorService/Invented"
	_, unary := g.Unary(t.Context(), nil, &grpc.UnaryServerInfo{FullMethod: method}, nil)
	streaming := g.Stream(nil, &endless{ctx: t.Context()}, &grpc.StreamServerInfo{FullMethod: method}, nil)
	if status.Code(unary) != codes.PermissionDenied || status.Code(streaming) != codes.PermissionDenied {
		t.Errorf("got %v and %v", unary, streaming)
	}
}

// endless always has another request.
type endless struct {
	grpc.ServerStream
	ctx context.Context
}

func (e *endless) Context() context.Context { return e.ctx }
func (*endless) RecvMsg(any) error          { return nil }

func TestAStreamIsSlowedToItsCallersRate(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := NewGuard(Open{}, Limits{Streams: 1, Requests: 10}, slog.New(slog.DiscardHandler)), time.Now()
		info := &grpc.StreamServerInfo{FullMethod: pb.WorkerService_Work_FullMethodName}
		err := g.Stream(nil, &endless{ctx: t.Context()}, info, func(_ any, s grpc.ServerStream) (err error) {
			for i := 0; i < 40 && err == nil; i++ {
				err = s.RecvMsg(&pb.WorkRequest{})
			}
			return err
		})
		if took := time.Since(start).Round(time.Millisecond); err != nil || took != 3*time.Second {
			t.Errorf("40 messages took %v, want 3s: %v", took, err)
		}
	})
}

func TestASilentAuthorityHoldsUpNoKnownCaller(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rights := newAnswers[bool](rightsTTL)
		ask := func(ctx context.Context, granted bool) (bool, bool, error) {
			if granted {
				<-ctx.Done()
			}
			return true, true, ctx.Err()
		}
		for _, want := range []time.Duration{0, briefWait} {
			start := time.Now()
			if yes, err := rights.get(t.Context(), "may I?", ask); !yes || err != nil || time.Since(start) != want {
				t.Errorf("got %v, %v after %v, want a yes after %v", yes, err, time.Since(start), want)
			}
			time.Sleep(rightsTTL)
		}
	})
}

func TestAnswersAreKeptBrieflyAndThroughAnOutage(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		rights, down := newAnswers[bool](rightsTTL), errors.New("down")
		for i, step := range []struct {
			wait time.Duration
			// What the authority would say, and what the caller must get.
			says     bool
			fails    error
			want     bool
			wantsErr error
		}{
			{fails: down, wantsErr: down},
			{says: false, want: false},
			{says: true, want: false},
			{wait: refusalTTL, says: true, want: true},
			{wait: rightsTTL - 1, says: false, want: true},
			{wait: 1, says: false, want: false},
			{wait: refusalTTL, says: true, want: true},
			{wait: rightsTTL, fails: down, want: true},
			{wait: outageTTL - rightsTTL, fails: down, want: true},
			{wait: outageRetry, fails: down, wantsErr: down},
		} {
			time.Sleep(step.wait)
			got, err := rights.get(t.Context(), "may I?", func(context.Context, bool) (bool, bool, error) { return step.says, step.says, step.fails })
			if got != step.want || !errors.Is(err, step.wantsErr) {
				t.Fatalf("step %d: got %v, %v", i, got, err)
			}
		}
	})
}
