package cli

import (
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
	if err := (&app{stderr: &b}).warnOfHistory("web", status, time.Unix(1000, 0)); err != nil {
		t.Fatal(err)
	}
	wantText(t, b.String(), `Warning: the broker cannot store history now, so the latest runs may be missing: OOM\x1b
Warning: the history of web has skipped 12 runs, most recently 30s ago, because too many keys ran at once or the store had no room.
`)
}

func TestABrokerWithoutHistorySaysSo(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	reconqv1.RegisterOperatorServiceServer(server, reconqv1.UnimplementedOperatorServiceServer{})
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	for _, command := range []string{"history q k", "top q"} {
		var out strings.Builder
		args := strings.Fields("reconq --timeout 1m --server " + listener.Addr().String() + " " + command)
		if status := Run(t.Context(), args, nil, &out, &out); status != 1 || !strings.Contains(out.String(), "keeps no history of runs, which needs a newer reconqd") {
			t.Errorf("%s: status %d, %s", command, status, &out)
		}
	}
}
