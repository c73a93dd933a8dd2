package reads

import (
	"cmp"
	"context"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/metrics"
)

var liveReads = promauto.With(metrics.Registry).NewCounterVec(prometheus.CounterOpts{
	Name: "reconq_controller_live_reads_total",
	Help: "Reads that went to the API server in place of the manager's cache.",
}, []string{"resource"})

// getLive returns nil for an object that the cache would not hold. It lists, because
// that applies the cache's selectors, and needs no right that the cache does not.
func (g *guarded) getLive(ctx context.Context, k kind, key client.ObjectKey) (client.Object, error) {
	q, possible, err := g.getQuery(k, key)
	if !possible {
		return nil, err
	}
	found, err := g.gather(ctx, q, g.fetch)
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

func (g *guarded) listLive(ctx context.Context, k kind, o *client.ListOptions) ([]runtime.Object, error) {
	q, possible, err := g.listQuery(k, o)
	if !possible {
		return nil, err
	}
	found, err := g.gather(ctx, q, g.fetch)
	return asItems(found), err
}

// fetch returns the matches that a view would hold if it had caught up.
func (g *guarded) fetch(ctx context.Context, v *localView, q *readQuery) ([]client.Object, error) {
	liveReads.WithLabelValues(v.resource).Inc()
	list, err := g.listAt(ctx, v, q, "")
	if err != nil {
		return nil, err
	}
	return q.matchesIn(list, v)
}

// listAt asks the API server for its state at a version, or with "" for its newest.
func (g *guarded) listAt(ctx context.Context, v *localView, q *readQuery, version string) (client.ObjectList, error) {
	list, err := q.kind.newList(g.scheme)
	if err != nil {
		return nil, err
	}
	o := &metav1.ListOptions{LabelSelector: both(q.labels.String(), v.scope.labels), FieldSelector: v.scope.fields}
	if q.name != "" {
		o.FieldSelector = both(fields.OneTermEqualSelector("metadata.name", q.name).String(), v.scope.fields)
	}
	if version != "" {
		o.ResourceVersion, o.ResourceVersionMatch = version, metav1.ResourceVersionMatchExact
	}
	return list, g.api.List(ctx, list, &client.ListOptions{Namespace: cmp.Or(q.namespace, v.scope.namespace), Raw: o})
}

// both joins two selectors.
func both(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "," + b
}
