package bridge

import (
	"context"
	"fmt"
	"reflect"
	"slices"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"
	"sigs.k8s.io/controller-runtime/pkg/source"

	"github.com/reconq/reconq/client/controller/internal/reads"
)

// sorted says how each source that a controller has at its start is treated. A source that is added later
// is always forwarded and never declared: it may exist only in this replica, and another replica that maps
// the same kind would not have its event handler.
type sorted struct {
	// manifestKinds are the kinds whose watches are left to the queue's manifest, as "Kind.group".
	manifestKinds []string
	// declared are the sources whose watches are declared, and declaredKinds are their kinds.
	declared      []*declaredSource
	declaredKinds []string
	// forwarded describes the other sources.
	forwarded []string
}

// sortSources gives each source that watches a kind a queue of its own, which knows where
// its adds come from. It runs just before the controller starts its sources.
func (r *runnable) sortSources(ctx context.Context) (s sorted) {
	for i, src := range *r.stock.sources {
		watch, ok := inspectKind(src)
		if !ok {
			s.forwarded = append(s.forwarded, fmt.Sprintf("%T", src))
			continue
		}
		// Another cluster's kind may be missing from this manager's scheme.
		kind := schema.GroupKind{Kind: reflect.Indirect(reflect.ValueOf(watch.object)).Type().Name()}
		if gvk, err := apiutil.GVKForObject(watch.object, r.Scheme); err == nil {
			kind = gvk.GroupKind()
		}
		onManagersCache := *watch.cache == r.Cache
		if onManagersCache && r.Watches == Declared {
			if declared := r.declare(ctx, watch, kind); declared != nil {
				s.declared, s.declaredKinds = append(s.declared, declared), append(s.declaredKinds, kind.String())
				(*r.stock.sources)[i] = declared
				continue
			}
		}
		wrapped := &kindSource{SyncingSource: watch.SyncingSource, queue: &sourceQueue{queue: r.queue}}
		if onManagersCache && r.Watches == LeftToManifest {
			s.manifestKinds = append(s.manifestKinds, kind.String())
		} else {
			s.forwarded = append(s.forwarded, kind.String())
			causes := &causes{kind: kind.Kind}
			wrapped.queue.add = func(request reconcile.Request, o priorityqueue.AddOpts) {
				r.forwarder.add(request, o, causes.current())
			}
			*watch.cache = causeCache{*watch.cache, causes}
		}
		(*r.stock.sources)[i] = wrapped
	}
	slices.Sort(s.manifestKinds)
	s.manifestKinds = slices.Compact(s.manifestKinds)
	return s
}

// kindSource is a source that watches a kind, and adds to its own queue.
type kindSource struct {
	source.SyncingSource
	queue *sourceQueue
}

func (s *kindSource) Start(ctx context.Context, _ workQueue) error {
	if s.queue.add == nil {
		ctx = (&reads.Sources{Ignored: true}).Into(ctx)
	}
	return s.SyncingSource.Start(ctx, s.queue)
}

// String returns the original source's name, so that the controller's log does not change.
func (s *kindSource) String() string { return fmt.Sprint(s.SyncingSource) }

// sourceQueue is the controller's queue as one source sees it.
type sourceQueue struct {
	*queue
	// add is nil if the manifest stands in for the source, whose adds are then dropped.
	add func(reconcile.Request, priorityqueue.AddOpts)
}

func (q *sourceQueue) AddWithOpts(o priorityqueue.AddOpts, requests ...reconcile.Request) {
	if q.add == nil {
		return
	}
	for _, request := range requests {
		q.add(request, o)
	}
}

func (q *sourceQueue) Add(request reconcile.Request) { q.AddWithOpts(priorityqueue.AddOpts{}, request) }

func (q *sourceQueue) AddAfter(request reconcile.Request, after time.Duration) {
	q.AddWithOpts(priorityqueue.AddOpts{After: after}, request)
}

func (q *sourceQueue) AddRateLimited(request reconcile.Request) { q.Add(request) }
