package serving

import (
	"context"
	"log/slog"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
)

// countingStore counts the calls that a broker repeats by itself.
type countingStore struct {
	store.Store
	calls *atomic.Int64
}

func (s countingStore) Queue(name string) store.Queue {
	return countingQueue{s.Store.Queue(name), s.calls}
}

type countingQueue struct {
	store.Queue
	calls *atomic.Int64
}

func (q countingQueue) Report(ctx context.Context, broker string, workers []byte) (int64, error) {
	q.calls.Add(1)
	return q.Queue.Report(ctx, broker, workers)
}

func (q countingQueue) Reports(ctx context.Context) (map[string][]byte, error) {
	q.calls.Add(1)
	return q.Queue.Reports(ctx)
}

func (q countingQueue) Positions(ctx context.Context, sources []string) (store.Positions, error) {
	q.calls.Add(1)
	return q.Queue.Positions(ctx, sources)
}

func (q countingQueue) Exchange(ctx context.Context, x queue.Exchange) (queue.Exchanged, error) {
	q.calls.Add(1)
	return q.Queue.Exchange(ctx, x)
}

func (q countingQueue) Maintain(ctx context.Context) (queue.Upkeep, error) {
	q.calls.Add(1)
	return q.Queue.Maintain(ctx)
}

func TestAnIdleQueueSeldomCallsItsStore(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s := countingStore{memstore.New(time.Now), new(atomic.Int64)}
		q := Start(Options{Name: "q", Broker: "one", Store: s, MaxStreamAge: time.Hour, Logger: slog.New(slog.DiscardHandler)}, Manifest{})
		defer q.Stop(context.Canceled)
		// Calls come at whole seconds, so the count starts and ends between two.
		time.Sleep(2*time.Minute + time.Second/2)
		before := s.calls.Load()
		time.Sleep(time.Minute)
		// Twelve reports keep it listed, and four checks notice a loss.
		if calls := s.calls.Load() - before; calls < 16 || calls > 24 {
			t.Errorf("made %d calls in a minute, want 16 to 24", calls)
		}
	})
}
