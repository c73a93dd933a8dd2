package client_test

import (
	"context"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func TestRenewalKeepsALongRunAlive(t *testing.T) {
	play(t, "a", func(s *scene) {
		_, st, r := s.start()
		s.sleep(20 * heartbeat)
		equal(s, "context", r.ctx.Err(), nil)
		equal(s, "renewals", st.transcript().renewals[1], 20)
		r.finish(nil)
		s.sleep(2 * heartbeat)
		equal(s, "renewals after the outcome", st.transcript().renewals[1], 20)
	})
}

func TestOutageCancelsBeforeExpiryAndCostsNoFailure(t *testing.T) {
	play(t, "a,b", func(s *scene) {
		_, st, r := s.start()
		for _, b := range s.brokers {
			b.down.Store(true)
		}
		st.kill()
		s.sleep(cancelAfter - 1)
		equal(s, "context", r.ctx.Err(), nil)
		s.sleep(1)
		equal(s, "cause", context.Cause(r.ctx), client.ErrLeaseLost)

		for _, b := range s.brokers {
			b.down.Store(b == st.broker)
		}
		st = next(s, "stream", s.streams)
		s.sleep(heartbeat)
		equal(s, "renewals of the cancelled run", st.transcript().renewals[1], 2)
		r.finish(client.Terminal(errBoom))
		equal(s, "outcomes", st.results(), "a:release")
	})
}

func TestRefusedRenewalCancelsAtOnce(t *testing.T) {
	for want, err := range map[string]error{"a:release": errBoom, "a:ack": nil} {
		play(t, "a", func(s *scene) {
			_, st, r := s.start()
			st.behave(func(response *reconqv1.WorkResponse) bool {
				for _, receipt := range response.RenewalReceipts {
					receipt.Accepted, receipt.Term = false, nil
				}
				return true
			})
			s.sleep(heartbeat)
			equal(s, "cause", context.Cause(r.ctx), client.ErrLeaseLost)
			equal(s, "credits while the handler runs", st.transcript().credits, 0)
			r.finish(err)
			equal(s, "outcomes", st.results(), want)
		})
	}
}

func TestRunTimeoutIsAFailure(t *testing.T) {
	play(t, "a", func(s *scene) {
		_, st, r := s.start()
		end := time.Now().Add(heartbeat + leaseTTL)
		st.behave(func(response *reconqv1.WorkResponse) bool {
			for _, receipt := range response.RenewalReceipts {
				receipt.Term = term(time.Until(end))
				receipt.Term.Last = true
			}
			return true
		})
		s.sleep(heartbeat + cancelAfter - 1)
		equal(s, "context", r.ctx.Err(), nil)
		s.sleep(1)
		equal(s, "cause", context.Cause(r.ctx), client.ErrRunTimeout)
		r.finish(r.ctx.Err())
		equal(s, "nack", string(st.transcript().outcomes[0].GetNack().GetError()), "the run reached the queue's runTimeout: context canceled")
	})
}

func TestShortRunTimeoutOnAnOldStampStillRuns(t *testing.T) {
	play(t, "a", func(s *scene) {
		w := s.work()
		st := next(s, "stream", s.streams)
		s.sleep(4 * time.Second)
		last := term(4*time.Second + 40*time.Millisecond)
		last.Last = true
		st.send(&reconqv1.WorkResponse{Deliveries: []*reconqv1.Delivery{{Key: "a", Token: 1, Term: last}}})
		r := next(s, "run", w.runs)
		s.sleep(20 * time.Millisecond)
		equal(s, "cause", context.Cause(r.ctx), client.ErrRunTimeout)
	})
}

func TestLateDeliveries(t *testing.T) {
	play(t, "a", func(s *scene) {
		w := s.work(client.Concurrency(3))
		st := next(s, "stream", s.streams)
		s.sleep(3 * time.Second)
		st.send(&reconqv1.WorkResponse{Deliveries: []*reconqv1.Delivery{
			{Key: "expired", Token: 1, Term: term(2 * time.Second)},
			{Key: "expiring", Token: 2, Term: term(3*time.Second + 10*time.Millisecond)},
			{Key: "short", Token: 3, Term: term(4 * time.Second)},
		}})
		equal(s, "outcomes", st.results(), "expired:release expiring:release")
		r := next(s, "run", w.runs)
		equal(s, "key", r.Key, "short")
		s.sleep(leaseTTL)
		equal(s, "context of a lease that needed a renewal before the heartbeat", r.ctx.Err(), nil)
	})
}

func TestShorterLeaseTTLCancelsNoRun(t *testing.T) {
	play(t, "a", func(s *scene) {
		_, st, r := s.start()
		st.behave(func(response *reconqv1.WorkResponse) bool {
			for _, receipt := range response.RenewalReceipts {
				receipt.Term = term(time.Second)
			}
			return true
		})
		s.sleep(2 * leaseTTL)
		equal(s, "context", r.ctx.Err(), nil)
	})
}

func TestKeyNeverRunsTwiceAtOnce(t *testing.T) {
	play(t, "a", func(s *scene) {
		w, st, old := s.start(client.Concurrency(4))
		st.deliver("a", 2)
		equal(s, "cause", context.Cause(old.ctx), client.ErrLeaseLost)
		st.deliver("a", 3)
		s.sleep(4 * heartbeat)
		equal(s, "runs beside the old one", len(w.runs), 0)
		equal(s, "renewals of the waiting delivery", st.transcript().renewals[3], 4)
		// The waiting delivery takes no handler of its own.
		equal(s, "credits", st.transcript().credits, 3)

		old.finish(errBoom)
		r := next(s, "run", w.runs)
		equal(s, "token", r.Token, 3)
		r.finish(nil)
		equal(s, "outcomes", st.results(), "a:release a:release a:ack")
	})
}

func TestRetryAfterOutlivesACancellation(t *testing.T) {
	play(t, "a", func(s *scene) {
		w, st, r := s.start(client.ShutdownGrace(time.Second))
		w.stop()
		s.sleep(2 * time.Second)
		equal(s, "cancelled", r.ctx.Err(), context.Canceled)
		r.finish(client.RetryAfter(errBoom, time.Minute))
		equal(s, "hold", st.transcript().outcomes[0].GetNack().GetRetryAfter().AsDuration(), time.Minute)
	})
}

func TestWaitingDeliveryWhoseTimePassedNeverStarts(t *testing.T) {
	play(t, "a", func(s *scene) {
		w, st, old := s.start(client.Concurrency(2))
		st.deliver("a", 2)
		st.broker.down.Store(true)
		st.freeze()
		s.sleep(leaseTTL)
		old.finish(nil)
		st.broker.down.Store(false)
		equal(s, "outcomes", next(s, "stream", s.streams).results(), "a:ack a:release")
		equal(s, "runs", len(w.runs), 0)
	})
}
