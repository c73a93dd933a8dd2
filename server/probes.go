package server

import (
	"context"
	"fmt"
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"

	"github.com/reconq/reconq/broker"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const readinessInterval = 100 * time.Millisecond

// routes serves the probes and metrics, and passes every other request to page. Probes and metrics accept
// any Host header, because they show no key and change nothing.
func routes(b *broker.Broker, registry *prometheus.Registry, page http.Handler) http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", page)
	// Liveness asks nothing of Redis or the cluster: a restart would not bring them back.
	mux.Handle("GET /healthz", probe(func() error { return nil }))
	mux.Handle("GET /readyz", probe(b.Ready))
	mux.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return mux
}

func probe(check func() error) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		if err := check(); err != nil {
			http.Error(w, err.Error(), http.StatusServiceUnavailable)
			return
		}
		_, _ = fmt.Fprintln(w, "ok")
	}
}

// followReadiness keeps the gRPC health service in step with /readyz until ctx ends.
func followReadiness(ctx context.Context, b *broker.Broker, server *health.Server) {
	defer server.Shutdown()
	ticker := time.NewTicker(readinessInterval)
	defer ticker.Stop()
	for {
		status := grpc_health_v1.HealthCheckResponse_SERVING
		if b.Ready() != nil {
			status = grpc_health_v1.HealthCheckResponse_NOT_SERVING
		}
		for _, service := range []string{
			"", pb.WorkerService_ServiceDesc.ServiceName, pb.ObjectService_ServiceDesc.ServiceName, pb.OperatorService_ServiceDesc.ServiceName,
		} {
			server.SetServingStatus(service, status)
		}
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
	}
}
