package reads

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

// views are the informers of one cache, by kind and namespace.
type views struct {
	// floors, if set before the first informer is made, are raised by every list and event that an informer receives.
	floors *floors

	mu     sync.RWMutex
	byKind map[kind]map[string]*localView
}

// viewed makes a cache, and keeps track of its informers. Hollow ones stay empty, and
// never call the API server.
func viewed(newCache cache.NewCacheFunc, config *rest.Config, o cache.Options, hollow bool) (cache.Cache, *views, error) {
	all := &views{byKind: map[kind]map[string]*localView{}}
	newInformer := o.NewInformer
	if newInformer == nil {
		newInformer = toolscache.NewSharedIndexInformer
	}
	o.NewInformer = func(lw toolscache.ListerWatcher, object runtime.Object, resync time.Duration, indexers toolscache.Indexers) toolscache.SharedIndexInformer {
		source := toolscache.ToListerWatcherWithContext(lw)
		p := &reflectorProgress{}
		if hollow {
			lw = nothing{&toolscache.ListWatch{ListWithContextFunc: listNothing, WatchFuncWithContext: watchNothing}}
		} else {
			lw = tapped(source, p)
		}
		informer := newInformer(lw, object, resync, indexers)
		// The cache has just done the same with this object. Were any of it to fail, the
		// kind would have no view, and runs would read it live.
		k, err := kindOf(object, o.Scheme)
		if err != nil {
			return informer
		}
		mapping, err := o.Mapper.RESTMapping(k.GroupKind(), k.Version)
		if err != nil || p.follow(informer) != nil {
			return informer
		}
		v := newView(informer, source, p, mapping)
		if all.floors != nil {
			p.floor = all.floors.of(v.resource)
		}
		all.add(k, v)
		return v
	}
	c, err := newCache(config, o)
	return c, all, err
}

func (all *views) add(k kind, v *localView) {
	all.mu.Lock()
	defer all.mu.Unlock()
	if all.byKind[k] == nil {
		all.byKind[k] = map[string]*localView{}
	}
	all.byKind[k][v.scope.namespace] = v
}

func (all *views) remove(k kind) {
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.byKind, k)
}

// covering returns the views that a read of a namespace, or with "" of all, draws on.
// It also says whether the kind has any view.
func (all *views) covering(k kind, namespace string) (covering []*localView, known bool) {
	all.mu.RLock()
	defer all.mu.RUnlock()
	byNamespace := all.byKind[k]
	switch {
	case namespace == "":
		covering = slices.Collect(maps.Values(byNamespace))
	case byNamespace[namespace] != nil:
		covering = []*localView{byNamespace[namespace]}
	case byNamespace[""] != nil:
		covering = []*localView{byNamespace[""]}
	}
	return covering, len(byNamespace) > 0
}

// nothing is the source of a hollow informer.
type nothing struct{ *toolscache.ListWatch }

func (nothing) IsWatchListSemanticsUnSupported() bool { return true }

func listNothing(context.Context, metav1.ListOptions) (runtime.Object, error) {
	return &metav1.List{}, nil
}

func watchNothing(context.Context, metav1.ListOptions) (watch.Interface, error) {
	return watch.NewProxyWatcher(make(chan watch.Event)), nil
}

func versionOf(object any) string {
	accessor, err := meta.Accessor(object)
	if err != nil {
		return ""
	}
	return accessor.GetResourceVersion()
}
