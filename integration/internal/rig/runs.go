package rig

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	markerStem = "rig-marker"
	shownRuns  = 30
)

func isMarker(d client.Delivery) bool { return strings.HasPrefix(d.Name(), markerStem) }

// Runs returns the runs of all of the queue's workers so far, markers aside.
func (q *Queue) Runs() history.Runs {
	q.t.Helper()
	return q.runsAndMarkers().Where(func(r history.Run) bool { return !isMarker(r.Delivery) })
}

func (q *Queue) runsAndMarkers() history.Runs {
	q.t.Helper()
	q.mu.Lock()
	reports, processes := slices.Clone(q.reports), slices.Clone(q.processes)
	q.mu.Unlock()
	for _, p := range processes {
		reports = append(reports, p.reports()...)
	}
	return history.Merge(reports)
}

func (q *Queue) report(run history.Run) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.reports = append(q.reports, run)
}

// WaitStart waits until a key's nth run, counted from 1, has started.
func (q *Queue) WaitStart(key string, n int) history.Run {
	q.t.Helper()
	return q.waitRun(key, n, "started", func(history.Run) bool { return true })
}

// WaitEnd waits until a key's nth run, counted from 1, has ended. Its outcome may
// still be on its way.
func (q *Queue) WaitEnd(key string, n int) history.Run {
	q.t.Helper()
	return q.waitRun(key, n, "ended", history.Run.Ended)
}

func (q *Queue) waitRun(key string, n int, want string, ok func(history.Run) bool) (run history.Run) {
	q.t.Helper()
	Eventually(q.t, func(context.Context) error {
		runs := q.runsAndMarkers().Of(key)
		if len(runs) < n || !ok(runs[n-1]) {
			return fmt.Errorf("run %d of %q has not %s; %d have started", n, key, want, len(runs))
		}
		run = runs[n-1]
		return nil
	})
	return run
}

// Mark returns once every earlier change to the objects has reached the queue. It
// creates a marker object and waits for its run, since a watch keeps its order. So
// the objects must be the `for` kind, a Create must match a trigger, and a worker
// must have a free handler. Markers never reach the handler given to Work.
func (q *Queue) Mark(objects *Objects) {
	q.t.Helper()
	key := objects.Create(unique(markerStem))
	q.WaitEnd(key, 1)
	q.WaitState(key, pb.KeyState_KEY_STATE_ABSENT)
}

// Quiesce is Mark and WaitIdle. Whatever the earlier changes were to run at once
// is then in Runs, which proves that nothing else ran.
func (q *Queue) Quiesce(objects *Objects) *pb.Queue {
	q.t.Helper()
	q.Mark(objects)
	return q.WaitIdle()
}

func (q *Queue) checkRuns() {
	runs := q.runsAndMarkers()
	if err := runs.CheckTokens(); err != nil {
		q.t.Error(err)
	}
	if err := runs.CheckOverlap(); err != nil && !q.AllowOverlap {
		q.t.Error(err)
	}
	if q.t.Failed() {
		var last strings.Builder
		for _, run := range runs[max(0, len(runs)-shownRuns):] {
			fmt.Fprintln(&last, run)
		}
		q.t.Logf("the %d runs of queue %q end:\n%s", len(runs), q.Name, &last)
	}
}
