package access

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

// recheckInterval is how often an open stream's credentials and right are checked again.
const recheckInterval = 5 * time.Second

// Stream is a grpc.StreamServerInterceptor.
func (g *Guard) Stream(service any, inner grpc.ServerStream, info *grpc.StreamServerInfo, next grpc.StreamHandler) error {
	c, err := g.admit(inner.Context(), info.FullMethod)
	if err != nil {
		return err
	}
	if err := g.quotas.open(c.quota); err != nil {
		return err
	}
	defer g.quotas.close(c.quota)

	s := &guardedStream{ServerStream: inner, guard: g, call: c}
	s.ctx, s.cancel = context.WithCancelCause(context.WithValue(inner.Context(), admissionKey{}, admission{call: c}))
	var rechecks sync.WaitGroup
	if _, open := g.policy.(Open); !open {
		rechecks.Go(s.recheck)
	}
	defer rechecks.Wait()
	defer s.cancel(nil)

	err = next(service, s)
	if cause := context.Cause(s.ctx); err != nil && isRefusal(cause) {
		err = cause
	}
	return err
}

// guardedStream passes no message until its first request has been authorized, and none after the caller
// loses its right.
type guardedStream struct {
	grpc.ServerStream
	guard  *Guard
	call   *guardedCall
	ctx    context.Context
	cancel context.CancelCauseFunc

	// named says that the call's queue is set, and allowed that the caller had its right on it.
	named, allowed atomic.Bool
}

func (s *guardedStream) Context() context.Context { return s.ctx }

func (s *guardedStream) RecvMsg(request any) error {
	if err := s.ServerStream.RecvMsg(request); err != nil {
		return err
	}
	if !s.named.Load() {
		s.call.queue = queueOf(request)
		s.named.Store(true)
		err := s.guard.authorize(s.ctx, s.call, s.call.queue)
		// Audit a stream when it starts, because the broker may stop before the stream ends.
		s.guard.audit(s.ctx, s.call, request, err)
		if err != nil {
			s.cancel(err)
			return err
		}
		s.allowed.Store(true)
	}
	// Delay a message instead of refusing it, which would lose leases. A slowed worker sends larger batches.
	if limiter := s.call.quota.messages; !limiter.Allow() {
		_ = limiter.Wait(s.ctx) // It fails if the stream ends first.
	}
	return context.Cause(s.ctx)
}

func (s *guardedStream) SendMsg(response any) error {
	if !s.allowed.Load() {
		return status.Error(codes.PermissionDenied, "the stream has not named its queue")
	}
	if cause := context.Cause(s.ctx); cause != nil {
		return cause
	}
	return s.ServerStream.SendMsg(response)
}

// recheck periodically checks the caller's credentials and right, and ends the stream if either is denied.
// If the check itself fails, the stream stays open.
func (s *guardedStream) recheck() {
	ticker := time.NewTicker(recheckInterval)
	defer ticker.Stop()
	for {
		select {
		case <-s.ctx.Done():
			return
		case <-ticker.C:
		}
		_, err := s.guard.policy.Identify(s.ctx)
		if err == nil && s.named.Load() {
			err = s.guard.authorize(s.ctx, s.call, s.call.queue)
		}
		if isRefusal(err) {
			s.cancel(err)
		}
	}
}

func isRefusal(err error) bool {
	code := status.Code(err)
	return code == codes.Unauthenticated || code == codes.PermissionDenied
}
