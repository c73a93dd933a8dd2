// Package grouping finds the groups of a queue's keys, where the spec reads them from the keys' objects.
//
// A [Finder] watches those objects, and sets the group of each event, from any source, before the event is
// stored. When an object's group changes, the Finder also moves the key, because that change may not
// produce an event. A key whose object is unknown keeps its current group.
package grouping

import (
	"context"
	"log/slog"
	"slices"
	"sync"
	"time"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
)

const (
	// firstListPatience is how long after a finder starts that events wait for its first list.
	firstListPatience = 10 * time.Second
	// lagPatience is how long events wait for a finder to see the change that caused them. After a wait
	// times out, events do not wait at all for lagPause, so a stalled watch barely slows the queue.
	lagPatience, lagPause = time.Second, 10 * time.Second
)

// Options says where the groups come from, and where they go.
type Options struct {
	Path   string
	Source manifest.Source
	// IsFor is true if Source is the queue's spec.for.
	IsFor  bool
	Caches func() (*cache.Set, error)
	Store  GroupStore
	Logger *slog.Logger
}

// GroupStore is what a finder needs of a queue's store.
type GroupStore interface {
	Regroup(ctx context.Context, members []queue.Membership) error
	Positions(ctx context.Context, inUse []string) (store.Positions, error)
}

// Finder knows the groups of a queue's objects. It is safe for concurrent use. A nil Finder sets no groups.
type Finder struct {
	started time.Time
	stop    context.CancelFunc
	running sync.WaitGroup

	// storing is read-locked from when events get their groups until they are stored. A move briefly
	// write-locks it first, to wait for those events. Otherwise an event that was given group "a" could be
	// stored after its key has moved to "b", and move it back.
	storing sync.RWMutex

	mu    sync.Mutex
	names names
	// resource is empty until the kind is found. reached has the version of each namespace that has been
	// listed, or under "" that of all.
	resource string
	reached  map[string]string
	listed   bool
	problem  string
	// progress is closed and replaced whenever the fields above change.
	progress  chan struct{}
	waitAgain time.Time
}

// Start runs a finder until Stop. The options are those of a valid manifest.
func Start(o Options) *Finder {
	ctx, stop := context.WithCancel(context.Background())
	f := &Finder{started: time.Now(), stop: stop, names: newNames(), reached: map[string]string{}, progress: make(chan struct{})}
	path, _ := expr.ParsePath(o.Path) // The manifest's check has parsed it.
	w := &watcher{Options: o, finder: f, path: path, wake: make(chan struct{}, 1), moves: map[string]string{}, badValues: map[string]error{}}
	f.running.Go(func() { w.run(ctx) })
	return f
}

// Stop ends the finder, and waits for it.
func (f *Finder) Stop() {
	if f != nil {
		f.stop()
		f.running.Wait()
	}
}

// Problem says why groups cannot be found, or is empty.
func (f *Finder) Problem() string {
	if f == nil {
		return ""
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.problem
}

// Name sets the group of each event that has none, and calls save with the result. versions are the read
// versions that came with the events.
func (f *Finder) Name(ctx context.Context, events []queue.Event, versions []queue.ReadVersion, save func([]queue.Event)) {
	if f == nil || len(events) == 0 {
		save(events)
		return
	}
	f.catchUp(ctx, events, versions)
	f.storing.RLock()
	defer f.storing.RUnlock()
	events = slices.Clone(events)
	f.mu.Lock()
	for i := range events {
		if e := &events[i]; !e.HasGroup {
			e.Group, e.HasGroup = f.names.get(e.Key)
		}
	}
	f.mu.Unlock()
	save(events)
}

// catchUp waits, for a limited time, until the finder has seen the changes that the events' sender saw.
func (f *Finder) catchUp(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) {
	for began := time.Now(); ctx.Err() == nil; {
		f.mu.Lock()
		deadline, progress := f.started.Add(firstListPatience), f.progress
		behind := !f.listed && f.problem == ""
		if f.listed {
			deadline, behind = began.Add(lagPatience), began.After(f.waitAgain) && f.lags(events, versions)
		}
		late := behind && !time.Now().Before(deadline)
		if late && f.listed {
			f.waitAgain = time.Now().Add(lagPause)
		}
		f.mu.Unlock()
		if !behind || late {
			return
		}
		select {
		case <-progress:
		case <-time.After(time.Until(deadline)):
		case <-ctx.Done():
		}
	}
}

// lags reports whether an event may be for an object that is new to the finder, or has just changed.
func (f *Finder) lags(events []queue.Event, versions []queue.ReadVersion) bool {
	i := slices.IndexFunc(versions, func(v queue.ReadVersion) bool { return v.Resource == f.resource })
	return i >= 0 && slices.ContainsFunc(events, func(e queue.Event) bool {
		if _, known := f.names.get(e.Key); e.HasGroup || known && e.Cause.Object != e.Key {
			return false
		}
		reached, watched := f.reached[""]
		if !watched {
			reached = f.reached[queue.Namespace(e.Key)]
		}
		return reached != "" && queue.CompareVersions(reached, versions[i].Version) < 0
	})
}

// update changes what the finder knows, and wakes those who wait for it.
func (f *Finder) update(change func()) {
	f.mu.Lock()
	defer f.mu.Unlock()
	change()
	close(f.progress)
	f.progress = make(chan struct{})
}
