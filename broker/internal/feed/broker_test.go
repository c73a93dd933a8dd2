package feed

import (
	"context"
	"log/slog"
	"strings"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/rule"
	"github.com/reconq/reconq/broker/internal/store"
)

// broker is a feed with its own links to the API server and to the store.
type broker struct {
	*link
	scene *scene
	name  string
	store store.Queue
	calls tap[call]
	feed  *Feed
	// leftovers go to the next feed that starts.
	leftovers LeftoversByName
	// hideLookups keeps from the store what a batch was mapped with.
	hideLookups bool
}

// call is a call to the store. Its answer is set once it has finished.
type call struct {
	method string
	batch  checkpoint.Batch
	answer checkpoint.Applied
	// positions answers a heartbeat.
	positions store.Positions
	err       error
}

func isHeartbeat(c call) bool { return c.method == "Positions" }
func isForget(c call) bool    { return c.method == "Forget" }
func isResync(c call) bool    { return c.method == "ContinueResync" }
func isBatch(c call) bool     { return c.method == "Apply" }
func isGap(c call) bool       { return c.batch.Gap }

func isSecretBatch(c call) bool { return strings.HasPrefix(c.batch.Source, "v1/Secret/") }

func answered(v checkpoint.Verdict) func(call) bool {
	return func(c call) bool { return (isBatch(c) || isResync(c)) && c.err == nil && c.answer.Verdict == v }
}

func (s *scene) broker(name string) *broker {
	s.t.Helper()
	return s.brokerOn(name, newLink(s.t, cache.Options{}))
}

func (s *scene) brokerOn(name string, l *link) *broker {
	b := &broker{link: l, scene: s, name: name, store: s.open().Queue(s.name), calls: tap[call]{t: s.t}}
	s.brokers = append(s.brokers, b)
	return b
}

func (b *broker) Roster(ctx context.Context, swap *store.RosterSwap) ([]byte, queue.Time, error) {
	return b.store.Roster(ctx, swap)
}

// start puts a spec in force and feeds it. In the spec, $NS is the scene's namespace.
func (b *broker) start(text string) *broker {
	t := b.scene.t
	t.Helper()
	text = strings.ReplaceAll(text, "$NS", b.scene.namespace)
	parsed, err := manifest.Parse("q.yaml", []byte("apiVersion: reconq.dev/v1\nkind: ReconcileQueue\nmetadata: {name: q}\nspec: {"+text+"}"))
	must(t, err)
	spec := parsed[0].Spec
	inForce, err := b.store.Configure(t.Context(), queue.Spec{InForce: queue.InForce{Manifest: []byte(text)}, Rules: rule.Digest(spec), Policy: spec.Policy()})
	must(t, err)
	b.feed = Start(Options{
		Spec: spec, Revision: inForce.Revision, Store: b, Leftovers: b.leftovers, OnStatus: func(activation.Status) {},
		Cluster: func() (*cache.Set, error) { return b.cluster, nil },
		Logger:  slog.New(slog.NewTextHandler(t.Output(), nil)).With("broker", b.name),
	})
	feed := b.feed
	t.Cleanup(func() { feed.Stop() })
	return b
}

// stop is a death: a call that is held never reaches the store.
func (b *broker) stop() {
	b.feed.Stop()
	b.cluster.Close()
	b.feed = nil
}

// idle waits until the queue is active, and a whole round has found nothing to store.
func (b *broker) idle() {
	b.scene.t.Helper()
	await(b.scene.t, b.name+" to be active", func() bool {
		status, _ := b.feed.Describe()
		return status == activation.Active
	})
	all := func(call) bool { return true }
	// The first call may have been under way already.
	start := b.calls.count(all) + 1
	await(b.scene.t, b.name+" to be idle", func() bool {
		b.feed.Refresh()
		calls := b.calls.seen(all)
		n := len(calls)
		return n >= start+2 && isHeartbeat(calls[n-1]) && isHeartbeat(calls[n-2])
	})
}

// applied waits until the store has told the broker that it has a change. If another
// broker was faster, that can be in the answer to an earlier batch or to a heartbeat.
func (b *broker) applied(r resource, version string) {
	b.scene.t.Helper()
	b.calls.await(b.name+" to apply version "+version, func(c call) bool {
		source := b.scene.sourceOf(r)
		known := c.positions.Checkpoints[source].Version
		if c.batch.Source == source {
			known = c.answer.Version
		}
		return queue.CompareVersions(known, version) >= 0
	})
}

func (b *broker) send(ctx context.Context, c *call, do func()) {
	if c.err = b.calls.pass(ctx, *c); c.err == nil {
		do()
	}
	b.calls.record(*c)
}

func (b *broker) Apply(ctx context.Context, batch checkpoint.Batch) (checkpoint.Applied, error) {
	if b.hideLookups {
		batch.Lookups = nil
	}
	c := call{method: "Apply", batch: batch}
	b.send(ctx, &c, func() { c.answer, c.err = b.store.Apply(ctx, batch) })
	return c.answer, c.err
}

func (b *broker) Positions(ctx context.Context, sources []string) (store.Positions, error) {
	c := call{method: "Positions"}
	b.send(ctx, &c, func() { c.positions, c.err = b.store.Positions(ctx, sources) })
	return c.positions, c.err
}

func (b *broker) Forget(ctx context.Context, f checkpoint.Forget) error {
	c := call{method: "Forget"}
	b.send(ctx, &c, func() { c.err = b.store.Forget(ctx, f) })
	return c.err
}

func (b *broker) ContinueResync(ctx context.Context, chunk resync.Chunk) (at resync.Progress, _ checkpoint.Verdict, _ error) {
	c := call{method: "ContinueResync"}
	b.send(ctx, &c, func() { at, c.answer.Verdict, c.err = b.store.ContinueResync(ctx, chunk) })
	return at, c.answer.Verdict, c.err
}
