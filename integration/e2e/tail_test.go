package e2e

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

type tail struct {
	t      *testing.T
	stream pb.OperatorService_TailQueueClient
	unread []*pb.Activity
}

// tryTail returns once the broker listens. Its connection has a small, fixed window,
// so what the test does not read stays in the broker.
func tryTail(t *testing.T, b *rig.Broker, req *pb.TailQueueRequest) (*tail, error) {
	t.Helper()
	conn, err := grpc.NewClient(b.Addr, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithStaticStreamWindowSize(1<<16))
	rig.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	stream, err := pb.NewOperatorServiceClient(conn).TailQueue(rig.Context(t), req)
	rig.Must(t, err)
	first, err := stream.Recv()
	if err == nil {
		rig.Equal(t, "the first response", first, &pb.TailQueueResponse{})
	}
	return &tail{t: t, stream: stream}, err
}

func openTail(t *testing.T, b *rig.Broker, req *pb.TailQueueRequest) *tail {
	t.Helper()
	l, err := tryTail(t, b, req)
	rig.Must(t, err)
	return l
}

// expect wants the next activities, each as "KIND key STATE worker", and returns the last.
func (l *tail) expect(want ...string) (last *pb.Activity) {
	l.t.Helper()
	for _, line := range want {
		for len(l.unread) == 0 {
			resp, err := l.stream.Recv()
			rig.Must(l.t, err)
			rig.Equal(l.t, "lost", resp.GetLost(), 0)
			l.unread = resp.GetActivities()
		}
		last, l.unread = l.unread[0], l.unread[1:]
		got := fmt.Sprint(last.GetKind(), " ", last.GetKey().GetKey(), " ", last.GetKey().GetState(), " ", last.GetWorker())
		rig.Equal(l.t, "activity", strings.TrimSpace(strings.NewReplacer("ACTIVITY_KIND_", "", "KEY_STATE_", "").Replace(got)), line)
	}
	return last
}

func (l *tail) end() error {
	_, err := l.stream.Recv()
	return err
}

// forEachStore gives a test a broker to work through, and one to tail through. On
// Redis they are two.
func forEachStore(t *testing.T, manifests string, test func(t *testing.T, busy, tailed *rig.Broker)) {
	t.Parallel()
	t.Run("redis", func(t *testing.T) {
		t.Parallel()
		r := rig.New(t)
		test(t, r.StartBroker(manifests), r.StartBroker(manifests))
	})
	t.Run("memory", func(t *testing.T) {
		t.Parallel()
		b := rig.NewBroker(t, manifests)
		b.Start()
		test(t, b, b)
	})
}

func TestTailShowsEveryKindOfActivity(t *testing.T) {
	manifests := rig.Manifest("q", longLease, longBackoff) + rig.Manifest("brief", "leaseTTL: 1s", longBackoff)
	forEachStore(t, manifests, func(t *testing.T, busy, tailed *rig.Broker) {
		q, brief := rig.NewQueue(t, "q", busy), rig.NewQueue(t, "brief", busy)
		l, briefTail := openTail(t, tailed, &pb.TailQueueRequest{Queue: "q"}), openTail(t, tailed, &pb.TailQueueRequest{Queue: "brief"})
		brief.Enqueue("b")
		openStream(t, busy.Dial(), hello("brief")).take()

		s := openStream(t, busy.Dial(), hello("q"))
		q.Enqueue("a")
		s.settle(&pb.Outcome{Key: "a", Token: s.take().GetToken(), Result: &pb.Outcome_Release{Release: &pb.Release{}}})
		l.expect("EVENT a READY", "LEASE a LEASED raw", "RELEASE a READY raw")

		s.settle(&pb.Outcome{Key: "a", Token: s.take().GetToken(), Result: &pb.Outcome_Nack{Nack: &pb.Nack{Error: []byte("no luck")}}})
		nack := l.expect("LEASE a LEASED raw", "NACK a WAITING raw")
		rig.Equal(t, "the key after its nack", nack.GetKey(), q.Key("a"))
		rig.Equal(t, "its error", nack.GetKey().GetLastError(), "no luck")

		q.Enqueue("a")
		token := s.take().GetToken()
		lease := l.expect("EVENT a READY", "LEASE a LEASED raw")
		rig.Equal(t, "token", lease.GetKey().GetLease().GetToken(), token)
		rig.Equal(t, "time", lease.GetTime(), lease.GetKey().GetLease().GetStartTime())
		s.settle(ack("a", token))
		l.expect("ACK a ABSENT raw")

		briefTail.expect("EVENT b READY", "LEASE b LEASED raw", "EXPIRY b WAITING raw")
	})
}

func TestTailFiltersAndEnds(t *testing.T) {
	forEachStore(t, rig.Manifest("q")+rig.Manifest("doomed"), func(t *testing.T, busy, tailed *rig.Broker) {
		byKey := openTail(t, tailed, &pb.TailQueueRequest{Queue: "q", Key: "ns/a"})
		byNamespace := openTail(t, tailed, &pb.TailQueueRequest{Queue: "q", Namespace: "ns"})
		rig.NewQueue(t, "q", busy).Enqueue("ns", "ns2/a", "ns/ab", "other/ns/a", "ns/a")
		byKey.expect("EVENT ns/a READY")
		byNamespace.expect("EVENT ns/ab READY", "EVENT ns/a READY")

		for want, req := range map[string]*pb.TailQueueRequest{
			"names no queue":        {},
			"control character":     {Queue: "q", Key: "a\n"},
			"cannot be a namespace": {Queue: "q", Namespace: "ns/a"},
			"is not in namespace":   {Queue: "q", Namespace: "ns", Key: "a"},
		} {
			_, err := tryTail(t, tailed, req)
			refused(t, req.String(), err, codes.InvalidArgument, want)
		}
		_, err := tryTail(t, tailed, &pb.TailQueueRequest{Queue: "unknown"})
		refused(t, "an unknown queue", err, codes.NotFound, `"unknown"`)

		doomed := openTail(t, tailed, &pb.TailQueueRequest{Queue: "doomed"})
		rig.Must(t, os.WriteFile(tailed.ConfigPath+".new", []byte(rig.Manifest("q")), 0o600))
		rig.Must(t, os.Rename(tailed.ConfigPath+".new", tailed.ConfigPath))
		refused(t, "a removed queue", doomed.end(), codes.NotFound, `"doomed"`)
		tailed.Stop()
		refused(t, "a stopping broker", byKey.end(), codes.Unavailable, "the broker is stopping")
	})
}

func TestAStalledTailLosesActivitiesAndHoldsNothingUp(t *testing.T) {
	forEachStore(t, rig.Manifest("q", longLease), func(t *testing.T, busy, tailed *rig.Broker) {
		// Long keys soon fill the backlog.
		keys := make([]string, 2500)
		for i := range keys {
			keys[i] = fmt.Sprintf("%01000d", i)
		}
		stalled := openTail(t, tailed, &pb.TailQueueRequest{Queue: "q"})
		attentive := openTail(t, tailed, &pb.TailQueueRequest{Queue: "q", Key: "last"})
		q := rig.NewQueue(t, "q", busy)
		q.Work(rig.Ack, client.Concurrency(256))
		q.Enqueue(keys...)
		rig.Equal(t, "acks", q.WaitEmpty().GetTotals().GetAcks(), uint64(len(keys)))
		q.Pause()
		q.Enqueue("last")
		attentive.expect("EVENT last READY")

		var seen, lost int
		for last := ""; last != "last"; {
			resp, err := stalled.stream.Recv()
			rig.Must(t, err)
			lost += int(resp.GetLost())
			for _, a := range resp.GetActivities() {
				seen, last = seen+1, a.GetKey().GetKey()
			}
		}
		rig.Equal(t, "some were lost", lost > 0, true)
		rig.Equal(t, "activities seen or lost", seen+lost, 3*len(keys)+1)
	})
}

func TestOnlyATailedQueueIsPublishedAndEachEventOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	manifest := rig.Manifest("q", "for: "+objects.Source(everyCreate), longLease)
	first, second := r.StartBroker(manifest), r.StartBroker(manifest)
	q := r.Queue("q", first)

	ctx, channel := rig.Context(t), r.Prefix+":{q}:tail:0"
	server := redis.NewClient(&redis.Options{Addr: r.Redis.Addr, ReadTimeout: rig.Patience})
	defer server.Close()
	sub := server.Subscribe(ctx, channel)
	defer sub.Close()
	_, err := sub.Receive(ctx)
	rig.Must(t, err)
	// Messages come in order, so the marker is next only if nothing was published before it.
	published := func() bool {
		rig.Must(t, server.Publish(ctx, channel, "marker").Err())
		msg, err := sub.ReceiveMessage(ctx)
		rig.Must(t, err)
		return msg.Payload != "marker"
	}

	s := openStream(t, first.Dial(), hello("q"))
	key := objects.Create("unseen")
	rig.Equal(t, "the ack is accepted", s.settle(ack(key, s.take().GetToken())), true)
	rig.Equal(t, "published without a listener", published(), false)

	l := openTail(t, second, &pb.TailQueueRequest{Queue: "q"})
	l.expect("EVENT "+objects.Create("a")+" READY", "EVENT "+objects.Create("b")+" READY")
	q.Enqueue("last")
	l.expect("EVENT last READY")
	rig.Equal(t, "published with one", published(), true)
}
