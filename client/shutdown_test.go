package client_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func TestStopFinishesOrReleasesEverything(t *testing.T) {
	play(t, "a", func(s *scene) {
		w, st, a := s.start(client.Concurrency(6))
		st.deliver("slow", 2)
		slow := next(s, "run", w.runs)
		st.deliver("twice", 3)
		twice := next(s, "run", w.runs)
		st.deliver("twice", 4)

		w.stop()
		equal(s, "drain", st.transcript().drain, true)
		st.deliver("late", 5)
		equal(s, "outcomes", st.results(), "twice:release late:release")
		credits := st.transcript().credits
		twice.finish(nil)
		a.finish(nil)

		s.sleep(25*time.Second - 1)
		equal(s, "context", slow.ctx.Err(), nil)
		equal(s, "value", slow.ctx.Value(contextKey{}), "kept")
		s.sleep(1)
		equal(s, "context", slow.ctx.Err(), context.Canceled)
		s.sleep(time.Minute)
		equal(s, "returned before its handler", len(w.result), 0)
		equal(s, "still renewing", st.transcript().renewals[2] >= 17, true)

		slow.finish(slow.ctx.Err())
		equal(s, "returns", len(w.result), 1)
		equal(s, "error", <-w.result, nil)
		equal(s, "outcomes", st.results(), "twice:release late:release twice:ack a:ack slow:release")
		equal(s, "credits", st.transcript().credits, credits)
		equal(s, "closed", st.transcript().closed, true)
	})
}

func TestStopWaitsForDeliveriesInFlight(t *testing.T) {
	play(t, "a", func(s *scene) {
		w := s.work(client.Concurrency(2))
		st := next(s, "stream", s.streams)
		st.behave(func(r *reconqv1.WorkResponse) bool { r.Drained = false; return true })
		w.stop()
		s.sleep(time.Second)
		st.deliver("late", 1)
		equal(s, "returned before drained", len(w.result), 0)
		st.send(&reconqv1.WorkResponse{Drained: true})
		equal(s, "returns", len(w.result), 1)
		equal(s, "outcomes", st.results(), "late:release")
	})
}

func TestStopTakesOutcomesPastAFrozenBroker(t *testing.T) {
	play(t, "a,b", func(s *scene) {
		w, old, r := s.start()
		w.stop()
		s.sleep(time.Second)
		old.freeze()
		r.finish(errBoom)
		st := next(s, "stream", s.streams)
		equal(s, "error", next(s, "return", w.result), nil)
		equal(s, "outcomes", st.results(), "a:nack")
		equal(s, "credits", st.transcript().credits, 0)
	})
}

func TestStopGivesUpOnReceipts(t *testing.T) {
	play(t, "a", func(s *scene) {
		w, st, r := s.start(client.ShutdownGrace(0))
		st.kill()
		start := time.Now()
		w.stop()
		next(s, "cancellation", r.ctx.Done())
		r.finish(nil)
		equal(s, "error", next(s, "return", w.result), nil)
		equal(s, "wait", time.Since(start), 3*time.Second)
		equal(s, "logged", strings.Contains(s.logs.String(), "outcomes=1"), true)
	})
}

func TestStopWhileConnectingIsImmediate(t *testing.T) {
	play(t, "a", func(s *scene) {
		s.brokers["a"].blackHole.Store(true)
		w := s.work()
		s.sleep(10 * time.Second)
		w.stop()
		s.sleep(0)
		equal(s, "returns", len(w.result), 1)
		equal(s, "error", <-w.result, nil)
	})
}

func TestCloseStopsWorkers(t *testing.T) {
	play(t, "a", func(s *scene) {
		w, st, r := s.start()
		st.broker.enqueue = func(context.Context, *reconqv1.EnqueueRequest) error { return nil }
		closed := make(chan error, 1)
		go func() { closed <- s.client.Close() }()
		equal(s, "drain", st.transcript().drain, true)
		equal(s, "a handler's enqueue", s.client.Enqueue(r.ctx, "q", client.Event{Key: "k"}), nil)
		equal(s, "closed before the handler returned", len(closed), 0)
		r.finish(nil)
		equal(s, "error", next(s, "close", closed), nil)
		equal(s, "outcomes", st.results(), "a:ack")

		_, err := s.client.Operator().ListQueues(s.Context(), &reconqv1.ListQueuesRequest{})
		for _, err := range []error{err, <-w.result, <-s.work().result, s.client.Enqueue(s.Context(), "q", client.Event{Key: "k"})} {
			wantError(s, err, codes.Canceled, "the client is closed")
		}
	})
}
