package access

import (
	"context"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc/status"
	"k8s.io/utils/lru"
)

const (
	tokenTTL, rightsTTL = 30 * time.Second, 10 * time.Second
	// refusalTTL is short, so that a right that has just been granted soon works.
	refusalTTL = time.Second
	// While the authority cannot be reached, a yes stays valid for up to outageTTL, so that an outage of
	// the API server stops no worker. The question is retried every outageRetry.
	outageTTL, outageRetry = time.Hour, 5 * time.Second
	// A caller that has had a yes waits only briefWait for the next answer.
	askTimeout, briefWait = 3 * time.Second, 200 * time.Millisecond
	maxAnswers            = 20_000
)

// answers caches an authority's answers. Concurrent callers with the same question share one request.
type answers[T any] struct {
	ttl time.Duration
	// recent is how long after it expires a yes is still used if the new answer is slow. After that, it is
	// used only if the request for a new answer fails.
	recent time.Duration
	// Refusals have their own cache, so that a flood of them cannot evict a grant.
	grants, refusals *lru.Cache
	asking           singleflight.Group
}

type cachedAnswer[T any] struct {
	value        T
	given, stale time.Time
	// overdue is set once a caller has waited briefWait for the next answer. Later callers then do not wait.
	overdue *atomic.Bool
}

// authority answers a question, and reports whether the answer is a yes. granted is true if its previous
// answer was a yes.
type authority[T any] func(ctx context.Context, granted bool) (value T, yes bool, err error)

func newAnswers[T any](ttl time.Duration) *answers[T] {
	return &answers[T]{ttl: ttl, recent: outageTTL, grants: lru.New(maxAnswers), refusals: lru.New(maxAnswers)}
}

// get calls ask unless it has a fresh answer.
func (a *answers[T]) get(ctx context.Context, question string, ask authority[T]) (T, error) {
	stored, granted := a.grants.Get(question)
	if !granted {
		stored, _ = a.refusals.Get(question)
	}
	old, _ := stored.(cachedAnswer[T])
	if time.Now().Before(old.stale) {
		return old.value, nil
	}
	granted = granted && time.Since(old.given) <= outageTTL

	// The question outlives a caller that gives up, whose next call then finds the answer.
	result := a.asking.DoChan(question, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
		defer cancel()
		value, yes, err := ask(ctx, granted)
		now := time.Now()
		got := cachedAnswer[T]{value, now, now.Add(a.ttl), new(atomic.Bool)}
		switch {
		case err != nil && !granted:
			return got, err
		case err != nil:
			got.value, got.given, got.stale = old.value, old.given, now.Add(outageRetry)
		case !yes:
			got.stale = now.Add(refusalTTL)
			a.refusals.Add(question, got)
			a.grants.Remove(question)
			return got, nil
		}
		a.grants.Add(question, got)
		return got, nil
	})
	var impatient <-chan time.Time
	if granted && time.Since(old.stale) <= a.recent {
		if old.overdue.Load() {
			return old.value, nil
		}
		impatient = time.After(briefWait)
	}
	select {
	case r := <-result:
		return r.Val.(cachedAnswer[T]).value, r.Err
	case <-impatient:
		old.overdue.Store(true)
		return old.value, nil
	case <-ctx.Done():
		return *new(T), status.FromContextError(ctx.Err()).Err()
	}
}
