package groups

import (
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// leasedAt returns when a run's lease was granted. A token is Redis's clock in microseconds,
// or up to tokenSlack ahead of it, so no delay in this process shows.
func leasedAt(r run) time.Time { return time.UnixMicro(int64(r.GetToken())) }

const tokenSlack = time.Millisecond

func keysIn(namespace string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprintf("%s/%d", namespace, i))
	}
	return keys
}

func TestLimitsAreExactOverTwoBrokers(t *testing.T) {
	t.Parallel()
	const limit, each, step = 2, 10, 50 * time.Millisecond
	groups := []string{"a", "b", "c"}
	s := newScene(t)
	s.start("groups: {maxInFlight: 2, rateLimit: {limit: 20, burst: 1}}", "fairness: Group")
	// Neither worker can hold all the runs that the limit allows, and together they have room for more.
	s.work(0, 5)
	s.work(1, 5)
	for i, group := range groups {
		s.enqueue(i%2, keysIn(group, each)...)
	}

	starts := map[string][]time.Time{}
	for left := uint64(each); left > 0; left -= limit {
		var round []run
		for range limit * len(groups) {
			round = append(round, s.next())
		}
		for _, group := range groups {
			if left > limit {
				g := s.waitGroup(1, group, pb.GroupState_GROUP_STATE_LIMITED, left-limit)
				rig.Equal(t, "runs in "+group, g.GetLeased(), limit)
				rig.Equal(t, "being limited by maxInFlight", slices.Contains(g.GetLimitedBy(), pb.Limit_LIMIT_GROUP_IN_FLIGHT), true)
			}
		}
		// The rate allows another run by now, so only maxInFlight is in the way.
		s.queues[0].WaitKey(round[0].GetKey(), "leased", func(*pb.KeyInfo) bool { return time.Since(leasedAt(round[len(round)-1])) > 2*step })
		rig.Equal(t, "leased keys", rig.CountsOf(s.queues[0].Info()).Leased, uint64(len(round)))
		for _, r := range round {
			starts[r.GetGroup()] = append(starts[r.GetGroup()], leasedAt(r))
			r.ack()
		}
	}
	s.queues[0].WaitEmpty()
	for _, group := range groups {
		times := slices.SortedFunc(slices.Values(starts[group]), time.Time.Compare)
		rig.Equal(t, "runs of "+group, len(times), each)
		for i := 1; i < len(times); i++ {
			if gap := times[i].Sub(times[i-1]); gap < step-tokenSlack {
				t.Errorf("runs %d and %d of %s began %v apart, want %v", i, i+1, group, gap, step)
			}
		}
	}
}

func TestHoldAndRelease(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.start("groups: {}")
	s.work(0, 10)

	s.hold(1, "a")
	_, err := s.brokers[1].WaitForLog(rig.Context(t), regexp.MustCompile(`operator action.*action=HoldGroup.* group=a\b`))
	rig.Must(t, err)
	s.enqueue(0, "a/1", "b/1")
	s.finish("b/1", "b")
	rig.Equal(t, "the reason", s.waitGroup(0, "a", pb.GroupState_GROUP_STATE_HELD, 1).GetReason(), "maintenance")
	explained, err := s.queues[0].Operator.GetKey(rig.Context(t), &pb.GetKeyRequest{Queue: queueName, Key: "a/1"})
	rig.Must(t, err)
	rig.Equal(t, "the key's limits", explained.GetGroup().GetLimitedBy(), []pb.Limit{pb.Limit_LIMIT_GROUP_HOLD})
	rig.Equal(t, "the state before the release", s.release(1, "a"), pb.GroupState_GROUP_STATE_HELD)

	s.expect("a/1", "a").nack(&pb.Nack{Error: []byte("429"), HoldGroup: durationpb.New(time.Hour), RetryAfter: durationpb.New(time.Hour)})
	rig.Equal(t, "the reason", s.waitGroup(1, "a", pb.GroupState_GROUP_STATE_HELD, 1).GetReason(), "429")
	s.enqueue(1, "b/2")
	s.finish("b/2", "b")
	s.release(1, "a")

	const short = 300 * time.Millisecond
	second := s.expect("a/1", "a")
	second.nack(&pb.Nack{HoldGroup: durationpb.New(short)})
	if gap := leasedAt(s.expect("a/1", "a")).Sub(leasedAt(second)); gap < short-tokenSlack {
		t.Errorf("a hold of %v ended after %v", short, gap)
	}
}

func TestTheBreaker(t *testing.T) {
	t.Parallel()
	const cooldown = 300 * time.Millisecond
	s := newScene(t)
	s.start("groups: {breaker: {failures: 2, cooldown: 300ms}}")
	s.work(0, 1)
	s.work(1, 1)
	s.enqueue(0, "a/1", "a/2")
	first, second := s.next(), s.next()
	// Each broker sees one failure. The keys wait, so that only the breaker is in the way of the others.
	for _, r := range []run{first, second} {
		r.nack(&pb.Nack{Error: []byte("down"), RetryAfter: durationpb.New(time.Hour)})
	}
	rig.Equal(t, "the reason", s.waitGroup(1, "a", pb.GroupState_GROUP_STATE_BROKEN, 0).GetReason(), "down")

	s.enqueue(1, "a/3", "a/4", "a/5")
	probe := s.expect("a/3", "a")
	s.enqueue(0, "b/1")
	s.finish("b/1", "b")
	probe.nack(&pb.Nack{Error: []byte("still down"), RetryAfter: durationpb.New(time.Hour)})
	next := s.expect("a/4", "a")
	if once, twice := leasedAt(probe).Sub(leasedAt(second)), leasedAt(next).Sub(leasedAt(probe)); once < cooldown-tokenSlack || twice < 2*cooldown-tokenSlack {
		t.Errorf("the probes came after %v and %v, want %v and twice that", once, twice, cooldown)
	}
	rig.Equal(t, "the failures of a probe", s.queues[1].Key("a/3").GetFailures(), 0)

	next.ack()
	s.expect("a/5", "a")
	s.waitGroup(0, "a", pb.GroupState_GROUP_STATE_OPEN, 0)
}

func TestGiveUpAfterOutlastsMaxAttempts(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.addBroker(manifest("retry: {maxAttempts: 1, giveUpAfter: 1s, initialDelay: 1500ms}"))
	s.work(0, 1)
	s.enqueue(0, "a")
	s.expect("a", "").nack(&pb.Nack{})
	s.expect("a", "").nack(&pb.Nack{})
	rig.Equal(t, "failures", s.queues[0].WaitState("a", pb.KeyState_KEY_STATE_PARKED).GetFailures(), 2)
}
