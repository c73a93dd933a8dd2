package security_test

import (
	"context"
	"net/http"
	"os"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestACertificateNamesItsRights(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "mtls")
	enqueue := func(q *rig.Queue) error { return q.Client.Enqueue(rig.Context(t), q.Name, client.Event{Key: "a"}) }
	ours := s.withCert(s.issue(s.ca, time.Hour, "team", "reconq:enqueue:ours", "reconq:work:ours", "reconq:view:*"))

	expect(t, "no certificate", enqueue(s.as("ours")), codes.Unauthenticated, "no client certificate")
	expect(t, "another CA", enqueue(s.as("ours", s.withCert(s.issue(s.newCA(), time.Hour, "x", "reconq:enqueue:*")))), codes.Unauthenticated, "unknown authority")
	expect(t, "no name", enqueue(s.as("ours", s.withCert(s.issue(s.ca, time.Hour, "", "reconq:enqueue:*")))), codes.Unauthenticated, "no common name")
	expect(t, "another queue", enqueue(s.as("theirs", ours)), codes.PermissionDenied, `"team" lacks the right "enqueue"`)
	q := s.as("ours", ours)
	q.Work(rig.Ack)
	q.Enqueue("a")
	q.WaitEnd("a", 1)

	// The connection that was made with the old certificate must not be kept.
	cert, key := s.issue(s.ca, -time.Hour, "late", "reconq:enqueue:*")
	late := s.as("theirs", s.withCert(cert, key))
	expect(t, "an expired certificate", enqueue(late), codes.Unauthenticated, "expired")
	rig.Must(t, s.ca.Issue(cert, key, time.Hour, "late", "reconq:enqueue:*"))
	rig.Must(t, enqueue(late))

	// Probes need no certificate, and half a rotation leaves the old one in use.
	rig.Must(t, os.WriteFile(s.key, nil, 0o600))
	for _, path := range []string{"/healthz", "/readyz", "/metrics"} {
		if code, _ := s.broker.Get(path); code != http.StatusOK {
			t.Errorf("%s answers %d", path, code)
		}
	}
}

func TestALeaseIsSettledOnlyThroughItsQueue(t *testing.T) {
	t.Parallel()
	b := rig.New(t).StartBroker(rig.Manifest("ours") + rig.Manifest("theirs"))
	ours, theirs := rig.NewQueue(t, "ours", b), rig.NewQueue(t, "theirs", b)
	hold, _ := rig.Hold()
	for _, q := range []*rig.Queue{ours, theirs} {
		q.Work(hold)
		q.Enqueue("a")
		q.WaitStart("a", 1)
	}
	token := ours.Key("a").GetLease().GetToken()
	stream, err := pb.NewWorkerServiceClient(b.Dial()).Work(rig.Context(t))
	rig.Must(t, err)
	rig.Must(t, stream.Send(&pb.WorkRequest{
		Hello:    &pb.Hello{Queue: "theirs", Worker: "w"},
		Renewals: []*pb.Renewal{{Key: "a", Token: token}},
		Outcomes: []*pb.Outcome{{Key: "a", Token: token, Result: &pb.Outcome_Ack{Ack: &pb.Ack{}}}},
	}))
	var receipts []*pb.Receipt
	for len(receipts) < 2 {
		response, err := stream.Recv()
		rig.Must(t, err)
		receipts = append(append(receipts, response.GetOutcomeReceipts()...), response.GetRenewalReceipts()...)
	}
	if receipts[0].GetAccepted() || receipts[1].GetAccepted() || ours.Key("a").GetLease().GetToken() != token {
		t.Errorf("another queue took the token: %v", receipts)
	}
}

func TestOneCallersLimitsLeaveOthersAlone(t *testing.T) {
	t.Parallel()
	s := newScene(t, "--auth", "kubernetes", "--max-streams-per-caller", "2", "--max-requests-per-caller", "5")
	greedy, other := s.account("reconq", "", "work", "view"), s.account("reconq", "", "work", "view")
	conn := s.broker.Dial()
	open := func(ctx context.Context, a account) error {
		stream, err := pb.NewWorkerServiceClient(conn).Work(a.into(ctx))
		if err == nil {
			_ = stream.Send(&pb.WorkRequest{Hello: &pb.Hello{Queue: "ours", Worker: "w"}}) // Recv has the error.
			_, err = stream.Recv()
		}
		return err
	}
	first, closeFirst := context.WithCancel(rig.Context(t))
	defer closeFirst()
	rig.Must(t, open(first, greedy))
	rig.Must(t, open(rig.Context(t), greedy))
	expect(t, "a third stream", open(rig.Context(t), greedy), codes.ResourceExhausted, "limit of 2 open streams")

	var err error
	for i := 0; i < 500 && status.Code(err) == codes.OK; i++ {
		_, err = pb.NewOperatorServiceClient(conn).GetQueue(greedy.into(rig.Context(t)), &pb.GetQueueRequest{Queue: "ours"})
	}
	expect(t, "many calls", err, codes.ResourceExhausted, "limit of 5 calls a second")
	rig.Must(t, open(rig.Context(t), other))
	closeFirst()
	rig.Eventually(t, func(context.Context) error { return open(rig.Context(t), greedy) })
}
