package telemetry

import (
	"context"
	"encoding/binary"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
)

const traceparentKey = "traceparent"

// Spans holds the spans of events that are about to be stored. A span that is never ended is never exported.
type Spans []eventSpan

type eventSpan struct {
	trace.Span
	event *queue.Event
}

// StartEvents starts a span for each event that the sampler picks, and puts its
// context in the event's cause. It can be repeated for the same events.
func (q *Instruments) StartEvents(events []queue.Event) (spans Spans) {
	if q == nil || q.tracer == nil {
		return nil
	}
	name, now := "event "+q.name, time.Now()
	options := []trace.SpanStartOption{
		trace.WithSpanKind(trace.SpanKindProducer), trace.WithTimestamp(now), trace.WithAttributes(attribute.String("reconq.queue", q.name)),
	}
	for i := range events {
		e, ctx := &events[i], context.Background()
		if e.Traceparent != "" {
			ctx = propagation.TraceContext{}.Extract(ctx, propagation.MapCarrier{traceparentKey: e.Traceparent})
		}
		_, span := q.tracer.Start(ctx, name, options...)
		if e.Cause.Trace = ""; !span.SpanContext().IsSampled() {
			continue
		}
		e.Cause.Trace = pack(span.SpanContext(), now)
		span.SetAttributes(attribute.String("reconq.key", e.Key), attribute.String("reconq.event", e.Cause.Event.String()))
		if c := &e.Cause; c.Watch != "" {
			span.SetAttributes(attribute.String("reconq.watch", c.Watch), attribute.String("reconq.object", c.Object), attribute.String("reconq.resource_version", c.Version))
		}
		spans = append(spans, eventSpan{span, e})
	}
	return spans
}

// End ends the spans of an Enqueue.
func (spans Spans) End(err error) {
	for _, span := range spans {
		if err != nil {
			span.SetStatus(codes.Error, queue.CleanError(err.Error()))
		}
		span.End()
	}
}

// EndTaken ends the spans of the events that the store accepted from this batch. Every broker offers each
// change, and only the broker whose offer is accepted should export a span for it.
func (spans Spans) EndTaken(b *checkpoint.Batch, answer *checkpoint.Applied) {
	for _, span := range spans {
		if answer.Took(b, span.event) {
			span.End()
		}
	}
}

// EndWait records the wait that a lease has ended, and returns the traceparent for
// its run, or "" if that is not traced.
//
// A retry or requeue that no event asked for starts a trace of its own, with a link
// to the event. A key that requeues for ever would otherwise never end its trace.
func (q *Instruments) EndWait(d *queue.Delivery, worker string) string {
	event, since := unpack(d.Cause.Trace)
	if !event.IsValid() {
		return ""
	}
	ctx, now := context.Background(), time.Now()
	var links []trace.Link
	if d.Events > 0 {
		ctx = trace.ContextWithRemoteSpanContext(ctx, event)
	} else {
		links, since = []trace.Link{{SpanContext: event}}, now.Add(-d.Waited)
	}
	// The event's time may be from another broker's clock.
	if since.After(now) {
		since = now
	}
	if q != nil && q.tracer != nil {
		var span trace.Span
		ctx, span = q.tracer.Start(ctx, "wait "+q.name, trace.WithTimestamp(since), trace.WithLinks(links...), trace.WithAttributes(
			attribute.String("reconq.queue", q.name), attribute.String("reconq.key", d.Key), attribute.String("reconq.worker", worker),
			attribute.Int("reconq.attempt", d.Attempt), attribute.Int("reconq.priority", d.Priority), attribute.Int("reconq.event_count", d.Events),
			attribute.Float64("reconq.ready_seconds", d.Waited.Seconds()),
		))
		span.End(trace.WithTimestamp(now))
	}
	if !trace.SpanContextFromContext(ctx).IsSampled() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparentKey]
}

// A stored trace is its ID, the span's ID, the flags, and the event's time in microseconds.
const spanAt, flagsAt, timeAt, packedSize = 16, 24, 25, 33

func pack(span trace.SpanContext, at time.Time) string {
	traceID, spanID := span.TraceID(), span.SpanID()
	packed := append(make([]byte, 0, packedSize), traceID[:]...)
	packed = append(append(packed, spanID[:]...), byte(span.TraceFlags()))
	return string(binary.LittleEndian.AppendUint64(packed, uint64(at.UnixMicro())))
}

func unpack(packed string) (trace.SpanContext, time.Time) {
	if len(packed) < packedSize {
		return trace.SpanContext{}, time.Time{}
	}
	b := []byte(packed)
	span := trace.NewSpanContext(trace.SpanContextConfig{
		TraceID: trace.TraceID(b), SpanID: trace.SpanID(b[spanAt:]), TraceFlags: trace.TraceFlags(b[flagsAt]), Remote: true,
	})
	return span, time.UnixMicro(int64(binary.LittleEndian.Uint64(b[timeAt:])))
}
