package reads

import (
	"context"
	"fmt"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// index is a field index. It is kept for live lists, and so that it can wait for its
// kind's CRD.
type index struct {
	object  client.Object
	field   string
	extract client.IndexerFunc
	added   bool
}

// IndexField puts an index off while its kind is not served. The stock cache fails,
// and with it SetupWithManager.
func (g *guarded) IndexField(ctx context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	k, err := kindOf(object, g.scheme)
	if err != nil {
		return err
	}
	if g.extractor(k, field) != nil {
		return fmt.Errorf("indexer conflict: %s already has the index %q", k.Kind, field)
	}
	g.indexMu.Lock()
	defer g.indexMu.Unlock()
	if err = g.Cache.IndexField(ctx, object, field, extract); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	g.indexes[k] = append(g.indexes[k], &index{object: object, field: field, extract: extract, added: err == nil})
	return nil
}

// addIndexes adds the kind's indexes that were put off.
func (g *guarded) addIndexes(ctx context.Context, k kind) error {
	g.indexMu.Lock()
	defer g.indexMu.Unlock()
	for _, i := range g.indexes[k] {
		if i.added {
			continue
		}
		if err := g.Cache.IndexField(ctx, i.object, i.field, i.extract); err != nil {
			return err
		}
		i.added = true
	}
	return nil
}

func (g *guarded) extractor(k kind, field string) client.IndexerFunc {
	g.indexMu.Lock()
	defer g.indexMu.Unlock()
	for _, i := range g.indexes[k] {
		if i.field == field {
			return i.extract
		}
	}
	return nil
}

func (g *guarded) forgetIndexes(k kind) {
	g.indexMu.Lock()
	defer g.indexMu.Unlock()
	delete(g.indexes, k)
}
