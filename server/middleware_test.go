package server

import (
	"bytes"
	"context"
	"log/slog"
	"net"
	"strings"
	"testing"

	"github.com/prometheus/client_golang/prometheus"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"

	pb "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/internal/access"
)

type panicking struct{ pb.UnsafeWorkerServiceServer }

func (panicking) Work(pb.WorkerService_WorkServer) error { panic("a secret") }

func (panicking) Enqueue(context.Context, *pb.EnqueueRequest) (*pb.EnqueueResponse, error) {
	panic("a secret")
}

func TestAPanicIsCountedAndLoggedAsInternal(t *testing.T) {
	var log bytes.Buffer
	registry := prometheus.NewRegistry()
	logger := slog.New(slog.NewTextHandler(&log, nil))
	rpc := grpc.NewServer(middleware(logger, registry, access.NewGuard(access.Open{}, access.Limits{Streams: 1, Requests: 10}, logger)).options()...)
	pb.RegisterWorkerServiceServer(rpc, panicking{})
	listener, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = rpc.Serve(listener) }()
	conn, err := grpc.NewClient(listener.Addr().String(), grpc.WithTransportCredentials(insecure.NewCredentials()))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = conn.Close() }()

	client := pb.NewWorkerServiceClient(conn)
	_, unary := client.Enqueue(t.Context(), &pb.EnqueueRequest{})
	stream, err := client.Work(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	_, streaming := stream.Recv()
	for _, err := range []error{unary, streaming} {
		if status.Code(err) != codes.Internal || strings.Contains(err.Error(), "secret") {
			t.Errorf("the caller got %v", err)
		}
	}
	rpc.GracefulStop()

	if n := strings.Count(log.String(), "grpc.code=Internal"); n != 2 {
		t.Errorf("logged %d calls as Internal:\n%s", n, &log)
	}
	families, err := registry.Gather()
	if err != nil {
		t.Fatal(err)
	}
	counted := 0.0
	for _, family := range families {
		for _, m := range family.GetMetric() {
			if family.GetName() == "grpc_server_handled_total" && strings.Contains(m.String(), "Internal") {
				counted += m.GetCounter().GetValue()
			}
		}
	}
	if counted != 2 {
		t.Errorf("counted %v calls as Internal", counted)
	}
}
