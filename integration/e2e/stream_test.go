package e2e

import (
	"errors"
	"io"
	"testing"

	"google.golang.org/grpc"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// stream speaks the worker's protocol without the SDK, which would hide a broken
// stream by opening another.
type stream struct {
	t    *testing.T
	work pb.WorkerService_WorkClient
}

func hello(queue string) *pb.WorkRequest {
	return &pb.WorkRequest{Hello: &pb.Hello{Queue: queue, Worker: "raw"}}
}

func ack(key string, token uint64) *pb.Outcome {
	return &pb.Outcome{Key: key, Token: token, Result: &pb.Outcome_Ack{Ack: &pb.Ack{}}}
}

func openStream(t *testing.T, conn *grpc.ClientConn, requests ...*pb.WorkRequest) *stream {
	t.Helper()
	work, err := pb.NewWorkerServiceClient(conn).Work(rig.Context(t))
	rig.Must(t, err)
	s := &stream{t, work}
	for _, req := range requests {
		s.send(req)
	}
	return s
}

// send leaves the reason why a stream has ended to the next read.
func (s *stream) send(req *pb.WorkRequest) {
	s.t.Helper()
	if err := s.work.Send(req); !errors.Is(err, io.EOF) {
		rig.Must(s.t, err)
	}
}

// until reads up to the first response that ok accepts.
func (s *stream) until(ok func(*pb.WorkResponse) bool) *pb.WorkResponse {
	s.t.Helper()
	for {
		resp, err := s.work.Recv()
		rig.Must(s.t, err)
		if ok(resp) {
			return resp
		}
	}
}

// end reads until the stream fails.
func (s *stream) end() error {
	for {
		if _, err := s.work.Recv(); err != nil {
			return err
		}
	}
}

// take grants one credit and returns its delivery.
func (s *stream) take() *pb.Delivery {
	s.t.Helper()
	s.send(&pb.WorkRequest{Credits: 1})
	return s.until(func(r *pb.WorkResponse) bool { return len(r.GetDeliveries()) > 0 }).GetDeliveries()[0]
}

// settle sends an outcome and reports whether it was accepted.
func (s *stream) settle(outcome *pb.Outcome) bool {
	s.t.Helper()
	s.send(&pb.WorkRequest{Outcomes: []*pb.Outcome{outcome}})
	return s.until(func(r *pb.WorkResponse) bool { return len(r.GetOutcomeReceipts()) > 0 }).GetOutcomeReceipts()[0].GetAccepted()
}

// bystander opens a stream that holds a lease. The function that it returns fails
// the test unless that same stream can still settle the lease and take the next
// key. Nothing else may be ready in the queue by then.
func bystander(t *testing.T, conn *grpc.ClientConn, q *rig.Queue) (unharmed func()) {
	t.Helper()
	s := openStream(t, conn, hello(q.Name))
	q.Enqueue("bystander")
	held := s.take()
	return func() {
		t.Helper()
		q.Enqueue("bystander")
		rig.Equal(t, "the bystander's ack is accepted", s.settle(ack(held.GetKey(), held.GetToken())), true)
		held = s.take()
		rig.Equal(t, "the bystander's next key", held.GetKey(), "bystander")
	}
}
