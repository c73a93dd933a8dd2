package telemetry

import (
	"context"
	"encoding/hex"
	"fmt"
	"net"
	"slices"
	"sync"
	"testing"

	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace/noop"
	otlp "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"

	"github.com/reconq/reconq/integration/internal/rig"
)

// span is what the tests read of one. The IDs are hexadecimal.
type span struct {
	name, key, trace, id, parent, link string
	failed                             bool
}

// collector is an OTLP/gRPC endpoint that keeps what it is sent.
type collector struct {
	otlp.UnimplementedTraceServiceServer
	url string

	mu    sync.Mutex
	spans []span
}

// startCollector also has this process export to it, as a worker would. That takes
// the global provider and the environment, so the test cannot be parallel.
func startCollector(t *testing.T) *collector {
	t.Helper()
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "20")
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	rig.Must(t, err)
	c, server := &collector{url: "http://" + listener.Addr().String()}, grpc.NewServer()
	otlp.RegisterTraceServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	exporter, err := otlptracegrpc.New(t.Context(), otlptracegrpc.WithEndpointURL(c.url))
	rig.Must(t, err)
	provider := sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithSampler(sdktrace.ParentBased(sdktrace.AlwaysSample())))
	otel.SetTracerProvider(provider)
	t.Cleanup(func() {
		otel.SetTracerProvider(noop.NewTracerProvider())
		rig.Must(t, provider.Shutdown(context.Background()))
	})
	return c
}

func (c *collector) Export(_ context.Context, req *otlp.ExportTraceServiceRequest) (*otlp.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range req.GetResourceSpans() {
		for _, scope := range resource.GetScopeSpans() {
			for _, s := range scope.GetSpans() {
				c.spans = append(c.spans, readSpan(s))
			}
		}
	}
	return &otlp.ExportTraceServiceResponse{}, nil
}

func readSpan(in *tracepb.Span) span {
	s := span{
		name: in.GetName(), trace: hex.EncodeToString(in.GetTraceId()), id: hex.EncodeToString(in.GetSpanId()),
		parent: hex.EncodeToString(in.GetParentSpanId()), failed: in.GetStatus().GetCode() == tracepb.Status_STATUS_CODE_ERROR,
	}
	for _, a := range in.GetAttributes() {
		if a.GetKey() == "reconq.key" {
			s.key = a.GetValue().GetStringValue()
		}
	}
	for _, link := range in.GetLinks() {
		s.link = hex.EncodeToString(link.GetSpanId())
	}
	return s
}

func (c *collector) find(match func(span) bool) []span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(c.spans), func(s span) bool { return !match(s) })
}

func (c *collector) await(t *testing.T, what string, match func(span) bool) (found span) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		spans := c.find(match)
		if len(spans) == 0 {
			return fmt.Errorf("no span is %s, of %+v", what, c.find(func(span) bool { return true }))
		}
		found = spans[0]
		return nil
	})
	return found
}

// child waits for a span below another, in the same trace.
func (c *collector) child(t *testing.T, parent span, name string) span {
	t.Helper()
	return c.await(t, fmt.Sprintf("%q below %+v", name, parent), func(s span) bool {
		return s.name == name && s.parent == parent.id && s.trace == parent.trace
	})
}
