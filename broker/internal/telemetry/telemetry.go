// Package telemetry records what one broker alone can know: how long things took,
// how far its watches are behind, and the spans of events and waits. What holds for
// a whole queue is counted by the store.
package telemetry

import (
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"go.opentelemetry.io/otel/trace"

	"github.com/reconq/reconq/broker/internal/queue"
)

var (
	callBuckets = []float64{.0001, .00025, .0005, .001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5}
	keyBuckets  = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 120, 300, 600, 1800, 3600}
)

// Telemetry holds one broker's tracer and the metrics that belong to no queue.
type Telemetry struct {
	tracer trace.Tracer
	calls  *prometheus.HistogramVec
}

// New returns telemetry that makes no spans if traces is nil.
func New(traces trace.TracerProvider) *Telemetry {
	t := &Telemetry{calls: prometheus.NewHistogramVec(prometheus.HistogramOpts{
		Name: "reconq_redis_call_duration_seconds", Help: "How long this broker's calls of Redis scripts took, failed ones too.", Buckets: callBuckets,
	}, []string{"script"})}
	if traces != nil {
		t.tracer = traces.Tracer("github.com/reconq/reconq/broker")
	}
	return t
}

// Called records a call of a Redis script. A nil Telemetry records nothing.
func (t *Telemetry) Called(script string, start time.Time) {
	if t != nil {
		t.calls.WithLabelValues(script).Observe(time.Since(start).Seconds())
	}
}

// Collect sends the metrics that belong to no queue.
func (t *Telemetry) Collect(out chan<- prometheus.Metric) { t.calls.Collect(out) }

// Instruments is the telemetry of one queue. Only the queue refers to it, so its series disappear when the
// queue is removed. A nil Instruments records nothing.
type Instruments struct {
	name        string
	tracer      trace.Tracer
	waits, runs prometheus.Histogram

	mu     sync.Mutex
	behind map[string]time.Time
}

// Queue returns new telemetry for a queue.
func (t *Telemetry) Queue(name string) *Instruments {
	histogram := func(metric, help string) prometheus.Histogram {
		return prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: metric, Help: help, Buckets: keyBuckets, ConstLabels: prometheus.Labels{"name": name, "controller": name},
		})
	}
	return &Instruments{
		name: name, tracer: t.tracer,
		waits: histogram("workqueue_queue_duration_seconds", "How long keys were ready before this broker leased them."),
		runs:  histogram("workqueue_work_duration_seconds", "How long runs took, from the lease to the ack or nack that this broker stored."),
	}
}

// Exchanged records the runs that an exchange ended, and the waits.
func (q *Instruments) Exchanged(request *queue.Exchange, x *queue.Exchanged) {
	if q == nil {
		return
	}
	for i, ran := range x.Ran {
		if x.Settled[i] && request.Outcomes[i].Result != queue.Release {
			q.runs.Observe(ran.Seconds())
		}
	}
	for i := range x.Deliveries {
		q.waits.Observe(x.Deliveries[i].Waited.Seconds())
	}
}

// SetBehind records, for each watch with unstored changes, when the oldest arrived. It keeps the map, so
// the caller must not change it.
func (q *Instruments) SetBehind(since map[string]time.Time) {
	if q == nil {
		return
	}
	q.mu.Lock()
	defer q.mu.Unlock()
	q.behind = since
}

// Lag returns the age of a watch's oldest change that is not stored, or zero.
func (q *Instruments) Lag(watch string) time.Duration {
	q.mu.Lock()
	defer q.mu.Unlock()
	if since, behind := q.behind[watch]; behind {
		return time.Since(since)
	}
	return 0
}

// Collect sends the queue's histograms.
func (q *Instruments) Collect(out chan<- prometheus.Metric) {
	out <- q.waits
	out <- q.runs
}
