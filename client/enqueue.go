package client

import (
	"context"
	"fmt"
	"slices"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// Enqueue records up to 10,000 events, in order. If it returns nil, a new run of each key will start,
// except for a [BackoffWait] event on a parked key.
//
// If no broker is available, Enqueue returns the code Unavailable after trying each broker once. After
// that error, or if ctx ends, the events may or may not have been recorded. It is safe to send them again.
//
// Concurrent calls for one queue are merged into shared requests, so the values of ctx, such as gRPC
// metadata, do not reach the broker. The exception is the OpenTelemetry span: the events continue its
// trace. Each call still gets its own error.
func (c *Client) Enqueue(ctx context.Context, queue string, events ...Event) error {
	if err := checkText("the queue's name", queue, maxNameBytes); err != nil {
		return invalid(err)
	}
	if len(events) > maxEvents {
		return invalid(fmt.Errorf("%d events in one call, and the limit is 10,000", len(events)))
	}
	if len(events) == 0 {
		return nil
	}
	call := &enqueueCall{ctx: ctx}
	call.events = slices.Grow(call.onlyFirst[:0], len(events))
	parent := traceparent(ctx)
	for i, event := range events {
		if err := event.check(); err != nil {
			if len(events) > 1 {
				err = fmt.Errorf("event %d of %d: %w", i+1, len(events), err)
			}
			return invalid(err)
		}
		message := &call.first
		if i > 0 {
			message = &reconqv1.Event{}
		}
		event.fill(message, parent)
		call.events = append(call.events, message)
		for resource, version := range event.ReadVersions {
			call.versions.raise(resource, version)
		}
	}
	if len(call.versions) > maxVersions {
		return invalid(fmt.Errorf("the events have read versions of %d resources, and the limit is 64", len(call.versions)))
	}
	done, err := c.enqueuer.add(queue, call)
	if err != nil {
		return err
	}
	select {
	case <-done:
		return call.err
	case <-ctx.Done():
		return call.abandoned()
	}
}

type enqueueCall struct {
	ctx      context.Context
	events   []*reconqv1.Event
	versions versions
	err      error
	// Most calls have one event, and these spare them two allocations.
	first     reconqv1.Event
	onlyFirst [1]*reconqv1.Event
}

// abandoned returns the error of a call whose context has ended, or nil.
func (c *enqueueCall) abandoned() error {
	if err := c.ctx.Err(); err != nil {
		return codedError{err, status.FromContextError(err).Code()}
	}
	return nil
}

// explainUnimplemented adds the likely cause to an Unimplemented error, which is how gRPC reports an HTTP
// 404. Every broker implements the calls that this package makes, so something else must have answered.
func explainUnimplemented(err error) error {
	if status.Code(err) != codes.Unimplemented {
		return err
	}
	return status.Errorf(codes.Unimplemented,
		"what answered is not a reconq broker; it may be a proxy that has no route to one: %s", status.Convert(err).Message())
}
