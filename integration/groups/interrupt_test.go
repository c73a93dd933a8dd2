package groups

import (
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// expectInterrupt waits until a run is asked to stop. A request can come twice, so it passes over those for earlier runs.
func (s *scene) expectInterrupt(r run, why pb.Interruption) {
	s.t.Helper()
	got := receive(s.t, s.interrupts, "interrupt")
	for got.GetToken() < r.GetToken() {
		got = receive(s.t, s.interrupts, "interrupt")
	}
	rig.Equal(s.t, "the interrupt", got, &pb.Interrupt{Key: r.GetKey(), Token: r.GetToken(), Reason: why})
}

func TestATriggerInterruptsThreeRunsInARow(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.start("for: " + s.widgets.Source("{changed: [spec], interrupt: true}", "{}"))
	key, _ := s.create("a", "x")
	s.work(1, 2)
	running := s.expect(key, "")
	leftAlone := func(version string) {
		t.Helper()
		lease := s.queues[0].WaitKey(key, "told of the change", func(info *pb.KeyInfo) bool { return info.GetCause().GetResourceVersion() == version }).GetLease()
		rig.Equal(t, "the interruption", lease.GetInterruption(), pb.Interruption_INTERRUPTION_UNSPECIFIED)
		rig.Equal(t, "the lease", lease.GetToken(), running.GetToken())
	}

	leftAlone(s.widgets.Patch("a", `{"metadata": {"labels": {"a": "b"}}}`))
	for range 3 {
		s.widgets.Touch("a")
		s.expectInterrupt(running, pb.Interruption_INTERRUPTION_SUPERSEDED)
		rig.Equal(t, "the lease", s.queues[0].Key(key).GetLease().GetToken(), running.GetToken())
		running.release()
		running = s.expect(key, "")
		rig.Equal(t, "the attempt", running.GetAttempt(), 1)
	}
	leftAlone(s.widgets.Touch("a"))
}

func TestARunIsStoppedThroughTheOtherBroker(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.start()
	s.work(0, 2)
	s.enqueue(0, "a")
	running := s.expect("a", "")

	s.send(1, &pb.EnqueueRequest{Events: []*pb.Event{{Key: "a", Interrupt: true}}})
	s.expectInterrupt(running, pb.Interruption_INTERRUPTION_SUPERSEDED)
	running.release()
	running = s.expect("a", "")

	resp, err := s.queues[1].Operator.CancelRuns(rig.Context(t), &pb.CancelRunsRequest{Queue: queueName, Keys: []string{"a", "b"}})
	rig.Must(t, err)
	rig.Equal(t, "the states", resp.GetPreviousStates(), []pb.KeyState{pb.KeyState_KEY_STATE_LEASED, pb.KeyState_KEY_STATE_ABSENT})
	s.expectInterrupt(running, pb.Interruption_INTERRUPTION_CANCELLED)
	rig.Equal(t, "the interruption", s.queues[1].Key("a").GetLease().GetInterruption(), pb.Interruption_INTERRUPTION_CANCELLED)
	running.nack(&pb.Nack{Error: []byte("cancelled")})
	rig.Equal(t, "the attempt", s.expect("a", "").GetAttempt(), 2)
}
