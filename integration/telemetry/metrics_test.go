package telemetry

import (
	"context"
	"fmt"
	"os"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
)

const (
	workqueue = `{controller="q",name="q"}`
	depth     = "workqueue_depth" + workqueue
)

func TestTwoBrokersDoNotDoubleASumAndOneTakesOver(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	first, second := r.StartBroker(rig.Manifest("q")), r.StartBroker(rig.Manifest("q"))
	q := r.Queue("q", first, second)
	q.Enqueue("ok-1", "ok-2", "ok-2", "bad")
	q.EnqueueEvents(client.Event{Key: "later", Delay: time.Hour})
	for _, b := range []*rig.Broker{first, second} {
		q.WorkAt(b.Addr, func(_ context.Context, d client.Delivery) (client.Result, error) {
			if d.Key == "bad" {
				return client.Result{}, client.Terminal(rig.ErrFail)
			}
			return client.Result{}, nil
		})
	}
	q.WaitCounts(rig.Counts{Waiting: 1, Parked: 1})
	q.Pause()
	q.Enqueue("ready-1", "ready-2")

	queueWide := samples{
		depth:                                 2,
		"workqueue_adds_total" + workqueue:    6,
		"workqueue_retries_total" + workqueue: 1,
		"workqueue_unfinished_work_seconds" + workqueue:         0,
		`reconq_queue_keys{queue="q",state="waiting"}`:          1,
		`reconq_queue_keys{queue="q",state="ready"}`:            2,
		`reconq_queue_keys{queue="q",state="leased"}`:           0,
		`reconq_queue_keys{queue="q",state="parked"}`:           1,
		`reconq_queue_events_total{queue="q"}`:                  7,
		`reconq_queue_merged_events_total{queue="q"}`:           1,
		`reconq_queue_leases_total{queue="q"}`:                  3,
		`reconq_queue_outcomes_total{outcome="ack",queue="q"}`:  2,
		`reconq_queue_outcomes_total{outcome="nack",queue="q"}`: 1,
		`reconq_queue_paused{queue="q"}`:                        1,
	}
	waitFor(t, queueWide, first, second)
	got := waitFor(t, samples{
		`reconq_queue_workers{queue="q"}`:                    2,
		"workqueue_queue_duration_seconds_count" + workqueue: 3,
		"workqueue_work_duration_seconds_count" + workqueue:  3,
		"reconq_store_up": 2,
	}, first, second)
	for _, series := range []string{
		`reconq_queue_oldest_ready_age_seconds{queue="q"}`, `reconq_redis_call_duration_seconds_sum{script="exchange"}`,
		"workqueue_queue_duration_seconds_sum" + workqueue, "workqueue_work_duration_seconds_sum" + workqueue,
	} {
		if got[series] <= 0 {
			t.Errorf("%s is %v", series, got[series])
		}
	}
	if series := got.mention("ready-1"); len(series) > 0 {
		t.Errorf("a key is in a label: %v", series)
	}

	if scrape(t, first)[depth] == 0 {
		first, second = second, first
	}
	first.Stop()
	waitFor(t, queueWide, second)
}

func TestRunningAndExpiredLeasesAreMeasured(t *testing.T) {
	t.Parallel()
	const leases = 300 // More than one script reads.
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("q") + rig.Manifest("short", "leaseTTL: 1s"))
	q, short := r.Queue("q", b), r.Queue("short", b)
	var keys []string
	for i := range leases {
		keys = append(keys, fmt.Sprint("key-", i))
	}
	hold, release := rig.Hold()
	q.Enqueue(keys...)
	q.Work(hold, client.Concurrency(leases))
	q.WaitCounts(rig.Counts{Leased: leases})

	short.Enqueue("a")
	doomed := short.StartWorkerProcess("--run-time=1h")
	short.WaitStart("a", 1)
	doomed.Kill()
	waitFor(t, samples{`reconq_queue_lease_expiries_total{queue="short"}`: 1, `workqueue_retries_total{controller="short",name="short"}`: 1}, b)

	// The leases began at about one time, so with age their sum nears 300 times the oldest.
	rig.Eventually(t, func(context.Context) error {
		got := scrape(t, b)
		sum, oldest := got["workqueue_unfinished_work_seconds"+workqueue], got["workqueue_longest_running_processor_seconds"+workqueue]
		if sum > leases*oldest+0.001 {
			t.Fatalf("the leases sum to %vs, and the oldest has %vs", sum, oldest)
		}
		if sum <= 0.9*leases*oldest {
			return fmt.Errorf("the leases sum to %vs, and the oldest has %vs", sum, oldest)
		}
		return nil
	})
	release()
	waitFor(t, samples{"workqueue_unfinished_work_seconds" + workqueue: 0, "workqueue_work_duration_seconds_count" + workqueue: leases}, b)
}

func TestSeriesFollowTheManifests(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("q") + rig.Manifest("gone", "for: {apiVersion: none.example.com/v1, kind: Missing}"))
	waitFor(t, samples{
		`reconq_queue_pending{queue="q"}`:                              0,
		`reconq_queue_pending{queue="gone"}`:                           1,
		`reconq_watch_state{queue="gone",state="pending",watch="for"}`: 1,
		`reconq_watch_state{queue="gone",state="active",watch="for"}`:  0,
		`workqueue_depth{controller="gone",name="gone"}`:               0,
		"reconq_manifests_valid":                                       1,
	}, b)

	rig.Must(t, os.WriteFile(b.ConfigPath, []byte(rig.Manifest("q", "noSuchField: 1")), 0o600))
	waitFor(t, samples{"reconq_manifests_valid": 0}, b)
	rig.Must(t, os.WriteFile(b.ConfigPath, []byte(rig.Manifest("q")), 0o600))
	if series := waitFor(t, samples{"reconq_manifests_valid": 1, depth: 0}, b).mention(`"gone"`); len(series) > 0 {
		t.Errorf("a removed queue has %v", series)
	}
}

func TestAScrapeAnswersWhileRedisIsAwayAndShowsTheLag(t *testing.T) {
	t.Parallel()
	const lag = `reconq_watch_lag_seconds{queue="q",watch="for"}`
	r := rig.New(t)
	widgets, link := r.Objects(rig.Widget), r.Proxy(r.Redis.Addr)
	b := r.StartBroker(rig.Manifest("q", "for: "+widgets.Source()), "--redis", "redis://"+link.Addr)
	widgets.Create("before")
	waitFor(t, samples{"reconq_store_up": 1, depth: 1, lag: 0, `reconq_watch_state{queue="q",state="active",watch="for"}`: 1}, b)

	link.BlackHole()
	if series := waitFor(t, samples{"reconq_store_up": 0, lag: 0}, b).mention("reconq_queue_keys"); len(series) > 0 {
		t.Errorf("without Redis there are %v", series)
	}
	link.Heal()
	link.Cut()
	widgets.Create("during")
	waitAbove(t, lag, 0.5, b)

	link.Heal()
	waitFor(t, samples{"reconq_store_up": 1, depth: 2, lag: 0}, b)
	waitAbove(t, `reconq_watch_events_total{queue="q",watch="for"}`, 0, b)
}

func TestTheMemoryStoreHasTheSameSeries(t *testing.T) {
	t.Parallel()
	b := rig.NewBroker(t, rig.Manifest("q"))
	b.Start()
	q := rig.NewQueue(t, "q", b)
	q.Enqueue("a", "b")
	waitFor(t, samples{depth: 2, "reconq_store_up": 1}, b)
	q.Work(rig.Ack)
	waitFor(t, samples{depth: 0, "workqueue_work_duration_seconds_count" + workqueue: 2}, b)
}
