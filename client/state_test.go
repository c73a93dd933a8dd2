package client_test

import (
	"context"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func recordStates() (chan client.WorkerState, client.WorkOption) {
	states := make(chan client.WorkerState, 1000)
	return states, client.OnState(func(state client.WorkerState) { states <- state })
}

func TestTheStateFollowsTheBrokersAndTheQueue(t *testing.T) {
	play(t, "a,b", func(s *scene) {
		states, record := recordStates()
		s.work(record, client.Application("shop"))
		st := next(s, "stream", s.streams)
		equal(s, "application", st.transcript().requests[0].GetHello().GetApplication(), "shop")
		equal(s, "at the start", next(s, "state", states).Reason, client.ReasonNoBroker)
		equal(s, "connected", next(s, "state", states).Reason, "")

		st.kill()
		st = next(s, "stream", s.streams)
		s.sleep(time.Minute)
		equal(s, "changes in a move", len(states), 0)

		st.send(&reconqv1.WorkResponse{Status: &reconqv1.QueueStatus{State: reconqv1.QueueState_QUEUE_STATE_PENDING, Reason: "Forbidden", Message: "why"}})
		pending := next(s, "state", states)
		equal(s, "pending", pending.Reason+": "+pending.Message, "Forbidden: why")

		missing := status.Error(codes.NotFound, "no such queue")
		st.broker.refuse.Store(&missing)
		st.end <- missing
		equal(s, "removed", next(s, "state", states).Reason, client.ReasonNoQueue)
		s.sleep(time.Minute)
		equal(s, "changes while one broker is down", len(states), 0)
		st.kill()
		equal(s, "all gone", next(s, "state", states).Reason, client.ReasonNoBroker)
	})
}

func TestWatchedKindsAreSentWhenTheyChangeAndMissingOnesLogged(t *testing.T) {
	play(t, "a", func(s *scene) {
		var kinds atomic.Pointer[[]string]
		kinds.Store(&[]string{"Pod", "bad\n"})
		sent := func(st *script) (lists []string) {
			for _, r := range st.transcript().requests {
				if r.GetWatchedKinds() != nil {
					lists = append(lists, strings.Join(r.GetWatchedKinds().GetKinds(), ","))
				}
			}
			return lists
		}
		var state atomic.Pointer[client.WorkerState]
		s.work(client.WatchedKinds(func() []string { return *kinds.Load() }), client.OnState(func(now client.WorkerState) { state.Store(&now) }))
		st := next(s, "stream", s.streams)
		s.sleep(3 * heartbeat)
		kinds.Store(&[]string{"Pod", "Job.batch"})
		s.sleep(3 * heartbeat)
		equal(s, "sent", strings.Join(sent(st), " "), "Pod Job.batch,Pod")
		equal(s, "warnings of the bad kind", strings.Count(s.logs.String(), "skipped=1"), 1)

		st.send(&reconqv1.WorkResponse{MissingKinds: &reconqv1.KindList{Kinds: []string{"Job.batch"}}})
		s.sleep(3 * heartbeat)
		equal(s, "missing", slices.Equal(state.Load().MissingKinds, []string{"Job.batch"}), true)
		equal(s, "warnings", strings.Count(s.logs.String(), "kinds=Job.batch"), 1)

		st.end <- nil
		equal(s, "sent on a new stream", strings.Join(sent(next(s, "stream", s.streams)), " "), "Job.batch,Pod")
		equal(s, "missing on a new stream", len(state.Load().MissingKinds), 0)
	})
}

func TestACauseNeverCostsItsEvent(t *testing.T) {
	play(t, "a", func(s *scene) {
		var got *reconqv1.EventCause
		s.brokers["a"].enqueue = func(_ context.Context, r *reconqv1.EnqueueRequest) error {
			got = r.GetEvents()[0].GetCause()
			return nil
		}
		event := client.Event{Key: "a", Cause: client.EventCause{Kind: "Pod", Object: "\xff", Event: "Delete"}}
		equal(s, "error", s.client.Enqueue(s.Context(), "q", event), nil)
		equal(s, "cause", proto.Equal(got, &reconqv1.EventCause{Kind: "Pod", Event: "Delete"}), true)

		event.Cause = client.EventCause{ResourceVersion: "7", Writer: "a", OverwrittenWriter: "b"}
		equal(s, "error with writers", s.client.Enqueue(s.Context(), "q", event), nil)
		equal(s, "cause with writers", proto.Equal(got, &reconqv1.EventCause{ResourceVersion: "7", Writer: "a", OverwrittenWriter: "b"}), true)

		event.Cause = client.EventCause{ResourceVersion: "\xff", Writer: strings.Repeat("w", 129), OverwrittenWriter: "a\nb"}
		equal(s, "error with bad writers", s.client.Enqueue(s.Context(), "q", event), nil)
		equal(s, "size of a cause with bad writers", proto.Size(got), 0)

		event = client.Event{Key: strings.Repeat("k", 400), Cause: client.EventCause{Kind: strings.Repeat("K", 317), Object: strings.Repeat("o", 1024)}}
		equal(s, "error with 17 MB", s.client.Enqueue(s.Context(), "q", slices.Repeat([]client.Event{event}, 10_000)...), nil)
		equal(s, "cause with 17 MB", got, nil)
	})
}

func TestWorkOutlastsAProxyThatAnswers404(t *testing.T) {
	brokerServer := grpc.NewServer()
	reconqv1.RegisterWorkerServiceServer(brokerServer, &fountain{})
	defer brokerServer.Stop()
	var routed atomic.Bool
	proxy := &http.Server{Protocols: new(http.Protocols), Handler: http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if routed.Load() {
			brokerServer.ServeHTTP(w, r)
		} else {
			http.NotFound(w, r)
		}
	})}
	proxy.Protocols.SetUnencryptedHTTP2(true)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go func() { _ = proxy.Serve(listener) }()
	defer proxy.Close()

	var logs logBuffer
	c, err := client.New(listener.Addr().String(), client.WithLogger(slog.New(slog.NewTextHandler(&logs, &slog.HandlerOptions{Level: slog.LevelDebug}))))
	if err != nil {
		t.Fatal(err)
	}
	defer c.Close()
	ctx, stop := context.WithTimeout(t.Context(), time.Minute)
	defer stop()
	const why = "a proxy that has no route"
	wantError(t, c.Enqueue(ctx, "q", client.Event{Key: "a"}), codes.Unimplemented, why)

	var ran atomic.Bool
	err = c.Work(ctx, "q", func(context.Context, client.Delivery) (client.Result, error) {
		ran.Store(true)
		stop()
		return client.Result{}, nil
	}, client.OnState(func(state client.WorkerState) {
		if state.Reason == client.ReasonNoBroker && strings.Contains(state.Message, why) {
			routed.Store(true)
		}
	}))
	if err != nil || !ran.Load() || !strings.Contains(logs.String(), why) {
		t.Errorf("Work returned %v, and ran a key: %v\n%s", err, ran.Load(), logs.String())
	}
}
