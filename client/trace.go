package client

import (
	"context"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const traceparentKey = "traceparent"

// traceparent returns the W3C traceparent of the span in ctx, or "" if there is none. It includes a span
// that is not sampled, so that the broker can follow the caller's sampling decision.
func traceparent(ctx context.Context) string {
	if !trace.SpanContextFromContext(ctx).IsValid() {
		return ""
	}
	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	return carrier[traceparentKey]
}

// startSpan starts the run's span, and returns the handler's context. The broker decides which runs are
// traced; the others get no span and cost nothing.
func (r *leasedRun) startSpan() context.Context {
	if r.traceparent == "" {
		return r.ctx
	}
	ctx := propagation.TraceContext{}.Extract(r.ctx, propagation.MapCarrier{traceparentKey: r.traceparent})
	ctx, r.span = otel.Tracer("github.com/reconq/reconq/client").Start(ctx, "run "+r.Queue,
		trace.WithSpanKind(trace.SpanKindConsumer),
		trace.WithAttributes(attribute.String("reconq.queue", r.Queue), attribute.String("reconq.key", r.Key), attribute.Int("reconq.attempt", r.Attempt)),
	)
	return ctx
}

func (r *leasedRun) endSpan() {
	if r.span == nil {
		return
	}
	outcome := "release"
	switch result := r.outcome.GetResult().(type) {
	case *reconqv1.Outcome_Ack:
		outcome = "ack"
	case *reconqv1.Outcome_Nack:
		outcome = "nack"
		r.span.SetStatus(codes.Error, string(result.Nack.GetError()))
	}
	r.span.SetAttributes(attribute.String("reconq.outcome", outcome))
	r.span.End()
}
