package cli

import (
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/durationpb"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	watchActive  = pb.WatchState_WATCH_STATE_ACTIVE
	watchPending = pb.WatchState_WATCH_STATE_PENDING
)

func TestDescribeShowsDeclaredWatchesAndHeldScopesAsText(t *testing.T) {
	secrets := &pb.ObjectScope{ApiVersion: "v1", Kind: "Secret", Form: pb.ObjectForm_OBJECT_FORM_METADATA}
	var out strings.Builder
	err := writeDescription(&out, &pb.Queue{
		NeedsWorker: "a watch is refused", SpecWaiting: "an older broker serves it",
		DeclaredWatches: []*pb.DeclaredWatch{{
			Scope: &pb.ObjectScope{ApiVersion: "v1", Kind: "Pod", Namespace: "shop", LabelSelector: "a=b", FieldSelector: "c=d"},
			State: watchActive, Objects: 7, Declarers: 2, Mapper: "w\u202e", Lag: durationpb.New(3 * time.Second), SetAside: 1,
			LastError: "panic\x1b[2J\nState: fine", Triggers: "pod",
		}, {Scope: secrets, State: watchPending, Reason: "Forbidden", Message: "add this rule"}},
		HeldScopes: []*pb.HeldScope{{Scope: secrets, State: watchPending, Reason: "Forbidden", Message: "add that rule", Unanswered: 4}},
	}, "", "")
	if err != nil {
		t.Fatal(err)
	}
	const want = `Needs worker: a watch is refused
Spec waiting: an older broker serves it
Declared watches:
  SCOPE                                       STATE     REASON      OBJECTS   DECLARERS   MAPPER    LAG   SET ASIDE   TRIGGERS
  Pod (v1, in shop, labels a=b, fields c=d)   active    -           7         2           w\u202e   3s    1           pod
    Last error:   panic\x1b[2J
                  State: fine
  Secret (v1, metadata only)                  pending   Forbidden   0         0           -         -     0           -
    Message:      add this rule
Held for reads:
  SCOPE                        STATE     REASON      OBJECTS   ANSWERED   UNANSWERED
  Secret (v1, metadata only)   pending   Forbidden   0         0          4
    Message:      add that rule
`
	_, got, _ := strings.Cut(out.String(), "Workers:      0\n")
	if diff := cmp.Diff(want, got); diff != "" {
		t.Errorf("(-want +got):\n%s", diff)
	}
}

func TestTheListOfQueuesNamesWhatIsAmiss(t *testing.T) {
	with := func(watches ...*pb.DeclaredWatch) *pb.Queue { return &pb.Queue{DeclaredWatches: watches} }
	pending := func(reason string) *pb.DeclaredWatch { return &pb.DeclaredWatch{State: watchPending, Reason: reason} }
	for want, q := range map[string]*pb.Queue{
		"":                 with(&pb.DeclaredWatch{State: watchActive, Lag: durationpb.New(time.Second), LastError: "over"}, pending("Abandoned")),
		"WatchForbidden":   with(pending("Starting"), pending("Forbidden"), pending("NotDeclared")),
		"WatchUnreachable": with(&pb.DeclaredWatch{State: pb.WatchState_WATCH_STATE_RETRYING, Reason: "Unreachable"}),
		"ChangesSetAside":  with(&pb.DeclaredWatch{State: watchActive, SetAside: 1}),
		"MappingLags":      with(&pb.DeclaredWatch{State: watchActive, Lag: durationpb.New(time.Hour)}),
		"NeedsWorker":      {NeedsWorker: "why"},
		"NotServed":        {NeedsWorker: "why", Status: &pb.QueueStatus{Reason: "NotServed"}},

		"SpecWaiting, rateLimit": {SpecWaiting: "why", LimitedBy: []pb.Limit{pb.Limit_LIMIT_RATE}},
	} {
		if row := queueRow(q, ""); row[len(row)-1] != want {
			t.Errorf("the reason of %v is %q, want %q", q, row[len(row)-1], want)
		}
	}
}

func TestAGrowingLagIsNoChange(t *testing.T) {
	lagging := func(d time.Duration) *pb.ListQueuesResponse {
		return withoutAges(&pb.ListQueuesResponse{Queues: []*pb.Queue{{DeclaredWatches: []*pb.DeclaredWatch{{Lag: durationpb.New(d)}}}}})
	}
	if !proto.Equal(lagging(time.Second), lagging(2*time.Second)) {
		t.Error("queues --watch would print the list every second while a change waits")
	}
	if proto.Equal(lagging(time.Second), lagging(notableLag)) {
		t.Error("queues --watch would not print that the lag has become notable")
	}
}
