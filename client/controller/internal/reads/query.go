package reads

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// readQuery is a Get or a List that an informer's store does not answer.
type readQuery struct {
	kind      kind
	namespace string
	// name is empty for a List.
	name   string
	labels labels.Selector
	terms  []indexTerm
	// limit is zero for none.
	limit int
}

// indexTerm selects the objects for which a field index has a given value.
type indexTerm struct {
	field, value string
	extract      client.IndexerFunc
}

// getQuery returns the query for a Get. possible is false if no object can match.
func (g *guarded) getQuery(k kind, key client.ObjectKey) (q *readQuery, possible bool, err error) {
	clusterScoped, err := g.clusterScoped(k)
	if err != nil {
		return nil, false, err
	}
	if clusterScoped {
		key.Namespace = ""
	}
	q = &readQuery{kind: k, namespace: key.Namespace, name: key.Name, labels: labels.Everything()}
	return q, key.Name != "" && (clusterScoped || key.Namespace != "") && fitsInPath(key.Namespace), nil
}

// listQuery returns the query for a List. possible is false if no object can match.
func (g *guarded) listQuery(k kind, o *client.ListOptions) (q *readQuery, possible bool, err error) {
	q = &readQuery{kind: k, namespace: o.Namespace, labels: labels.Everything(), limit: int(max(o.Limit, 0))}
	if o.LabelSelector != nil {
		if _, selectable := o.LabelSelector.Requirements(); !selectable {
			return nil, false, nil // As text, it would match everything.
		}
		q.labels = o.LabelSelector
	}
	if o.FieldSelector != nil {
		for _, r := range o.FieldSelector.Requirements() {
			extract := g.extractor(k, r.Field)
			if extract == nil {
				return nil, false, fmt.Errorf("%s has no index %q that IndexField added, so it cannot be listed live by that field", k.Kind, r.Field)
			}
			q.terms = append(q.terms, indexTerm{r.Field, r.Value, extract})
		}
	}
	// The API server ignores the namespace in a list of a cluster-scoped kind, and the cache does not.
	clusterScoped, err := g.clusterScoped(k)
	return q, err == nil && (!clusterScoped || o.Namespace == "") && fitsInPath(o.Namespace), err
}

// fitsInPath is false for a namespace that a client refuses to ask for, and in which a cache finds nothing.
func fitsInPath(namespace string) bool { return len(rest.IsValidPathSegmentName(namespace)) == 0 }

func (g *guarded) clusterScoped(k kind) (bool, error) {
	if covering, _ := g.views.covering(k, ""); len(covering) > 0 {
		return covering[0].clusterScoped, nil // This is much quicker than the mapper.
	}
	mapping, err := g.mapper.RESTMapping(k.GroupKind(), k.Version)
	return err == nil && mapping.Scope.Name() == meta.RESTScopeNameRoot, err
}

// gather joins what read gives for each view that a query draws on.
func (g *guarded) gather(ctx context.Context, q *readQuery, read func(context.Context, *localView, *readQuery) ([]client.Object, error)) ([]client.Object, error) {
	covering, known := g.views.covering(q.kind, q.namespace)
	if !known {
		covering = []*localView{{resource: strings.ToLower(q.kind.GroupKind().String())}} // The cache makes its informers in another way.
		read = g.fetch
	}
	var all []client.Object
	for _, v := range covering {
		found, err := read(ctx, v, q)
		if err != nil {
			return nil, err
		}
		if all = append(all, found...); q.limit > 0 && len(all) >= q.limit {
			all = all[:q.limit]
			break
		}
	}
	for _, object := range all {
		object.GetObjectKind().SetGroupVersionKind(q.kind.GroupVersionKind)
	}
	return all, nil
}

// matches checks an object that has been transformed, against the labels and some of the terms.
func (q *readQuery) matches(object client.Object, terms []indexTerm) bool {
	if !q.labels.Empty() && !q.labels.Matches(labels.Set(object.GetLabels())) {
		return false
	}
	return !slices.ContainsFunc(terms, func(t indexTerm) bool { return !slices.Contains(t.extract(object), t.value) })
}

// matchesIn applies the field indexes to a list from the API server, which does not know them.
func (q *readQuery) matchesIn(list client.ObjectList, v *localView) (found []client.Object, err error) {
	err = meta.EachListItemWithAlloc(list, func(item runtime.Object) error {
		object, err := v.asStored(item)
		if err == nil && q.matches(object, q.terms) {
			found = append(found, object)
		}
		return err
	})
	return found, err
}

func asItems(objects []client.Object) []runtime.Object {
	items := make([]runtime.Object, len(objects))
	for i, object := range objects {
		items[i] = object
	}
	return items
}
