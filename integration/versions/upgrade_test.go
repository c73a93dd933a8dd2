package versions

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// A long lease outlasts the restart of a broker. A short one soon frees the keys that a killed broker was delivering.
const longLease, shortLease = 40 * time.Second, 5 * time.Second

var withGroups = []string{"groups: {maxInFlight: 2}", "fairness: Group"}

func TestAQueueWithNothingNewStaysInFormat1(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, longLease)
	first, second := s.brokers[0], s.brokers[1]
	s.load.senders.Go(func() {
		for ; s.load.ctx.Err() == nil; time.Sleep(2 * eventPause) {
			if err := s.checkFormat1(context.WithoutCancel(s.load.ctx)); err != nil {
				t.Error(err)
				return
			}
		}
	})
	// These runs begin on a released broker, and keep their leases through every step.
	s.enqueueMany("blocked", 2, client.Event{})
	s.queue.WaitStart("blocked/0", 1)
	s.queue.WaitStart("blocked/1", 1)

	t.Log("one broker of each kind")
	s.replace(first, s.current)
	upgraded := s.Queue(queueName, first)
	_, err := upgraded.Operator.CancelRuns(rig.Context(t), &pb.CancelRunsRequest{Queue: queueName, Keys: []string{"blocked/0"}})
	rig.Must(t, err)
	s.load.owe("blocked/1", time.Now())
	_, err = pb.NewWorkerServiceClient(first.Dial()).Enqueue(rig.Context(t), &pb.EnqueueRequest{Queue: queueName, Events: []*pb.Event{{Key: "blocked/1", Interrupt: true}}})
	rig.Must(t, err)
	rig.Equal(t, "the cancelled run", upgraded.Key("blocked/0").GetLease().GetInterruption(), pb.Interruption_INTERRUPTION_CANCELLED)
	rig.Equal(t, "the superseded run", upgraded.Key("blocked/1").GetLease().GetInterruption(), pb.Interruption_INTERRUPTION_SUPERSEDED)

	// Once no released broker is left, the store counts its entries, and any difference is a loss.
	// The released brokers then make that count wrong.
	upgrade := func(b *rig.Broker) {
		s.replace(b, s.current)
		s.skipFormatWait()
		s.waitMeta("entries_known", "1", func(known int64) bool { return known == 1 })
		s.work()
		s.expectNoLoss()
	}
	t.Log("the upgrade is complete")
	upgrade(second)
	t.Log("a rollback, whose brokers settle the interrupted runs")
	s.replace(first, s.released)
	s.replace(second, s.released)
	s.unblock()
	t.Log("a second upgrade")
	s.replace(first, s.current)
	upgrade(second)

	s.finish(rig.Counts{})
	rig.Equal(t, "when a repair was started", s.meta("reindex_started"), 0)
}

func TestAQueueWithGroupsGoesBackToFormat1(t *testing.T) {
	t.Parallel()
	s := newSite(t, 2, longLease)
	s.replace(s.brokers[0], s.current, withGroups...)
	s.Queue(queueName, s.brokers[0]).WaitInfo("waiting for the released broker", func(q *pb.Queue) bool { return q.GetSpecWaiting() != "" })
	rig.Must(t, s.checkFormat1(t.Context()))
	s.replace(s.brokers[1], s.current, withGroups...)
	s.skipFormatWait()
	s.waitFormat(2)

	// A held group's keys are in the backlog, of which a released broker knows nothing.
	const held = 2000
	_, err := s.queue.Operator.HoldGroup(rig.Context(t), &pb.HoldGroupRequest{Queue: queueName, Group: "slow"})
	rig.Must(t, err)
	s.enqueueMany("slow", held, client.Event{Priority: -100})
	s.work()
	s.queue.WaitInfo("with a backlog", func(q *pb.Queue) bool { return q.GetGroups().GetBacklog() >= held })

	for _, b := range s.brokers {
		s.write(b)
	}
	s.waitFormat(1)
	s.queue.Pause()
	s.expectNoLoss()
	for _, b := range s.brokers {
		b.Stop()
		s.start(b, s.released)
	}
	if ran := s.queue.Runs().Where(func(r history.Run) bool { return r.Namespace() == "slow" }); len(ran) >= held {
		t.Error("none of the held keys is left for the released brokers")
	}
	s.queue.Resume()
	s.work()
	s.finish(rig.Counts{})
}

func TestABrokerThatIsKilledDuringAMoveLosesNothing(t *testing.T) {
	t.Parallel()
	s := newSite(t, 1, shortLease)
	b := s.brokers[0]
	// A step of a move visits 256 keys. Over a slow link, the steps that are left at each kill would take seconds.
	const ready, waiting = 2000, 6000
	s.enqueueMany("slow", ready, client.Event{Priority: -100})
	s.enqueueMany("later", waiting, client.Event{Delay: time.Hour})
	s.replace(b, s.current)
	s.skipFormatWait()

	// move kills the broker among the ready keys, and its successor among the waiting ones.
	move := func(format int64, spec ...string) {
		t.Helper()
		s.link.Delay(60 * time.Millisecond)
		s.write(b, spec...)
		for _, share := range []float64{0.05, 0.3} {
			moved := func(ctx context.Context) float64 {
				records, err := s.store.HVals(ctx, s.key("records")).Result()
				rig.Must(t, err)
				n := inFormat2(records)
				if format == 1 {
					n = len(records) - n
				}
				return float64(n) / float64(len(records))
			}
			rig.Eventually(t, func(ctx context.Context) error {
				if got := moved(ctx); got < share {
					return fmt.Errorf("%.0f%% of the keys are in format %d", 100*got, format)
				}
				return nil
			})
			b.Kill()
			t.Logf("killed with %.0f%% of the keys in format %d", 100*moved(t.Context()), format)
			if s.meta("reindex") == 0 {
				t.Fatal("the move was over before the broker was killed")
			}
			rig.Equal(t, "the format during a move", s.meta("format"), 2)
			b.Launch()
			s.logs = append(s.logs, b.Log)
		}
		s.link.Heal()
		s.waitFormat(format)
	}

	move(2, withGroups...)
	answer, err := s.queue.Operator.GetKey(rig.Context(t), &pb.GetKeyRequest{Queue: queueName, Key: "later/0"})
	rig.Must(t, err)
	rig.Equal(t, "the keys that were counted in a group", answer.GetGroup().GetKeys(), waiting)
	s.work()

	move(1)
	s.expectNoLoss()
	s.replace(b, s.released)
	s.finish(rig.Counts{Waiting: waiting})
}
