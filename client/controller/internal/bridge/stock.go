// Package bridge puts a reconq queue under a stock controller-runtime controller.
//
// The controller keeps its own loop, and so its metrics, logger, timeout and handling
// of panics. Only its two ends are replaced: its queue, by one that hands out
// deliveries, and its reconciler, by one that adds the lease and notes the result.
package bridge

import (
	"fmt"
	"reflect"
	"strings"
	"time"

	"k8s.io/client-go/util/workqueue"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
)

type (
	rateLimiter = workqueue.TypedRateLimiter[reconcile.Request]
	workQueue   = workqueue.TypedRateLimitingInterface[reconcile.Request]
)

// Stock is a controller as controller-runtime made it. Its type is internal there,
// so its exported fields are reached by reflection, and all of that is in this file.
type Stock struct {
	Runnable manager.Runnable
	Name     string
	// Typed says that its requests are not reconcile.Request. It cannot be attached.
	Typed bool
	// Unelected says that it asked to run without a leader.
	Unelected bool

	concurrency *int
	syncTimeout *time.Duration
	reconciler  *reconcile.Reconciler
	newQueue    *func(string, rateLimiter) workQueue
}

// Inspect returns nil for a runnable that is no controller, and an error for a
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
	} else {
		s.Typed = true
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("the controller %T lacks the fields %s that controller-runtime v0.25 has; "+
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

// otherSources names the types of the controller's sources that watch no kind, such
// as channels. It serves a warning only, so it finds none where the field has moved.
func (s *Stock) otherSources() (types []string) {
	sources := reflect.ValueOf(s.Runnable).Elem().FieldByName("startWatches")
	if sources.Kind() != reflect.Slice || sources.Type().Elem().Kind() != reflect.Interface {
		return nil
	}
	for _, source := range sources.Seq2() {
		if source.IsNil() {
			continue
		}
		if name, _, _ := strings.Cut(source.Elem().Type().String(), "["); !strings.HasSuffix(name, ".Kind") {
			types = append(types, name)
		}
	}
	return types
}
