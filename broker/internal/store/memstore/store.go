// Package memstore keeps queues in the broker's own memory. It is the state
// machine of package queue plus indexes: the store of a broker without Redis, and
// the oracle that the Redis scripts are compared against.
package memstore

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/hints"
)

// Store implements store.Store.
type Store struct {
	clock func() time.Time
	hints hints.Broadcaster

	mu     sync.Mutex
	queues map[string]*state
}

// New returns an empty store that reads the time from now.
func New(now func() time.Time) *Store {
	return &Store{clock: now, queues: map[string]*state{}}
}

// Queue implements store.Store.
func (s *Store) Queue(name string) store.Queue { return &handle{store: s, name: name} }

// Names implements store.Store.
func (s *Store) Names(context.Context) ([]string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.Sorted(maps.Keys(s.queues)), nil
}

// Subscribe implements store.Store.
func (s *Store) Subscribe(name string, wake chan<- struct{}) func() {
	return s.hints.Subscribe(name, wake)
}

// Ping implements store.Store.
func (*Store) Ping(context.Context) error { return nil }

// Close implements store.Store.
func (*Store) Close() error { return nil }

// state is one queue. Its methods run under the store's lock, at the time now.
type state struct {
	recordIndex
	groupIndex
	interrupts
	sourceProgress
	audience

	now      queue.Time
	spec     queue.Spec
	cluster  string
	paused   bool
	token    uint64
	totals   queue.Totals
	versions map[string]string
	reports  map[string]report
	service  queue.ServedTimes

	history     *runHistory
	skippedRuns int64
	skippedAt   queue.Time
}

type report struct {
	workers []byte
	until   queue.Time
}

// handle implements store.Queue.
type handle struct {
	store *Store
	name  string
	// spec is restored to the store if the queue is removed while this handle uses it. The store's lock guards
	// spec and seen.
	spec *queue.Spec
	// seen is the queue's ServedTimes after the handle's last offer or report.
	seen queue.ServedTimes
}

// with runs one atomic step.
func with[T any](h *handle, step func(*state) (T, error)) (T, error) {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	q := h.store.queues[h.name]
	if q == nil && h.spec != nil {
		q, _ = h.install(*h.spec)
	}
	if q == nil {
		var none T
		return none, queue.ErrNoQueue
	}
	q.now = queue.TimeOf(h.store.clock())
	defer q.publish()
	defer q.saveGroups()
	return step(q)
}

// change runs one atomic step that may give a waiting dispatcher something to do.
func change(h *handle, step func(*state) error) error {
	_, err := with(h, func(q *state) (struct{}, error) { return struct{}{}, step(q) })
	if err == nil {
		h.store.hints.Send(h.name)
	}
	return err
}

func (h *handle) Configure(_ context.Context, spec queue.Spec) (queue.InForce, error) {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	if q := h.store.queues[h.name]; q != nil && q.hasOtherCluster(spec.Cluster) && q.cluster != spec.ReplacesCluster {
		return queue.InForce{}, queue.ErrOtherCluster
	}
	if h.store.queues[h.name] == nil && h.spec != nil && spec.NeedsFormat2 && !h.spec.NeedsFormat2 {
		// The offer may have to wait, and then the lost spec must be in force.
		h.install(*h.spec)
	}
	q, deferred := h.install(spec)
	held := q.spec
	held.Cluster = spec.Cluster
	h.spec = &held
	h.store.hints.Send(h.name)
	inForce := q.inForce()
	inForce.Deferred = deferred
	return inForce, nil
}

// ServeAsFirstRelease simulates a report from a broker of the first release, and says whether that broker would
// accept the queue. No such broker can reach this store. The method exists so that tests can compare the store
// with Redis.
func (s *Store) ServeAsFirstRelease(name string) (accepted bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	q := s.queues[name]
	if q == nil || q.spec.NeedsFormat2 {
		return false
	}
	q.service.Last = queue.TimeOf(s.clock())
	return true
}

func (h *handle) serve(q *state) {
	if q.service.Serve(q.now, h.seen); q.spec.NeedsFormat2 {
		q.service.Wait = 0
	}
	h.seen = q.service
}

func (q *state) hasOtherCluster(cluster string) bool {
	return cluster != "" && q.cluster != "" && q.cluster != cluster
}

func (q *state) inForce() queue.InForce {
	inForce := q.spec.InForce
	inForce.Cluster, inForce.Wait, inForce.Deferred = q.cluster, q.service.WaitLeft(), 0
	return inForce
}

// install creates the queue if need be, and puts the spec in force if it wins. It returns the
// revision of a spec that has to wait for format 2.
func (h *handle) install(spec queue.Spec) (q *state, deferred int64) {
	q, existed := h.store.queues[h.name]
	if !existed {
		q = &state{
			recordIndex: newIndex(), groupIndex: newGroupIndex(), interrupts: interrupts{interrupted: map[string]queue.Interruptions{}},
			sourceProgress: newProgress(), versions: map[string]string{}, reports: map[string]report{}, history: newHistory(),
		}
		h.store.queues[h.name] = q
	}
	q.now = queue.TimeOf(h.store.clock())
	h.serve(q)
	mayReplace := spec.Origin.IsFile() || spec.Replaces == q.spec.Revision
	moves := spec.Moves && q.hasOtherCluster(spec.Cluster)
	q.cluster = cmp.Or(spec.Cluster, q.cluster)
	if moves {
		clear(q.checkpoints)
		clear(q.versions)
		clear(q.reports)
	}
	if moves || spec.Revision == 0 && (!existed || mayReplace && !spec.Same(q.spec.InForce)) {
		spec.Revision = max(int64(q.now), q.spec.Revision+1)
	}
	if spec.Revision <= q.spec.Revision {
		return q, 0
	}
	if existed && spec.NeedsFormat2 && !q.spec.NeedsFormat2 && q.service.Wait > 0 {
		if moves {
			q.resyncs.Request(q.now, checkpoint.ResyncNow)
		}
		return q, spec.Revision
	}
	old := q.spec
	q.spec = spec
	if spec.NeedsFormat2 {
		q.service.Wait, h.seen.Wait = 0, 0
	} else if old.NeedsFormat2 {
		q.roster = nil
	}
	if old.Policy.Groups.By != spec.Policy.Groups.By {
		q.groupIndex = newGroupIndex()
	}
	if old.Policy.Groups != spec.Policy.Groups || old.NeedsFormat2 && !spec.NeedsFormat2 {
		q.reindex()
		q.saveGroups()
		q.publish()
	}
	q.resyncs.SetPeriod(q.now, spec.ResyncPeriod)
	if moves || existed && old.Rules != spec.Rules {
		q.resyncs.Request(q.now, checkpoint.ResyncNow)
	}
	return q, 0
}

func (h *handle) Spec(context.Context) (queue.InForce, error) {
	return with(h, func(q *state) (queue.InForce, error) { return q.inForce(), nil })
}

func (h *handle) Report(_ context.Context, broker string, workers []byte) (int64, error) {
	return with(h, func(q *state) (int64, error) {
		if h.spec != nil {
			if q.hasOtherCluster(h.spec.Cluster) {
				return 0, queue.ErrOtherCluster
			}
			q.cluster = cmp.Or(q.cluster, h.spec.Cluster)
		}
		// A new broker's first report deletes the expired reports of brokers that have died.
		if _, known := q.reports[broker]; !known {
			maps.DeleteFunc(q.reports, func(_ string, r report) bool { return r.until <= q.now })
		}
		q.reports[broker] = report{workers, q.now.Add(store.ReportTTL)}
		h.serve(q)
		return q.spec.Revision, nil
	})
}

func (h *handle) Leave(_ context.Context, broker string) error {
	h.store.mu.Lock()
	h.spec = nil
	h.store.mu.Unlock()
	return change(h, func(q *state) error {
		delete(q.reports, broker)
		return nil
	})
}

func (h *handle) Reports(context.Context) (map[string][]byte, error) {
	return with(h, func(q *state) (map[string][]byte, error) { return q.liveReports(), nil })
}

func (q *state) liveReports() map[string][]byte {
	live := map[string][]byte{}
	for broker, r := range q.reports {
		if r.until > q.now {
			live[broker] = r.workers
		}
	}
	return live
}

func (h *handle) Remove(_ context.Context, ifEmpty bool) (bool, error) {
	h.store.mu.Lock()
	defer h.store.mu.Unlock()
	q := h.store.queues[h.name]
	if q == nil {
		return true, nil
	}
	q.now = queue.TimeOf(h.store.clock())
	abandoned := q.service.Last.Add(max(q.spec.Policy.ParkedTTL, queue.MinAbandoned)) <= q.now
	if len(q.liveReports()) == 0 && (abandoned || (ifEmpty && q.size() == 0)) {
		delete(h.store.queues, h.name)
		q.dismiss()
		return true, nil
	}
	return false, nil
}
