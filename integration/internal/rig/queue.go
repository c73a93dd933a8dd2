package rig

import (
	"context"
	"fmt"
	"strings"
	"sync"
	"testing"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// Queue is a test's view of one queue: its keys, its workers and their runs. When
// the test ends, no two runs of a key may have overlapped, and tokens must have grown.
type Queue struct {
	Name     string
	Client   *client.Client
	Operator pb.OperatorServiceClient
	// AllowOverlap is for a test in which a worker outlives its lease.
	AllowOverlap bool

	t           testing.TB
	target      string
	credentials []client.Option

	mu        sync.Mutex
	reports   []history.Run
	processes []*WorkerProcess
}

// Queue is [NewQueue].
func (r *Rig) Queue(name string, brokers ...*Broker) *Queue {
	r.t.Helper()
	return NewQueue(r.t, name, brokers...)
}

// NewQueue returns a view of a queue through any of the given brokers.
func NewQueue(t testing.TB, name string, brokers ...*Broker) *Queue {
	t.Helper()
	q := &Queue{Name: name, t: t, target: target(brokers)}
	if len(brokers) > 0 {
		q.credentials = brokers[0].Credentials
	}
	q.Client = q.connect(q.target)
	q.Operator = q.Client.Operator()
	t.Cleanup(q.checkRuns)
	return q
}

func target(brokers []*Broker) string {
	addrs := make([]string, len(brokers))
	for i, b := range brokers {
		addrs[i] = b.Addr
	}
	return strings.Join(addrs, ",")
}

// Enqueue records a plain event on each key.
func (q *Queue) Enqueue(keys ...string) {
	q.t.Helper()
	events := make([]client.Event, len(keys))
	for i, key := range keys {
		events[i].Key = key
	}
	q.EnqueueEvents(events...)
}

// EnqueueEvents records events.
func (q *Queue) EnqueueEvents(events ...client.Event) {
	q.t.Helper()
	Must(q.t, q.Client.Enqueue(Context(q.t), q.Name, events...))
}

// Pause stops deliveries.
func (q *Queue) Pause() {
	q.t.Helper()
	_, err := q.Operator.PauseQueue(Context(q.t), &pb.PauseQueueRequest{Queue: q.Name})
	Must(q.t, err)
}

// Resume undoes Pause.
func (q *Queue) Resume() {
	q.t.Helper()
	_, err := q.Operator.ResumeQueue(Context(q.t), &pb.ResumeQueueRequest{Queue: q.Name})
	Must(q.t, err)
}

// Info describes the queue, once a broker answers.
func (q *Queue) Info() *pb.Queue {
	q.t.Helper()
	return q.WaitInfo("described", func(*pb.Queue) bool { return true })
}

// WaitInfo waits until the queue is as ok wants, and want says.
func (q *Queue) WaitInfo(want string, ok func(*pb.Queue) bool) (info *pb.Queue) {
	q.t.Helper()
	Eventually(q.t, func(ctx context.Context) error {
		resp, err := q.Operator.GetQueue(ctx, &pb.GetQueueRequest{Queue: q.Name})
		if info = resp.GetQueue(); err == nil && !ok(info) {
			err = fmt.Errorf("the queue is not %s: %v", want, info)
		}
		return err
	})
	return info
}

// Counts are how many keys are in each state.
type Counts struct{ Waiting, Ready, Leased, Parked uint64 }

// CountsOf returns a queue's counts, in a form that == compares.
func CountsOf(info *pb.Queue) Counts {
	keys := info.GetKeys()
	return Counts{keys.GetWaiting(), keys.GetReady(), keys.GetLeased(), keys.GetParked()}
}

// WaitCounts waits until the queue holds exactly these keys.
func (q *Queue) WaitCounts(want Counts) *pb.Queue {
	q.t.Helper()
	return q.WaitInfo(fmt.Sprintf("at %+v", want), func(info *pb.Queue) bool { return CountsOf(info) == want })
}

// WaitEmpty waits until the queue holds no key, so that no run can follow without an event.
func (q *Queue) WaitEmpty() *pb.Queue {
	q.t.Helper()
	return q.WaitCounts(Counts{})
}

// WaitIdle waits until no key is ready or leased.
func (q *Queue) WaitIdle() *pb.Queue {
	q.t.Helper()
	return q.WaitInfo("idle", func(info *pb.Queue) bool { return CountsOf(info).Ready+CountsOf(info).Leased == 0 })
}

// Key explains a key, once a broker answers.
func (q *Queue) Key(key string) *pb.KeyInfo {
	q.t.Helper()
	return q.WaitKey(key, "explained", func(*pb.KeyInfo) bool { return true })
}

// WaitState waits until a key is in a state.
func (q *Queue) WaitState(key string, want pb.KeyState) *pb.KeyInfo {
	q.t.Helper()
	return q.WaitKey(key, "in "+want.String(), func(info *pb.KeyInfo) bool { return info.GetState() == want })
}

// WaitFailures waits until a key has failed n times in a row.
func (q *Queue) WaitFailures(key string, n uint32) *pb.KeyInfo {
	q.t.Helper()
	return q.WaitKey(key, fmt.Sprintf("at %d failures", n), func(info *pb.KeyInfo) bool { return info.GetFailures() == n })
}

// WaitKey waits until a key is as ok wants, and want says.
func (q *Queue) WaitKey(key, want string, ok func(*pb.KeyInfo) bool) (info *pb.KeyInfo) {
	q.t.Helper()
	Eventually(q.t, func(ctx context.Context) error {
		resp, err := q.Operator.GetKey(ctx, &pb.GetKeyRequest{Queue: q.Name, Key: key})
		if info = resp.GetKey(); err == nil && !ok(info) {
			err = fmt.Errorf("the key is not %s: %v", want, info)
		}
		return err
	})
	return info
}
