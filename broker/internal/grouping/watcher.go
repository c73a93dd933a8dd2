package grouping

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/expr"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/rule"
)

const (
	// retryInterval follows a failure to reach the cluster or the store.
	retryInterval = 500 * time.Millisecond
	// moveTimeout keeps an unreachable store from holding up the watch.
	moveTimeout = time.Second
)

// watcher is a finder's goroutine.
type watcher struct {
	Options
	finder *Finder
	path   expr.Path
	wake   chan struct{}

	// moves are the new groups that the store has yet to hear of, by key.
	moves map[string]string
	// badValues has the objects with something other than a name at the path, by key. One is reported.
	badValues map[string]error
	reported  string
}

// watch is the objects of one namespace, or of all.
type watch struct {
	*cache.Subscription
	scope cache.Scope
}

func (w *watcher) run(ctx context.Context) {
	for ctx.Err() == nil {
		watches, err := w.open(ctx)
		if err == nil {
			w.follow(ctx, watches)
		} else if ctx.Err() == nil {
			w.setProblem(err.Error())
		}
		select {
		case <-ctx.Done():
		case <-time.After(retryInterval):
		}
	}
}

// open waits until the kind is served, and then subscribes to its objects.
func (w *watcher) open(ctx context.Context) (watches []watch, err error) {
	caches, err := w.Caches()
	if err != nil {
		return nil, fmt.Errorf("groups.path needs a cluster: %w", err)
	}
	search := caches.Cluster().Discover(w.Source.GroupVersionKind(), w.wake)
	defer search.Close()
	scope := cache.Scope{FieldSelector: w.Source.FieldSelector}
	for scope.Resource, err = search.Answer(); err != nil; scope.Resource, err = search.Answer() {
		if !errors.Is(err, cluster.ErrUnanswered) {
			w.setProblem(fmt.Sprintf("the kind %s, which the groups are read from, was not found: %v", w.Source.Kind, err))
		}
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-w.wake:
		}
	}
	if w.Source.LabelSelector != nil {
		selector, err := metav1.LabelSelectorAsSelector(w.Source.LabelSelector)
		if err != nil {
			return nil, fmt.Errorf("the selector of the objects that the groups are read from: %w", err)
		}
		scope.LabelSelector = selector.String()
	}
	namespaces := w.Source.Namespaces
	if len(namespaces) == 0 || !scope.Resource.Namespaced {
		namespaces = []string{""}
	}
	from, err := w.checkpoints(ctx, scope, namespaces)
	if err != nil {
		return nil, fmt.Errorf("read the queue's checkpoints: %w", err)
	}
	for _, scope.Namespace = range namespaces {
		options := cache.SubscribeOptions{Full: !w.path.MetadataOnly(), From: from[scope.Namespace], Wake: w.wake}
		watches = append(watches, watch{caches.Subscribe(scope, options), scope})
	}
	w.finder.update(func() { w.finder.resource, w.finder.reached = scope.Resource.GroupResource(), map[string]string{} })
	return watches, nil
}

// checkpoints returns the version, by namespace, from which the queue replays the objects' changes. A finder
// that started from the newest state would not know the objects that were deleted while no broker ran.
func (w *watcher) checkpoints(ctx context.Context, scope cache.Scope, namespaces []string) (map[string]string, error) {
	if !w.IsFor {
		return nil, nil
	}
	input := &rule.Input{GVK: w.Source.GroupVersionKind(), LabelSelector: scope.LabelSelector, FieldSelector: scope.FieldSelector}
	var sources []string
	for _, namespace := range namespaces {
		sources = append(sources, checkpoint.Name(input, namespace))
	}
	at, err := w.Store.Positions(ctx, sources)
	versions := map[string]string{}
	for i, namespace := range namespaces {
		versions[namespace] = at.Checkpoints[sources[i]].Version
	}
	return versions, err
}

// follow returns when ctx ends, or the kind is no longer served.
func (w *watcher) follow(ctx context.Context, watches []watch) {
	for _, one := range watches {
		defer one.Close()
	}
	for ctx.Err() == nil {
		busy, problem := false, ""
		for _, one := range watches {
			if u, ok := one.Next(queue.BatchSize); ok {
				w.take(one.scope.Namespace, &u, len(watches))
				busy = true
			}
			switch s := one.Status(); {
			case s.Reason == cache.ReasonNotServed && !busy:
				return
			case s.Reason == cache.ReasonForbidden:
				problem = fmt.Sprintf("the brokers may not watch %s, which the groups are read from; add this rule to their role: %s", one.scope, one.scope.Resource.WatchRule())
			case s.Reason != "":
				problem = fmt.Sprintf("the watch of %s, which the groups are read from, fails: %s", one.scope, s.LastError)
			}
		}
		w.setProblem(cmp.Or(problem, w.badValue()))
		var retry <-chan time.Time
		if err := w.move(ctx); err != nil {
			// Do not log this: the queue's own calls already report an unreachable store.
			retry = time.After(retryInterval)
		} else if len(w.moves) > 0 {
			continue
		}
		if !busy {
			select {
			case <-ctx.Done():
			case <-w.wake:
			case <-retry:
			}
		}
	}
}

// take applies an update from the watch of one namespace. watches is the total number of watches.
func (w *watcher) take(namespace string, u *cache.Update, watches int) {
	type entry struct {
		key, group string
		gone       bool
	}
	var entries []entry
	add := func(old, latest *cache.Object) {
		o := cmp.Or(latest, old)
		group, err := groupOf(w.path, o)
		entries = append(entries, entry{o.Key(), group, latest == nil})
		if delete(w.badValues, o.Key()); err != nil && latest != nil {
			w.badValues[o.Key()] = err
		}
	}
	for _, c := range u.Changes {
		add(c.Old, c.New)
	}
	for _, o := range u.Objects {
		add(nil, o)
	}

	f := w.finder
	f.update(func() {
		for _, e := range entries {
			if e.gone {
				f.names.remove(e.key, e.group)
			} else if f.names.set(e.key, e.group) {
				w.moves[e.key] = e.group
			}
		}
		f.reached[namespace] = u.Version
		f.listed = f.listed || len(f.reached) == watches
	})
}

// badValue describes one of the badValues. It keeps to the same object until that is fixed.
func (w *watcher) badValue() string {
	if err := w.badValues[w.reported]; err != nil {
		return err.Error()
	}
	for key, err := range w.badValues {
		w.reported = key
		return err.Error()
	}
	return ""
}

// move tells the store of some of the moves.
func (w *watcher) move(ctx context.Context) error {
	var members []queue.Membership
	for key, group := range w.moves {
		if members = append(members, queue.Membership{Key: key, Group: group}); len(members) == queue.BatchSize {
			break
		}
	}
	if len(members) == 0 {
		return nil
	}
	w.finder.storing.Lock()
	w.finder.storing.Unlock() //nolint:staticcheck // The point is to have waited for the lock.
	ctx, cancel := context.WithTimeout(ctx, moveTimeout)
	defer cancel()
	if err := w.Store.Regroup(ctx, members); err != nil {
		return err
	}
	for _, m := range members {
		delete(w.moves, m.Key)
	}
	return nil
}

func (w *watcher) setProblem(problem string) {
	was := w.finder.Problem()
	if problem == was {
		return
	}
	if was == "" {
		w.Logger.Warn(`cannot find the groups of some keys; they run in the group that they had, or in ""`, "reason", problem)
	}
	w.finder.update(func() { w.finder.problem = problem })
}
