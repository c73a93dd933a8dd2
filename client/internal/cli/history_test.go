package cli

import (
	"context"
	"fmt"
	"net"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func TestHistoryTable(t *testing.T) {
	resp := fromText(t, &reconqv1.GetKeyHistoryResponse{}, `read_time {seconds: 1000}
		activity {key: "ns/a" recent_runs: 9 looping: true message: "It \x1b."}
		runs {start_time {seconds: 999} wait {seconds: 2} worker: "w" reason: RUN_REASON_EVENT result: RUN_RESULT_RUNNING own_write: true
			cause {watch: "for" event: "Update" object: "ns/a" writer: "me" changed_paths: ["status.a", "status.b"]}}
		runs {start_time {seconds: 998} reason: RUN_REASON_EVENT event_count: 3 result: RUN_RESULT_EXPIRED cause {watch: "pods" event: "Delete" object: "ns/b"}}
		runs {start_time {seconds: 997} reason: RUN_REASON_EVENT cause {event: "Update" writer: "a\n" overwritten_writer: "b"}}
		runs {start_time {seconds: 996} reason: RUN_REASON_RETRY attempt: 2 result: RUN_RESULT_NACK again_after {seconds: 5} error: "no\n\x1b[1mroute"}
		runs {start_time {seconds: 995} duration {nanos: 7000000} result: RUN_RESULT_ACK}`)
	var b strings.Builder
	if err := writeHistory(&b, resp); err != nil {
		t.Fatal(err)
	}
	wantText(t, b.String(), `ns/a is in a loop, and has started 9 runs in the last 5 to 6 minutes. It \x1b.

STARTED   WAITED   TOOK   WORKER   RESULT                    WHY                                             WRITER               CHANGED
1s ago    2s       -      w        running                   Update of ns/a                                  me (own write)       status.a, status.b
2s ago    -        -      -        lease expired             Delete of ns/b (watch pods, last of 3 events)   unknown              -
3s ago    -        -      -        unknown                   Update                                          a\n, overwriting b   -
4s ago    -        -      -        failed (again after 5s)   retry (attempt 2)                               -                    -
  Error:        no
                \x1b[1mroute
5s ago    -        7ms    -        succeeded                 unknown                                         -                    -
`)
}

func TestHistoryDoesNotCallALikelyLoopCertain(t *testing.T) {
	resp := fromText(t, &reconqv1.GetKeyHistoryResponse{}, `activity {key: "a" recent_runs: 9 looping: true pattern: RUN_PATTERN_LIKELY_OWN_WRITES} runs {}`)
	var b strings.Builder
	if err := writeHistory(&b, resp); err != nil {
		t.Fatal(err)
	}
	summary, _, _ := strings.Cut(b.String(), "\n")
	wantText(t, summary, "a is probably in a loop, and has started 9 runs in the last 5 to 6 minutes.")
}

func TestTopNamesEachPattern(t *testing.T) {
	for activity, want := range map[string]string{
		`looping: true pattern: RUN_PATTERN_TWO_WRITERS`:       "loop",
		`looping: true pattern: RUN_PATTERN_LIKELY_OWN_WRITES`: "likely loop",
		`looping: true pattern: 99`:                            "loop",
		`pattern: RUN_PATTERN_OWN_WRITES`:                      "past loop",
		`pattern: RUN_PATTERN_TIMER`:                           "timer",
		`pattern: 99`:                                          "",
	} {
		wantText(t, patternName(fromText(t, &reconqv1.KeyActivity{}, activity)), want)
	}
}

func TestGapsInAHistoryAreTold(t *testing.T) {
	var b strings.Builder
	status := fromText(t, &reconqv1.HistoryStatus{}, `max_size: 1 error: "OOM\x1b" skipped_runs: 12 skip_time {seconds: 970}`)
	if err := (&app{stderr: &b}).warnOfHistory("web", status, time.Unix(900, 0), time.Unix(1000, 0)); err != nil {
		t.Fatal(err)
	}
	wantText(t, b.String(), `Warning: the broker cannot store history now, so the latest runs may be missing: OOM\x1b
Warning: the history of web has skipped 12 runs, most recently 30s ago, because too many keys ran at once or the store had no room.
`)
}

// fixedHistory is a broker that always gives the same history.
type fixedHistory struct {
	reconqv1.UnimplementedOperatorServiceServer
	resp *reconqv1.GetKeyHistoryResponse
}

func (f fixedHistory) GetKeyHistory(context.Context, *reconqv1.GetKeyHistoryRequest) (*reconqv1.GetKeyHistoryResponse, error) {
	return f.resp, nil
}

func (f fixedHistory) ListBusyKeys(context.Context, *reconqv1.ListBusyKeysRequest) (*reconqv1.ListBusyKeysResponse, error) {
	return &reconqv1.ListBusyKeysResponse{History: f.resp.GetHistory(), ReadTime: f.resp.GetReadTime()}, nil
}

func TestSkippedRunsAreToldOnlyWhileTheyCanMatter(t *testing.T) {
	const runs = `runs {start_time {seconds: 990}} runs {start_time {seconds: 100}}`
	for _, c := range []struct {
		command, runs string
		skippedAt     int
		warns         bool
	}{
		{"top q", "", 641, true},
		{"top q", "", 639, false},
		{"history q k", runs, 101, true},
		{"history q k", runs, 99, false},
		{"history q k", "", 1, true},
	} {
		resp := fromText(t, &reconqv1.GetKeyHistoryResponse{},
			fmt.Sprintf(`read_time {seconds: 1000} history {max_size: 1 skipped_runs: 12 skip_time {seconds: %d}} %s`, c.skippedAt, c.runs))
		status, out := runAgainst(t, fixedHistory{resp: resp}, c.command)
		if status != 0 || strings.Contains(out, "has skipped 12 runs") != c.warns {
			t.Errorf("%+v: status %d, %s", c, status, out)
		}
	}
}

// runAgainst runs a command against a server, and returns its exit status and all that it printed.
func runAgainst(t *testing.T, operator reconqv1.OperatorServiceServer, command string) (int, string) {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	reconqv1.RegisterOperatorServiceServer(server, operator)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	var out strings.Builder
	args := strings.Fields("reconq --timeout 1m --server " + listener.Addr().String() + " " + command)
	status := Run(t.Context(), args, nil, &out, &out)
	return status, out.String()
}

func TestABrokerWithoutHistorySaysSo(t *testing.T) {
	for _, command := range []string{"history q k", "top q"} {
		status, out := runAgainst(t, reconqv1.UnimplementedOperatorServiceServer{}, command)
		if status != 1 || !strings.Contains(out, "keeps no history of runs, which needs a newer reconqd") {
			t.Errorf("%s: status %d, %s", command, status, out)
		}
	}
}
