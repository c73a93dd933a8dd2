package client_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// request is an Enqueue that waits in the broker for the test's answer.
type request struct {
	*reconqv1.EnqueueRequest
	answer chan error
}

func (s *scene) holdRequests() chan request {
	requests := make(chan request, 100)
	s.brokers["a"].enqueue = func(ctx context.Context, r *reconqv1.EnqueueRequest) error {
		held := request{r, make(chan error, 1)}
		requests <- held
		select {
		case err := <-held.answer:
			return err
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return requests
}

// answer checks the keys of the next request, and answers it.
func (s *scene) answer(requests chan request, want string, err error) {
	s.Helper()
	r := next(s, "request", requests)
	var keys []string
	for _, e := range r.Events {
		keys = append(keys, e.Key)
	}
	equal(s, "keys", strings.Join(slices.Compact(keys), " "), want)
	r.answer <- err
}

func (s *scene) enqueue(ctx context.Context, queue, key string, times int) chan error {
	result := make(chan error, 1)
	go func() { result <- s.client.Enqueue(ctx, queue, slices.Repeat([]client.Event{{Key: key}}, times)...) }()
	synctest.Wait()
	return result
}

func TestEnqueueSendsEveryField(t *testing.T) {
	play(t, "a", func(s *scene) {
		var got *reconqv1.EnqueueRequest
		s.brokers["a"].enqueue = func(_ context.Context, r *reconqv1.EnqueueRequest) error { got = r; return nil }
		equal(s, "error", s.client.Enqueue(s.Context(), "q",
			client.Event{Key: "a", Priority: -100},
			client.Event{Key: "b", Delay: time.Second, Backoff: client.BackoffReset},
			client.Event{Key: "c", Throttle: 2 * time.Second, Backoff: client.BackoffWait},
			client.Event{Key: "d", Debounce: client.Debounce{Quiet: time.Second, Max: time.Minute}},
			client.Event{Key: "e", Interrupt: true, Group: new("g")},
			client.Event{Key: "f", Group: new("")},
		), nil)
		want := &reconqv1.EnqueueRequest{}
		equal(s, "error", prototext.Unmarshal([]byte(`queue: "q"
			events {key: "a" priority: -100}
			events {key: "b" delay {seconds: 1} backoff: BACKOFF_RESET}
			events {key: "c" throttle {seconds: 2} backoff: BACKOFF_WAIT}
			events {key: "d" debounce {quiet {seconds: 1} max {seconds: 60}}}
			events {key: "e" interrupt: true group: "g"}
			events {key: "f" group: ""}`), want), nil)
		equal(s, "request", cmp.Diff(want, got, protocmp.Transform()), "")
	})
}

func TestEnqueueRefusesBadEventsLocally(t *testing.T) {
	play(t, "a", func(s *scene) {
		for want, event := range map[string]client.Event{
			"event 2 of 2: the key is empty": {},
			`"a\xff" is not valid UTF-8`:     {Key: "a\xff"},
			`"a\x1b" has a control`:          {Key: "a\x1b"},
			"the limit is 1024":              {Key: strings.Repeat("x", 1025)},
			"priority is 101":                {Key: "k", Priority: 101},
			"backoff is 3":                   {Key: "k", Backoff: 3},
			"only one of delay":              {Key: "k", Delay: 1, Throttle: 1},
			"and debounce may be set":        {Key: "k", Delay: 1, Debounce: client.Debounce{Quiet: 1, Max: 1}},
			"cannot have a delay":            {Key: "k", Delay: 1, Interrupt: true},
			"group's name is 254 bytes":      {Key: "k", Group: new(strings.Repeat("x", 254))},
			`"g\n" has a control`:            {Key: "k", Group: new("g\n")},
			"delay is -1s":                   {Key: "k", Delay: -time.Second},
			"throttle is 87601h":             {Key: "k", Throttle: 87_601 * time.Hour},
			"quiet is 0s":                    {Key: "k", Debounce: client.Debounce{Max: 1}},
			"max is 0s":                      {Key: "k", Debounce: client.Debounce{Quiet: 1}},
		} {
			wantError(s, s.client.Enqueue(s.Context(), "q", client.Event{Key: "good"}, event), codes.InvalidArgument, want)
		}
		wantError(s, <-s.enqueue(s.Context(), "q", "k", 10_001), codes.InvalidArgument, "the limit is 10,000")
		wantError(s, <-s.enqueue(s.Context(), "", "k", 1), codes.InvalidArgument, "name is empty")
		equal(s, "no events", s.client.Enqueue(s.Context(), "q"), nil)
		equal(s, "dials", s.dials.Load(), 0)
	})
}

func TestEnqueueMergesWhatGathers(t *testing.T) {
	play(t, "a", func(s *scene) {
		requests, ctx := s.holdRequests(), s.Context()
		results := []chan error{
			s.enqueue(ctx, "q", "first", 1), s.enqueue(ctx, "q", "b", 1), s.enqueue(ctx, "q", "c", 255),
			s.enqueue(ctx, "other", "apart", 1), s.enqueue(ctx, "q", "large", 10_000), s.enqueue(ctx, "q", "d", 1), s.enqueue(ctx, "q", "e", 1),
		}
		equal(s, "requests in flight, of which two are full", len(requests), 4)
		for _, keys := range []string{"first", "b c", "apart", "large", "d e"} {
			s.answer(requests, keys, nil)
		}
		for _, result := range results {
			equal(s, "error", <-result, nil)
		}
	})
}

func TestRefusedEventsFailOnlyTheirCaller(t *testing.T) {
	for _, code := range []codes.Code{codes.InvalidArgument, codes.FailedPrecondition, codes.ResourceExhausted} {
		play(t, "a", func(s *scene) {
			requests, refusal := s.holdRequests(), status.Error(code, "refused")
			results := map[string]chan error{}
			for _, key := range []string{"first", "bad", "good", "x", "y"} {
				results[key] = s.enqueue(s.Context(), "q", key, 1)
			}
			s.answer(requests, "first", nil)
			s.answer(requests, "bad good x y", refusal)
			s.answer(requests, "bad", refusal)
			s.answer(requests, "good", nil)
			s.answer(requests, "x", status.Error(codes.NotFound, "gone"))
			wantError(s, <-results["bad"], code, "refused")
			equal(s, "error", <-results["good"], nil)
			wantError(s, <-results["x"], codes.NotFound, "gone")
			wantError(s, <-results["y"], codes.NotFound, "gone")
		})
	}
}

func TestCancelledCallerFailsNoOther(t *testing.T) {
	play(t, "a", func(s *scene) {
		requests := s.holdRequests()
		early, cancelEarly := context.WithCancel(s.Context())
		late, cancelLate := context.WithCancel(s.Context())
		s.enqueue(s.Context(), "q", "first", 1)
		cancelled := []chan error{s.enqueue(early, "q", "early", 1), s.enqueue(late, "q", "late", 1)}
		patient := s.enqueue(s.Context(), "q", "patient", 1)
		cancelEarly()
		s.answer(requests, "first", nil)
		synctest.Wait()
		cancelLate()
		for _, result := range cancelled {
			err := <-result
			equal(s, "is context.Canceled", errors.Is(err, context.Canceled), true)
			equal(s, "code", status.Code(err), codes.Canceled)
		}
		s.answer(requests, "late patient", nil)
		equal(s, "error", <-patient, nil)
	})
}

func TestCloseEndsEnqueues(t *testing.T) {
	play(t, "a", func(s *scene) {
		s.holdRequests()
		sent, waiting := s.enqueue(s.Context(), "q", "a", 1), s.enqueue(s.Context(), "q", "b", 1)
		equal(s, "error", s.client.Close(), nil)
		wantError(s, <-sent, codes.Canceled, "closed")
		wantError(s, <-waiting, codes.Canceled, "closed")
	})
}

func TestEnqueueLeavesAFrozenBroker(t *testing.T) {
	play(t, "a,b", func(s *scene) {
		var frozen atomic.Pointer[broker]
		for _, b := range s.brokers {
			b.enqueue = func(ctx context.Context, _ *reconqv1.EnqueueRequest) error {
				if frozen.CompareAndSwap(nil, b) || frozen.Load() != b {
					return nil
				}
				<-ctx.Done()
				return ctx.Err()
			}
		}
		start := time.Now()
		for range 3 {
			equal(s, "error", s.client.Enqueue(s.Context(), "q", client.Event{Key: "k"}), nil)
		}
		equal(s, "time", time.Since(start), 5*time.Second)
	})
}

func TestEnqueueNamesEachUnreachableBroker(t *testing.T) {
	play(t, "a,b", func(s *scene) {
		s.brokers["a"].down.Store(true)
		s.brokers["b"].blackHole.Store(true)
		start := time.Now()
		err := s.client.Enqueue(s.Context(), "q", client.Event{Key: "k"})
		for _, text := range []string{"///a: ", "connection refused", "///b: "} {
			wantError(s, err, codes.Unavailable, text)
		}
		equal(s, "quick", time.Since(start) <= 4*time.Second, true)
	})
}
