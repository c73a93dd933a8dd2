package client_test

import (
	"context"
	"errors"
	"fmt"
	"math"
	"os"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

var errBoom = errors.New("boom")

type nilError struct{ text string }

func (e *nilError) Error() string { return e.text }

func TestOutcomes(t *testing.T) {
	hour := client.Result{RequeueAfter: time.Hour}
	for name, tc := range map[string]struct {
		result client.Result
		err    error
		want   string
	}{
		"ack":              {want: `ack {}`},
		"requeue":          {result: hour, want: `ack {requeue_after {seconds: 3600}}`},
		"negative requeue": {result: client.Result{RequeueAfter: -1}, want: `ack {}`},
		"tiny requeue":     {result: client.Result{RequeueAfter: 1}, want: `ack {requeue_after {nanos: 1000}}`},
		"huge requeue":     {result: client.Result{RequeueAfter: math.MaxInt64}, want: `ack {requeue_after {seconds: 315360000}}`},
		"zero priority":    {result: client.Result{Priority: new(0)}, want: `ack {} priority: 0`},
		"huge priority":    {result: client.Result{Priority: new(math.MaxInt)}, want: `ack {} priority: 100`},
		"error":            {client.Result{RequeueAfter: time.Hour, Priority: new(-7)}, errBoom, `nack {error: "boom"} priority: -7`},
		"terminal":         {err: fmt.Errorf("a: %w", client.Terminal(errBoom)), want: `nack {error: "a: boom" terminal: true}`},
		"retry after":      {err: fmt.Errorf("a: %w", client.RetryAfter(errBoom, time.Minute)), want: `nack {error: "a: boom" retry_after {seconds: 60}}`},
		"retry in past":    {err: client.RetryAfter(errBoom, -time.Minute), want: `nack {error: "boom"}`},
		"both marks":       {err: client.RetryAfter(client.Terminal(errBoom), time.Minute), want: `nack {error: "boom" terminal: true}`},
		"marks on nil":     {err: errors.Join(client.Terminal(nil), client.RetryAfter(nil, time.Minute), client.HoldGroup(nil, time.Minute)), want: `ack {}`},
		"hold":             {err: fmt.Errorf("a: %w", client.HoldGroup(errBoom, time.Minute)), want: `nack {error: "a: boom" retry_after {seconds: 60} hold_group {seconds: 60}}`},
		"hold in past":     {err: client.HoldGroup(errBoom, -time.Minute), want: `nack {error: "boom"}`},
		"terminal hold":    {err: client.Terminal(client.HoldGroup(errBoom, time.Minute)), want: `nack {error: "boom" terminal: true hold_group {seconds: 60}}`},
		"own cancellation": {err: context.Canceled, want: `nack {error: "context canceled"}`},
		"invalid text":     {err: errors.New("a\xffb"), want: `nack {error: "a\ufffdb"}`},
		"long text":        {err: errors.New(strings.Repeat("€", 1000)), want: `nack {error: "` + strings.Repeat("€", 682) + `"}`},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, "a", func(s *scene) {
				s.workWith(func(context.Context, client.Delivery) (client.Result, error) { return tc.result, tc.err })
				st := next(s, "stream", s.streams)
				st.deliver("k", 7)
				want := &reconqv1.Outcome{}
				if err := prototext.Unmarshal([]byte(`key: "k" token: 7 `+tc.want), want); err != nil {
					s.Fatal(err)
				}
				equal(s, "outcomes", cmp.Diff([]*reconqv1.Outcome{want}, st.transcript().outcomes, protocmp.Transform()), "")
			})
		})
	}
}

func TestMarksKeepTheirError(t *testing.T) {
	if err := client.Terminal(client.HoldGroup(client.RetryAfter(errBoom, time.Second), time.Second)); !errors.Is(err, errBoom) {
		t.Fatalf("%v hides its cause", err)
	}
}

func TestHandlerThatDoesNotReturn(t *testing.T) {
	for want, crash := range map[string]func() error{
		"panic: oops":       func() error { panic("oops") },
		"runtime.Goexit":    func() error { runtime.Goexit(); return nil },
		"nil pointer deref": func() error { return (*nilError)(nil) },
	} {
		play(t, "a", func(s *scene) {
			s.workWith(func(_ context.Context, d client.Delivery) (client.Result, error) {
				if d.Key == "bad" {
					return client.Result{}, crash()
				}
				return client.Result{}, nil
			})
			st := next(s, "stream", s.streams)
			st.deliver("bad", 1)
			st.deliver("good", 2)
			equal(s, "outcomes", st.results(), "bad:nack good:ack")
			equal(s, "nack says "+want, strings.Contains(string(st.transcript().outcomes[0].GetNack().Error), want), true)
			equal(s, "stack is logged", strings.Contains(s.logs.String(), "work_test.go"), true)
		})
	}
}

func TestADeliveryWithoutATermOrCauseHasThoseBeforeIt(t *testing.T) {
	play(t, "a", func(s *scene) {
		w := s.work(client.Concurrency(2))
		st := next(s, "stream", s.streams)
		equal(s, "asks for that", st.transcript().requests[0].Hello.Compact, true)
		st.send(&reconqv1.WorkResponse{Deliveries: []*reconqv1.Delivery{
			{Key: "a", Token: 1, Term: term(leaseTTL), Cause: &reconqv1.Cause{Event: "Update"}}, {Key: "b", Token: 2},
		}})
		for range 2 {
			equal(s, "event", next(s, "run", w.runs).Cause.Event, "Update")
		}
	})
}

func TestPlainAcksAreShortOnlyIfTheBrokerReadsThem(t *testing.T) {
	for compact, want := range map[bool]string{false: "[] [] plain:ack later:ack bad:nack", true: "[plain] [1] later:ack bad:nack"} {
		play(t, "a", func(s *scene) {
			s.brokers["a"].compact.Store(compact)
			w := s.workWith(func(_ context.Context, d client.Delivery) (client.Result, error) {
				return map[string]client.Result{"later": {RequeueAfter: time.Hour}}[d.Key], map[string]error{"bad": errBoom}[d.Key]
			})
			st := next(s, "stream", s.streams)
			for i, key := range []string{"plain", "later", "bad"} {
				st.deliver(key, uint64(i+1))
			}
			var keys []string
			var tokens []uint64
			for _, r := range st.transcript().requests {
				keys, tokens = append(keys, r.AckedKeys...), append(tokens, r.AckedTokens...)
			}
			equal(s, "outcomes", fmt.Sprint(keys, tokens, " ", st.results()), want)

			// A worker stops at once only if all its outcomes are confirmed.
			stopped := time.Now()
			w.stop()
			equal(s, "result", next(s, "result", w.result), nil)
			equal(s, "time to stop", time.Since(stopped), 0)
		})
	}
}

func TestDelivery(t *testing.T) {
	play(t, "a", func(s *scene) {
		w := s.work()
		st := next(s, "stream", s.streams)
		hello := st.transcript().requests[0].Hello
		equal(s, "queue", hello.Queue, "q")
		equal(s, "concurrency", hello.Concurrency, 1)
		equal(s, "name has the pid", strings.HasSuffix(hello.Worker, fmt.Sprint("-", os.Getpid())), true)

		st.send(&reconqv1.WorkResponse{
			ReadVersions: []*reconqv1.ReadVersion{{Resource: "pods", ResourceVersion: "12"}},
			Deliveries: []*reconqv1.Delivery{{
				Key: "ns/x", Token: 9, Term: term(leaseTTL), Attempt: 3, Priority: -4, EventCount: 5, ReadLive: true, Group: "g",
				Cause: &reconqv1.Cause{Watch: "pod", Event: "Update", Object: "ns/p", ResourceVersion: "11"},
			}},
		})
		r := next(s, "run", w.runs)
		equal(s, "delivery", cmp.Diff(client.Delivery{
			Queue: "q", Key: "ns/x", Token: 9, Attempt: 3, Priority: -4, Events: 5, ReadLive: true, Group: "g",
			Cause:        client.Cause{Watch: "pod", Event: "Update", Object: "ns/p", ResourceVersion: "11"},
			ReadVersions: map[string]string{"pods": "12"},
		}, r.Delivery), "")
		r.finish(nil)
		equal(s, "context after the run", r.ctx.Err(), context.Canceled)
	})
}

func TestNamespaceAndName(t *testing.T) {
	for key, want := range map[string][2]string{"ns/x": {"ns", "x"}, "x": {"", "x"}, "a/b/c": {"a", "b/c"}} {
		d := client.Delivery{Key: key}
		if got := [2]string{d.Namespace(), d.Name()}; got != want {
			t.Errorf("%q: got %q, want %q", key, got, want)
		}
	}
}

func TestCreditsEqualFreeHandlers(t *testing.T) {
	play(t, "a", func(s *scene) {
		w, st, a := s.start(client.Concurrency(2))
		equal(s, "credits before the first answer", st.transcript().requests[0].Credits, 0)
		equal(s, "credits", st.transcript().credits, 1)
		st.deliver("b", 2)
		next(s, "run", w.runs)
		equal(s, "credits", st.transcript().credits, 0)

		a.finish(nil)
		requests := st.transcript().requests
		last := requests[len(requests)-1]
		equal(s, "the credit travels with the outcome", [2]int{int(last.Credits), len(last.Outcomes)}, [2]int{1, 1})

		st.deliver("c", 3)
		next(s, "run", w.runs)
		st.deliver("uncredited", 4)
		equal(s, "outcomes", st.results(), "a:ack uncredited:release")
	})
}

func TestOutcomesTravelInBoundedBatches(t *testing.T) {
	play(t, "a,b", func(s *scene) {
		s.workWith(func(context.Context, client.Delivery) (client.Result, error) { return client.Result{}, nil }, client.Concurrency(600))
		st := next(s, "stream", s.streams)
		st.freeze()
		response := &reconqv1.WorkResponse{}
		for i := range uint64(600) {
			response.Deliveries = append(response.Deliveries, &reconqv1.Delivery{Key: fmt.Sprint(i), Token: i + 1, Term: term(leaseTTL)})
		}
		st.send(response)
		st.kill()
		seen := next(s, "stream", s.streams).transcript()
		var sizes []int
		for _, r := range seen.requests {
			if len(r.Outcomes) > 0 {
				sizes = append(sizes, len(r.Outcomes))
			}
		}
		equal(s, "batches", fmt.Sprint(sizes), "[256 256 88]")
		equal(s, "credits", seen.credits, 600)
	})
}

func TestIdleStreamPingsOncePerHeartbeat(t *testing.T) {
	play(t, "a", func(s *scene) {
		s.work()
		st := next(s, "stream", s.streams)
		before := len(st.transcript().requests)
		s.sleep(10 * heartbeat)
		equal(s, "requests", len(st.transcript().requests)-before, 10)
		equal(s, "dials", s.dials.Load(), 1)
	})
}

func TestQueueStatusChangesAreLogged(t *testing.T) {
	play(t, "a", func(s *scene) {
		s.work()
		st := next(s, "stream", s.streams)
		pending := &reconqv1.QueueStatus{State: reconqv1.QueueState_QUEUE_STATE_PENDING, Reason: "NotServed"}
		st.send(&reconqv1.WorkResponse{Status: pending})
		st.send(&reconqv1.WorkResponse{Status: pending})
		st.send(&reconqv1.WorkResponse{Status: &reconqv1.QueueStatus{State: reconqv1.QueueState_QUEUE_STATE_ACTIVE}})
		for _, line := range []string{`is pending" queue=q reason=NotServed`, "is active"} {
			equal(s, line, strings.Count(s.logs.String(), line), 1)
		}
	})
}

func TestWorkRefusesBadArguments(t *testing.T) {
	play(t, "a", func(s *scene) {
		h := func(context.Context, client.Delivery) (client.Result, error) { return client.Result{}, nil }
		work := func(o client.WorkOption) error { return s.client.Work(s.Context(), "q", h, o) }
		for want, err := range map[string]error{
			"concurrency is 0":     work(client.Concurrency(0)),
			"concurrency is 10001": work(client.Concurrency(10_001)),
			"grace is -1s":         work(client.ShutdownGrace(-time.Second)),
			`"a\nb" has a control`: work(client.WorkerName("a\nb")),
			"the limit is 253":     work(client.WorkerName(strings.Repeat("x", 254))),
			"name is empty":        s.client.Work(s.Context(), "", h),
			"not valid UTF-8":      s.client.Work(s.Context(), "\xff", h),
			"handler is nil":       s.client.Work(s.Context(), "q", nil),
		} {
			wantError(s, err, codes.InvalidArgument, want)
		}
		equal(s, "dials", s.dials.Load(), 0)
	})
}

func wantError(t testing.TB, err error, code codes.Code, text string) {
	t.Helper()
	if status.Code(err) != code || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v (%v), want %v with %q", err, status.Code(err), code, text)
	}
}
