package reads

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"

	reconq "github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// RemoteOptions says how a stateless worker reads.
type RemoteOptions struct {
	Objects reconqv1.ObjectServiceClient
	// Revision is the worker's. Brokers remember index values under it.
	Revision string
	// CacheLocally has the kinds that stay in a real local cache, each in the Go form that is given.
	CacheLocally []client.Object
	// VolatileIndexes names the field indexes whose values brokers must not remember.
	VolatileIndexes []string
	// Live sends every read to the API server.
	Live   bool
	Logger logr.Logger
}

// Remote serves one manager's reads from the brokers, or from the API server when they cannot.
// It keeps a floor for each resource, and no answer is older than that, whatever the read's context.
type Remote struct {
	options RemoteOptions
	floors  floors
	brokers *brokers
	cache   atomic.Pointer[remoteCache]
	// liveRuns counts the runs in progress that must read from the API server.
	liveRuns atomic.Int64
	// logged has each resource and reason that a live read was logged for.
	logged sync.Map
	// handlers has each controller's *Handlers as a key.
	handlers sync.Map

	mu          sync.Mutex
	failures    uint64
	lastFailure error
}

// NewRemote returns a Remote. It does not contact a broker.
func NewRemote(o RemoteOptions) *Remote {
	return &Remote{options: o, brokers: newBrokers(o)}
}

// Guard wraps the manager's cache, as the function [Guard] does.
func (r *Remote) Guard(newCache cache.NewCacheFunc) cache.NewCacheFunc {
	return func(config *rest.Config, o cache.Options) (cache.Cache, error) {
		g, err := newGuarded(newCache, config, o, Live, &r.floors)
		if err != nil {
			return nil, err
		}
		c := &remoteCache{guarded: g, remote: r, local: map[kind]bool{}}
		for _, object := range r.options.CacheLocally {
			if object == nil {
				return nil, errors.New("a kind to cache locally is nil")
			}
			k, err := kindOf(object, o.Scheme)
			if err = cmp.Or(err, checkInformerOrder()); err != nil {
				return nil, fmt.Errorf("caching %T locally: %w", object, err)
			}
			c.local[k] = !r.options.Live
		}
		r.cache.Store(c)
		return c, nil
	}
}

// ReportWrites is like the function [ReportWrites]. In addition, every write raises the floors, whatever its context.
func (r *Remote) ReportWrites(config *rest.Config, o *client.Options) (*rest.Config, error) {
	return spyOnWrites(config, o, &r.floors)
}

// UseQueue adds a queue that reads may name. Until one is added, reads go to the API server.
func (r *Remote) UseQueue(name string) { r.brokers.useQueue(name) }

// ForRun is like the function [ForRun], and also raises the floors to the delivery's versions.
//
// It also covers reads and writes that the run makes with another context, such as context.TODO(). Those
// cannot be traced to a run. So while any run must read live, all such reads are live, and each run
// reports all such writes that are made while it is running.
func (r *Remote) ForRun(ctx context.Context, d reconq.Delivery) (_ context.Context, finish func()) {
	r.Raise(d.ReadVersions)
	if d.ReadLive {
		r.liveRuns.Add(1)
	}
	since := r.floors.strays.count()
	runCtx, finishRun := ForRun(ctx, d)
	return runCtx, func() {
		if d.ReadLive {
			r.liveRuns.Add(-1)
		}
		finishRun()
		for resource, unversioned := range r.floors.strays.since(since) {
			f := r.floors.of(resource)
			m := f.mark()
			if unversioned {
				if m = f.settled(ctx); !m.complete {
					m.written = ""
				}
			}
			reconq.ReportWrite(ctx, resource, m.written)
		}
	}
}

// WatchScope is what an informer would watch.
type WatchScope struct {
	Scope *reconqv1.ObjectScope
	// Decode gives what the informer would hand a handler.
	Decode func(*reconqv1.Object) (client.Object, error)
}

// Watches returns a watch of the object's kind for each namespace of the manager's cache.
// It waits for a kind that is not served, until ctx ends. It opens no informer.
func (r *Remote) Watches(ctx context.Context, object client.Object) ([]WatchScope, error) {
	c := r.cache.Load()
	if c == nil {
		return nil, errors.New("the manager has not made its cache")
	}
	k, err := kindOf(object, c.scheme)
	if err != nil {
		return nil, err
	}
	if _, err := logr.FromContext(ctx); err != nil {
		ctx = logr.NewContext(ctx, r.options.Logger)
	}
	if _, err := c.guarded.GetInformer((&Sources{Ignored: true}).Into(ctx), object, cache.BlockUntilSynced(false)); err != nil {
		return nil, err
	}
	covering, known := c.views.covering(k, "")
	if !known {
		return nil, fmt.Errorf("the manager's NewCache does not use cache.Options.NewInformer, so what it would watch of %s is not known", k.Kind)
	}
	slices.SortFunc(covering, func(a, b *localView) int { return cmp.Compare(a.scope.namespace, b.scope.namespace) })
	watches := make([]WatchScope, len(covering))
	for i, v := range covering {
		w := wire{kind: k, view: v, scheme: c.scheme}
		watches[i] = WatchScope{Scope: w.scope(), Decode: w.decode}
	}
	return watches, nil
}

// Raise raises the floors to the versions of a delivery or a batch.
func (r *Remote) Raise(versions map[string]string) {
	for resource, version := range versions {
		r.floors.of(resource).raise(version)
	}
}

// Versions returns the floors, or as many as an Enqueue may name.
func (r *Remote) Versions() map[string]string { return r.floors.versions() }

// Failures counts the reads outside a run that failed where a stock cache would not have.
// last quotes no object.
func (r *Remote) Failures() (count uint64, last error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failures, r.lastFailure
}

func (r *Remote) noteFailure(ctx context.Context, k kind, err error) {
	if runOf(ctx) != nil {
		return
	}
	// The error's own text may quote an object, if a decoder or a transform wrote it.
	why := string(apierrors.ReasonForError(err))
	switch {
	case why != "":
	case ctx.Err() != nil:
		why = ctx.Err().Error()
	default:
		why = "the API server was not reached, or an object could not be decoded or transformed"
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failures++
	r.lastFailure = fmt.Errorf("a read of %s failed: %s", k.GroupKind(), why)
}

// mustReadLive returns why no cache may answer a read, or nil.
func (r *Remote) mustReadLive(ctx context.Context, k kind, m mark) *miss {
	switch run := runOf(ctx); {
	case r.options.Live:
		return &miss{"Live", `the option Reads is "live"`}
	case run != nil && run.live, run == nil && r.liveRuns.Load() > 0:
		return &miss{"ReadLive", "an earlier run made a write whose version is not known"}
	case run == nil && r.unwatched(ctx, k.GroupKind()):
		return &miss{"Unwatched", "an event handler reads a kind that its controller does not watch"}
	case !m.complete:
		return &miss{"UnversionedWrite", "this process made a write whose version is not known"}
	}
	return nil
}

func (r *Remote) noteLiveRead(resource string, why *miss) {
	liveReads.WithLabelValues(resource).Inc()
	if _, logged := r.logged.LoadOrStore([2]string{resource, why.reason}, true); !logged {
		r.options.Logger.Info("Reading from the API server; further reads for this reason are only counted",
			"resource", resource, "reason", why.reason, "detail", why.detail)
	}
}
