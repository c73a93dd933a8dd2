package serving

import (
	"context"
	"log/slog"
	"reflect"
	"sync/atomic"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/dispatch"
	"github.com/reconq/reconq/broker/internal/grouping"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/resync"
	"github.com/reconq/reconq/broker/internal/store"
)

// groupNamer is a queue's store, with the groups named in all the events that go through it.
// It passes them to the dispatcher where that saves a call.
type groupNamer struct {
	store.Queue
	dispatcher *dispatch.Dispatcher
	log        *slog.Logger
	// finder is nil unless the spec in force reads the groups from objects.
	finder atomic.Pointer[grouping.Finder]
	// basis is what the finder was started with. Only the queue's goroutine uses it.
	basis finderBasis
}

type finderBasis struct {
	standing clusterStanding
	path     string
	source   *manifest.Source
}

// adopt finds the groups by a new spec. The finder carries on unless its basis has changed.
func (n *groupNamer) adopt(spec manifest.Spec, a *admission) {
	var basis finderBasis
	if source := spec.GroupSource(); source != nil {
		basis = finderBasis{a.standing, spec.Groups.Path, source}
	}
	if reflect.DeepEqual(basis, n.basis) {
		return
	}
	var next *grouping.Finder
	if n.basis = basis; basis.source != nil {
		next = grouping.Start(grouping.Options{Path: basis.path, Source: *basis.source, IsFor: spec.For != nil, Caches: a.caches(), Store: n.Queue, Logger: n.log})
	}
	n.finder.Swap(next).Stop()
}

func (n *groupNamer) stop() {
	n.basis = finderBasis{}
	n.finder.Swap(nil).Stop()
}

func (n *groupNamer) Enqueue(ctx context.Context, events []queue.Event, versions []queue.ReadVersion) (err error) {
	n.finder.Load().Name(ctx, events, versions, func(named []queue.Event) { err = n.dispatcher.Enqueue(ctx, named, versions) })
	return err
}

func (n *groupNamer) Apply(ctx context.Context, b checkpoint.Batch) (answer checkpoint.Applied, err error) {
	n.finder.Load().Name(ctx, b.Events, b.Versions, func(named []queue.Event) {
		b.Events = named
		var carried bool
		if answer, carried = n.dispatcher.Carry(ctx, &b); !carried {
			answer, err = n.Queue.Apply(ctx, b)
		}
	})
	return answer, err
}

func (n *groupNamer) ContinueResync(ctx context.Context, c resync.Chunk) (at resync.Progress, v checkpoint.Verdict, err error) {
	n.finder.Load().Name(ctx, c.Events(), nil, func(named []queue.Event) {
		c.Groups = map[string]string{}
		for i := range named {
			if e := &named[i]; e.HasGroup {
				c.Groups[e.Key] = e.Group
			}
		}
		at, v, err = n.Queue.ContinueResync(ctx, c)
	})
	return at, v, err
}

// GroupsProblem says why this broker cannot find the groups of the queue's keys, or is empty.
func (q *Instance) GroupsProblem() string { return q.groups.finder.Load().Problem() }
