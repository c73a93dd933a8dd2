package e2e

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"testing"

	"google.golang.org/grpc/codes"
	healthpb "google.golang.org/grpc/health/grpc_health_v1"
	reflectionpb "google.golang.org/grpc/reflection/grpc_reflection_v1"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func waitHealth(t *testing.T, b *rig.Broker, want healthpb.HealthCheckResponse_ServingStatus) {
	t.Helper()
	health := healthpb.NewHealthClient(b.Dial())
	rig.Eventually(t, func(ctx context.Context) error {
		resp, err := health.Check(ctx, &healthpb.HealthCheckRequest{})
		if err == nil && resp.GetStatus() != want {
			err = fmt.Errorf("gRPC health is %v, want %v", resp.GetStatus(), want)
		}
		return err
	})
}

func TestABrokerNeedsNeitherRedisNorACluster(t *testing.T) {
	t.Parallel()
	b := rig.NewBroker(t, rig.Manifest("q"), "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	b.Start()
	rig.Mentions(t, "the log", b.Log.String(), "memory")
	q := rig.NewQueue(t, "q", b)
	q.Enqueue("a", "a", "a")
	q.Work(func(_ context.Context, d client.Delivery) (client.Result, error) {
		if d.Attempt == 1 {
			return client.Result{}, rig.ErrFail
		}
		return client.Result{}, nil
	})

	rig.Equal(t, "totals", q.WaitEmpty().GetTotals(), &pb.Totals{Events: 3, Merged: 2, Leases: 2, Acks: 1, Nacks: 1})
	rig.Equal(t, "attempts", q.Runs().Attempts(), []int{1, 2})
	b.Stop()
}

func TestHealthReflectionAndMetrics(t *testing.T) {
	t.Parallel()
	q, b := startQueue(rig.New(t))
	b.WaitStatus("/healthz", http.StatusOK)
	waitHealth(t, b, healthpb.HealthCheckResponse_SERVING)

	reflection, err := reflectionpb.NewServerReflectionClient(b.Dial()).ServerReflectionInfo(rig.Context(t))
	rig.Must(t, err)
	ask := func(req *reflectionpb.ServerReflectionRequest) *reflectionpb.ServerReflectionResponse {
		rig.Must(t, reflection.Send(req))
		resp, err := reflection.Recv()
		rig.Must(t, err)
		return resp
	}
	services := ask(&reflectionpb.ServerReflectionRequest{MessageRequest: &reflectionpb.ServerReflectionRequest_ListServices{}})
	for _, name := range []string{"reconq.v1.WorkerService", "reconq.v1.OperatorService", "grpc.health.v1.Health"} {
		if !slices.ContainsFunc(services.GetListServicesResponse().GetService(), func(s *reflectionpb.ServiceResponse) bool { return s.GetName() == name }) {
			t.Errorf("reflection does not list %s: %v", name, services)
		}
		symbol := &reflectionpb.ServerReflectionRequest_FileContainingSymbol{FileContainingSymbol: name}
		if resp := ask(&reflectionpb.ServerReflectionRequest{MessageRequest: symbol}); resp.GetFileDescriptorResponse() == nil {
			t.Errorf("reflection does not describe %s: %v", name, resp)
		}
	}

	q.Enqueue("a")
	q.Enqueue("b")
	refused(t, "an unknown queue", q.Client.Enqueue(rig.Context(t), "unknown", client.Event{Key: "a"}), codes.NotFound)
	const handled = `grpc_server_handled_total{grpc_code=%q,grpc_method="Enqueue",grpc_service="reconq.v1.WorkerService",grpc_type="unary"} %d` + "\n"
	rig.Mentions(t, "/metrics", b.WaitStatus("/metrics", http.StatusOK), fmt.Sprintf(handled, "OK", 2), fmt.Sprintf(handled, "NotFound", 1))
}

func TestRedisGoesAwayAndComesBack(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects, link := r.Objects(rig.Widget), r.Proxy(r.Redis.Addr)
	manifest := rig.Manifest("q", "for: "+objects.Source(everyChange), longLease) + rig.Manifest("other", longLease)
	b := r.StartBroker(manifest, "--redis", "redis://"+link.Addr)
	q := r.Queue("q", b)
	hold, release := rig.Hold()
	q.Work(hold)
	running := objects.Create("running")
	q.WaitStart(running, 1)
	wellConnected := r.StartBroker(rig.Manifest("other", longLease))
	unharmed := bystander(t, wellConnected.Dial(), r.Queue("other", wellConnected))
	s := openStream(t, b.Dial(), hello("other"))
	s.until(func(r *pb.WorkResponse) bool { return r.GetStatus() != nil })

	link.Cut()
	b.WaitStatus("/readyz", http.StatusServiceUnavailable)
	waitHealth(t, b, healthpb.HealthCheckResponse_NOT_SERVING)
	status, _ := b.Get("/healthz")
	rig.Equal(t, "/healthz", status, http.StatusOK)
	refused(t, "Enqueue", q.Client.Enqueue(rig.Context(t), q.Name, client.Event{Key: "refused"}), codes.Unavailable, "cannot reach its store")
	_, err := q.Operator.GetKey(rig.Context(t), &pb.GetKeyRequest{Queue: q.Name, Key: running})
	refused(t, "GetKey", err, codes.Unavailable, "cannot reach its store")
	// A worker is sent away, since another broker may have its store.
	refused(t, "Work", s.end(), codes.Unavailable, "cannot reach its store")
	unharmed()
	missed := objects.Create("missed")
	release()
	rig.Equal(t, "why the run was cancelled", q.WaitEnd(running, 1).Interrupted, "")

	link.Heal()
	b.WaitStatus("/readyz", http.StatusOK)
	waitHealth(t, b, healthpb.HealthCheckResponse_SERVING)
	rig.Equal(t, "keys left", rig.CountsOf(q.Quiesce(objects)), rig.Counts{})
	rig.Equal(t, "attempts", attemptsByKey(q), map[string][]int{running: {1}, missed: {1}})
}

func TestABrokerWaitsForRedisAtItsStart(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	link := r.Proxy(r.Redis.Addr)
	link.Cut()
	b := r.NewBroker(rig.Manifest("q"), "--redis", "redis://"+link.Addr)
	b.Launch()
	b.WaitStatus("/healthz", http.StatusOK)
	status, _ := b.Get("/readyz")
	rig.Equal(t, "/readyz", status, http.StatusServiceUnavailable)
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	refused(t, "Enqueue", q.Client.Enqueue(rig.Context(t), q.Name, client.Event{Key: "refused"}), codes.Unavailable)

	link.Heal()
	b.WaitStatus("/readyz", http.StatusOK)
	q.Enqueue("a")
	q.WaitEmpty()
	rig.Equal(t, "runs", q.Runs().Keys(), []string{"a"})
}
