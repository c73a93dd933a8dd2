package reads

import (
	"context"
	"errors"
	"fmt"
	"net"
	"reflect"
	"sync"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// exactPatience bounds a list at an exact version. For a version that a restored etcd has
// not reached, the API server waits, and then has its client try again, many times.
const exactPatience = 2 * time.Second

// remoteCache is a stateless worker's cache. It wraps a guarded cache with the policy Live, whose empty
// informers supply each kind's scope and the stock errors. Reads try the brokers first, and then the API
// server.
type remoteCache struct {
	*guarded
	remote *Remote
	// local has the kinds that real informers serve.
	local map[kind]bool
}

func (c *remoteCache) Start(ctx context.Context) error {
	var background sync.WaitGroup
	defer background.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	background.Go(func() { c.remote.brokers.sendProbes(ctx) })
	background.Go(func() { c.remote.brokers.sendIndexValues(ctx) })
	return c.guarded.Start(ctx)
}

func (c *remoteCache) Get(ctx context.Context, key client.ObjectKey, out client.Object, opts ...client.GetOption) error {
	k, err := kindOf(out, c.scheme)
	if err != nil {
		return err
	}
	notFound := c.Cache.Get(ctx, key, out, opts...)
	if !apierrors.IsNotFound(notFound) {
		return c.failedEarly(ctx, k, notFound)
	}
	q, possible, err := c.getQuery(k, key)
	if err != nil {
		return c.failedEarly(ctx, k, err)
	}
	if !possible {
		return notFound
	}
	if c.caughtUpLocally(ctx, q) {
		return c.watching.Get(ctx, key, out, opts...)
	}
	found, err := c.read(ctx, q)
	if err != nil {
		return err
	}
	if len(found) == 0 {
		return notFound
	}
	if reflect.TypeOf(found[0]) != reflect.TypeOf(out) {
		return fmt.Errorf("the cache has a %T, but a %T was asked for", found[0], out)
	}
	reflect.ValueOf(out).Elem().Set(reflect.ValueOf(found[0]).Elem())
	return nil
}

func (c *remoteCache) List(ctx context.Context, out client.ObjectList, opts ...client.ListOption) error {
	k, err := kindOf(out, c.scheme)
	if err != nil {
		return err
	}
	if err := c.addIndexes(ctx, k); err != nil {
		return c.failedEarly(ctx, k, err)
	}
	if err := c.Cache.List(ctx, out, opts...); err != nil {
		return c.failedEarly(ctx, k, err)
	}
	q, possible, err := c.listQuery(k, new(client.ListOptions).ApplyOptions(opts))
	if !possible {
		return c.failedEarly(ctx, k, err)
	}
	if c.caughtUpLocally(ctx, q) {
		return c.watching.List(ctx, out, opts...)
	}
	found, err := c.read(ctx, q)
	if err != nil {
		return err
	}
	return meta.SetList(out, asItems(found))
}

// failedEarly returns err, which occurred before any object was requested. It counts a failed read if a
// retry may succeed, for example when discovery fails at the first read of a kind. A stock controller does
// that discovery as it starts, but a stateless one can do it at any time.
func (c *remoteCache) failedEarly(ctx context.Context, k kind, err error) error {
	var (
		refusal apierrors.APIStatus
		outage  net.Error
	)
	if !meta.IsNoMatchError(err) && !apierrors.IsNotFound(err) && (errors.As(err, &refusal) || errors.As(err, &outage)) {
		c.remote.noteFailure(ctx, k, err)
	}
	return err
}

// caughtUpLocally reports whether real informers may answer a query. It starts them at a local kind's first read.
func (c *remoteCache) caughtUpLocally(ctx context.Context, q *readQuery) bool {
	if !c.local[q.kind] {
		return false
	}
	object, err := q.kind.newObject(c.scheme)
	if err != nil {
		return false
	}
	if _, err := c.watching.GetInformer(ctx, object); err != nil || c.indexRealInformer(ctx, q.kind) != nil {
		return false
	}
	covering, _ := c.watched.covering(q.kind, q.namespace)
	if len(covering) == 0 {
		return false
	}
	m := c.remote.floors.of(covering[0].resource).settled(ctx)
	if c.remote.mustReadLive(ctx, q.kind, m) != nil {
		return false
	}
	deadline := time.Now().Add(patience)
	for _, v := range covering {
		if !v.await(ctx, m.version, time.Until(deadline)) {
			return false
		}
	}
	return true
}

func (c *remoteCache) read(ctx context.Context, q *readQuery) ([]client.Object, error) {
	found, err := c.gather(ctx, q, c.readView)
	if err != nil {
		// A missing object is no error here, so NotFound means that this API server lacks the kind.
		c.remote.noteFailure(ctx, q.kind, err)
	}
	return found, err
}

// readView asks a broker for the part of a query that is within one view, and failing that the API server.
func (c *remoteCache) readView(ctx context.Context, v *localView, q *readQuery) ([]client.Object, error) {
	f := c.remote.floors.of(v.resource)
	m := f.mark()
	if !m.complete && !c.remote.options.Live {
		m = f.settled(ctx)
	}
	why := c.remote.mustReadLive(ctx, q.kind, m)
	if why == nil && c.local[q.kind] {
		why = &miss{reasonBehind, "the local cache has not reached the version that this process has seen"}
	}
	if why == nil {
		var got result
		var err error
		if got, why, err = c.remote.brokers.read(ctx, wire{kind: q.kind, view: v, scheme: c.scheme}, q, m.version); why == nil {
			f.raise(got.version)
			return got.objects, err
		}
	}
	c.remote.noteLiveRead(v.resource, why)
	list, err := c.listAboveFloor(ctx, v, q, why.reason)
	if err != nil {
		return nil, err
	}
	return q.matchesIn(list, v)
}

// listAboveFloor reads from the API server, and raises the floor no further than it must.
func (c *remoteCache) listAboveFloor(ctx context.Context, v *localView, q *readQuery, reason string) (client.ObjectList, error) {
	f := c.remote.floors.of(v.resource)
	m := f.mark()
	// A list of the newest state would raise the floor again, and a cache that is behind might never catch up.
	if reason == reasonBehind && m.complete && m.listable {
		exactCtx, cancel := context.WithTimeout(ctx, exactPatience)
		list, err := c.listAt(exactCtx, v, q, m.version)
		cancel()
		if err == nil || ctx.Err() != nil {
			return list, err
		}
		f.cannotListAt(m.version)
	}
	list, err := c.listAt(ctx, v, q, "")
	if err != nil || reason == reasonUnordered || c.remote.options.Live {
		return list, err
	}
	// An object that a Get finds has been the same since its own version. What is absent has no version.
	sameSince := list.GetResourceVersion()
	if q.name != "" {
		err = meta.EachListItem(list, func(item runtime.Object) error {
			sameSince = versionOf(item)
			return nil
		})
	}
	if f.listed(m, list.GetResourceVersion(), sameSince) {
		c.remote.options.Logger.Info("The cluster is at an earlier version than this process has seen, as after a restore of etcd; reads go on from there",
			"resource", v.resource, "seen", m.version, "now", list.GetResourceVersion())
	}
	return list, err
}

// GetInformer gives a real informer, with the kind's indexes.
func (c *remoteCache) GetInformer(ctx context.Context, object client.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.guarded.GetInformer(ctx, object, opts...)
	if err != nil {
		return nil, err
	}
	return informer, c.indexRealInformerOf(ctx, object)
}

func (c *remoteCache) GetInformerForKind(ctx context.Context, gvk schema.GroupVersionKind, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.guarded.GetInformerForKind(ctx, gvk, opts...)
	if err != nil {
		return nil, err
	}
	return informer, c.indexRealInformer(ctx, kind{GroupVersionKind: gvk})
}

// IndexField adds a field index without opening a real informer.
func (c *remoteCache) IndexField(ctx context.Context, object client.Object, field string, extract client.IndexerFunc) error {
	if err := c.guarded.IndexField(ctx, object, field, extract); err != nil {
		return err
	}
	return c.indexRealInformerOf(ctx, object)
}

func (c *remoteCache) indexRealInformerOf(ctx context.Context, object client.Object) error {
	k, err := kindOf(object, c.scheme)
	if err != nil {
		return err
	}
	return c.indexRealInformer(ctx, k)
}

// indexRealInformer gives the kind's real informer, if there is one, the indexes that it lacks.
func (c *remoteCache) indexRealInformer(ctx context.Context, k kind) error {
	if _, known := c.watched.covering(k, ""); !known {
		return nil
	}
	byField, unlock := c.lockIndexes(k)
	defer unlock()
	for field, i := range byField {
		if i.watched {
			continue
		}
		if err := c.watching.IndexField(ctx, i.object, field, i.extract); err != nil {
			return err
		}
		i.watched = true
	}
	return nil
}
