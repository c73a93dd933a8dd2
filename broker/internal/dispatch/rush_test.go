package dispatch

import (
	"fmt"
	"testing"
	"time"

	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func names(prefix string, n int) (keys []string) {
	for i := range n {
		keys = append(keys, fmt.Sprint(prefix, i))
	}
	return keys
}

// inRush runs a test after one exchange has taken rushKeys events and leased their keys. done acks those, and asks for as many more.
func inRush(t *testing.T, test func(f *fixture, w *worker, done *pb.WorkRequest)) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		w := f.connect(rushKeys)
		f.succeeds(f.start(f.t.Context(), names("first-", rushKeys)...))
		done := acks(w.listen().GetDeliveries())
		done.Credits = rushKeys
		test(f, w, done)
	})
}

func TestEventsAndOutcomesShareAnExchangeInARush(t *testing.T) {
	for _, eventsFirst := range []bool{true, false} {
		inRush(t, func(f *fixture, w *worker, done *pb.WorkRequest) {
			began, before := time.Now(), f.q.exchanges.Load()
			if !eventsFirst {
				w.say(done)
			}
			result := f.start(f.t.Context(), names("second-", rushKeys)...)
			if eventsFirst {
				w.say(done)
			}
			f.succeeds(result)
			heard := w.listen()
			got := fmt.Sprint(f.q.exchanges.Load()-before, len(heard.GetOutcomeReceipts()), len(heard.GetDeliveries()), time.Since(began))
			if want := fmt.Sprint(1, rushKeys, rushKeys, time.Duration(0)); got != want {
				t.Errorf("exchanges, receipts, keys and time: got %s, want %s", got, want)
			}
		})
	}
}

func TestARushHoldsNothingBackForLong(t *testing.T) {
	inRush(t, func(f *fixture, _ *worker, _ *pb.WorkRequest) {
		began := time.Now()
		if f.succeeds(f.start(f.t.Context(), "alone")); time.Since(began) > rushPeriod {
			t.Errorf("an event waited %v for credits", time.Since(began))
		}
	})
	inRush(t, func(_ *fixture, w *worker, done *pb.WorkRequest) {
		w.say(done)
		time.Sleep(rushPeriod)
		if n := len(w.listen().GetOutcomeReceipts()); n != rushKeys {
			t.Errorf("%d outcomes were stored", n)
		}
	})
}
