package cli

import (
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func fromText[M proto.Message](t *testing.T, m M, text string) M {
	t.Helper()
	if err := prototext.Unmarshal([]byte(text), m); err != nil {
		t.Fatal(err)
	}
	return m
}

// explained explains a key of a store whose clock reads second 1,000, far from ours.
func explained(t *testing.T, key, queue string) string {
	t.Helper()
	resp := fromText(t, &reconqv1.GetKeyResponse{}, `read_time {seconds: 1000} key {key: "ns/a" `+key+`} `+queue)
	var b strings.Builder
	if err := explain("reconq", "web", resp).write(&b); err != nil {
		t.Fatal(err)
	}
	return b.String()
}

const working = `queue_status {state: QUEUE_STATE_ACTIVE} queue_workers: 2`

func TestExplainAnswersFirst(t *testing.T) {
	const ready = `state: KEY_STATE_READY due_time {seconds: 970}`
	const blocked = "has been ready for 30s, but is not running because the queue "
	waiting := func(reason string) string {
		return `state: KEY_STATE_WAITING due_time {seconds: 1005} wait_reason: WAIT_REASON_` + reason
	}
	for _, tc := range []struct{ key, queue, want string }{
		{ready, working, "has been ready for 30s, and runs when its turn comes and a worker is free"},
		{ready, `queue_status {state: QUEUE_STATE_ACTIVE}`, blocked + "has no workers"},
		{ready, `queue_status {state: QUEUE_STATE_PAUSED}`, blocked + "is paused"},
		{ready, `queue_status {state: QUEUE_STATE_PENDING reason: "NotServed"}`, blocked + "is pending (NotServed)"},
		{ready, `queue_status {state: QUEUE_STATE_STOPPED}`, blocked + "is stopped"},
		{waiting("DELAY"), `queue_status {state: QUEUE_STATE_PAUSED}`, "was enqueued with a delay, and is due in 5s, but will not run while the queue is paused"},
		{waiting("THROTTLE"), working, "is waiting for its throttle window to end, and is due in 5s"},
		{waiting("DEBOUNCE"), working, "is waiting for its events to pause, and is due in 5s"},
		{waiting("HOLD"), working, "is held because its last run failed and named a time to retry, and is due in 5s"},
		{waiting("REQUEUE"), working, "asked to run again when it last succeeded, and is due in 5s"},
		{waiting("INTERVAL"), working, "is waiting for the queue's minInterval to pass, and is due in 5s"},
		{`state: KEY_STATE_PARKED failures: 1`, working, "is parked after 1 failure, and will not run until an event or a retry wakes it"},
		{`state: KEY_STATE_LEASED lease {holder: "pod\x1b" start_time {seconds: 998}}`, working, `is running on pod\x1b, which took it 2s ago`},
		{waiting("BACKOFF"), working + ` group {state: GROUP_STATE_BROKEN}`, `is backing off, and is due in 5s, but will not run while the breaker of its group "" is open`},
		{ready, working + ` group {name: "g"} limited_by: [LIMIT_RATE, LIMIT_GROUP_RATE]`, blocked + "is at its rateLimit, and its group g is at groups.rateLimit"},
		{`state: 99`, working, "is in a state that this version of reconq does not know"},
	} {
		first, _, _ := strings.Cut(explained(t, tc.key, tc.queue), "\n")
		wantText(t, first, "ns/a "+tc.want+".")
	}
}

func TestExplainOffersNoWayPastMinInterval(t *testing.T) {
	if got := explained(t, `state: KEY_STATE_WAITING wait_reason: WAIT_REASON_INTERVAL`, working); strings.Contains(got, "retry") {
		t.Errorf("got:\n%s", got)
	}
}

func TestExplainAFailingKey(t *testing.T) {
	wantText(t, explained(t, `state: KEY_STATE_WAITING wait_reason: WAIT_REASON_BACKOFF failures: 3
		last_error: "no \x1b[1mroute" due_time {seconds: 1040}
		cause {watch: "pods" event: "Update" object: "ns/a-1" resource_version: "42" writer: "kubelet" changed_paths: ["status.phase", "spec.x\n"]}`, working),
		`ns/a is backing off after 3 failures, and is due in 40s.

State:        waiting (backoff)
Cause:        Update of ns/a-1 at version 42, seen by the watch "pods"
Writer:       kubelet
Changed:      status.phase, spec.x\n
Priority:     0
Attempts:     3 failed; attempt 4 is next
Last error:   no \x1b[1mroute
Next run:     in 40s (1970-01-01T00:17:20Z)
Queue:        web is active, with 2 workers
Hint:         to run it now: reconq retry web ns/a
`)
}

func TestDescribeAPendingQueue(t *testing.T) {
	q := fromText(t, &reconqv1.Queue{}, `name: "web" workers: 1 resyncing: true oldest_ready_age {seconds: 75}
		status {state: QUEUE_STATE_PENDING reason: "Forbidden" message: "It may not list pods."}
		keys {ready: 1 leased: 2 waiting: 3 parked: 4}
		totals {events: 9 merged: 8 leases: 7 acks: 6 nacks: 5 releases: 4 expiries: 3}
		watches {name: "for" api_version: "v1" kind: "Pod" state: WATCH_STATE_PENDING reason: "Forbidden" last_error: "no\u202e"}
		watches {name: "w" optional: true api_version: "v1" kind: "Node" state: WATCH_STATE_ACTIVE objects: 5 events: 6 dropped: 7 errors: 8}
		spec {fields {key: "maxKeys" value {number_value: 5000000}}}`)
	var b strings.Builder
	if err := writeDescription(&b, q, "", ""); err != nil {
		t.Fatal(err)
	}
	wantText(t, b.String(), `Name:         web
State:        pending
Reason:       Forbidden
Message:      It may not list pods.
Keys:         1 ready, 2 leased, 3 waiting, 4 parked
Oldest ready: 75s
Events:       9 accepted, 8 merged
Leases:       7 granted, 6 acked, 5 nacked, 4 released, 3 expired
Workers:      1
Resync:       in progress
Watches:
  NAME           KIND        STATE     REASON      OBJECTS   EVENTS   DROPPED   ERRORS   LAST ERROR
  for            Pod (v1)    pending   Forbidden   0         0        0         0        no\u202e
  w (optional)   Node (v1)   active    -           5         6        7         8        -
Spec:
  maxKeys: 5000000
`)
}

func TestDescribeSaysWhatHappenedInTheStore(t *testing.T) {
	q := fromText(t, &reconqv1.Queue{}, `reindexing: true clock_step {seconds: -20} groups {held: 1 error: "no\x1b"}
		loss {time {seconds: 60} message: "Redis lost a part."}`)
	var b strings.Builder
	if err := writeDescription(&b, q, "", ""); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{
		`Groups error: no\x1b`, "Data lost:    Redis lost a part. (noticed at 1970-01-01T00:01:00Z)",
		"Reindexing:   in progress", "Clock step:   the store's clock is 20s behind the queue's",
	} {
		if !strings.Contains(b.String(), want) {
			t.Errorf("no %q in:\n%s", want, b.String())
		}
	}
	wantText(t, queueReason(q), "GroupsUnknown, DataLost, Reindexing, ClockStepped, 1 group held")
}

func TestWorkersTable(t *testing.T) {
	w := fromText(t, &reconqv1.Worker{}, `name: "p" queue: "q" broker: "b" address: "a" credits: 2 deliveries: 3 connect_time {seconds: 940}`)
	var b strings.Builder
	if err := writeWorkers(&b, []*reconqv1.Worker{w}, time.Unix(1000, 0)); err != nil {
		t.Fatal(err)
	}
	wantText(t, b.String(), `NAME   QUEUE   CONCURRENCY   FREE   DELIVERIES   BROKER   ADDRESS   AGE
p      q       -             2      3            b        a         60s
`)
}

func TestDescribeNamesEachMissingKind(t *testing.T) {
	var b strings.Builder
	if err := writeDescription(&b, &reconqv1.Queue{MissingKinds: []string{"Job.batch", "Secret"}}, "Redis at db:6379", ""); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"start no run: Job.batch, Secret\n", "Store:        Redis at db:6379\n"} {
		if !strings.Contains(b.String(), want) {
			t.Errorf("no %q in:\n%s", want, b.String())
		}
	}
}
