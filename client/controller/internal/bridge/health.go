package bridge

import (
	"cmp"
	"fmt"
	"slices"
	"sync"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"sigs.k8s.io/controller-runtime/pkg/metrics"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller/internal/mapper"
)

// The reasons for which a controller takes no keys, besides client.ReasonNoBroker and client.ReasonNoQueue.
const (
	reasonCacheNotSynced = "CacheNotSynced"
	reasonDenied         = "Denied"
	reasonQueuePending   = "QueuePending"
	reasonNotAdmitted    = "WaitingForLease"
	reasonWatchPending   = "WatchPending"
	reasonWatchRefused   = "WatchRefused"
)

var (
	// faults fail the health check. The other reasons do not: a replica that waits for a stock
	// manager's Lease must be ready, or a rolling update would never stop that manager.
	faults  = []string{client.ReasonNoBroker, client.ReasonNoQueue, reasonCacheNotSynced, reasonDenied, reasonWatchPending, reasonWatchRefused}
	reasons = append(slices.Clip(faults), reasonQueuePending, reasonNotAdmitted)

	obstacleReasons = map[mapper.Obstacle]string{
		mapper.Pending: reasonWatchPending, mapper.Refused: reasonWatchRefused, mapper.OtherApplication: reasonQueuePending,
		mapper.NoBroker: client.ReasonNoBroker, mapper.NoQueue: client.ReasonNoQueue, mapper.Denied: reasonDenied,
	}

	blocked = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "reconq_controller_blocked",
		Help: "1 for the reason for which a controller takes no keys, and 0 for the others.",
	}, []string{"controller", "reason"})
	missingWatches = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "reconq_controller_missing_watch",
		Help: "1 for each kind that a controller in the mode rules watches, and its queue's manifest does not.",
	}, []string{"controller", "kind"})
	unforwarded = promauto.With(metrics.Registry).NewGaugeVec(prometheus.GaugeOpts{
		Name: "reconq_controller_unforwarded_keys",
		Help: "Keys that a controller's sources have added, and that a broker has refused or not been reached for.",
	}, []string{"controller"})
)

// Health records why one controller takes no keys. It is safe for concurrent use.
type Health struct {
	controller string

	mu sync.Mutex
	// watches says what blocks the declared watches, and worker covers every other reason. If both are
	// set, watches is reported.
	watches, worker blockage
	missing         []string
}

// blockage is one of reasons and a sentence about it, or zero.
type blockage struct{ reason, message string }

// Check returns an error while the controller has no broker, no queue, no synced cache, no right to
// work, or a declared watch that is not active.
func (h *Health) Check() error {
	h.mu.Lock()
	defer h.mu.Unlock()
	b := cmp.Or(h.watches, h.worker)
	if !slices.Contains(faults, b.reason) {
		return nil
	}
	return fmt.Errorf("controller %q takes no keys: %s: %s", h.controller, b.reason, b.message)
}

// set records why the worker takes no keys. reason is one of reasons, or "" if nothing blocks it.
func (h *Health) set(reason, message string) { h.update(&h.worker, blockage{reason, message}) }

// observeWatches records the state of the declared watches.
func (h *Health) observeWatches(b mapper.Blocked) {
	h.update(&h.watches, blockage{obstacleReasons[b.Obstacle], b.Message})
}

func (h *Health) update(part *blockage, b blockage) {
	h.mu.Lock()
	defer h.mu.Unlock()
	*part = b
	for _, reason := range reasons {
		value := 0.0
		if reason == cmp.Or(h.watches, h.worker).reason {
			value = 1
		}
		blocked.WithLabelValues(h.controller, reason).Set(value)
	}
}

// observe records the worker's state.
func (h *Health) observe(state client.WorkerState) {
	if state.Reason != "" && !slices.Contains(faults, state.Reason) {
		state.Reason = reasonQueuePending
	}
	h.set(state.Reason, state.Message)

	h.mu.Lock()
	defer h.mu.Unlock()
	for _, kind := range h.missing {
		if !slices.Contains(state.MissingKinds, kind) {
			missingWatches.DeleteLabelValues(h.controller, kind)
		}
	}
	h.missing = state.MissingKinds
	for _, kind := range h.missing {
		missingWatches.WithLabelValues(h.controller, kind).Set(1)
	}
}
