package broker

import (
	"context"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/singleflight"

	"github.com/reconq/reconq/broker/internal/serving"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// scrapeTimeout bounds a scrape's reading of the store, well within the time that
	// Prometheus allows.
	scrapeTimeout = 2 * time.Second
	// scrapeReaders is how many queues are read at once.
	scrapeReaders = 8
)

var (
	storeUp        = gauge("reconq_store_up", "1 if this broker reaches the store of each of its queues.")
	manifestsValid = gauge("reconq_manifests_valid", "0 while this broker refuses the latest edit of its manifest files, or of a ReconcileQueue resource.")
	queuePending   = gauge("reconq_queue_pending", "1 if the queue is pending on this broker.", "queue")
	groupsUnknown  = gauge("reconq_queue_groups_unknown", "1 while this broker cannot find the groups of some of the queue's keys.", "queue")
	watchState     = gauge("reconq_watch_state", "1 for the state that the watch is in on this broker.", "queue", "watch", "state")
	watchLag       = gauge("reconq_watch_lag_seconds", "Age of the oldest change that this broker has received and not yet stored.", "queue", "watch")
	watchEvents    = counter("reconq_watch_events_total", "Changes that this broker has read from the watch.", "queue", "watch")
	watchErrors    = counter("reconq_watch_errors_total", "Expressions of the watch that failed, and values that could not be a name, on this broker.", "queue", "watch")
)

var watchStates = []pb.WatchState{pb.WatchState_WATCH_STATE_ACTIVE, pb.WatchState_WATCH_STATE_PENDING, pb.WatchState_WATCH_STATE_RETRYING}

// series makes a sample of one metric.
type series func(value float64, labels ...string) prometheus.Metric

func gauge(name, help string, labels ...string) series {
	return newSeries(prometheus.GaugeValue, prometheus.NewDesc(name, help, labels, nil))
}

func counter(name, help string, labels ...string) series {
	return newSeries(prometheus.CounterValue, prometheus.NewDesc(name, help, labels, nil))
}

func newSeries(kind prometheus.ValueType, desc *prometheus.Desc) series {
	return func(value float64, labels ...string) prometheus.Metric {
		return prometheus.MustNewConstMetric(desc, kind, value, labels...)
	}
}

func oneIf(b bool) float64 {
	if b {
		return 1
	}
	return 0
}

// Collector returns the broker's metrics, which docs/metrics.md describes. Collecting
// reads the store for two seconds at most, and leaves out what it could not read.
func (b *Broker) Collector() prometheus.Collector { return &collector{broker: b} }

type collector struct {
	broker *Broker
	// reading makes concurrent scrapes cost the store no more than one.
	reading singleflight.Group
}

// Describe sends nothing, since the series come and go with the queues.
func (*collector) Describe(chan<- *prometheus.Desc) {}

func (c *collector) Collect(out chan<- prometheus.Metric) {
	read, _, _ := c.reading.Do("", func() (any, error) { return c.readStore(), nil })
	for _, m := range read.([]prometheus.Metric) {
		out <- m
	}
	out <- manifestsValid(oneIf(c.broker.lastManifestError() == "" && !c.broker.resources.AnyInvalid()))
	c.broker.telemetry.Collect(out)
	c.broker.collectReads(out)
	for _, q := range c.broker.served() {
		collectOwn(q, out)
		collectDeclared(q, out)
	}
}

func (c *collector) readStore() (all []prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), scrapeTimeout)
	defer cancel()
	queues := c.broker.served()
	each := make([][]prometheus.Metric, len(queues))
	var readers errgroup.Group
	readers.SetLimit(scrapeReaders)
	readers.Go(func() error { return c.broker.store.Ping(ctx) })
	reachable := true
	for i, q := range queues {
		// A shard that is known to be away must not use up the time of the others.
		if q.Reachable() != nil {
			reachable = false
		} else if q.Usable() == nil {
			readers.Go(func() error {
				each[i] = queueWide(ctx, q)
				return nil
			})
		}
	}
	all = append(all, storeUp(oneIf(readers.Wait() == nil && reachable)))
	for _, some := range each {
		all = append(all, some...)
	}
	return all
}

func collectWatchState(queue, watch string, current pb.WatchState, out chan<- prometheus.Metric) {
	for _, state := range watchStates {
		out <- watchState(oneIf(current == state), queue, watch, strings.ToLower(strings.TrimPrefix(state.String(), "WATCH_STATE_")))
	}
}

// collectOwn sends what this broker knows of a queue without asking the store.
func collectOwn(q *serving.Instance, out chan<- prometheus.Metric) {
	recorded := q.Dispatcher.Telemetry
	recorded.Collect(out)
	status, watches := q.Describe()
	out <- queuePending(oneIf(status.GetState() == pb.QueueState_QUEUE_STATE_PENDING), q.Name)
	if q.Spec().GroupSource() != nil {
		out <- groupsUnknown(oneIf(q.GroupsProblem() != ""), q.Name)
	}
	for _, w := range watches {
		collectWatchState(q.Name, w.GetName(), w.GetState(), out)
		out <- watchLag(recorded.Lag(w.GetName()).Seconds(), q.Name, w.GetName())
		out <- watchEvents(float64(w.GetEvents()), q.Name, w.GetName())
		out <- watchErrors(float64(w.GetErrors()), q.Name, w.GetName())
	}
}
