package redisstore

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/redistest"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
)

// callEach calls every method of a queue, and returns their errors.
func callEach(ctx context.Context, q store.Queue) map[string]error {
	second := func(_ any, err error) error { return err }
	third := func(_, _ any, err error) error { return err }
	return map[string]error{
		"Configure":      second(q.Configure(ctx, queue.Spec{Policy: queue.DefaultPolicy()})),
		"Report":         second(q.Report(ctx, "broker", nil)),
		"Leave":          q.Leave(ctx, "broker"),
		"Reports":        second(q.Reports(ctx)),
		"Enqueue":        q.Enqueue(ctx, []queue.Event{{Key: "b"}}, nil),
		"Exchange":       second(q.Exchange(ctx, queue.Exchange{Requesters: []string{"worker"}})),
		"Retry":          second(q.Retry(ctx, []string{"a"})),
		"Drop":           second(q.Drop(ctx, []string{"a"})),
		"Cancel":         second(q.Cancel(ctx, []string{"a"})),
		"Regroup":        q.Regroup(ctx, []queue.Membership{{Key: "a"}}),
		"Hold":           second(q.Hold(ctx, "", 0, "")),
		"ListGroups":     second(q.ListGroups(ctx, 1, nil)),
		"Maintain":       second(q.Maintain(ctx)),
		"Purge":          second(q.Purge(ctx)),
		"SetPaused":      q.SetPaused(ctx, true),
		"Remove":         second(q.Remove(ctx, true)),
		"Get":            third(q.Get(ctx, "a")),
		"List":           second(q.List(ctx, queue.Ready, queue.Cursor{}, 1)),
		"Stats":          second(q.Stats(ctx)),
		"Spec":           second(q.Spec(ctx)),
		"Apply":          second(q.Apply(ctx, checkpoint.Batch{})),
		"Positions":      second(q.Positions(ctx, nil)),
		"Forget":         q.Forget(ctx, checkpoint.Forget{}),
		"StartResync":    q.StartResync(ctx),
		"ContinueResync": third(q.ContinueResync(ctx, resync.Chunk{})),
	}
}

// writesSoFar is how many changes a server that never saves has had.
func writesSoFar(t *testing.T, s *Store) string {
	info, err := s.client.Info(t.Context(), "persistence").Result()
	check(t, err)
	_, rest, found := strings.Cut(info, "rdb_changes_since_last_save:")
	if !found {
		t.Fatalf("no count of changes in %s", info)
	}
	return strings.Fields(rest)[0]
}

func TestNewerFormatIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t).URL, "")
	q := configured(t, s)
	add(t, q, "a")
	// A later format may also give the other fields another meaning.
	check(t, s.client.HSet(t.Context(), q.keys[0], "format", 3, "lease_ttl", "15s").Err())

	before := writesSoFar(t, s)
	for method, err := range callEach(t.Context(), q) {
		if !errors.Is(err, queue.ErrNewerFormat) || !strings.Contains(err.Error(), "version 3") {
			t.Errorf("%s: got error %v", method, err)
		}
	}
	if after := writesSoFar(t, s); after != before {
		t.Errorf("the server's changes went from %s to %s", before, after)
	}
}

func TestHandleHealsAFlush(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, redistest.Start(t).URL, "")
	q := configured(t, s)
	spec, err := q.Spec(ctx)
	check(t, err)
	_, err = q.Apply(ctx, checkpoint.Batch{Revision: spec.Revision, Source: "pods", To: "5", Gap: true, Events: []queue.Event{{Key: "a"}}})
	check(t, err)
	lost := take(t, q, "a")

	check(t, s.client.FlushAll(ctx).Err())

	applied, err := q.Apply(ctx, checkpoint.Batch{Revision: spec.Revision, Source: "pods", From: "5", To: "5"})
	if err != nil || !reflect.DeepEqual(applied, checkpoint.Applied{Verdict: checkpoint.Diverged}) {
		t.Errorf("a heartbeat got %+v, %v; want it to learn that the checkpoint is gone", applied, err)
	}
	add(t, q, "a")
	if d := take(t, q, "a"); d.Token <= lost.Token || d.Term != lost.Term {
		t.Errorf("lease %+v follows %+v; want a higher token under the same policy", d, lost)
	}
	x, err := q.Exchange(ctx, queue.Exchange{Outcomes: []queue.Outcome{{Key: "a", Token: lost.Token}}})
	if err != nil || x.Settled[0] {
		t.Errorf("the lost lease's ack got %v, %v", x.Settled, err)
	}
	if names, err := s.Names(ctx); err != nil || !slices.Equal(names, []string{"q"}) {
		t.Errorf("the queues are %v, %v", names, err)
	}
}

// The broker that puts its spec back first may not have the newest.
func TestNewestSpecWinsAfterAFlush(t *testing.T) {
	t.Parallel()
	ctx, s := t.Context(), open(t, redistest.Start(t).URL, "")
	older, newer := configured(t, s), s.Queue("q")
	want, err := newer.Configure(ctx, queue.Spec{InForce: queue.InForce{Manifest: []byte("newer")}, Policy: queue.DefaultPolicy()})
	check(t, err)

	check(t, s.client.FlushAll(ctx).Err())
	add(t, older, "a")
	_, err = newer.Configure(ctx, queue.Spec{InForce: want, Policy: queue.DefaultPolicy()})
	check(t, err)

	got, err := older.Spec(ctx)
	check(t, err)
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("spec in force (-want +got):\n%s", diff)
	}
}

func TestSurvivesScriptFlush(t *testing.T) {
	t.Parallel()
	s := open(t, redistest.Start(t).URL, "")
	q := configured(t, s)
	add(t, q, "a")
	check(t, s.client.ScriptFlush(t.Context()).Err())
	add(t, q, "a")
	if d := take(t, q, "a"); d.Events != 2 {
		t.Errorf("the run is for %d events, want 2", d.Events)
	}
}

func TestLateDuplicateChangesNothing(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), redistest.Start(t).URL
	s, network := open(t, url, ""), open(t, url, "")
	var sent [][]any
	s.client.AddHook(onScript(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		err := send(ctx, cmd)
		if err == nil {
			sent = append(sent, cmd.Args())
		}
		return err
	}))
	q := configured(t, s)
	add(t, q, "a")
	take(t, q, "a")
	for method, err := range callEach(ctx, q) {
		if err != nil && !errors.Is(err, queue.ErrSpecChanged) && !errors.Is(err, queue.ErrNoGroups) {
			t.Fatalf("%s: %v", method, err)
		}
	}
	add(t, q, "a")
	check(t, q.SetPaused(ctx, false))

	before := writesSoFar(t, s)
	for _, args := range sent {
		check(t, ignoreSuperseded(network.client.Do(ctx, args...).Err()))
	}
	if after := writesSoFar(t, s); after != before || len(sent) < 20 {
		t.Errorf("%d duplicates took the server's changes from %s to %s", len(sent), before, after)
	}
}

func TestLateRemoveSparesTheNextQueue(t *testing.T) {
	t.Parallel()
	ctx, url := t.Context(), redistest.Start(t).URL
	s, network := open(t, url, ""), open(t, url, "")
	var last []any
	s.client.AddHook(onScript(func(ctx context.Context, cmd redis.Cmder, send redis.ProcessHook) error {
		last = cmd.Args()
		return send(ctx, cmd)
	}))
	q := configured(t, s)
	if gone, err := q.Remove(ctx, true); err != nil || !gone {
		t.Fatalf("Remove got %v, %v", gone, err)
	}
	remove := last
	keys, err := s.client.Keys(ctx, "*").Result()
	check(t, err)
	for _, key := range keys {
		if s.client.PTTL(ctx, key).Val() < 0 {
			t.Errorf("Remove left %s for ever", key)
		}
	}

	add(t, q, "a")
	check(t, ignoreSuperseded(network.client.Do(ctx, remove...).Err()))
	take(t, q, "a")
}

func ignoreSuperseded(err error) error {
	if redis.HasErrorPrefix(err, "SUPERSEDED") || clockRefused(err) {
		return nil
	}
	return err
}

func TestFullServerRefusesEventsAndDrains(t *testing.T) {
	t.Parallel()
	for _, flavor := range redistest.Flavors() {
		t.Run(string(flavor), func(t *testing.T) { testFullServer(t, flavor.Start(t).URL) })
	}
}

func testFullServer(t *testing.T, url string) {
	ctx, s := t.Context(), open(t, url, "")
	q := configured(t, s)
	add(t, q, "a")
	check(t, s.client.ConfigSet(ctx, "maxmemory", "1").Err())

	if err := q.Enqueue(ctx, []queue.Event{{Key: "b"}}, nil); !errors.Is(err, queue.ErrOutOfMemory) {
		t.Errorf("Enqueue got error %v", err)
	}
	// A broker that starts now finds no script loaded.
	check(t, s.client.ScriptFlush(ctx).Err())
	s = open(t, url, "")
	check(t, s.Ping(ctx))
	configuredAs(t, s, "new")
	q = configured(t, s)
	revision, err := q.Report(ctx, "broker", nil)
	check(t, err)
	_, err = q.Positions(ctx, []string{"pods"})
	check(t, err)
	_, err = q.Apply(ctx, checkpoint.Batch{Revision: revision, Source: "pods", To: "5", Gap: true})
	check(t, err)
	_, err = q.Apply(ctx, checkpoint.Batch{Revision: revision, Source: "pods", From: "5", To: "6", Events: []queue.Event{{Key: "b"}}})
	expectError(t, err, "maxmemory")

	_, err = q.Exchange(ctx, queue.Exchange{Outcomes: []queue.Outcome{{Key: "a", Token: take(t, q, "a").Token}}})
	check(t, err)
	if stats, err := q.Stats(ctx); err != nil || stats.Records != 0 {
		t.Errorf("%d records remain, error %v", stats.Records, err)
	}
}
