package broker

import (
	"github.com/prometheus/client_golang/prometheus"

	"github.com/reconq/reconq/broker/internal/convert"
	"github.com/reconq/reconq/broker/internal/serving"
)

var (
	mappingLag      = gauge("reconq_mapping_lag_seconds", "Age of the oldest change of a declared watch that this broker has and no worker has mapped.", "queue", "watch")
	mappingSetAside = gauge("reconq_mapping_set_aside_changes", "Changes of a declared watch that a handler has failed on, on all brokers.", "queue", "watch")
	mappingRefused  = gauge("reconq_mapping_refused", "1 while a declared watch is refused, to this broker or to a worker.", "queue")
	needsWorker     = gauge("reconq_queue_needs_worker", "1 while the queue needs a worker although it may have no keys.", "queue")
)

// collectDeclared sends what this broker knows of the watches that a queue's workers have declared.
func collectDeclared(q *serving.Instance, out chan<- prometheus.Metric) {
	declared := q.DescribeDeclared()
	out <- needsWorker(oneIf(declared.NeedsWorker != ""), q.Name)
	out <- mappingRefused(oneIf(declared.AnyRefused), q.Name)
	for _, w := range convert.DeclaredWatches(declared.Watches) {
		collectWatchState(q.Name, w.GetName(), w.GetState(), out)
		out <- mappingLag(w.GetLag().AsDuration().Seconds(), q.Name, w.GetName())
		out <- mappingSetAside(float64(w.GetSetAside()), q.Name, w.GetName())
	}
}
