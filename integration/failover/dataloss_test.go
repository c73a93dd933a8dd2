package failover

import (
	"context"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func noWorkers(info *pb.Queue) bool { return info.GetWorkers() == 0 }

// lossScene is two brokers with a queue that has run every object, and has no worker.
type lossScene struct {
	q       *rig.Queue
	widgets *rig.Objects
	all     []string
	runs    func() history.Runs
}

func newLossScene(r *rig.Rig, redisURL string) *lossScene {
	s := &lossScene{widgets: r.Objects(rig.Widget)}
	s.all = s.widgets.CreateMany("o", 20)
	manifest := rig.Manifest("q", "for: "+s.widgets.Source())
	a, b := r.NewBroker(manifest, "--redis", redisURL), r.NewBroker(manifest, "--redis", redisURL)
	startTogether(a, b)
	s.q = r.Queue("q", a, b)
	worker := s.q.Work(rig.Ack)
	settle(s.q, s.widgets)
	worker.Stop()
	s.q.WaitInfo("without workers", noWorkers)
	s.runs = runsFromNow(s.q)
	return s
}

// store changes objects, and returns their keys once the store has them.
func (s *lossScene) store(n int) (edited, created, deleted string) {
	edited, created, deleted = change(s.widgets, n)
	s.q.WaitState(created, pb.KeyState_KEY_STATE_READY)
	return edited, created, deleted
}

// converge waits until a lost key is back, which no new event prompts, and then
// returns the runs since the scene was set.
func (s *lossScene) converge(lost string) history.Runs {
	s.q.WaitState(lost, pb.KeyState_KEY_STATE_READY)
	s.q.Work(rig.Ack)
	settle(s.q, s.widgets)
	s.q.WaitEmpty()
	return s.runs()
}

// rollBack loses the writes between two moments, and checks that exactly the
// cluster's events among them come back.
func (s *lossScene) rollBack(t *testing.T, keepUpToHere, lose func()) {
	t.Helper()
	edited, created, deleted := s.store(0)
	s.q.Enqueue("kept")
	keepUpToHere()
	lostEdit, lostCreate, lostDelete := s.store(5)
	s.q.Enqueue("lost")
	lose()
	ranOnce(t, "after the loss", s.converge(lostCreate), edited, created, deleted, "kept", lostEdit, lostCreate, lostDelete)
}

func TestOldSnapshot(t *testing.T) {
	t.Parallel()
	r := onOwnRedis(t)
	newLossScene(r, r.Redis.URL).rollBack(t,
		func() { rig.Must(t, command(rig.Context(t), r.Redis, "SAVE")) },
		func() { rig.Must(t, r.Redis.Restart(rig.Context(t))) })
}

func TestFailoverToALaggingReplica(t *testing.T) {
	t.Parallel()
	const socket = "redis.sock"
	r := onOwnRedis(t, "--unixsocket", socket, "--repl-diskless-sync-delay", "0")
	primary, replication := r.Redis, r.Proxy(r.Redis.Addr)
	host, port, err := net.SplitHostPort(replication.Addr)
	rig.Must(t, err)
	replica := startRedis(t, "--unixsocket", socket, "--replicaof", host, port)

	// The brokers know one address, a symlink, which follows the primary.
	address := filepath.Join(replica.Dir, "primary")
	pointAt := func(server *testenv.Redis) {
		rig.Must(t, os.RemoveAll(address))
		rig.Must(t, os.Symlink(filepath.Join(server.Dir, socket), address))
	}
	pointAt(primary)

	newLossScene(r, "unix://"+address).rollBack(t, func() {
		rig.Must(t, command(rig.Context(t), primary, "SET", "marker", ""))
		rig.Eventually(t, func(ctx context.Context) error { return command(ctx, replica, "GET", "marker") })
		replication.BlackHole()
	}, func() {
		primary.Kill()
		rig.Must(t, command(rig.Context(t), replica, "REPLICAOF", "NO", "ONE"))
		pointAt(replica)
	})
}

func TestFlush(t *testing.T) {
	t.Parallel()
	r := onOwnRedis(t)
	s := newLossScene(r, r.Redis.URL)
	_, created, deleted := s.store(0)
	s.q.Enqueue("lost")
	s.q.Pause()
	rig.Must(t, command(rig.Context(t), r.Redis, "FLUSHALL"))

	// No checkpoint is left to replay from, so all that exists is resynced.
	existing := append(slices.DeleteFunc(s.all, func(key string) bool { return key == deleted }), created)
	ranOnce(t, "after the flush", s.converge(created), existing...)
}

func TestALostLeaseEndsItsRun(t *testing.T) {
	t.Parallel()
	r := onOwnRedis(t)
	q := r.Queue("q", r.StartBroker(rig.Manifest("q", "leaseTTL: 10m")))
	q.AllowOverlap = true
	hold, release := rig.Hold()
	q.Work(hold)
	q.Enqueue("key")
	q.WaitStart("key", 1)

	rig.Must(t, command(rig.Context(t), r.Redis, "FLUSHALL"))
	q.Enqueue("key")
	// The rig checks that this run has the higher token.
	q.WaitStart("key", 2)
	// The lease's own time is far from over, so a refused renewal ends the run.
	rig.Equal(t, "why the older run ended", q.WaitEnd("key", 1).Interrupted, client.ErrLeaseLost.Error())

	release()
	q.WaitEmpty()
	rig.Equal(t, "why the newer run ended", q.WaitEnd("key", 2).Interrupted, "")
	rig.Equal(t, "runs", len(q.Runs()), 2)
}
