package serving

import (
	"bytes"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/redisstore"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(45 * time.Second); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting for %s", what)
		}
	}
}

// scene is one queue in a store that no other test uses.
type scene struct {
	t     *testing.T
	admin *redis.Client
	// open connects to the store, and queue is the test's own handle.
	open    func() store.Store
	queue   store.Queue
	cluster func() (*SharedCluster, error)
}

func newScene(t *testing.T) *scene {
	t.Helper()
	t.Parallel()
	server := redistest.Start(t)
	s := &scene{t: t, admin: redis.NewClient(&redis.Options{Addr: server.Addr})}
	t.Cleanup(func() { _ = s.admin.Close() })
	s.open = func() store.Store {
		store, err := redisstore.Open(redisstore.Options{URL: server.URL, Logger: slog.New(slog.DiscardHandler)})
		must(t, err)
		t.Cleanup(func() { _ = store.Close() })
		return store
	}
	s.queue = s.open().Queue("q")
	return s
}

func (s *scene) spec(text string) manifest.Spec {
	s.t.Helper()
	parsed, err := manifest.Parse("q.yaml", []byte("apiVersion: reconq.dev/v1\nkind: ReconcileQueue\nmetadata: {name: q}\nspec: {"+text+"}"))
	must(s.t, err)
	return parsed[0].Spec
}

func (s *scene) stored(text string) {
	s.t.Helper()
	inForce, err := s.queue.Spec(s.t.Context())
	must(s.t, err)
	if want := pack(s.spec(text)).Manifest; !bytes.Equal(inForce.Manifest, want) {
		s.t.Fatalf("the store has the spec %s, want %s", inForce.Manifest, want)
	}
}

// snapshot returns a way to take Redis back to how it is now, in one step.
func (s *scene) snapshot() (restore func()) {
	s.t.Helper()
	dumps, err := s.admin.Eval(s.t.Context(), `
		local dumps = {}
		for _, key in ipairs(redis.call('KEYS', '*')) do
			table.insert(dumps, key)
			table.insert(dumps, redis.call('DUMP', key))
		end
		return dumps`, nil).Slice()
	must(s.t, err)
	return func() {
		must(s.t, s.admin.Eval(s.t.Context(), `
			redis.call('FLUSHALL')
			for i = 1, #ARGV, 2 do redis.call('RESTORE', ARGV[i], 0, ARGV[i + 1]) end
			return 1`, nil, dumps...).Err())
	}
}

// broker serves the queue over a link of its own.
type broker struct {
	*Instance
	scene *scene
	link  *link
}

// start returns once the broker runs by the given spec.
func (s *scene) start(name, text string) *broker {
	s.t.Helper()
	b := s.launch(name, text)
	b.runsBy(text)
	return b
}

// launch starts a broker, and does not wait for it.
func (s *scene) launch(name, text string) *broker {
	s.t.Helper()
	store := s.open()
	b := &broker{scene: s, link: &link{Queue: store.Queue("q")}}
	b.Instance = Start(Options{
		Name: "q", Broker: name, Store: linkedStore{store, b.link}, Cluster: s.cluster, MaxStreamAge: time.Hour,
		Logger: slog.New(slog.NewTextHandler(s.t.Output(), nil)).With("broker", name),
	}, Manifest{Spec: s.spec(text)})
	s.t.Cleanup(b.stop)
	return b
}

func (b *broker) stop() { b.Stop(context.Canceled) }

func (b *broker) runsBy(text string) {
	b.scene.t.Helper()
	want := pack(b.scene.spec(text)).Manifest
	await(b.scene.t, b.Broker+" to be active with "+text, func() bool {
		status, _ := b.Describe()
		inForce, spec := b.agreement.current()
		return status.GetState() == pb.QueueState_QUEUE_STATE_ACTIVE && inForce.Revision != 0 && bytes.Equal(pack(spec).Manifest, want)
	})
}

// agrees waits for the broker to have compared its spec with the store's, and acted on that.
func (b *broker) agrees() {
	b.scene.t.Helper()
	reports, reads := b.link.reports.Load(), b.link.specReads.Load()
	await(b.scene.t, b.Broker+" to report twice, or to look twice whether it is still refused", func() bool {
		return b.link.reports.Load() >= reports+2 || b.Refused() != nil && b.link.specReads.Load() >= reads+2
	})
}

type linkedStore struct {
	store.Store
	link *link
}

func (s linkedStore) Queue(string) store.Queue { return s.link }

// link can fail the calls that an idle broker makes.
type link struct {
	store.Queue
	mu                 sync.RWMutex
	down               bool
	reports, specReads atomic.Int64
}

// cut waits for the calls under way.
func (l *link) cut(down bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.down = down
}

func over[T any](l *link, call func() (T, error)) (none T, _ error) {
	l.mu.RLock()
	defer l.mu.RUnlock()
	if l.down {
		return none, errors.New("the link is down")
	}
	return call()
}

func (l *link) Configure(ctx context.Context, spec queue.Spec) (queue.InForce, error) {
	return over(l, func() (queue.InForce, error) { return l.Queue.Configure(ctx, spec) })
}

func (l *link) Spec(ctx context.Context) (queue.InForce, error) {
	return over(l, func() (queue.InForce, error) { l.specReads.Add(1); return l.Queue.Spec(ctx) })
}

func (l *link) Report(ctx context.Context, broker string, workers []byte) (int64, error) {
	return over(l, func() (int64, error) { l.reports.Add(1); return l.Queue.Report(ctx, broker, workers) })
}

func (l *link) Positions(ctx context.Context, sources []string) (store.Positions, error) {
	return over(l, func() (store.Positions, error) { return l.Queue.Positions(ctx, sources) })
}

func (l *link) Exchange(ctx context.Context, x queue.Exchange) (queue.Exchanged, error) {
	return over(l, func() (queue.Exchanged, error) { return l.Queue.Exchange(ctx, x) })
}

func (l *link) Reports(ctx context.Context) (map[string][]byte, error) {
	return over(l, func() (map[string][]byte, error) { return l.Queue.Reports(ctx) })
}

func (l *link) Maintain(ctx context.Context) (queue.Upkeep, error) {
	return over(l, func() (queue.Upkeep, error) { return l.Queue.Maintain(ctx) })
}

func (l *link) WriteHistory(ctx context.Context, w queue.HistoryWrite) ([]string, error) {
	return over(l, func() ([]string, error) { return l.Queue.WriteHistory(ctx, w) })
}
