package client_test

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	superseded = reconqv1.Interruption_INTERRUPTION_SUPERSEDED
	cancelled  = reconqv1.Interruption_INTERRUPTION_CANCELLED
)

func (st *script) interrupt(key string, token uint64, reason reconqv1.Interruption) {
	st.send(&reconqv1.WorkResponse{Interrupts: []*reconqv1.Interrupt{{Key: key, Token: token, Reason: reason}}})
}

func TestOutcomesOfInterruptedRuns(t *testing.T) {
	type reasons = []reconqv1.Interruption
	const cancellation = `nack {error: "someone cancelled the run: boom"}`
	for name, tc := range map[string]struct {
		reasons    reasons
		cause, err error
		want       string
	}{
		"superseded":                 {reasons{superseded, superseded}, client.ErrSuperseded, errBoom, `release {}`},
		"superseded, and succeeds":   {reasons{superseded}, client.ErrSuperseded, nil, `ack {}`},
		"superseded, and terminal":   {reasons{superseded}, client.ErrSuperseded, client.Terminal(errBoom), `release {}`},
		"an unknown reason":          {reasons{99}, client.ErrSuperseded, errBoom, `release {}`},
		"cancelled":                  {reasons{cancelled}, client.ErrCancelled, errBoom, cancellation},
		"cancelled, and succeeds":    {reasons{cancelled}, client.ErrCancelled, nil, `ack {}`},
		"superseded, then cancelled": {reasons{superseded, cancelled}, client.ErrSuperseded, errBoom, cancellation},
		"cancelled, then superseded": {reasons{cancelled, superseded}, client.ErrCancelled, errBoom, cancellation},
		"superseded, and holds": {
			reasons{superseded}, client.ErrSuperseded, client.Terminal(client.HoldGroup(errBoom, time.Minute)),
			`nack {error: "boom" retry_after {seconds: 60} hold_group {seconds: 60}}`,
		},
	} {
		t.Run(name, func(t *testing.T) {
			play(t, "a", func(s *scene) {
				_, st, r := s.start()
				for _, reason := range tc.reasons {
					st.interrupt("a", 1, reason)
				}
				equal(s, "cause", context.Cause(r.ctx), tc.cause)
				s.sleep(4 * heartbeat)
				equal(s, "renewals until the handler returns", st.transcript().renewals[1], 4)
				equal(s, "outcomes until then", st.results(), "")

				r.finish(tc.err)
				want := &reconqv1.Outcome{}
				equal(s, "error", prototext.Unmarshal([]byte(`key: "a" token: 1 `+tc.want), want), nil)
				equal(s, "outcomes", cmp.Diff([]*reconqv1.Outcome{want}, st.transcript().outcomes, protocmp.Transform()), "")
			})
		})
	}
}

func TestATerminalErrorOfASupersededRunIsLogged(t *testing.T) {
	play(t, "a", func(s *scene) {
		_, st, r := s.start()
		st.interrupt("a", 1, superseded)
		r.finish(client.Terminal(errBoom))
		equal(s, "logged", strings.Contains(s.logs.String(), "key=a error=boom"), true)
	})
}

func TestAnInterruptOfAnotherRunIsIgnored(t *testing.T) {
	play(t, "a", func(s *scene) {
		_, st, r := s.start()
		st.interrupt("a", 2, cancelled)
		st.interrupt("b", 1, cancelled)
		equal(s, "context", r.ctx.Err(), nil)
	})
}

func TestARunThatIsInterruptedBeforeItsStartNeverStarts(t *testing.T) {
	for reason, want := range map[reconqv1.Interruption]string{superseded: "a:ack a:release", cancelled: "a:ack a:nack"} {
		play(t, "a", func(s *scene) {
			w, st, old := s.start(client.Concurrency(2))
			st.deliver("a", 2) // It waits for the old run.
			st.interrupt("a", 2, reason)
			old.finish(nil)
			equal(s, "outcomes", st.results(), want)
			equal(s, "runs", len(w.runs), 0)
		})
	}
}
