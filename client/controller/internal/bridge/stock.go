// Package bridge puts a reconq queue under a stock controller-runtime controller.
//
// The controller keeps its own loop, and so its metrics, logger, timeout and handling
// of panics. Only its two ends are replaced: its queue, by one that hands out
// deliveries, and its reconciler, by one that adds the lease and notes the result.
package bridge

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"time"

	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"
)

type (
	rateLimiter = workqueue.TypedRateLimiter[reconcile.Request]
	workQueue   = workqueue.TypedRateLimitingInterface[reconcile.Request]
)

// Stock is a controller as controller-runtime made it. Its type is internal there,
// so its fields are reached by reflection, and all of that is in this file.
type Stock struct {
	Runnable manager.Runnable
	Name     string
	// Typed is true if the controller's requests are not reconcile.Request. Such a controller cannot be attached.
	Typed bool
	// Unelected is true if the controller asked to run without leader election.
	Unelected bool

	concurrency *int
	syncTimeout *time.Duration
	reconciler  *reconcile.Reconciler
	newQueue    *func(string, rateLimiter) workQueue
	// sources points to the sources that the controller has not started yet.
	sources *[]source.Source
}

// Inspect returns the Stock for a controller, and nil for any other runnable. It returns an error for a
// controller that is not built as this package expects.
func Inspect(runnable manager.Runnable) (*Stock, error) {
	value := reflect.ValueOf(runnable)
	for _, method := range []string{"Reconcile", "Watch", "GetLogger"} {
		if !value.IsValid() || !value.MethodByName(method).IsValid() {
			return nil, nil
		}
	}
	var missing []string
	s := &Stock{Runnable: runnable}
	if name := field[string](value, "Name", &missing); name != nil {
		s.Name = *name
	}
	if _, plain := runnable.(controller.Controller); plain {
		s.concurrency = field[int](value, "MaxConcurrentReconciles", &missing)
		s.syncTimeout = field[time.Duration](value, "CacheSyncTimeout", &missing)
		s.reconciler = field[reconcile.Reconciler](value, "Do", &missing)
		s.newQueue = field[func(string, rateLimiter) workQueue](value, "NewQueue", &missing)
		s.sources = privateField[[]source.Source](value, "startWatches", &missing)
	} else {
		s.Typed = true
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("the controller %T lacks the fields %s that controller-runtime v0.22 to v0.25 have; "+
			`use a release of reconq that fits your controller-runtime, or set the mode to "off". `+
			"To leave a controller of your own type as it is, add manager.RunnableFunc(c.Start)", runnable, strings.Join(missing, ", "))
	}
	if elected, ok := runnable.(manager.LeaderElectionRunnable); ok {
		s.Unelected = !elected.NeedLeaderElection()
	}
	return s, nil
}

// field returns the address of a struct's field, or adds its name to missing.
func field[T any](pointer reflect.Value, name string, missing *[]string) *T {
	if pointer.Kind() == reflect.Pointer && pointer.Elem().Kind() == reflect.Struct {
		if f := pointer.Elem().FieldByName(name); f.CanSet() && f.Type() == reflect.TypeFor[T]() {
			return f.Addr().Interface().(*T)
		}
	}
	*missing = append(*missing, name)
	return nil
}

// privateField is like field, for an unexported field.
func privateField[T any](pointer reflect.Value, name string, missing *[]string) *T {
	if pointer.Kind() == reflect.Pointer && pointer.Elem().Kind() == reflect.Struct {
		if f := pointer.Elem().FieldByName(name); f.IsValid() && f.Type() == reflect.TypeFor[T]() {
			return (*T)(f.Addr().UnsafePointer())
		}
	}
	*missing = append(*missing, name)
	return nil
}

// kindWatch is a source that source.Kind made.
type kindWatch struct {
	source.SyncingSource
	object kube.Object
	cache  *cache.Cache
}

// inspectKind reports whether source.Kind made a source. One that is not built as this
// package expects counts as any other source, so its adds are forwarded.
func inspectKind(s source.Source) (watch kindWatch, ok bool) {
	value := reflect.ValueOf(s)
	watch.SyncingSource, ok = s.(source.SyncingSource)
	if name, _, _ := strings.Cut(fmt.Sprintf("%T", s), "["); !ok || name != "*internal.Kind" {
		return watch, false
	}
	var missing []string
	object := value.Elem().FieldByName("Type")
	if watch.cache = field[cache.Cache](value, "Cache", &missing); watch.cache == nil || *watch.cache == nil || !object.IsValid() {
		return watch, false
	}
	watch.object, ok = object.Interface().(kube.Object)
	return watch, ok && !reflect.ValueOf(watch.object).IsZero()
}

// eventHandler extracts the event handler, with its predicates, that the source would register with its
// informer. bind returns a copy of that handler which adds to the given queue. The source itself is not
// started.
func (w kindWatch) eventHandler(ctx context.Context) (bind func(workQueue) toolscache.ResourceEventHandler, ok bool) {
	var missing []string
	twin, caught := shallowCopy(reflect.ValueOf(w.SyncingSource)), make(chan toolscache.ResourceEventHandler, 1)
	*field[cache.Cache](twin, "Cache", &missing) = catchingCache{caught: caught}
	src := twin.Interface().(source.SyncingSource)
	if src.Start(ctx, nil) != nil || !errors.Is(src.WaitForSync(ctx), errCaught) {
		return nil, false
	}
	handler := reflect.ValueOf(<-caught)
	if privateField[workQueue](handler, "queue", &missing) == nil {
		return nil, false
	}
	return func(q workQueue) toolscache.ResourceEventHandler {
		bound := shallowCopy(handler)
		*privateField[workQueue](bound, "queue", nil) = q
		return bound.Interface().(toolscache.ResourceEventHandler)
	}, true
}

func shallowCopy(pointer reflect.Value) reflect.Value {
	twin := reflect.New(pointer.Type().Elem())
	twin.Elem().Set(pointer.Elem())
	return twin
}

// errCaught ends the start of a source once its event handler is known.
var errCaught = errors.New("the event handler has been caught")

// catchingCache and catchingInformer capture a source's event handler. They implement only the methods
// that a source calls until it registers that handler.
type catchingCache struct {
	cache.Cache
	caught chan<- toolscache.ResourceEventHandler
}

func (c catchingCache) GetInformer(context.Context, kube.Object, ...cache.InformerGetOption) (cache.Informer, error) {
	return catchingInformer{caught: c.caught}, nil
}

type catchingInformer struct {
	cache.Informer
	caught chan<- toolscache.ResourceEventHandler
}

func (i catchingInformer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, _ toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	i.caught <- h
	return nil, errCaught
}
