package activation

import (
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// stream speaks the worker's protocol without the SDK, which would hide a broken
// stream by opening another. It is given keys only when it asks for one.
type stream struct {
	t    *testing.T
	work pb.WorkerService_WorkClient
	// told has each status that was read so far, by its reason or as "Active".
	told []string
}

func openStream(t *testing.T, b *rig.Broker, queue string) *stream {
	t.Helper()
	work, err := pb.NewWorkerServiceClient(b.Dial()).Work(t.Context())
	rig.Must(t, err)
	s := &stream{t: t, work: work}
	rig.Must(t, work.Send(&pb.WorkRequest{Hello: &pb.Hello{Queue: queue, Worker: "raw"}}))
	return s
}

// read reads up to the first response that ok accepts.
func (s *stream) read(ok func(*pb.WorkResponse) bool) (resp *pb.WorkResponse, err error) {
	s.t.Helper()
	done := make(chan struct{})
	go func() {
		defer close(done)
		for {
			if resp, err = s.work.Recv(); err != nil {
				return
			}
			if status := resp.GetStatus(); status.GetState() == active {
				s.told = append(s.told, "Active")
			} else if status != nil {
				s.told = append(s.told, status.GetReason())
			}
			if ok(resp) {
				return
			}
		}
	}()
	select {
	case <-done:
	case <-rig.Context(s.t).Done():
		s.t.Fatal("the stream never had the awaited response")
	}
	return resp, err
}

func (s *stream) until(ok func(*pb.WorkResponse) bool) *pb.WorkResponse {
	s.t.Helper()
	resp, err := s.read(ok)
	rig.Must(s.t, err)
	return resp
}

// end reads until the stream fails.
func (s *stream) end() error {
	s.t.Helper()
	_, err := s.read(func(*pb.WorkResponse) bool { return false })
	return err
}

// isTold waits for a status, and returns its message.
func (s *stream) isTold(state pb.QueueState, reason string) string {
	s.t.Helper()
	return s.until(func(r *pb.WorkResponse) bool {
		return r.GetStatus().GetState() == state && r.GetStatus().GetReason() == reason
	}).GetStatus().GetMessage()
}

// statuses returns all that the stream has been told, up to a round trip made now.
func (s *stream) statuses() []string {
	s.t.Helper()
	s.ack(&pb.Delivery{Key: "never leased", Token: 1})
	return s.told
}

// take grants one credit and returns its delivery.
func (s *stream) take() *pb.Delivery {
	s.t.Helper()
	rig.Must(s.t, s.work.Send(&pb.WorkRequest{Credits: 1}))
	return s.until(func(r *pb.WorkResponse) bool { return len(r.GetDeliveries()) > 0 }).GetDeliveries()[0]
}

// ack ends a run, and reports whether its lease still held.
func (s *stream) ack(d *pb.Delivery) bool {
	s.t.Helper()
	outcome := &pb.Outcome{Key: d.GetKey(), Token: d.GetToken(), Result: &pb.Outcome_Ack{Ack: &pb.Ack{}}}
	rig.Must(s.t, s.work.Send(&pb.WorkRequest{Outcomes: []*pb.Outcome{outcome}}))
	return s.until(func(r *pb.WorkResponse) bool { return len(r.GetOutcomeReceipts()) > 0 }).GetOutcomeReceipts()[0].GetAccepted()
}
