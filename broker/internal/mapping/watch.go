package mapping

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/follow"
	"github.com/reconq/reconq/broker/internal/roster"
	"github.com/reconq/reconq/broker/internal/rule"
)

// claim says which broker's worker maps a watch's changes.
type claim uint8

const (
	unclaimed claim = iota
	claimedHere
	claimedByAnotherBroker
)

// declaredWatch is one declared watch on one broker.
type declaredWatch struct {
	*DeclaredDriver
	name        string
	declaration roster.Declaration
	filter      *rule.Filter

	// search is the discovery under way, and source is nil until one has found the kind.
	search activation.KindSearch
	source *follow.Follower
	// swept is the ID of the latest resync that the watch has completed.
	swept string

	role
	watchProgress
	suspicion

	// task is the one under way, or nil. turn says which kind of work goes first for the next.
	task        *task
	turn        int
	pausedUntil time.Time
	sweep       *sweep
	aside       asideList
	loose       looseKeys
}

// follow finds the kind and reads its changes, and reports whether there was anything new.
func (w *declaredWatch) follow() bool {
	if w.source != nil && w.source.Status().Reason != cache.ReasonNotServed {
		w.endSearch()
		return w.source.Follow()
	}
	if w.search == nil {
		w.search = w.Cluster.Discover(w.declaration.GVK())
	}
	// A kind that comes back may have another scope or plural.
	if resource, err := w.search.Answer(); err == nil && (w.source == nil || resource != w.source.Scope.Resource) {
		w.open(resource)
	}
	return w.source != nil && w.source.Follow()
}

func (w *declaredWatch) open(resource cluster.Resource) {
	w.close()
	d := w.declaration
	scope := cache.Scope{Resource: resource, Namespace: d.Namespace, LabelSelector: d.LabelSelector, FieldSelector: d.FieldSelector, Form: d.Form}
	if w.filter.NeedsBody() {
		scope.Form = cache.AsJSON
	}
	w.source = follow.New(&w.Surroundings, w.name, scope, w.Leftovers[w.name])
	w.source.Full = true
	delete(w.Leftovers, w.name)
	w.Refresh()
}

func (w *declaredWatch) endSearch() {
	if w.search != nil {
		w.search.Close()
		w.search = nil
	}
}

// close leaves what is not stored to the watch's next source.
func (w *declaredWatch) close() {
	w.endSearch()
	if w.source == nil {
		return
	}
	if t := w.task; t != nil {
		if t.call != nil {
			t.call.Dropped()
		}
		w.abandon()
	}
	for _, call := range w.loose.calls {
		call.Dropped()
	}
	for _, e := range w.aside.entries {
		w.source.Tracker.TakeBack(e.Change)
	}
	w.Leftovers[w.name] = w.source.Close()
	w.source, w.sweep, w.aside, w.loose = nil, nil, asideList{}, looseKeys{}
}

// step makes at most one call to the store or to a worker, and reports whether there may be more to do at once.
func (w *declaredWatch) step(ctx context.Context, revision int64) (moved bool, err error) {
	if w.source == nil {
		return false, nil
	}
	if forgot, err := w.source.ForgetIfRestored(ctx); forgot || err != nil {
		w.Refresh()
		return forgot, err
	}
	if moved, err := w.storeLoose(ctx, revision); moved || err != nil {
		return moved, err
	}
	if w.task == nil && !w.Clock().Before(w.pausedUntil) {
		w.task = w.nextTask()
	}
	if w.task == nil {
		return false, nil
	}
	return w.advance(ctx, revision)
}

// taskMakers take turns, so that no kind of work holds up another.
var taskMakers = []func(*declaredWatch) *task{(*declaredWatch).changesTask, (*declaredWatch).retryTask, (*declaredWatch).sweepTask}

func (w *declaredWatch) nextTask() *task {
	for range taskMakers {
		t := taskMakers[w.turn](w)
		if w.turn = (w.turn + 1) % len(taskMakers); t != nil {
			w.tasks++
			t.id = fmt.Sprintf("%s %d %d", w.Broker, w.Clock().UnixMicro(), w.tasks)
			return t
		}
	}
	return nil
}

// wakeAt returns when the watch has something to do although nothing has happened, or the zero time.
func (w *declaredWatch) wakeAt(now time.Time) time.Time {
	if t := w.task; t != nil && t.retryAt.After(now) {
		return t.retryAt
	}
	if w.pausedUntil.After(now) {
		return w.pausedUntil
	}
	return time.Time{}
}

// resyncing reports whether the watch has yet to complete the latest resync.
func (w *declaredWatch) resyncing() bool { return !w.abandoned && before(w.swept, w.latestResync) }

// causeName is the watch's name in the cause of a run.
func (w *declaredWatch) causeName() string {
	if w.filter != nil {
		return w.filter.Watch
	}
	return w.declaration.Kind
}

func (w *declaredWatch) status() WatchStatus {
	if w.source == nil {
		err := cluster.ErrUnanswered
		if w.search != nil {
			_, err = w.search.Answer()
		}
		return DiscoveryStatus(w.declaration, err)
	}
	s := w.source.Status()
	status := WatchStatus{State: activation.WatchPending, Reason: s.Reason, Message: s.LastError, Refused: s.State == cache.Refused}
	switch {
	case s.Reason == cache.ReasonForbidden:
		status.Message = fmt.Sprintf("the brokers may not watch %s; add this rule to their role: %s", w.source.Scope, w.source.Scope.Resource.WatchRule())
	case status.Refused, s.State == cache.Retrying && !w.source.Listed():
	case s.State == cache.Retrying:
		status.State = activation.WatchRetrying
	case !w.source.Listed():
		return Starting
	default:
		return WatchStatus{}
	}
	return status
}

// DiscoveryStatus is the status of a watch whose kind has not been found.
func DiscoveryStatus(d roster.Declaration, err error) WatchStatus {
	switch {
	case err == nil || errors.Is(err, cluster.ErrUnanswered):
		return Starting
	case errors.Is(err, cluster.ErrNotServed):
		message := fmt.Sprintf("the cluster does not serve %s in %s", d.Kind, d.APIVersion)
		return WatchStatus{State: activation.WatchPending, Reason: cache.ReasonNotServed, Message: message, Refused: true}
	}
	return WatchStatus{State: activation.WatchPending, Reason: cache.ReasonUnreachable, Message: err.Error()}
}

func (d *DeclaredDriver) newWatch(name string, declaration roster.Declaration) *declaredWatch {
	w := &declaredWatch{DeclaredDriver: d, name: name, declaration: declaration}
	w.lastCaughtUp = d.Clock()
	if i := slices.IndexFunc(d.filters, func(f *rule.Filter) bool { return f.GVK == declaration.GVK() }); i >= 0 {
		w.filter = d.filters[i]
	}
	return w
}
