package dispatch

import (
	"context"
	"errors"
	"fmt"
	"testing"
	"testing/synctest"

	"github.com/reconq/reconq/broker/internal/queue"
)

// enqueueTogether makes one call, holds it up while the others arrive, and returns
// the results of those.
func enqueueTogether(f *fixture, calls ...[]queue.Event) []error {
	in := NewIntake(f.q, nil)
	go in.Run(f.t.Context())
	release := f.q.hold()
	calls = append([][]queue.Event{{{Key: "first"}}}, calls...)
	results := make([]error, len(calls))
	for i, events := range calls {
		go func() { results[i] = in.Enqueue(f.t.Context(), events, nil) }()
		synctest.Wait()
	}
	release()
	return results[1:]
}

func TestConcurrentEnqueuesShareACall(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		var calls [][]queue.Event
		for i := range 100 {
			calls = append(calls, []queue.Event{{Key: fmt.Sprint(i)}})
		}
		if err := errors.Join(enqueueTogether(f, calls...)...); err != nil {
			t.Fatal(err)
		}
		if calls, ready := f.q.enqueues.Load(), f.stats().Ready; calls != 2 || ready != 101 {
			t.Errorf("%d calls added %d keys, want 2 and 101", calls, ready)
		}
	})
}

func TestAFullQueueRefusesOnlyTheCallThatDoesNotFit(t *testing.T) {
	policy := queue.DefaultPolicy()
	policy.MaxKeys = 2
	run(t, policy, func(f *fixture) {
		results := enqueueTogether(f, []queue.Event{{Key: "a"}, {Key: "b"}}, []queue.Event{{Key: "c"}}, []queue.Event{{Key: "first"}})
		if !errors.Is(results[0], queue.ErrFull) || results[1] != nil || results[2] != nil {
			t.Errorf("results = %v, want only the first refused", results)
		}
	})
}

func TestAStoppedIntakeSaysWhy(t *testing.T) {
	in, cause := NewIntake(nil, nil), errors.New("removed")
	ctx, stop := context.WithCancelCause(t.Context())
	stop(cause)
	in.Run(ctx)
	if err := in.Enqueue(t.Context(), []queue.Event{{Key: "a"}}, nil); !errors.Is(err, cause) {
		t.Errorf("got %v", err)
	}
}
