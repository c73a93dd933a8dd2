// Package reads keeps a run from reading state that is older than its trigger, or than
// what earlier runs wrote on any replica.
//
// A delivery names the version that each resource must have reached. The manager's
// cache is wrapped so that a read waits for that version, or goes to the API server;
// and its connection is wrapped so that each write is reported with the outcome.
//
// A stateless worker has no cache to wait for. [Remote] takes its reads to a broker.
package reads

import (
	"context"
	"errors"
	"net/http"
	"reflect"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/features"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ReadPolicy says when a read may use the cache.
type ReadPolicy int

// The policies.
const (
	// Safe uses the cache once it has reached the run's read versions.
	Safe ReadPolicy = iota
	// Live never uses the cache, and keeps it empty.
	Live
	// Unchecked always uses the cache.
	Unchecked
)

// Guard wraps the caches that newCache makes. It needs the options' Scheme, Mapper and
// HTTPClient, which a manager sets.
func Guard(newCache cache.NewCacheFunc, policy ReadPolicy) cache.NewCacheFunc {
	return func(config *rest.Config, o cache.Options) (cache.Cache, error) {
		g, err := newGuarded(newCache, config, o, policy, nil)
		if err != nil {
			return nil, err
		}
		return g, nil
	}
}

// newGuarded returns a cache that follows policy. If floors is not nil, the events of real informers raise them.
func newGuarded(newCache cache.NewCacheFunc, config *rest.Config, o cache.Options, policy ReadPolicy, floors *floors) (*guarded, error) {
	if policy == Safe {
		if err := checkInformerOrder(); err != nil {
			return nil, err
		}
	}
	reader, err := client.New(config, client.Options{HTTPClient: o.HTTPClient, Scheme: o.Scheme, Mapper: o.Mapper})
	if err != nil {
		return nil, err
	}
	g := &guarded{policy: policy, scheme: o.Scheme, mapper: o.Mapper, api: reader}
	o.HTTPClient = wrapClient(o.HTTPClient, func(next http.RoundTripper) http.RoundTripper { return scopeSpy{next} })

	if g.Cache, g.views, err = viewed(newCache, config, o, policy == Live); err != nil {
		return nil, err
	}
	g.watching, g.watched = g.Cache, g.views
	if policy == Live {
		if g.watching, g.watched, err = viewed(newCache, config, o, false); err != nil {
			return nil, err
		}
	}
	g.watched.floors = floors
	return g, nil
}

func checkInformerOrder() error {
	if !features.FeatureGates().Enabled(features.InOrderInformers) {
		return errors.New(`safe reads need client-go's InOrderInformers feature, which is turned off; turn it on, or set the reads to "live"`)
	}
	return nil
}

// guarded is a cache whose reads follow a ReadPolicy.
type guarded struct {
	// Cache serves reads. Under Live it holds no objects, and is used only to learn each kind's scope and
	// to return the stock errors for an invalid read.
	cache.Cache
	views *views
	// watching provides informers to callers that need events. It is the same as Cache, except under Live.
	watching cache.Cache
	watched  *views

	policy ReadPolicy
	scheme *runtime.Scheme
	mapper meta.RESTMapper
	api    client.Reader

	// indexes maps a kind to its *indexes.
	indexes sync.Map
}

func (g *guarded) Start(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error { return g.Cache.Start(ctx) })
	if g.policy == Live {
		group.Go(func() error { return g.watching.Start(ctx) })
	}
	return group.Wait()
}

func (g *guarded) WaitForCacheSync(ctx context.Context) bool {
	return g.Cache.WaitForCacheSync(ctx) && g.watching.WaitForCacheSync(ctx)
}

// readCache waits for the cache if the run needs that, calls read, and reports whether the
// run may use what was read.
func (g *guarded) readCache(ctx context.Context, k kind, namespace string, read func() error) (usable bool, err error) {
	r := runOf(ctx)
	if g.policy != Safe || r == nil {
		return g.policy != Live, read()
	}
	before, known := g.views.covering(k, namespace)
	usable = known && r.caughtUp(ctx, before)
	err = read()
	// A cache starts a namespace's informer at the first read that needs it. Nobody has
	// waited for that one, and its first list may be old.
	after, _ := g.views.covering(k, namespace)
	if started := slices.DeleteFunc(after, func(v *localView) bool { return slices.Contains(before, v) }); len(started) > 0 {
		r.distrust(started)
		return false, err
	}
	return usable, err
}

// Get and List always ask the cache too: that starts a missing informer, and gives
// the stock errors, such as for a namespace that is not cached or an unknown index.

func (g *guarded) Get(ctx context.Context, key client.ObjectKey, out client.Object, opts ...client.GetOption) error {
	k, err := kindOf(out, g.scheme)
	if err != nil {
		return err
	}
	// A shallow copy will do, since the cache replaces out as a whole.
	target := reflect.ValueOf(out).Elem()
	original := reflect.ValueOf(target.Interface())
	usable, err := g.readCache(ctx, k, key.Namespace, func() error { return g.Cache.Get(ctx, key, out, opts...) })
	if usable || client.IgnoreNotFound(err) != nil {
		return err
	}
	target.Set(original) // A stale object must not be left in out, should the live one be gone.
	found, err := g.getLive(ctx, k, key)
	if err != nil {
		return err
	}
	if found == nil {
		return apierrors.NewNotFound(schema.GroupResource{Group: k.Group, Resource: k.Kind}, key.Name)
	}
	target.Set(reflect.ValueOf(found).Elem())
	return nil
}

func (g *guarded) List(ctx context.Context, out client.ObjectList, opts ...client.ListOption) error {
	k, err := kindOf(out, g.scheme)
	if err != nil {
		return err
	}
	if err := g.addIndexes(ctx, k); err != nil {
		return err
	}
	o := new(client.ListOptions).ApplyOptions(opts)
	if usable, err := g.readCache(ctx, k, o.Namespace, func() error { return g.Cache.List(ctx, out, opts...) }); usable || err != nil {
		return err
	}
	items, err := g.listLive(ctx, k, o)
	return errors.Join(err, meta.SetList(out, items))
}
