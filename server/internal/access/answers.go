package access

import (
	"context"
	"time"

	"golang.org/x/sync/singleflight"
	"google.golang.org/grpc/status"
	"k8s.io/utils/lru"
)

const (
	tokenTTL, rightsTTL = 30 * time.Second, 10 * time.Second
	// refusalTTL is short, so that a right that has just been granted soon works.
	refusalTTL = time.Second
	// An answer stands in for up to outageTTL while no new one can be had, so that a
	// short outage of the API server stops no worker. It is asked again each outageRetry.
	outageTTL, outageRetry = 5 * time.Minute, 5 * time.Second
	askTimeout             = 3 * time.Second
	maxAnswers             = 20_000
)

// answers remembers what an authority has said, and asks it one question once at a time.
type answers[T any] struct {
	ttl    time.Duration
	known  *lru.Cache
	asking singleflight.Group
}

type answer[T any] struct {
	value        T
	given, stale time.Time
}

func newAnswers[T any](ttl time.Duration) *answers[T] {
	return &answers[T]{ttl: ttl, known: lru.New(maxAnswers)}
}

// get calls ask unless it has a fresh answer. ask also says whether its answer is a yes.
func (a *answers[T]) get(ctx context.Context, question string, ask func(context.Context) (value T, yes bool, err error)) (T, error) {
	stored, _ := a.known.Get(question)
	old, _ := stored.(answer[T])
	if time.Now().Before(old.stale) {
		return old.value, nil
	}
	// The question outlives a caller that gives up, whose next call then finds the answer.
	result := a.asking.DoChan(question, func() (any, error) {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), askTimeout)
		defer cancel()
		value, yes, err := ask(ctx)
		now := time.Now()
		got := answer[T]{value, now, now.Add(refusalTTL)}
		switch {
		case err != nil && now.Sub(old.given) > outageTTL:
			return got, err
		case err != nil:
			got = answer[T]{old.value, old.given, now.Add(outageRetry)}
		case yes:
			got.stale = now.Add(a.ttl)
		}
		a.known.Add(question, got)
		return got, nil
	})
	select {
	case r := <-result:
		return r.Val.(answer[T]).value, r.Err
	case <-ctx.Done():
		return *new(T), status.FromContextError(ctx.Err()).Err()
	}
}
