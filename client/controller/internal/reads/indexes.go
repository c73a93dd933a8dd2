package reads

import (
	"context"
	"fmt"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// indexes are the field indexes of one kind. They are kept for live lists, and so that
// they can wait for the kind's CRD.
type indexes struct {
	mu      sync.Mutex
	byField map[string]*fieldIndex
}

type fieldIndex struct {
	object  client.Object
	extract client.IndexerFunc
	added   bool
	// watched says that a stateless worker's real informer has the index too.
	watched bool
}

// lockIndexes locks the indexes of one kind only, because adding an index can wait for discovery.
func (g *guarded) lockIndexes(k kind) (byField map[string]*fieldIndex, unlock func()) {
	stored, ok := g.indexes.Load(k)
	if !ok {
		stored, _ = g.indexes.LoadOrStore(k, &indexes{byField: map[string]*fieldIndex{}})
	}
	all := stored.(*indexes)
	all.mu.Lock()
	return all.byField, all.mu.Unlock
}

// IndexField adds a field index. If the kind is not served yet, the index is added later. The stock cache
// would return an error, and so fail SetupWithManager.
func (g *guarded) IndexField(ctx context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	k, err := kindOf(object, g.scheme)
	if err != nil {
		return err
	}
	byField, unlock := g.lockIndexes(k)
	defer unlock()
	if byField[field] != nil {
		return fmt.Errorf("indexer conflict: %s already has the index %q", k.Kind, field)
	}
	if err = g.Cache.IndexField(ctx, object, field, extract); err != nil && !meta.IsNoMatchError(err) {
		return err
	}
	byField[field] = &fieldIndex{object: object, extract: extract, added: err == nil}
	return nil
}

// addIndexes adds the kind's indexes that were put off.
func (g *guarded) addIndexes(ctx context.Context, k kind) error {
	byField, unlock := g.lockIndexes(k)
	defer unlock()
	for field, i := range byField {
		if i.added {
			continue
		}
		if err := g.Cache.IndexField(ctx, i.object, field, i.extract); err != nil {
			return err
		}
		i.added = true
	}
	return nil
}

func (g *guarded) extractor(k kind, field string) client.IndexerFunc {
	byField, unlock := g.lockIndexes(k)
	defer unlock()
	if i := byField[field]; i != nil {
		return i.extract
	}
	return nil
}
