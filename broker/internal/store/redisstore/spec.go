package redisstore

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

// registerInterval is how often a queue that is served is added to the list of names again.
const registerInterval = 30 * time.Second

func (q *handle) Configure(ctx context.Context, spec queue.Spec) (queue.InForce, error) {
	inForce, err := q.configure(ctx, spec)
	if err != nil {
		return queue.InForce{}, err
	}
	if spec.Revision == 0 && spec.Same(inForce) {
		spec.Revision = inForce.Revision
	}
	// A spec that has never been in force is not one to put back.
	if spec.Revision != 0 && inForce.Deferred == 0 {
		q.spec.Store(&spec)
	}
	q.store.hints.Send(q.name)
	return inForce, nil
}

func (q *handle) configure(ctx context.Context, spec queue.Spec) (queue.InForce, error) {
	var w writer
	w.number(spec.Revision)
	w.text(string(spec.Manifest))
	w.text(spec.Origin.UID)
	w.number(spec.Origin.Generation)
	w.number(spec.Replaces)
	w.text(spec.Rules)
	w.text(spec.Cluster)
	w.text(spec.ReplacesCluster)
	w.bool(spec.Moves)
	w.number(1 + bit(spec.NeedsFormat2))
	// If Redis has lost the queue, an offer that may have to wait for format 2 must not create it. The previous
	// spec is restored first.
	run, held := q.runOnce, q.spec.Load()
	mustExist := spec.NeedsFormat2 && held != nil && !held.NeedsFormat2
	if mustExist {
		run = q.run
	}
	w.bool(mustExist)
	q.writeSeen(&w)
	fields := policyFields(&spec)
	w.count(len(fields))
	for name, value := range fields {
		w.text(name)
		w.number(value)
	}
	r, err := run(ctx, q.store.scripts.configure, w)
	if err != nil {
		return queue.InForce{}, err
	}
	inForce := r.inForce()
	inForce.Deferred = r.number()
	q.readSeen(r)
	return inForce, cmp.Or(r.err, q.store.register(ctx, q.name))
}

// writeSeen and readSeen carry the queue's ServedTimes from one call to the next, so that a wait for format 2
// survives a loss of data.
func (q *handle) writeSeen(w *writer) {
	seen := cmp.Or(q.seen.Load(), &queue.ServedTimes{})
	w.number(int64(seen.LastNew))
	w.number(seen.Wait.Microseconds())
}

func (q *handle) readSeen(r *fieldReader) {
	if r.rest != "" {
		q.seen.Store(&queue.ServedTimes{LastNew: queue.Time(r.number()), Wait: r.duration()})
	}
}

// policyFields returns the fields of the meta hash that a spec sets.
func policyFields(spec *queue.Spec) map[string]int64 {
	p := &spec.Policy
	return map[string]int64{
		"initial_delay":          p.InitialDelay.Microseconds(),
		"max_delay":              p.MaxDelay.Microseconds(),
		"jitter_percent":         int64(p.JitterPercent),
		"max_attempts":           int64(p.MaxAttempts),
		"requeue_jitter_percent": int64(p.RequeueJitterPercent),
		"lease_ttl":              p.LeaseTTL.Microseconds(),
		"run_timeout":            p.RunTimeout.Microseconds(),
		"parked_ttl":             p.ParkedTTL.Microseconds(),
		"max_keys":               int64(p.MaxKeys),
		"min_interval":           p.MinInterval.Microseconds(),
		"rate_step":              int64(p.RateLimit.Step()),
		"rate_burst":             int64(p.RateLimit.Burst),
		"retry_rate_step":        int64(p.RetryRateLimit.Step()),
		"retry_rate_burst":       int64(p.RetryRateLimit.Burst),
		"max_in_flight":          int64(p.MaxInFlight),
		"retry_max_in_flight":    int64(p.RetryMaxInFlight),
		"fair":                   int64(p.Fairness),
		"give_up_after":          p.GiveUpAfter.Microseconds(),
		"groups":                 int64(p.Groups.By),
		"group_max_in_flight":    int64(p.Groups.MaxInFlight),
		"group_rate_step":        int64(p.Groups.RateLimit.Step()),
		"group_rate_burst":       int64(p.Groups.RateLimit.Burst),
		"breaker_failures":       int64(p.Groups.BreakerFailures),
		"breaker_cooldown":       p.Groups.BreakerCooldown.Microseconds(),
		"resync_period":          spec.ResyncPeriod.Microseconds(),
	}
}

func (r *fieldReader) inForce() queue.InForce {
	return queue.InForce{
		Revision: r.number(), Manifest: []byte(r.text()), Origin: queue.Origin{UID: r.text(), Generation: r.number()},
		Cluster: r.text(), Wait: r.duration(),
	}
}

func (q *handle) Spec(ctx context.Context) (queue.InForce, error) {
	r, err := q.run(ctx, q.store.scripts.spec, nil)
	return r.inForce(), cmp.Or(err, r.err)
}

func (q *handle) Report(ctx context.Context, broker string, workers []byte) (int64, error) {
	revision, err := q.report(ctx, broker, store.ReportTTL, workers)
	if err != nil {
		return 0, err
	}
	// The list of names can be lost apart from the queue, on another shard.
	if last := q.registered.Load(); last == nil || time.Since(*last) >= registerInterval {
		if err = q.store.register(ctx, q.name); err == nil {
			q.registered.Store(new(time.Now()))
		}
	}
	return revision, err
}

func (q *handle) Leave(ctx context.Context, broker string) error {
	q.spec.Store(nil)
	_, err := q.report(ctx, broker, 0, nil)
	return err
}

func (q *handle) report(ctx context.Context, broker string, ttl time.Duration, workers []byte) (int64, error) {
	var w writer
	w.text(broker)
	w.number(ttl.Microseconds())
	w.text(string(workers))
	cluster := ""
	if spec := q.spec.Load(); spec != nil {
		cluster = spec.Cluster
	}
	w.text(cluster)
	q.writeSeen(&w)
	r, err := q.run(ctx, q.store.scripts.report, w)
	revision := r.number()
	q.readSeen(r)
	return revision, cmp.Or(err, r.err)
}

func (q *handle) Reports(ctx context.Context) (map[string][]byte, error) {
	r, err := q.run(ctx, q.store.scripts.listReports, nil)
	reports := map[string][]byte{}
	for pair := range slices.Chunk(r.texts(), 2) {
		reports[pair[0]] = []byte(pair[1])
	}
	return reports, cmp.Or(err, r.err)
}

func (q *handle) Remove(ctx context.Context, ifEmpty bool) (bool, error) {
	var w writer
	w.bool(ifEmpty)
	r, err := q.runOnce(ctx, q.store.scripts.remove, w)
	if !r.bool() {
		return false, cmp.Or(err, r.err)
	}
	return true, explain(q.store.client.SRem(ctx, q.store.namesKey(), q.name).Err())
}
