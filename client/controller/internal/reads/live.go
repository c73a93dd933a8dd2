package reads

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"k8s.io/apimachinery/pkg/api/meta"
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
	mapping, err := g.mapper.RESTMapping(k.GroupKind(), k.Version)
	if err != nil {
		return nil, err
	}
	if mapping.Scope.Name() == meta.RESTScopeNameRoot {
		key.Namespace = ""
	} else if key.Namespace == "" {
		return nil, nil
	}
	if key.Name == "" {
		return nil, nil
	}
	found, err := g.fetch(ctx, k, scope{namespace: key.Namespace, fields: fields.OneTermEqualSelector("metadata.name", key.Name).String()})
	if err != nil || len(found) == 0 {
		return nil, err
	}
	return found[0], nil
}

// listLive applies field indexes here, since the API server does not know them.
func (g *guarded) listLive(ctx context.Context, k kind, o *client.ListOptions) ([]runtime.Object, error) {
	want := scope{namespace: o.Namespace}
	if o.LabelSelector != nil {
		if _, selectable := o.LabelSelector.Requirements(); !selectable {
			return nil, nil // As text, it would match everything.
		}
		want.labels = o.LabelSelector.String()
	}
	found, err := g.fetch(ctx, k, want)
	if err != nil {
		return nil, err
	}
	if o.FieldSelector != nil {
		for _, term := range o.FieldSelector.Requirements() {
			extract := g.extractor(k, term.Field)
			if extract == nil {
				return nil, fmt.Errorf("%s has no index %q that IndexField added, so it cannot be listed live by that field", k.Kind, term.Field)
			}
			found = slices.DeleteFunc(found, func(object client.Object) bool { return !slices.Contains(extract(object), term.Value) })
		}
	}
	var items []runtime.Object
	for _, object := range found {
		// A list of a cluster-scoped kind ignores the namespace, and the cache does not.
		if (o.Namespace == "" || object.GetNamespace() == o.Namespace) && (o.Limit <= 0 || int64(len(items)) < o.Limit) {
			items = append(items, object)
		}
	}
	return items, nil
}

// fetch returns the objects within want that the cache would hold if it had caught up.
func (g *guarded) fetch(ctx context.Context, k kind, want scope) (found []client.Object, err error) {
	covering, known := g.views.covering(k, want.namespace)
	if !known {
		covering = []*view{{resource: strings.ToLower(k.GroupKind().String())}} // The cache makes its informers in another way.
	}
	for _, v := range covering {
		list, err := k.newList(g.scheme)
		if err != nil {
			return nil, err
		}
		liveReads.WithLabelValues(v.resource).Inc()
		if err := g.api.List(ctx, list, &client.ListOptions{
			Namespace: cmp.Or(want.namespace, v.scope.namespace),
			Raw:       &metav1.ListOptions{LabelSelector: both(want.labels, v.scope.labels), FieldSelector: both(want.fields, v.scope.fields)},
		}); err != nil {
			return nil, err
		}
		if err := meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
			transformed, err := v.transformed(item)
			if err != nil {
				return err
			}
			object, ok := transformed.(client.Object)
			if !ok {
				return fmt.Errorf("the cache's transform returned %T, which is no object", transformed)
			}
			object.GetObjectKind().SetGroupVersionKind(k.GroupVersionKind)
			found = append(found, object)
			return nil
		}); err != nil {
			return nil, err
		}
	}
	return found, nil
}

// both joins two selectors.
func both(a, b string) string {
	if a == "" || b == "" {
		return a + b
	}
	return a + "," + b
}
