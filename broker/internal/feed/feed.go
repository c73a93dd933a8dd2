// Package feed supplies one queue with one cluster's events. It does the I/O that the
// other packages ask for, and a change passes through them once:
//
//	cache --> rule --> checkpoint --> store
//
// Package activation says which kinds can be read, and package resync what else is due.
// Package mapping takes the place of rule for the watches that workers declare.
// A [Driver] makes one round of that work, and a [Feed] is the goroutine that repeats it.
package feed

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/follow"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/mapping"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/rule"
	"github.com/reconq/reconq/broker/internal/telemetry"
)

// Options says what to feed, and from where.
type Options struct {
	Spec     manifest.Spec
	Revision int64
	// Unreadable, if set, is why the spec in force is not understood. The queue is
	// then pending.
	Unreadable error
	Store      follow.SourceStore
	// Sharing is used only if the spec shares objects.
	Sharing mapping.Sharing
	// Cluster is called only if the spec needs one.
	Cluster func() (*cache.Set, error)
	// Leftovers are from the feed that this one replaces, if any.
	Leftovers LeftoversByName
	// OnStatus is told each change of the queue's state.
	OnStatus  func(activation.Status)
	Logger    *slog.Logger
	Telemetry *telemetry.Instruments
}

// Feed keeps a queue supplied with the cluster's events, and says whether it is
// active or pending. It is safe for concurrent use.
type Feed struct {
	board board
	// revision is that of the spec in force, and refresh asks for a look at the store.
	revision atomic.Int64
	refresh  atomic.Bool
	// wake says that a source, a kind or one of the fields above has news.
	wake chan struct{}

	stop    context.CancelFunc
	running sync.WaitGroup
	// leftovers belong to the goroutine until it has ended.
	leftovers LeftoversByName
}

// Start runs a feed until Stop.
func Start(o Options) *Feed {
	ctx, stop := context.WithCancel(context.Background())
	f := &Feed{board: board{onStatus: o.OnStatus, log: o.Logger}, wake: make(chan struct{}, 1), stop: stop, leftovers: o.Leftovers}
	f.revision.Store(o.Revision)
	if o.Unreadable != nil {
		f.board.publish(activation.Status{Reason: "SpecUnreadable", Message: "upgrade this broker, which cannot read the spec in force: " + o.Unreadable.Error()}, nil)
		return f
	}
	live := &liveCluster{ctx: ctx, wake: f.wake, running: &f.running}
	d, err := newDriver(&o, live)
	if err != nil {
		f.board.publish(activation.Status{Reason: "SpecUnreadable", Message: err.Error()}, nil)
		return f
	}
	f.board.publish(d.Describe())
	f.running.Go(func() {
		if !o.Spec.NeedsCluster() || f.connect(ctx, live, o.Cluster) {
			f.run(ctx, d)
		}
		f.leftovers = d.Close()
	})
	return f
}

func newDriver(o *Options, c follow.SourceCluster) (*Driver, error) {
	rules, err := rule.Compile(o.Spec)
	if err != nil {
		return nil, err
	}
	config := Config{
		Surroundings: follow.Surroundings{Store: o.Store, Cluster: c, Clock: time.Now, BatchSize: queue.BatchSize, Logger: o.Logger},
		Rules:        rules, Requires: o.Spec.Requires, Leftovers: o.Leftovers, Telemetry: o.Telemetry,
	}
	if o.Spec.ShareObjects {
		config.Sharing = &o.Sharing
	}
	return NewDriver(config)
}

// connect waits for a way to the cluster, and reports whether it has one.
func (f *Feed) connect(ctx context.Context, live *liveCluster, caches func() (*cache.Set, error)) bool {
	for {
		var err error
		if live.caches, err = caches(); err == nil {
			return true
		}
		f.board.publish(activation.Status{Reason: "NoCluster", Message: "the queue needs a cluster: " + err.Error()}, nil)
		if !sleep(ctx, time.Second) {
			return false
		}
	}
}

// Stop ends the feed, and waits for it. It returns what the queue's next feed has to take on.
func (f *Feed) Stop() LeftoversByName {
	f.stop()
	f.running.Wait()
	return f.leftovers
}

// SetRevision tells the feed of a new spec with the same rules.
func (f *Feed) SetRevision(revision int64) {
	f.revision.Store(revision)
	f.Refresh()
}

// Refresh makes the feed look at the store now.
func (f *Feed) Refresh() {
	f.refresh.Store(true)
	poke(f.wake)
}

// Wake tells the feed that its workers have news.
func (f *Feed) Wake() { poke(f.wake) }

// DescribeDeclared returns the state of the watches that workers have declared, which must not be changed.
func (f *Feed) DescribeDeclared() mapping.DeclaredState { return f.board.readDeclared() }

// Describe returns the state of the queue and of its watches, which must not be changed.
func (f *Feed) Describe() (activation.Status, []activation.WatchDescription) { return f.board.read() }

func (f *Feed) run(ctx context.Context, d *Driver) {
	timer := time.NewTimer(0)
	defer timer.Stop()
	failing := false
	for ctx.Err() == nil {
		if f.refresh.Swap(false) {
			d.Refresh()
		}
		wait, err := d.Round(ctx, f.revision.Load())
		f.board.publish(d.Describe())
		f.board.publishDeclared(d.DescribeDeclared())
		if err != nil && !failing && ctx.Err() == nil && !errors.Is(err, queue.ErrSpecChanged) {
			f.board.log.Warn("cannot store the cluster's events; they will be caught up", "error", err)
		}
		if failing = err != nil; failing {
			sleep(ctx, retryInterval)
		} else if wait > 0 {
			timer.Reset(wait)
			select {
			case <-ctx.Done():
			case <-f.wake:
			case <-timer.C:
			}
		}
	}
}

func poke(c chan<- struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

// sleep reports whether it slept until the end.
func sleep(ctx context.Context, d time.Duration) bool {
	select {
	case <-ctx.Done():
		return false
	case <-time.After(d):
		return true
	}
}
