package dispatch

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reconq/reconq/broker/internal/checkpoint"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store/memstore"
)

// start makes a call in the background, and returns its result.
func (f *fixture) start(ctx context.Context, keys ...string) <-chan error {
	var events []queue.Event
	for _, key := range keys {
		events = append(events, queue.Event{Key: key})
	}
	result := make(chan error, 1)
	go func() { result <- f.Enqueue(ctx, events, nil) }()
	synctest.Wait()
	return result
}

func (f *fixture) succeeds(results ...<-chan error) {
	f.t.Helper()
	for _, result := range results {
		if err := <-result; err != nil {
			f.t.Fatal(err)
		}
	}
}

func TestAnIdleWorkerGetsItsKeyFromOneCall(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(2)
		before := f.q.exchanges.Load()
		f.succeeds(f.start(f.t.Context(), "a"))
		if keys, calls := len(w.listen().GetDeliveries()), f.q.exchanges.Load()-before+f.q.enqueues.Load(); keys != 1 || calls != 1 {
			t.Errorf("%d calls to the store gave %d keys", calls, keys)
		}
	})
}

func TestConcurrentEnqueuesShareExchanges(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		release := f.q.hold()
		before := f.q.exchanges.Load()
		var results []<-chan error
		for i := range 1 + 2*queue.BatchSize {
			results = append(results, f.start(f.t.Context(), fmt.Sprint(i)))
		}
		release()
		f.succeeds(results...)
		if calls, ready := f.q.exchanges.Load()-before+f.q.enqueues.Load(), f.stats().Ready; calls != 3 || ready != len(results) {
			t.Errorf("%d calls added %d keys, want 3 and %d", calls, ready, len(results))
		}
	})
}

func TestAFullQueueRefusesOnlyTheCallThatDoesNotFit(t *testing.T) {
	policy := queue.DefaultPolicy()
	policy.MaxKeys = 2
	run(t, policy, func(f *fixture) {
		ctx, release := f.t.Context(), f.q.hold()
		first, large, small, known := f.start(ctx, "first"), f.start(ctx, "a", "b"), f.start(ctx, "c"), f.start(ctx, "first")
		release()
		f.succeeds(first, small, known)
		if err := <-large; !errors.Is(err, queue.ErrFull) {
			t.Errorf("the call that does not fit got %v", err)
		}
	})
}

func TestEventsAreStoredWhileExchangesFail(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		f.q.exchangesFail.Store(true)
		began := time.Now()
		f.succeeds(f.start(f.t.Context(), "a"), f.start(f.t.Context(), "b"))
		if ready := f.stats().Ready; ready != 2 || time.Since(began) > 0 {
			t.Errorf("%d keys are ready after %v", ready, time.Since(began))
		}
	})
}

func TestACallStoresNothingAfterItHasReturned(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		ctx, cancel := context.WithCancel(f.t.Context())
		synctest.Wait()
		release := f.q.hold()
		sent, waiting := f.start(ctx, "sent"), f.start(ctx, "waiting")
		cancel()
		if err := <-waiting; !errors.Is(err, context.Canceled) {
			t.Errorf("the call that waited got %v", err)
		}
		if synctest.Wait(); len(sent) > 0 {
			t.Error("the call returned while the store had its events")
		}
		release()
		f.succeeds(sent)
		if ready := f.stats().Ready; ready != 1 {
			t.Errorf("%d keys are ready, want 1", ready)
		}
	})
}

func TestAStoppedDispatcherTellsCallersWhy(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		store, cause := memstore.New(time.Now), errors.New("removed")
		f := &fixture{Dispatcher: New(Options{Store: store, Queue: store.Queue("q"), Logger: slog.New(slog.DiscardHandler)}, activeStatus), t: t}
		ctx, stop := context.WithCancelCause(t.Context())
		stop(cause)
		before := f.start(t.Context(), "a")
		<-f.news
		f.Run(ctx)
		for _, result := range []<-chan error{before, f.start(t.Context(), "b")} {
			if err := <-result; !errors.Is(err, cause) {
				t.Errorf("got %v", err)
			}
		}
	})
}

func TestChangesAreCarriedOnlyToAnIdleWorker(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		spec, err := f.q.Configure(f.t.Context(), queue.Spec{Policy: queue.DefaultPolicy()})
		if err != nil {
			t.Fatal(err)
		}
		carries := func(revision int64) bool {
			synctest.Wait()
			applied, carried := f.Carry(f.t.Context(), &checkpoint.Batch{Revision: revision, Events: []queue.Event{{Key: "a"}}})
			synctest.Wait()
			return carried && applied.Verdict == checkpoint.Accepted
		}
		if carries(spec.Revision) {
			t.Error("carried without a worker")
		}
		w := f.connect(1)
		if carries(spec.Revision + 1) {
			t.Error("carried for another spec")
		}
		if before := f.q.exchanges.Load(); !carries(spec.Revision) || len(w.listen().GetDeliveries()) != 1 || f.q.exchanges.Load() != before {
			t.Error("the idle worker did not get its key from the call that stored it")
		}
		if carries(spec.Revision) {
			t.Error("carried although the worker is busy")
		}
	})
}

func TestOnlyAnAcceptedCallRaisesReadVersions(t *testing.T) {
	policy := queue.DefaultPolicy()
	policy.MaxKeys = 1
	run(t, policy, func(f *fixture) {
		enqueue := func(key, version string) error {
			return f.Enqueue(f.t.Context(), []queue.Event{{Key: key}}, []queue.ReadVersion{{Resource: "pods", Version: version}})
		}
		if accepted, refused := enqueue("a", "1"), enqueue("b", "2"); accepted != nil || !errors.Is(refused, queue.ErrFull) {
			t.Fatalf("the calls got %v and %v", accepted, refused)
		}
		if got := f.connect(1).listen().GetReadVersions(); len(got) != 1 || got[0].GetResourceVersion() != "1" {
			t.Errorf("the read versions are %v, want pods at 1", got)
		}
	})
}
