package failover

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"slices"
	"strconv"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// plainQueue has the default lease, within which a worker must have moved.
var plainQueue = rig.Manifest("q")

// waitRenewed waits for a renewal of a key's lease after this call.
func waitRenewed(q *rig.Queue, key string) {
	was := q.Key(key).GetLease()
	q.WaitKey(key, "renewed", func(info *pb.KeyInfo) bool {
		return info.GetLease().GetToken() == was.GetToken() && info.GetLease().GetExpireTime().AsTime().After(was.GetExpireTime().AsTime())
	})
}

// waitWorkers waits until the list of workers is as ok wants, and want says.
func waitWorkers(t *testing.T, q *rig.Queue, want string, ok func([]*pb.Worker) bool) (workers []*pb.Worker) {
	t.Helper()
	rig.Eventually(t, func(ctx context.Context) error {
		resp, err := q.Operator.ListWorkers(ctx, &pb.ListWorkersRequest{Queue: q.Name})
		if workers = resp.GetWorkers(); err == nil && !ok(workers) {
			err = fmt.Errorf("the workers are not %s: %v", want, workers)
		}
		return err
	})
	return workers
}

// checkMove starts a run on the only broker that is up, calls displace, and checks
// that the worker carries the run over to the broker that after talks to. It returns the first broker's name.
func checkMove(t *testing.T, before, after *rig.Queue, target string, displace func()) (first string) {
	t.Helper()
	hold, release := rig.Hold()
	after.WorkAt(target, hold)
	before.Enqueue("long")
	after.WaitStart("long", 1)
	first = waitWorkers(t, before, "one", func(w []*pb.Worker) bool { return len(w) == 1 })[0].GetBroker()

	displace()
	waitWorkers(t, after, "on another broker", func(workers []*pb.Worker) bool {
		return slices.ContainsFunc(workers, func(w *pb.Worker) bool { return w.GetBroker() != first })
	})
	waitRenewed(after, "long")
	after.Enqueue("next")
	after.WaitStart("next", 1)
	release()
	after.WaitEmpty()
	ranOnce(t, "across the move", after.Runs(), "long", "next")
	unharmed(t, after)
	return first
}

// brokenBroker is a broker with a link to its workers and one to Redis.
type brokenBroker struct {
	*rig.Broker
	toWorkers, toRedis *testenv.Proxy
}

func TestAWorkerMoves(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]struct {
		cause func(*testing.T, brokenBroker)
		// heal is set if the broker can come back with the stream that it had.
		heal func(*testing.T, brokenBroker)
	}{
		"killed":  {cause: func(_ *testing.T, b brokenBroker) { b.Kill() }},
		"stopped": {cause: func(_ *testing.T, b brokenBroker) { b.Stop() }},
		"frozen": {
			cause: func(t *testing.T, b brokenBroker) { rig.Must(t, b.Freeze()) },
			heal:  func(t *testing.T, b brokenBroker) { rig.Must(t, b.Thaw()) },
		},
		"black-holed": {
			cause: func(_ *testing.T, b brokenBroker) { b.toWorkers.BlackHole() },
			heal:  func(_ *testing.T, b brokenBroker) { b.toWorkers.Heal() },
		},
		"refused by Redis": {
			cause: func(_ *testing.T, b brokenBroker) {
				b.toRedis.Cut()
				b.WaitStatus("/readyz", http.StatusServiceUnavailable)
			},
			heal: func(_ *testing.T, b brokenBroker) { b.toRedis.Heal() },
		},
		"unanswered by Redis": {
			cause: func(_ *testing.T, b brokenBroker) { b.toRedis.BlackHole() },
			heal:  func(_ *testing.T, b brokenBroker) { b.toRedis.Heal() },
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			first := brokenBroker{toRedis: r.Proxy(r.Redis.Addr)}
			first.Broker = r.StartBroker(plainQueue, "--redis", "redis://"+first.toRedis.Addr)
			first.toWorkers = r.Proxy(first.Addr)
			second := r.NewBroker(plainQueue)
			before, after := r.Queue("q", first.Broker), r.Queue("q", second)
			left := checkMove(t, before, after, first.toWorkers.Addr+","+second.Addr, func() {
				second.Start()
				fault.cause(t, first)
			})
			if fault.heal == nil {
				return
			}

			// What the broker still has to say, and the credits that it had, do no harm.
			fault.heal(t, first)
			first.WaitStatus("/readyz", http.StatusOK)
			// Until the broker has read that the stream is closed, a new key may go there and wait for its lease to expire.
			waitWorkers(t, before, "gone from the first broker", func(workers []*pb.Worker) bool {
				return !slices.ContainsFunc(workers, func(w *pb.Worker) bool { return w.GetBroker() == left })
			})
			before.Enqueue("healed")
			after.WaitEmpty()
			ranOnce(t, "in all", after.Runs(), "long", "next", "healed")
			unharmed(t, after)
		})
	}
}

// service is a DNS name for brokers that share a port, as behind a headless Service.
// They listen on 127.0.0.2 and 127.0.0.3, which macOS has only as aliases of lo0.
type service struct {
	r          *rig.Rig
	name, port string
}

func newService(t *testing.T, r *rig.Rig) service {
	t.Helper()
	port, err := testenv.FreePort()
	rig.Must(t, err)
	return service{r, r.Namespace + ".reconq.test.", strconv.Itoa(port)}
}

func (s service) target() string { return net.JoinHostPort(s.name, s.port) }

func (s service) newBroker(ip string, args ...string) *rig.Broker {
	addr := net.JoinHostPort(ip, s.port)
	b := s.r.NewBroker(plainQueue, append(args, "--listen", addr)...)
	b.Addr = addr
	return b
}

func TestAWorkerFindsANewBrokerInDNS(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	s := newService(t, r)
	first, later := s.newBroker("127.0.0.2"), s.newBroker("127.0.0.3")
	first.Start()
	// Nothing listens at the second address, as for a Pod that has just gone.
	dns.set(s.name, "127.0.0.2", "127.0.0.4")
	checkMove(t, r.Queue("q", first), r.Queue("q", later), s.target(), func() {
		later.Start()
		dns.set(s.name, "127.0.0.2", "127.0.0.3", "127.0.0.4")
		first.Kill()
	})
}

func TestStreamAgeSpreadsWorkersOntoANewBroker(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	s := newService(t, r)
	first, later := s.newBroker("127.0.0.2", "--max-stream-age", "1s"), s.newBroker("127.0.0.3")
	first.Start()
	dns.set(s.name, "127.0.0.2")
	checkMove(t, r.Queue("q", first), r.Queue("q", later), s.target(), func() {
		later.Start()
		dns.set(s.name, "127.0.0.2", "127.0.0.3")
	})
}
