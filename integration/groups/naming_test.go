package groups

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"google.golang.org/protobuf/proto"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestWatchedEventsGetTheGroupOfTheKeysObject(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	children := s.Objects(rig.ConfigMap)
	listed, _ := s.create("listed", "x")
	children.Create("child")
	s.start("for: "+s.widgets.Source(), "groups: {path: spec.account}",
		"watches: [{apiVersion: v1, kind: ConfigMap, namespaces: ["+s.Namespace+"], map: {annotation: parent}}]")
	s.work(0, 10)
	s.work(1, 10)
	s.finish(listed, "x")

	for i, c := range []struct {
		account any
		group   string
	}{{"y", "y"}, {int64(123456789012), "123456789012"}, {nil, ""}} {
		key, _ := s.create(fmt.Sprint("created-", i), c.account)
		rig.Equal(t, "the event", s.finish(key, c.group).GetEvent(), "Create")
		s.widgets.Delete(fmt.Sprint("created-", i))
		rig.Equal(t, "the event", s.finish(key, c.group).GetEvent(), "Delete")
	}

	s.setAccount("listed", "z")
	s.finish(listed, "z")
	children.Patch("child", `{"metadata": {"annotations": {"parent": "listed"}}}`)
	rig.Equal(t, "the watch", s.finish(listed, "z").GetWatch(), "configmap")
	_, err := s.queues[1].Operator.ResyncQueue(rig.Context(t), &pb.ResyncQueueRequest{Queue: queueName})
	rig.Must(t, err)
	rig.Equal(t, "the event", s.finish(listed, "z").GetEvent(), "Resync")

	s.widgets.Delete("listed")
	s.finish(listed, "z")
	children.Delete("child")
	rig.Equal(t, "the watch", s.finish(listed, "z").GetWatch(), "configmap")
}

func TestEnqueuedEventsGetTheGroupOfTheKeysObject(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	old, _ := s.create("old", "x")
	s.start("groups: {path: spec.account, of: " + s.source() + "}")
	s.work(0, 10)
	for broker := range s.brokers {
		s.enqueue(broker, old)
		s.finish(old, "x")

		name := fmt.Sprint("new-", broker)
		key, version := s.create(name, "y")
		s.forward(broker, key, version)
		s.finish(key, "y")
		s.forward(broker, key, s.setAccount(name, "z"))
		s.finish(key, "z")
		s.widgets.Delete(name)
		// The watch keeps its order, so this run shows that the broker has seen the delete.
		s.forward(broker, old, s.widgets.Touch("old"))
		s.finish(old, "x")
		s.enqueue(broker, key)
		s.finish(key, "z")
	}

	s.send(1, &pb.EnqueueRequest{Events: []*pb.Event{{Key: old, Group: proto.String("named")}}})
	s.finish(old, "named")
	s.enqueue(1, s.widgets.Key("absent"))
	s.finish(s.widgets.Key("absent"), "")
}

func TestMappedEventsGetTheGroupOfTheKeysObject(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	listed, _ := s.create("listed", "x")
	s.start("shareObjects: true", "groups: {path: spec.account, of: "+s.source()+"}")
	s.queues[1].Map("mapper", nil, s.widgets.Scope())
	s.queues[1].WaitMapping()
	s.work(0, 10)
	s.finish(listed, "x")
	key, _ := s.create("created", "y")
	s.finish(key, "y")
	s.widgets.Delete("created")
	s.finish(key, "y")
}

func TestAnObjectDeletedWhileNoBrokerRanKeepsItsGroup(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	key, _ := s.create("a", "x")
	s.addBroker(manifest("for: "+s.widgets.Source(), "groups: {path: spec.account}"))
	worker := s.queues[0].Work(rig.Ack)
	s.queues[0].WaitEnd(key, 1)
	s.queues[0].Quiesce(s.widgets)
	worker.Stop()

	s.brokers[0].Stop()
	s.widgets.Delete("a")
	s.brokers[0].Start()
	s.work(0, 1)
	rig.Equal(t, "the event", s.finish(key, "x").GetEvent(), "Delete")
}

func TestAKeyMovesWithoutAnEvent(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	s.start("for: "+s.widgets.Source("{events: [Create]}"), "groups: {path: spec.account}")
	s.work(0, 10)
	s.hold(0, "held")
	key, _ := s.create("a", "held")
	s.waitGroup(1, "held", pb.GroupState_GROUP_STATE_HELD, 1)
	s.setAccount("a", "free")
	running := s.expect(key, "free")
	rig.Equal(t, "the event", running.GetCause().GetEvent(), "Create")

	// The run stays in the group that it began in, and the retry is in the new one.
	s.setAccount("a", "later")
	s.queues[1].WaitKey(key, "in its new group", func(info *pb.KeyInfo) bool { return info.GetGroup() == "later" })
	rig.Equal(t, "runs in the old group", s.waitGroup(1, "free", pb.GroupState_GROUP_STATE_OPEN, 0).GetLeased(), 1)
	running.nack(&pb.Nack{})
	s.finish(key, "later")
}

func TestANewSpecRegroupsTheKeys(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	key, _ := s.create("a", "x")
	s.widgets.Patch("a", `{"metadata": {"labels": {"team": "web"}}}`)
	watch := "for: " + s.widgets.Source()
	s.start(watch)
	s.queues[1].WaitState(key, pb.KeyState_KEY_STATE_READY)
	for _, step := range [][2]string{{"{path: spec.account}", "x"}, {"{path: metadata.labels.team}", "web"}, {"{}", s.Namespace}, {"null", ""}} {
		rig.Must(t, os.WriteFile(s.brokers[0].ConfigPath, []byte(manifest(watch, "groups: "+step[0])), 0o600))
		s.queues[1].WaitKey(key, "in the group "+step[1], func(info *pb.KeyInfo) bool { return info.GetGroup() == step[1] })
	}
	s.work(1, 1)
	s.finish(key, "")
}

func TestABrokerSaysWhyItCannotFindGroups(t *testing.T) {
	t.Parallel()
	s := newScene(t)
	user, err := s.Cluster.NewUser(rig.Context(t), s.Namespace, "broker")
	rig.Must(t, err)
	key, _ := s.create("a", "x")
	s.addBroker(manifest("groups: {path: spec.account, of: "+s.source()+"}"), "--kubeconfig", user.KubeconfigPath)
	waitError := func(part string) {
		t.Helper()
		s.queues[0].WaitInfo("saying "+part, func(info *pb.Queue) bool { return strings.Contains(info.GetGroups().GetError(), part) })
	}
	waitError("may not watch widgets")
	s.enqueue(0, key)
	rig.Equal(t, "the group meanwhile", s.queues[0].WaitState(key, pb.KeyState_KEY_STATE_READY).GetGroup(), "")

	s.grantPrintedRights()
	s.queues[0].WaitKey(key, "in its group", func(info *pb.KeyInfo) bool { return info.GetGroup() == "x" })

	s.create("first", []any{"x"})
	waitError(`/first"`)
	second, version := s.create("second", map[string]any{"name": "x"})
	s.forward(0, second, version)
	s.forward(0, second, s.setAccount("second", "x"))
	waitError(`/first"`)
	s.widgets.Delete("first")
	s.queues[0].WaitInfo("without an error", func(info *pb.Queue) bool { return info.GetGroups().GetError() == "" })
}

// grantPrintedRights gives the account "broker" what `reconqd rbac` prints for the first broker's manifest.
func (s *scene) grantPrintedRights() {
	s.t.Helper()
	kubectl, err := testenv.FindTool("kubectl")
	rig.Must(s.t, err)
	b, path := s.brokers[0], filepath.Join(s.t.TempDir(), "rbac.yaml")
	printed, err := exec.CommandContext(rig.Context(s.t), b.Program, "rbac", "--config", b.ConfigPath,
		"--service-account", s.Namespace+"/broker", "--kubeconfig", s.Cluster.KubeconfigPath).Output()
	rig.Must(s.t, err)
	rig.Must(s.t, os.WriteFile(path, printed, 0o600))
	out, err := exec.CommandContext(rig.Context(s.t), kubectl, "create", "--validate=false", "-f", path,
		"--kubeconfig", s.Cluster.KubeconfigPath, "--cache-dir", s.t.TempDir()).CombinedOutput()
	if err != nil {
		s.t.Fatalf("kubectl: %v: %s", err, out)
	}
}
