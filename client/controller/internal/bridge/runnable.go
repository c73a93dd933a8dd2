package bridge

import (
	"context"
	"fmt"
	"math"
	"time"

	"github.com/go-logr/logr"
	"golang.org/x/sync/errgroup"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller/internal/mapper"
	"github.com/reconq/reconq/client/controller/internal/reads"
)

// deniedPause is the wait before a controller that was denied its keys asks again.
const deniedPause = 5 * time.Second

// Options says which queue feeds a controller.
type Options struct {
	Client *client.Client
	Queue  string
	// Application names the program that owns the queue. If it is empty, any worker may share the queue.
	Application string
	// Watches says how the controller's sources on Cache are treated. All other sources are forwarded.
	Watches Watches
	// Remote is nil unless Cache reads through the brokers. Declared watches need it.
	Remote *reads.Remote
	// Revision and SkipRevisionResync are used only with declared watches.
	Revision           string
	SkipRevisionResync bool
	// Cache and Scheme are the manager's.
	Cache  cache.Cache
	Scheme *runtime.Scheme
	// Admit, if not nil, says when the replica may take keys.
	Admit  Admit
	Logger logr.Logger
}

// Watches says how a controller's watches on the manager's cache feed its queue.
type Watches int

const (
	// LeftToManifest ignores them, and relies on the watches in the queue's manifest.
	LeftToManifest Watches = iota
	// Forwarded sends what they add to the queue.
	Forwarded
	// Declared has the brokers watch, and send each change to one replica's handlers.
	Declared
)

// Admit waits until the replica may take keys, and fails only if ctx ends first. The context that it
// returns ends when the replica must stop taking keys. Call release after it has stopped.
type Admit func(ctx context.Context) (admitted context.Context, release func(), err error)

// Attach changes a controller that has not started, and returns what must be run in
// its place.
func (s *Stock) Attach(o Options) (manager.Runnable, *Health) {
	r := &runnable{Options: o, stock: s, sources: &reads.Sources{}, health: &Health{controller: s.Name}}
	r.health.set(reasonCacheNotSynced, "the cache has yet to list a kind that the controller watches; its log says why")
	versions := r.sources.Versions
	if o.Remote != nil {
		versions = o.Remote.Versions
	}
	r.forwarder = newForwarder(o, versions, unforwarded.WithLabelValues(s.Name))
	r.queue = newQueue(*s.reconciler, r.forwarder)
	*s.reconciler = r.queue
	if o.Watches == Declared {
		r.handlers = o.Remote.NewHandlers()
		r.mapper = r.newMapper()
	}
	// Wait indefinitely for a CRD that is not installed yet, instead of stopping the manager.
	*s.syncTimeout = math.MaxInt64
	return r, r.health
}

type runnable struct {
	Options
	stock     *Stock
	queue     *queue
	sources   *reads.Sources
	forwarder *forwarder
	health    *Health
	// mapper and handlers are nil unless the watches are declared.
	mapper   *mapper.Mapper
	handlers *reads.Handlers
	// sorted is set before the controller wants work, and does not change after that.
	sorted sorted
}

func (*runnable) NeedLeaderElection() bool { return false }

// Start runs the controller until ctx ends, and then stops its parts in order. The worker stops first,
// because it needs the controller to finish its runs. Then come the mapper, the controller, and the
// forwarder, which sends the last adds.
func (r *runnable) Start(ctx context.Context) error {
	controllerCtx, stopController := context.WithCancel(r.sources.Into(context.WithoutCancel(ctx)))
	defer stopController()
	forwarderCtx, stopForwarder := context.WithCancel(context.WithoutCancel(ctx))
	defer stopForwarder()

	mapperCtx, stopMapper := context.WithCancel(context.WithoutCancel(ctx))
	defer stopMapper()
	// The controller calls this under its lock, just before it starts its sources.
	*r.stock.newQueue = func(string, rateLimiter) workQueue {
		r.sorted = r.sortSources(controllerCtx)
		r.forwarder.setSources(r.sorted.forwarded)
		r.Logger.Info("The controller's keys come from reconq",
			"declared", r.sorted.declaredKinds, "forwarded", r.sorted.forwarded, "leftToManifest", r.sorted.manifestKinds)
		return r.queue
	}

	group, ctx := errgroup.WithContext(ctx)
	group.Go(func() error {
		defer stopMapper()
		return r.work(ctx)
	})
	group.Go(func() error {
		defer stopController()
		if r.mapper != nil {
			r.mapChanges(mapperCtx)
		}
		<-mapperCtx.Done()
		return nil
	})
	group.Go(func() error {
		defer stopForwarder()
		err := r.stock.Runnable.Start(controllerCtx)
		if controllerCtx.Err() != nil {
			return nil // Sources that still wait for their kind fail when they are stopped.
		}
		return err
	})
	group.Go(func() error {
		r.forwarder.run(forwarderCtx)
		return nil
	})
	return group.Wait()
}

func (r *runnable) work(ctx context.Context) error {
	select {
	case <-r.queue.wanted:
	case <-ctx.Done():
		return nil
	}
	// The two gates are nested, so that the worker stops taking keys when either closes.
	work := r.takeKeys
	if r.mapper != nil {
		work = whileAdmitted(r.mapper.Gate.Admit, work)
	}
	if r.Admit != nil {
		work = whileAdmitted(func(ctx context.Context) (context.Context, func(), error) {
			r.health.set(reasonNotAdmitted, "")
			return r.Admit(ctx)
		}, work)
	}
	return work(ctx)
}

// whileAdmitted returns a function that does the work each time that it is admitted.
func whileAdmitted(admit Admit, work func(context.Context) error) func(context.Context) error {
	return func(ctx context.Context) error {
		for ctx.Err() == nil {
			// admit fails only when ctx has ended, and so does the loop.
			if admitted, release, err := admit(ctx); err == nil {
				err = work(admitted)
				release()
				if err != nil {
					return err
				}
			}
		}
		return nil
	}
}

// takeKeys runs the worker, and retries when the brokers deny access. Returning that error would stop the
// manager, and its webhooks with it.
func (r *runnable) takeKeys(ctx context.Context) error {
	for {
		// A stock controller cancels its runs as soon as it is stopped.
		err := r.Client.Work(ctx, r.Queue, Handler(r.Remote, r.queue.hand), client.Concurrency(*r.stock.concurrency), client.ShutdownGrace(0),
			client.Application(r.Application), client.WatchedKinds(func() []string { return r.sorted.manifestKinds }), client.OnState(r.health.observe))
		if err == nil {
			return nil
		}
		if code := status.Code(err); code != codes.PermissionDenied && code != codes.Unauthenticated {
			return fmt.Errorf("reconq: controller %q: %w", r.stock.Name, err)
		}
		r.health.set(reasonDenied, err.Error())
		r.Logger.Error(err, "The brokers deny this controller its keys; trying again")
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(deniedPause):
		}
	}
}
