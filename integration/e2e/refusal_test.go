package e2e

import (
	"errors"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/protobuf/types/known/durationpb"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestEnqueueRefusesWhatIsPastALimit(t *testing.T) {
	t.Parallel()
	q, b := startQueue(rig.New(t), longLease)
	conn := b.Dial()
	unharmed := bystander(t, conn, q)
	enqueue := func(req *pb.EnqueueRequest) error {
		req.Queue = q.Name
		_, err := pb.NewWorkerServiceClient(conn).Enqueue(rig.Context(t), req)
		return err
	}
	good := &pb.Event{Key: "good"}
	afterGood := func(e *pb.Event) *pb.EnqueueRequest { return &pb.EnqueueRequest{Events: []*pb.Event{good, e}} }
	delayed := func(key string, d time.Duration) *pb.Event {
		return &pb.Event{Key: key, Timing: &pb.Event_Delay{Delay: durationpb.New(d)}}
	}
	versions := slices.Repeat([]*pb.ReadVersion{{Resource: "pods", ResourceVersion: "1"}}, 65)

	for _, c := range []struct {
		name    string
		req     *pb.EnqueueRequest
		code    codes.Code
		mention string
	}{
		{"an empty key", afterGood(&pb.Event{}), codes.InvalidArgument, "empty"},
		{"a long key", afterGood(&pb.Event{Key: strings.Repeat("k", 1025)}), codes.InvalidArgument, "1024"},
		{"a control character", afterGood(&pb.Event{Key: "a\x1b[2J"}), codes.InvalidArgument, "control character"},
		{"a high priority", afterGood(&pb.Event{Key: "a", Priority: 101}), codes.InvalidArgument, "-100 to 100"},
		{"a low priority", afterGood(&pb.Event{Key: "a", Priority: -101}), codes.InvalidArgument, "-100 to 100"},
		{"a long delay", afterGood(delayed("a", 87601*time.Hour)), codes.InvalidArgument, "87600h"},
		{"no events", &pb.EnqueueRequest{}, codes.InvalidArgument, "no events"},
		{"too many events", &pb.EnqueueRequest{Events: slices.Repeat([]*pb.Event{good}, 10_001)}, codes.InvalidArgument, "10000"},
		{"too many versions", &pb.EnqueueRequest{Events: []*pb.Event{good}, ReadVersions: versions}, codes.InvalidArgument, "64"},
		{"a large request", afterGood(&pb.Event{Key: strings.Repeat("k", 16<<20)}), codes.ResourceExhausted, "16777216"},
	} {
		refused(t, c.name, enqueue(c.req), c.code, c.mention)
		rig.Equal(t, "keys after "+c.name, rig.CountsOf(q.Info()), rig.Counts{Leased: 1})
		unharmed()
	}
	// A plain gRPC client cannot even encode this one.
	refused(t, "a key that is not UTF-8", q.Client.Enqueue(rig.Context(t), q.Name, client.Event{Key: "a\xff"}), codes.InvalidArgument, "UTF-8")

	longest := delayed(strings.Repeat("k", 1024), 87600*time.Hour)
	longest.Priority = 100
	rig.Must(t, enqueue(&pb.EnqueueRequest{Events: slices.Repeat([]*pb.Event{longest}, 10_000), ReadVersions: versions[:64]}))
	rig.Equal(t, "keys after a request at every limit", rig.CountsOf(q.Info()), rig.Counts{Leased: 1, Waiting: 1})
	unharmed()
}

func TestMaxKeysRefusesEnqueueAndNoClusterEvent(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	q, b := startQueue(r, "for: "+objects.Source("{delay: 1h}"), "maxKeys: 2", longLease)
	unharmed := bystander(t, b.Dial(), q)
	later := func(key string) client.Event { return client.Event{Key: key, Delay: time.Hour} }

	refused(t, "two keys with room for one", q.Client.Enqueue(rig.Context(t), q.Name, later("a"), later("b")), codes.ResourceExhausted, "maxKeys")
	rig.Equal(t, "keys", rig.CountsOf(q.Info()), rig.Counts{Leased: 1})
	q.EnqueueEvents(later("a"))
	refused(t, "a key with no room", q.Client.Enqueue(rig.Context(t), q.Name, later("b")), codes.ResourceExhausted, "maxKeys")

	objects.CreateMany("object", 3)
	q.WaitCounts(rig.Counts{Leased: 1, Waiting: 4})
	unharmed()
}

func TestALargeManifestIsRefused(t *testing.T) {
	t.Parallel()
	b := rig.NewBroker(t, rig.Manifest("q")+strings.Repeat("# padding\n", 1<<20/10+1))
	b.Launch()
	if err := b.Wait(rig.Context(t)); !errors.As(err, new(*exec.ExitError)) {
		t.Fatalf("got %v, want an exit with a failure", err)
	}
	rig.Mentions(t, "the log", b.Log.String(), b.ConfigPath, "1 MiB")
}

func TestAMistakeEndsOnlyItsOwnStream(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	q, b := startQueue(r, longLease)
	conn := b.Dial()
	unharmed := bystander(t, conn, q)
	// A refused request that carries this ack must not be applied.
	lease := q.Key("bystander").GetLease()
	withAck := &pb.WorkRequest{Credits: 10_001, Outcomes: []*pb.Outcome{ack("bystander", lease.GetToken())}}

	type requests = []*pb.WorkRequest
	for _, c := range []struct {
		name     string
		requests requests
		mention  string
	}{
		{"too many credits", requests{hello(q.Name), withAck}, "10000"},
		{"too many credits in sum", requests{hello(q.Name), {Credits: 10_000}, {Credits: 1}}, "10001 unused credits"},
		{"credits that overflow", requests{hello(q.Name), {Credits: 1}, {Credits: 1<<32 - 1}}, "credits"},
		{"no hello", requests{{Credits: 1}}, "hello"},
		{"a second hello", requests{hello(q.Name), hello(q.Name)}, "hello"},
		{"no worker name", requests{{Hello: &pb.Hello{Queue: q.Name}}}, "worker name"},
		{"a long worker name", requests{{Hello: &pb.Hello{Queue: q.Name, Worker: strings.Repeat("w", 254)}}}, "253"},
		{"too much concurrency", requests{{Hello: &pb.Hello{Queue: q.Name, Worker: "w", Concurrency: 10_001}}}, "10000"},
		{"too many outcomes", requests{hello(q.Name), {Outcomes: slices.Repeat([]*pb.Outcome{ack("a", 1)}, 10_001)}}, "10000"},
		{"too many renewals", requests{hello(q.Name), {Renewals: slices.Repeat([]*pb.Renewal{{Key: "a", Token: 1}}, 10_001)}}, "10000"},
		{"an outcome without a result", requests{hello(q.Name), {Outcomes: []*pb.Outcome{{Key: "a", Token: 1}}}}, "no ack, nack or release"},
	} {
		refused(t, c.name, openStream(t, conn, c.requests...).end(), codes.InvalidArgument, c.mention)
		unharmed()
	}
}

func TestAnUnknownQueueIsNotFound(t *testing.T) {
	t.Parallel()
	q, b := startQueue(rig.New(t), longLease)
	conn := b.Dial()
	unharmed := bystander(t, conn, q)
	const name = "no-such-queue"
	ctx, op, keys := rig.Context(t), q.Operator, []string{"a"}
	errOf := func(_ any, err error) error { return err }

	for call, err := range map[string]error{
		"Work":        openStream(t, conn, hello(name)).end(),
		"Enqueue":     q.Client.Enqueue(ctx, name, client.Event{Key: "a"}),
		"GetQueue":    errOf(op.GetQueue(ctx, &pb.GetQueueRequest{Queue: name})),
		"ListKeys":    errOf(op.ListKeys(ctx, &pb.ListKeysRequest{Queue: name})),
		"GetKey":      errOf(op.GetKey(ctx, &pb.GetKeyRequest{Queue: name, Key: "a"})),
		"ListWorkers": errOf(op.ListWorkers(ctx, &pb.ListWorkersRequest{Queue: name})),
		"PauseQueue":  errOf(op.PauseQueue(ctx, &pb.PauseQueueRequest{Queue: name})),
		"ResumeQueue": errOf(op.ResumeQueue(ctx, &pb.ResumeQueueRequest{Queue: name})),
		"RetryKeys":   errOf(op.RetryKeys(ctx, &pb.RetryKeysRequest{Queue: name, Keys: keys})),
		"DropKeys":    errOf(op.DropKeys(ctx, &pb.DropKeysRequest{Queue: name, Keys: keys})),
		"ResyncQueue": errOf(final(op.ResyncQueue(ctx, &pb.ResyncQueueRequest{Queue: name, IncludeParked: true}))),
		"PurgeQueue":  errOf(final(op.PurgeQueue(ctx, &pb.PurgeQueueRequest{Queue: name}))),
	} {
		refused(t, call, err, codes.NotFound, name)
	}
	unharmed()
	list, err := op.ListQueues(ctx, &pb.ListQueuesRequest{})
	rig.Must(t, err)
	rig.Equal(t, "queues", len(list.GetQueues()), 1)
}

func TestErrorTextIsMadeValidAndCut(t *testing.T) {
	t.Parallel()
	q, b := startQueue(rig.New(t), longLease, longBackoff)
	conn := b.Dial()
	unharmed := bystander(t, conn, q)
	s := openStream(t, conn, hello(q.Name))

	for key, c := range map[string]struct{ sent, kept string }{
		"invalid": {"bad \xff\xfe bytes", "bad \uFFFD bytes"},
		// The limit of 2 KiB falls inside a character.
		"long": {"x" + strings.Repeat("é", 1<<16), "x" + strings.Repeat("é", 1023)},
	} {
		q.Enqueue(key)
		nack := &pb.Outcome{Key: key, Token: s.take().GetToken(), Result: &pb.Outcome_Nack{Nack: &pb.Nack{Error: []byte(c.sent)}}}
		rig.Equal(t, "the nack of "+key+" is accepted", s.settle(nack), true)
		rig.Equal(t, "the last error of "+key, q.Key(key).GetLastError(), c.kept)
		unharmed()
	}
}
