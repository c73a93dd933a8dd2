package reads

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/log"
)

const (
	// kindPoll is how often a source asks for a kind that is not served.
	kindPoll = time.Second
	// maxVersions is how many resources an Enqueue may name.
	maxVersions = 64
)

// Sources stands for the sources of one controller.
type Sources struct {
	// Ignored is true if the sources' events are dropped, so they need no real informer.
	Ignored bool

	mu    sync.Mutex
	views []*localView
}

type sourcesKey struct{}

// Into returns the context that the controller must be started with.
func (s *Sources) Into(ctx context.Context) context.Context {
	return context.WithValue(ctx, sourcesKey{}, s)
}

// Versions returns, by resource, a version at or after every event that the sources have seen. It leaves
// out resources beyond maxVersions. That loses no event: every replica forwards an event once its own
// cache has it, so by the time the last replica does, every cache has it.
func (s *Sources) Versions() map[string]string {
	s.mu.Lock()
	defer s.mu.Unlock()
	versions := map[string]string{}
	for _, v := range s.views {
		old, known := versions[v.resource]
		if version := later(old, v.newestSeen()); version != "" && (known || len(versions) < maxVersions) {
			versions[v.resource] = version
		}
	}
	return versions
}

func (s *Sources) add(views []*localView) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.views = slices.DeleteFunc(s.views, func(v *localView) bool { return v.IsStopped() || slices.Contains(views, v) })
	s.views = append(s.views, views...)
}

// GetInformer returns an informer. If a controller's source is the caller, it waits until the kind is served.
func (g *guarded) GetInformer(ctx context.Context, object client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	k, err := kindOf(object, g.scheme)
	if err != nil {
		return nil, err
	}
	sources, _ := ctx.Value(sourcesKey{}).(*Sources)
	if ctx.Value(runKey{}) != nil {
		sources = nil // A run's context stems from its controller's.
	}
	informer, err := g.Cache.GetInformer(ctx, object, opts...)
	for first := true; sources != nil && meta.IsNoMatchError(err); first = false {
		if first {
			log.FromContext(ctx).Info("Waiting for a kind that the cluster does not serve", "kind", k.GroupKind().String())
		}
		select {
		case <-ctx.Done():
			return nil, err
		case <-time.After(kindPoll):
		}
		informer, err = g.Cache.GetInformer(ctx, object, opts...)
	}
	if err == nil {
		err = g.addIndexes(ctx, k)
	}
	if err != nil || sources != nil && sources.Ignored {
		return informer, err
	}
	if informer, err = g.watching.GetInformer(ctx, object, opts...); err == nil && sources != nil {
		views, _ := g.watched.covering(k, "")
		sources.add(views)
	}
	return informer, err
}

func (g *guarded) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	if _, err := g.Cache.GetInformerForKind(ctx, gvk, opts...); err != nil {
		return nil, err
	}
	return g.watching.GetInformerForKind(ctx, gvk, opts...)
}

func (g *guarded) RemoveInformer(ctx context.Context, object client.Object) error {
	k, err := kindOf(object, g.scheme)
	if err != nil {
		return err
	}
	g.views.remove(k)
	g.watched.remove(k)
	g.indexes.Delete(k)
	return errors.Join(g.Cache.RemoveInformer(ctx, object), g.watching.RemoveInformer(ctx, object))
}
