package objects

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// wholeWait is how long a read waits for a version if its scope sees every change of the resource.
	// narrowWait is for a narrower scope, which may never get the change that has that version.
	wholeWait  = time.Second
	narrowWait = 25 * time.Millisecond
	// catchUpPause is the least time between two attempts of one view to catch up.
	catchUpPause = time.Second
	// changesAtOnce is how many changes are taken from the cache in one step.
	changesAtOnce = 256
)

// view follows one scope for all who read it.
type view struct {
	scope        cache.Scope
	subscription *cache.Subscription
	// wanted receives a version that the view should catch up with.
	wanted chan string
	stop   context.CancelFunc
	// holds is guarded by the service's lock.
	holds int

	mu      sync.Mutex
	listed  bool
	objects sorted
	indexes map[indexName]*rememberedIndex
	// version is the version of the objects' state, and is empty if the scope's versions have no order.
	// changed is the version of the last change, and removed that of the last removal from the scope.
	// Answers report those two, because another broker reaches them through an event, but may reach
	// version only through a bookmark.
	version, changed, removed string
	// missed is the lowest version that a read timed out waiting for. It is cleared once that is reached.
	missed string
	// news is closed and replaced whenever the cache has an update.
	news chan struct{}
}

// startView follows a scope until the view's stop is called.
func startView(caches *cache.Set, scope cache.Scope, running *sync.WaitGroup) *view {
	ctx, stop := context.WithCancel(context.Background())
	wake := make(chan struct{}, 1)
	v := &view{
		scope: scope, subscription: caches.Subscribe(scope, cache.SubscribeOptions{Wake: wake}), stop: stop,
		wanted: make(chan string, 1), indexes: map[indexName]*rememberedIndex{}, news: make(chan struct{}),
	}
	running.Go(func() { v.follow(ctx, wake) })
	running.Go(func() { v.catchUp(ctx) })
	return v
}

func (v *view) follow(ctx context.Context, wake <-chan struct{}) {
	defer v.subscription.Close()
	for {
		select {
		case <-ctx.Done():
			return
		case <-wake:
		}
		v.mu.Lock()
		v.advance()
		close(v.news)
		v.news = make(chan struct{})
		v.mu.Unlock()
	}
}

func (v *view) catchUp(ctx context.Context) {
	for {
		select {
		case <-ctx.Done():
			return
		case version := <-v.wanted:
			v.subscription.CatchUp(ctx, version)
		}
		select {
		case <-ctx.Done():
		case <-time.After(catchUpPause):
		}
	}
}

// advance takes in all that the cache has. The caller holds the lock.
func (v *view) advance() {
	for {
		u, ok := v.subscription.Next(changesAtOnce)
		if !ok {
			return
		}
		if v.version = u.Version; u.Listed || reached(v.version, v.missed) {
			v.missed = ""
		}
		if u.Listed {
			v.listed, v.objects, v.changed, v.removed = true, u.Objects, u.Version, u.Version
			for _, x := range v.indexes {
				x.reset(v.objects)
			}
			continue
		}
		for _, c := range u.Changes {
			o := cmp.Or(c.New, c.Old)
			for _, x := range v.indexes {
				x.apply(v.objects.get(o.Namespace, o.Name), c)
			}
			v.objects, v.changed = v.objects.after(c), cmp.Or(c.Version, u.Version)
			if c.New == nil {
				v.removed = v.changed
			}
		}
	}
}

// reached reports whether a version is known to be at or after a floor, which may be empty.
func reached(version, floor string) bool {
	order, ok := cache.CompareVersions(version, floor)
	return floor == "" || ok && order >= 0
}

// obstacle brings the view up to date, and returns why it cannot answer reads, or nil. The caller holds the lock.
func (v *view) obstacle() *pb.ReadOutcome {
	// Read the status first. If it says that the cache is no longer outdated, advance then gets the new list.
	status := v.subscription.Status()
	v.advance()
	switch {
	case status.State == cache.Refused, status.State == cache.Retrying:
		return failed(v.scope, status)
	case status.State == cache.Syncing, !v.listed:
		return unanswered(reasonStarting, "the first list of %s is under way", v.scope)
	case v.version == "":
		return unanswered(reasonUnordered, "the versions of %s have no order", v.scope)
	case status.Outdated:
		return unanswered(reasonRestored, "the cluster has gone back in time, and %s must be listed again", v.scope)
	}
	return nil
}

// read waits until the view is at or after floor, and calls look under the lock. If it cannot, it returns why.
func (v *view) read(ctx context.Context, floor string, look func()) (*pb.ReadOutcome, error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	var timeout <-chan time.Time
	for timedOut := false; ; {
		if obstacle := v.obstacle(); obstacle != nil {
			return obstacle, nil
		}
		if reached(v.version, floor) {
			look()
			return nil, nil
		}
		// Skip the wait only for a floor at or above the missed version. That version may never come, for
		// example after an etcd restore, and a read of a lower version should still wait.
		knownBehind := v.missed != "" && reached(floor, v.missed)
		if knownBehind || timedOut {
			if !knownBehind {
				v.missed = floor
			}
			select {
			case v.wanted <- floor:
			default:
			}
			return unanswered(reasonBehind, "%s is at version %s, and the read needs %s", v.scope, v.version, floor), nil
		}
		if timeout == nil {
			timeout = time.After(v.patience())
		}
		news := v.news
		v.mu.Unlock()
		select {
		case <-news:
		case <-timeout:
			timedOut = true
		case <-ctx.Done():
		}
		v.mu.Lock()
		if ctx.Err() != nil {
			return nil, ctx.Err()
		}
	}
}

func (v *view) patience() time.Duration {
	if v.scope.Namespace != "" || v.scope.LabelSelector != "" || v.scope.FieldSelector != "" {
		return narrowWait
	}
	return wholeWait
}

// useIndex returns an index, and whether it is new. The caller holds the lock.
func (v *view) useIndex(name indexName) (x *rememberedIndex, isNew bool) {
	if x = v.indexes[name]; x == nil {
		x, isNew = &rememberedIndex{}, true
		x.reset(v.objects)
		v.indexes[name] = x
	}
	x.lastUsed = time.Now()
	return x, isNew
}
