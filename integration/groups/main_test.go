// Package groups tests groups and interruption across two real brokers, with an API server and Redis.
package groups

import (
	"context"
	"fmt"
	"sync"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestMain(m *testing.M) { rig.Main(m) }

const queueName = "q"

// scene is one queue, whose keys are those of widgets, on two brokers.
type scene struct {
	*rig.Rig
	t       *testing.T
	widgets *rig.Objects
	brokers []*rig.Broker
	// queues are the views through each broker.
	queues []*rig.Queue
	// runs and interrupts have what all of the scene's workers are sent.
	runs       chan run
	interrupts chan *pb.Interrupt
}

func newScene(t *testing.T) *scene {
	t.Helper()
	r := rig.New(t)
	return &scene{Rig: r, t: t, widgets: r.Objects(rig.Widget), runs: make(chan run, 1000), interrupts: make(chan *pb.Interrupt, 1000)}
}

// manifest has leases that outlast a test, so that the workers need not renew them.
func manifest(spec ...string) string { return rig.Manifest(queueName, append(spec, "leaseTTL: 1h")...) }

func (s *scene) start(spec ...string) {
	s.t.Helper()
	s.addBroker(manifest(spec...))
	s.addBroker(manifest(spec...))
}

func (s *scene) addBroker(manifests string, args ...string) {
	s.t.Helper()
	b := s.StartBroker(manifests, args...)
	q := s.Queue(queueName, b)
	q.WaitInfo("active", func(info *pb.Queue) bool { return info.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_ACTIVE })
	s.brokers, s.queues = append(s.brokers, b), append(s.queues, q)
}

// source is the YAML of the widgets as groups.of.
func (s *scene) source() string {
	return fmt.Sprintf("{apiVersion: %s, kind: Widget, namespaces: [%s]}", rig.Widget.APIVersion, s.Namespace)
}

// create makes a widget with a value at spec.account, and returns its key and version.
func (s *scene) create(name string, account any) (key, version string) {
	s.t.Helper()
	object, err := s.widgets.API.Create(rig.Context(s.t), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": rig.Widget.APIVersion, "kind": "Widget", "metadata": map[string]any{"name": name}, "spec": map[string]any{"account": account},
	}}, metav1.CreateOptions{})
	rig.Must(s.t, err)
	return s.widgets.Key(name), object.GetResourceVersion()
}

func (s *scene) setAccount(name, account string) (version string) {
	s.t.Helper()
	return s.widgets.Patch(name, fmt.Sprintf(`{"spec": {"account": %q}}`, account))
}

// forward enqueues a change of a widget, as a controller with its own informer does.
func (s *scene) forward(broker int, key, version string) {
	s.t.Helper()
	s.send(broker, &pb.EnqueueRequest{
		Events:       []*pb.Event{{Key: key, Cause: &pb.EventCause{Kind: "Widget", Object: key, Event: "Update"}}},
		ReadVersions: []*pb.ReadVersion{{Resource: "widgets.test.reconq.dev", ResourceVersion: version}},
	})
}

func (s *scene) enqueue(broker int, keys ...string) {
	s.t.Helper()
	s.queues[broker].Enqueue(keys...)
}

func (s *scene) send(broker int, req *pb.EnqueueRequest) {
	s.t.Helper()
	req.Queue = queueName
	_, err := pb.NewWorkerServiceClient(s.brokers[broker].Dial()).Enqueue(rig.Context(s.t), req)
	rig.Must(s.t, err)
}

func (s *scene) hold(broker int, group string) {
	s.t.Helper()
	_, err := s.queues[broker].Operator.HoldGroup(rig.Context(s.t), &pb.HoldGroupRequest{Queue: queueName, Group: group, Reason: "maintenance"})
	rig.Must(s.t, err)
}

func (s *scene) release(broker int, group string) (was pb.GroupState) {
	s.t.Helper()
	resp, err := s.queues[broker].Operator.ReleaseGroup(rig.Context(s.t), &pb.ReleaseGroupRequest{Queue: queueName, Group: group})
	rig.Must(s.t, err)
	return resp.GetPreviousState()
}

// waitGroup waits until a broker lists a group in a state, with so many ready keys.
func (s *scene) waitGroup(broker int, name string, state pb.GroupState, ready uint64) (found *pb.Group) {
	s.t.Helper()
	rig.Eventually(s.t, func(ctx context.Context) error {
		resp, err := s.queues[broker].Operator.ListGroups(ctx, &pb.ListGroupsRequest{Queue: queueName})
		if err != nil {
			return err
		}
		for _, found = range resp.GetGroups() {
			if found.GetName() == name && found.GetState() == state && found.GetReady() == ready {
				return nil
			}
		}
		return fmt.Errorf("group %q is not listed in %v with %d ready keys: %v", name, state, ready, resp)
	})
	return found
}

// run is a delivery, which the test settles.
type run struct {
	*pb.Delivery
	t      *testing.T
	stream pb.WorkerService_WorkClient
}

// work opens a stream to a broker, which holds up to so many runs at once.
func (s *scene) work(broker int, credits uint32) {
	s.t.Helper()
	ctx, cancel := context.WithCancel(s.t.Context())
	var reading sync.WaitGroup
	s.t.Cleanup(func() { cancel(); reading.Wait() })
	stream, err := pb.NewWorkerServiceClient(s.brokers[broker].Dial()).Work(ctx)
	rig.Must(s.t, err)
	rig.Must(s.t, stream.Send(&pb.WorkRequest{Hello: &pb.Hello{Queue: queueName, Worker: fmt.Sprint("worker-", broker)}, Credits: credits}))
	reading.Go(func() {
		for {
			resp, err := stream.Recv()
			if err != nil {
				if ctx.Err() == nil {
					s.t.Errorf("the stream to broker %d ended: %v", broker, err)
				}
				return
			}
			for _, d := range resp.GetDeliveries() {
				s.runs <- run{d, s.t, stream}
			}
			for _, i := range resp.GetInterrupts() {
				s.interrupts <- i
			}
		}
	})
}

func receive[T any](t *testing.T, c <-chan T, what string) (v T) {
	t.Helper()
	select {
	case v = <-c:
	case <-rig.Context(t).Done():
		t.Fatalf("no %s came", what)
	}
	return v
}

func (s *scene) next() run {
	s.t.Helper()
	return receive(s.t, s.runs, "delivery")
}

// expect returns the next run, which must be of a key and in a group.
func (s *scene) expect(key, group string) run {
	s.t.Helper()
	r := s.next()
	if r.GetKey() != key || r.GetGroup() != group {
		s.t.Fatalf("want a run of %q in the group %q, got %v", key, group, r.Delivery)
	}
	return r
}

// finish acks the next run, as expect finds it, and waits until the queue has forgotten the key's group.
func (s *scene) finish(key, group string) *pb.Cause {
	s.t.Helper()
	r := s.expect(key, group)
	r.ack()
	s.queues[0].WaitState(key, pb.KeyState_KEY_STATE_ABSENT)
	return r.GetCause()
}

func (r run) settle(o *pb.Outcome) {
	r.t.Helper()
	o.Key, o.Token = r.GetKey(), r.GetToken()
	rig.Must(r.t, r.stream.Send(&pb.WorkRequest{Outcomes: []*pb.Outcome{o}, Credits: 1}))
}

func (r run) ack() { r.settle(&pb.Outcome{Result: &pb.Outcome_Ack{Ack: &pb.Ack{}}}) }

func (r run) nack(n *pb.Nack) { r.settle(&pb.Outcome{Result: &pb.Outcome_Nack{Nack: n}}) }

func (r run) release() { r.settle(&pb.Outcome{Result: &pb.Outcome_Release{Release: &pb.Release{}}}) }
