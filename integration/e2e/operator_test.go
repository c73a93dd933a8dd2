package e2e

import (
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// final returns the last of a call's reports of progress.
func final[T any](progress grpc.ServerStreamingClient[T], err error) (last *T, _ error) {
	for err == nil {
		var next *T
		if next, err = progress.Recv(); err == nil {
			last = next
		}
	}
	if errors.Is(err, io.EOF) && last != nil {
		return last, nil
	}
	return nil, err
}

// startWithEveryState returns a queue with a key in each state, named after it. The
// worker is busy with the leased key until release, and then acks whatever comes.
func startWithEveryState(t *testing.T) (q *rig.Queue, w *rig.Worker, release func()) {
	q, _ = startQueue(rig.New(t), longLease, longBackoff)
	hold, release := rig.Hold()
	w = q.Work(func(ctx context.Context, d client.Delivery) (client.Result, error) {
		switch {
		case d.Key == "parked" && d.Attempt == 1:
			return client.Result{}, client.Terminal(rig.ErrFail)
		case d.Key == "waiting" && d.Attempt == 1:
			return client.Result{}, client.RetryAfter(rig.ErrFail, time.Hour)
		}
		return hold(ctx, d)
	}, client.Concurrency(1))
	q.Enqueue("parked", "waiting")
	q.WaitCounts(rig.Counts{Waiting: 1, Parked: 1})
	q.Enqueue("leased")
	q.WaitStart("leased", 1)
	q.Enqueue("ready")
	return q, w, release
}

func TestInspect(t *testing.T) {
	t.Parallel()
	q, w, _ := startWithEveryState(t)
	ctx := rig.Context(t)

	list, err := q.Operator.ListQueues(ctx, &pb.ListQueuesRequest{})
	rig.Must(t, err)
	if len(list.GetQueues()) != 1 {
		t.Fatalf("got the queues %v, want one", list)
	}
	for call, info := range map[string]*pb.Queue{"ListQueues": list.GetQueues()[0], "GetQueue": q.Info()} {
		rig.Equal(t, call+": name", info.GetName(), q.Name)
		rig.Equal(t, call+": state", info.GetStatus().GetState(), pb.QueueState_QUEUE_STATE_ACTIVE)
		rig.Equal(t, call+": keys", rig.CountsOf(info), rig.Counts{Waiting: 1, Ready: 1, Leased: 1, Parked: 1})
		rig.Equal(t, call+": totals", info.GetTotals(), &pb.Totals{Events: 4, Leases: 3, Nacks: 2})
		rig.Equal(t, call+": workers", info.GetWorkers(), 1)
	}
	ttl, err := time.ParseDuration(q.Info().GetSpec().GetFields()["leaseTTL"].GetStringValue())
	rig.Must(t, err)
	rig.Equal(t, "leaseTTL in the spec", ttl, 10*time.Minute)

	held := q.Key("waiting")
	rig.Equal(t, "wait reason", held.GetWaitReason(), pb.WaitReason_WAIT_REASON_HOLD)
	rig.Equal(t, "failures", held.GetFailures(), 1)
	rig.Equal(t, "last error", held.GetLastError(), rig.ErrFail.Error())
	rig.Equal(t, "cause", held.GetCause(), &pb.Cause{Event: "Enqueue"})
	rig.Equal(t, "holder", q.Key("leased").GetLease().GetHolder(), w.Name)

	workers, err := q.Operator.ListWorkers(ctx, &pb.ListWorkersRequest{})
	rig.Must(t, err)
	var got []string
	for _, w := range workers.GetWorkers() {
		got = append(got, fmt.Sprintf("%s on %s: %d of %d free, %d runs", w.GetName(), w.GetQueue(), w.GetCredits(), w.GetConcurrency(), w.GetDeliveries()))
	}
	rig.Equal(t, "workers", got, []string{w.Name + " on q: 0 of 1 free, 3 runs"})
}

func TestListKeysInPages(t *testing.T) {
	t.Parallel()
	q, _, _ := startWithEveryState(t)
	var more []string
	for i := range 600 {
		more = append(more, fmt.Sprintf("ready-%03d", i))
	}
	q.Enqueue(more...)
	list := func(state pb.KeyState, size uint32, most int) (keys []string) {
		req := &pb.ListKeysRequest{Queue: q.Name, State: state, PageSize: size}
		for {
			page, err := q.Operator.ListKeys(rig.Context(t), req)
			rig.Must(t, err)
			if len(page.GetKeys()) > most {
				t.Errorf("page size %d gave %d keys, want at most %d", size, len(page.GetKeys()), most)
			}
			for _, k := range page.GetKeys() {
				keys = append(keys, k.GetKey())
			}
			if req.PageToken = page.GetNextPageToken(); req.GetPageToken() == "" {
				return keys
			}
		}
	}

	all := slices.Concat([]string{"leased", "ready"}, more, []string{"waiting", "parked"})
	for size, most := range map[uint32]int{0: 100, 37: 37, 10_000: 500} {
		rig.Equal(t, fmt.Sprint("all keys with page size ", size), list(pb.KeyState_KEY_STATE_UNSPECIFIED, size, most), all)
	}
	rig.Equal(t, "parked keys", list(parked, 1, 1), []string{"parked"})
	_, err := q.Operator.ListKeys(rig.Context(t), &pb.ListKeysRequest{Queue: q.Name, PageToken: "nonsense"})
	refused(t, "a made-up token", err, codes.InvalidArgument, "token")
}

func TestPauseHoldsOnEveryBroker(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	manifest := rig.Manifest("q", longLease)
	q, other := r.Queue("q", r.StartBroker(manifest)), r.StartBroker(manifest)
	s := openStream(t, other.Dial(), hello(q.Name))
	q.Enqueue("running")
	running := s.take()

	q.Pause()
	s.until(func(r *pb.WorkResponse) bool { return r.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_PAUSED })
	q.Enqueue("next")
	// The receipt shows that the store has been offered this credit.
	s.send(&pb.WorkRequest{Credits: 1})
	rig.Equal(t, "the ack during the pause is accepted", s.settle(ack("running", running.GetToken())), true)
	rig.Equal(t, "state", q.Info().GetStatus().GetState(), pb.QueueState_QUEUE_STATE_PAUSED)
	rig.Equal(t, "keys", rig.CountsOf(q.Info()), rig.Counts{Ready: 1})

	q.Resume()
	rig.Equal(t, "the key after the pause", s.take().GetKey(), "next")
}

var (
	everyKey   = []string{"absent", "waiting", "ready", "leased", "parked"}
	everyState = []pb.KeyState{absent, waiting, ready, leased, parked}
)

func attemptsByKey(q *rig.Queue) map[string][]int {
	attempts := map[string][]int{}
	for _, run := range q.Runs() {
		attempts[run.Key] = append(attempts[run.Key], run.Attempt)
	}
	return attempts
}

func TestRetryKeys(t *testing.T) {
	t.Parallel()
	q, _, release := startWithEveryState(t)
	_, err := q.Operator.RetryKeys(rig.Context(t), &pb.RetryKeysRequest{Queue: q.Name, Keys: slices.Repeat([]string{"parked"}, 10_001)})
	refused(t, "too many keys", err, codes.InvalidArgument, "10000")

	resp, err := q.Operator.RetryKeys(rig.Context(t), &pb.RetryKeysRequest{Queue: q.Name, Keys: everyKey})
	rig.Must(t, err)
	rig.Equal(t, "previous states", resp.GetPreviousStates(), everyState)
	release()
	q.WaitEmpty()
	rig.Equal(t, "attempts", attemptsByKey(q), map[string][]int{"waiting": {1, 2}, "ready": {1}, "leased": {1, 1}, "parked": {1, 2}})
}

func TestDropKeys(t *testing.T) {
	t.Parallel()
	q, _, release := startWithEveryState(t)
	q.Enqueue("leased")
	_, err := q.Operator.DropKeys(rig.Context(t), &pb.DropKeysRequest{Queue: q.Name, Keys: slices.Repeat([]string{"parked"}, 10_001)})
	refused(t, "too many keys", err, codes.InvalidArgument, "10000")

	resp, err := q.Operator.DropKeys(rig.Context(t), &pb.DropKeysRequest{Queue: q.Name, Keys: everyKey})
	rig.Must(t, err)
	rig.Equal(t, "previous states", resp.GetPreviousStates(), everyState)
	rig.Equal(t, "keys", rig.CountsOf(q.Info()), rig.Counts{Leased: 1})
	release()
	rig.Equal(t, "acks", q.WaitEmpty().GetTotals().GetAcks(), 1)
	rig.Equal(t, "attempts", attemptsByKey(q), map[string][]int{"waiting": {1}, "leased": {1}, "parked": {1}})
}

func TestPurgeLeavesALiveLease(t *testing.T) {
	t.Parallel()
	q, _, release := startWithEveryState(t)
	more := make([]string, 1000)
	for i := range more {
		more[i] = fmt.Sprint("more-", i)
	}
	q.Enqueue(more...)

	resp, err := final(q.Operator.PurgeQueue(rig.Context(t), &pb.PurgeQueueRequest{Queue: q.Name}))
	rig.Must(t, err)
	rig.Equal(t, "result", resp, &pb.PurgeQueueResponse{Dropped: 1003, Leased: 1})
	rig.Equal(t, "keys", rig.CountsOf(q.Info()), rig.Counts{Leased: 1})
	rig.Equal(t, "token of the lease", q.Key("leased").GetLease().GetToken(), q.WaitStart("leased", 1).Token)
	release()
	rig.Equal(t, "acks", q.WaitEmpty().GetTotals().GetAcks(), 1)
	rig.Equal(t, "runs", q.Runs().Keys(), []string{"parked", "waiting", "leased"})
}

func TestResync(t *testing.T) {
	forEachKind(t, func(t *testing.T, r *rig.Rig, objects *rig.Objects) {
		b := r.StartBroker(rig.Manifest("q", "for: "+objects.Source(everyChange), longBackoff) + rig.Manifest("unwatched"))
		q := r.Queue("q", b)
		q.Work(func(_ context.Context, d client.Delivery) (client.Result, error) {
			switch {
			case d.Name() == "parked" && d.Attempt == 1:
				return client.Result{}, client.Terminal(rig.ErrFail)
			case d.Name() == "failing":
				return client.Result{}, rig.ErrFail
			}
			return client.Result{}, nil
		})
		healthy, failing, terminal := objects.Create("healthy"), objects.Create("failing"), objects.Create("parked")
		q.Quiesce(objects)
		resync := func(includeParked bool) (woken uint64) {
			// While the queue is paused, the wake and the resync merge into one run.
			q.Pause()
			resp, err := final(q.Operator.ResyncQueue(rig.Context(t), &pb.ResyncQueueRequest{Queue: q.Name, IncludeParked: includeParked}))
			rig.Must(t, err)
			q.WaitInfo("resynced", func(info *pb.Queue) bool { return !info.GetResyncing() })
			q.Resume()
			q.WaitIdle()
			return resp.GetWoken()
		}

		rig.Equal(t, "woken keys", resync(false), 0)
		rig.Equal(t, "attempts", attemptsByKey(q), map[string][]int{healthy: {1, 1}, failing: {1}, terminal: {1}})
		rig.Equal(t, "event", q.WaitEnd(healthy, 2).Cause.Event, "Resync")
		rig.Equal(t, "priority", q.WaitEnd(healthy, 2).Priority, -100)

		rig.Equal(t, "woken keys with the parked", resync(true), 1)
		rig.Equal(t, "attempts with the parked", attemptsByKey(q), map[string][]int{healthy: {1, 1, 1}, failing: {1}, terminal: {1, 2}})
		rig.Equal(t, "priority of the woken key", q.WaitEnd(terminal, 2).Priority, -100)

		_, err := final(q.Operator.ResyncQueue(rig.Context(t), &pb.ResyncQueueRequest{Queue: "unwatched"}))
		refused(t, "a resync without a kind", err, codes.FailedPrecondition, "unwatched")
	})
}
