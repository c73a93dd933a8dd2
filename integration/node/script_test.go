package node

import (
	"net"
	"net/http"
	"regexp"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// script is a broker that says what the test tells it to. A real one says these
// things only when it loses a race.
type script struct {
	pb.UnimplementedWorkerServiceServer

	t        *testing.T
	granted  chan pb.WorkerService_WorkServer
	outcomes chan *pb.Outcome
	stream   pb.WorkerService_WorkServer
}

// startScript returns once the worker has granted credits.
func startScript(t *testing.T) (*script, *worker) {
	t.Helper()
	s := &script{t: t, granted: make(chan pb.WorkerService_WorkServer, 16), outcomes: make(chan *pb.Outcome, 16)}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Must(t, err)
	server := grpc.NewServer()
	pb.RegisterWorkerServiceServer(server, s)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)

	w := startWorker(t, listener.Addr().String())
	s.stream = receive(t, "credits", s.granted)
	return s, w
}

func (s *script) Work(stream pb.WorkerService_WorkServer) error {
	// The heartbeat is so long that the worker waits for no further answer.
	err := stream.Send(&pb.WorkResponse{HeartbeatInterval: durationpb.New(time.Hour)})
	for err == nil {
		var request *pb.WorkRequest
		request, err = stream.Recv()
		if request.GetCredits() > 0 {
			s.granted <- stream
		}
		for _, outcome := range request.GetOutcomes() {
			s.outcomes <- outcome
		}
	}
	return err
}

// deliver counts the term from stamp 0, which is when the worker started.
func (s *script) deliver(key string, token uint64, ttl time.Duration) {
	s.t.Helper()
	term := &pb.Term{Ttl: durationpb.New(ttl)}
	s.send(&pb.WorkResponse{Deliveries: []*pb.Delivery{{Key: key, Token: token, Term: term}}})
}

func (s *script) send(response *pb.WorkResponse) {
	s.t.Helper()
	rig.Must(s.t, s.stream.Send(response))
}

func (s *script) expect(want *pb.Outcome) {
	s.t.Helper()
	rig.Equal(s.t, "outcome", receive(s.t, "an outcome", s.outcomes), want)
}

func release(key string, token uint64) *pb.Outcome {
	return &pb.Outcome{Key: key, Token: token, Result: &pb.Outcome_Release{Release: &pb.Release{}}}
}

var runLine = regexp.MustCompile(`"run (started|ended)",.*"token":(\d+)`)

// history returns the starts and ends of the worker's runs, with their tokens.
func (w *worker) history() (lines []string) {
	for _, match := range w.Log.Find(runLine) {
		lines = append(lines, match[1]+" "+match[2])
	}
	return lines
}

func TestAnExpiredDeliveryIsNeverStarted(t *testing.T) {
	t.Parallel()
	s, w := startScript(t)
	// A term counted from its arrival would still have time left: no Node.js starts this fast.
	s.send(&pb.WorkResponse{Deliveries: []*pb.Delivery{
		{Key: "late", Token: 1, Term: &pb.Term{Ttl: durationpb.New(20 * time.Millisecond), Last: true}},
	}})
	s.expect(release("late", 1))

	s.deliver("a", 2, time.Hour)
	a := w.next("a")
	a.answer(http.StatusOK)
	w.waitEnd(a)
	rig.Equal(t, "runs", w.history(), []string{"started 2", "ended 2"})
}

func TestASecondDeliveryWaitsForTheFirstRun(t *testing.T) {
	t.Parallel()
	s, w := startScript(t)
	s.deliver("a", 1, time.Hour)
	first := w.next("a")
	s.deliver("a", 2, time.Hour)
	receive(t, "the abort", first.aborted)
	s.expect(release("a", 1))

	second := w.next("a")
	second.answer(http.StatusOK)
	w.waitEnd(second)
	rig.Equal(t, "runs", w.history(), []string{"started 1", "ended 1", "started 2", "ended 2"})
}

func TestARefusedRenewalAbortsTheRun(t *testing.T) {
	t.Parallel()
	s, w := startScript(t)
	s.deliver("a", 1, time.Hour)
	a := w.next("a")
	s.send(&pb.WorkResponse{RenewalReceipts: []*pb.Receipt{{Token: 1}}})
	receive(t, "the abort", a.aborted)
	s.expect(release("a", 1))
}

func TestARunThatReachesTheRunTimeoutFails(t *testing.T) {
	t.Parallel()
	s, w := startScript(t)
	s.deliver("a", 1, time.Hour)
	a := w.next("a")
	last := &pb.Term{Ttl: durationpb.New(time.Millisecond), Last: true}
	s.send(&pb.WorkResponse{RenewalReceipts: []*pb.Receipt{{Token: 1, Accepted: true, Term: last}}})
	receive(t, "the abort", a.aborted)
	nack := &pb.Nack{Error: []byte("the run reached the queue's runTimeout")}
	s.expect(&pb.Outcome{Key: "a", Token: 1, Result: &pb.Outcome_Nack{Nack: nack}})
}
