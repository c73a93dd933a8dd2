package failover

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestEveryBrokerGivesTheSameView(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	brokers := newBrokers(r, 2)
	startTogether(brokers...)
	a, b := r.Queue("q", brokers[0]), r.Queue("q", brokers[1])
	onA, onB := a.Work(rig.Ack), b.Work(rig.Ack)

	list := func(q *rig.Queue, names ...string) map[string]string {
		brokerOf := map[string]string{}
		waitWorkers(t, q, fmt.Sprint(names), func(workers []*pb.Worker) bool {
			clear(brokerOf)
			for _, w := range workers {
				brokerOf[w.GetName()] = w.GetBroker()
			}
			return len(workers) == len(names) && !slices.ContainsFunc(names, func(name string) bool { return brokerOf[name] == "" })
		})
		return brokerOf
	}
	brokerOf := list(a, onA.Name, onB.Name)
	rig.Equal(t, "the workers through the other broker", list(b, onA.Name, onB.Name), brokerOf)
	if brokerOf[onA.Name] == brokerOf[onB.Name] {
		t.Errorf("two brokers have one name: %v", brokerOf)
	}

	a.Pause()
	paused := func(when string) {
		t.Helper()
		info := b.Info()
		rig.Equal(t, "the state "+when, info.GetStatus().GetState(), pb.QueueState_QUEUE_STATE_PAUSED)
		rig.Equal(t, "leases "+when, info.GetTotals().GetLeases(), 0)
	}
	// Only a broker's exchange makes a delayed key ready, and that would lease it too.
	b.EnqueueEvents(client.Event{Key: "key", Delay: time.Millisecond})
	b.WaitCounts(rig.Counts{Ready: 1})
	paused("through the other broker")

	brokers[0].Kill()
	list(b, onB.Name)
	paused("after the death of the broker that paused")
	onA.Stop()
	brokers[0].Start()
	rig.Equal(t, "the state through a new broker", a.Info().GetStatus().GetState(), pb.QueueState_QUEUE_STATE_PAUSED)

	a.Resume()
	b.WaitEnd("key", 1)
}

func TestAShortRedisStallCostsNoFailure(t *testing.T) {
	t.Parallel()
	r := onOwnRedis(t)
	// The stall lasts some seconds, until each broker has given up a call.
	brokers := newBrokers(r, 2, "leaseTTL: 40s")
	startTogether(brokers...)
	q := r.Queue("q", brokers...)
	hold, release := rig.Hold()
	for _, b := range brokers {
		q.WorkAt(b.Addr, func(ctx context.Context, d client.Delivery) (client.Result, error) {
			if d.Namespace() == "held" {
				return hold(ctx, d)
			}
			return rig.Ack(ctx, d)
		})
	}
	q.WaitInfo("with both workers", func(info *pb.Queue) bool { return info.GetWorkers() == 2 })
	keys := []string{"held/a", "held/b", "held/c"}
	q.Enqueue(keys...)
	for _, key := range keys {
		q.WaitStart(key, 1)
	}
	// These fall due in the stall, so on waking Redis leases them to calls that
	// nobody waits for any more.
	var due []client.Event
	for i := range 20 {
		keys = append(keys, fmt.Sprint("due-", i))
		due = append(due, client.Event{Key: keys[len(keys)-1], Delay: time.Second})
	}
	q.EnqueueEvents(due...)

	rig.Must(t, r.Redis.Process().Freeze())
	release()
	for _, b := range brokers {
		_, err := b.WaitForLog(rig.Context(t), regexp.MustCompile("cannot dispatch"))
		rig.Must(t, err)
	}
	rig.Must(t, r.Redis.Process().Thaw())

	q.WaitEmpty()
	ranOnce(t, "across the stall", q.Runs(), keys...)
	unharmed(t, q)
}
