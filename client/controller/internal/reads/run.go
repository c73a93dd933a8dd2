package reads

import (
	"context"
	"sync"
	"time"

	reconq "github.com/reconq/reconq/client"
)

// patience is how long one run waits for caches, in all.
const patience = time.Second

type runKey struct{}

// runNeeds is what one run needs of the caches.
type runNeeds struct {
	versions map[string]string
	live     bool

	deletions deletions
	// used maps a resource to a *localView of it that the run has read. It is separate from verdicts so
	// that a write never waits for a read.
	used sync.Map

	mu     sync.Mutex
	waited time.Duration
	// verdicts records, for each view that the run has used, whether it had caught up. Once a run has read
	// live it keeps doing so, because the cache could show it an older state than it has already seen.
	verdicts map[*localView]bool
}

// runOf returns nil outside a run.
func runOf(ctx context.Context) *runNeeds {
	r, _ := ctx.Value(runKey{}).(*runNeeds)
	return r
}

// ForRun returns a context whose reads respect the delivery's ReadVersions and ReadLive. finish reports
// the run's deletes, and must be called before the run's outcome is sent.
func ForRun(ctx context.Context, d reconq.Delivery) (_ context.Context, finish func()) {
	r := &runNeeds{versions: d.ReadVersions, live: d.ReadLive, verdicts: map[*localView]bool{}}
	return context.WithValue(ctx, runKey{}, r), func() { r.deletions.report(ctx) }
}

// positionOf returns a recent version of a resource, or "" if the run has not read it.
func (r *runNeeds) positionOf(resource string) string {
	if v, ok := r.used.Load(resource); ok {
		return v.(*localView).position()
	}
	return ""
}

// caughtUp waits for the views, and reports whether the run may read them.
func (r *runNeeds) caughtUp(ctx context.Context, views []*localView) bool {
	if len(views) > 0 {
		r.used.LoadOrStore(views[0].resource, views[0])
	}
	if r.live {
		return false
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range views {
		ok, decided := r.verdicts[v]
		if !decided {
			start := time.Now()
			ok = v.await(ctx, r.versions[v.resource], patience-r.waited)
			r.verdicts[v], r.waited = ok, r.waited+time.Since(start)
		}
		if !ok {
			return false
		}
	}
	return true
}

// distrust makes the rest of the run read live in place of some views.
func (r *runNeeds) distrust(views []*localView) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, v := range views {
		r.verdicts[v] = false
	}
}
