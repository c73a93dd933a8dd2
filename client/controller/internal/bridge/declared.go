package bridge

import (
	"context"
	"fmt"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"k8s.io/apimachinery/pkg/runtime/schema"
	toolscache "k8s.io/client-go/tools/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller/priorityqueue"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller/internal/mapper"
	"github.com/reconq/reconq/client/internal/sdk"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// scopePause is how long findScopes waits before it retries.
const scopePause = 2 * time.Second

// declaredSource replaces a controller's source whose watch is declared to the brokers. It opens no informer.
type declaredSource struct {
	name    string
	kind    string
	object  kube.Object
	handler *mapper.Handler
}

func (*declaredSource) Start(context.Context, workQueue) error { return nil }

// String returns the original source's name, so that the controller's log does not change.
func (s *declaredSource) String() string { return s.name }

func (r *runnable) newMapper() *mapper.Mapper {
	return mapper.New(mapper.Options{
		Brokers: sdk.Brokers(r.Client), Reads: r.handlers, OnBlocked: r.health.observeWatches, Logger: r.Logger,
		Hello: &pb.MapHello{
			Queue: r.Queue, Worker: sdk.WorkerName(), Application: r.Application,
			Revision: r.Revision, SkipRevisionResync: r.SkipRevisionResync,
		},
		Forward: func(kind string, key *pb.MappedKey) {
			r.forwarder.addKey(key.GetKey(), int(key.GetPriority()), key.GetDelay().AsDuration(), client.EventCause{Kind: kind})
		},
	})
}

// declare returns the declaredSource that replaces a watch, or nil if the source is not built as this package expects.
func (r *runnable) declare(ctx context.Context, watch kindWatch, groupKind schema.GroupKind) *declaredSource {
	kind := groupKind.Kind
	bind, ok := watch.eventHandler(r.handlers.Watch(ctx, groupKind))
	if !ok {
		return nil
	}
	handler := r.mapper.NewHandler(kind, func(add func(*pb.MappedKey)) toolscache.ResourceEventHandler {
		return bind(&sourceQueue{queue: r.queue, add: func(request reconcile.Request, o priorityqueue.AddOpts) {
			name, ok := r.forwarder.keyOf(request)
			if !ok {
				return
			}
			key := &pb.MappedKey{Key: name, Priority: int32(priorityIn(o))}
			if o.After > 0 {
				key.Delay = durationpb.New(min(o.After, maxDelay))
			}
			add(key)
		}})
	})
	return &declaredSource{name: fmt.Sprint(watch.SyncingSource), kind: kind, object: watch.object, handler: handler}
}

// mapChanges declares the controller's watches, and serves them until ctx ends.
func (r *runnable) mapChanges(ctx context.Context) {
	select {
	case <-r.queue.wanted:
	case <-ctx.Done():
		return
	}
	for _, s := range r.sorted.declared {
		if !r.findScopes(ctx, s) {
			return
		}
	}
	r.health.observeWatches(mapper.Blocked{Obstacle: mapper.NoBroker, Message: "No broker has answered yet."})
	r.mapper.Run(ctx)
}

// findScopes declares what the manager's cache would watch for a source. It fails only if ctx ends.
func (r *runnable) findScopes(ctx context.Context, s *declaredSource) bool {
	r.health.observeWatches(mapper.Blocked{Obstacle: mapper.Pending, Message: fmt.Sprintf("waiting for the API server to serve the kind %s", s.kind)})
	for logged := ""; ; {
		watches, err := r.Remote.Watches(ctx, s.object)
		if ctx.Err() != nil {
			return false
		}
		if err == nil {
			for _, w := range watches {
				r.mapper.Declare(w.Scope, w.Decode, s.handler)
			}
			return true
		}
		if message := fmt.Sprintf("the watch of %s cannot be declared: %v", s.kind, err); message != logged {
			logged = message
			r.health.observeWatches(mapper.Blocked{Obstacle: mapper.Pending, Message: message})
			r.Logger.Error(err, "Cannot declare a watch; trying again", "kind", s.kind)
		}
		select {
		case <-time.After(scopePause):
		case <-ctx.Done():
		}
	}
}
