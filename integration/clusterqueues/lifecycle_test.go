package clusterqueues

import (
	"net/http"
	"regexp"
	"testing"

	"google.golang.org/grpc/codes"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/integration/internal/rig"
)

func TestKubectlCreatesChangesAndRemovesAQueue(t *testing.T) {
	s := newScene(t)
	rig.Must(t, s.Cluster.RemoveCRD(rig.Context(t), crdName))
	b := s.start(noFiles)
	s.waitLog(b, "waiting for the ReconcileQueue CRD")
	s.enqueueGives("q", b, codes.NotFound)
	s.installCRD()

	widgets, maps := s.Objects(rig.Widget), s.Objects(rig.ConfigMap)
	s.kubectl(rig.Manifest("q", "for: "+widgets.Source()), "apply", "-f", "-")
	q := s.Queue("q", b)
	worker := q.Work(rig.Ack)
	s.waitActive("q")
	q.WaitEnd(widgets.Create("w"), 1)
	if table := s.kubectl("", "get", "reconcilequeues"); !regexp.MustCompile(`NAME +FOR +READY +REASON +AGE\nq +Widget +True +Active `).MatchString(table) {
		t.Errorf("kubectl shows:\n%s", table)
	}
	exported := s.kubectl("", "get", "reconcilequeues", "-o", "yaml", "--show-managed-fields")
	contains(t, exported, "lastTransitionTime")
	contains(t, s.reconqd(exported, "check", "--config", "/dev/stdin"), "No mistakes in: q")

	gate := "requires: [{apiVersion: v1, kind: ConfigMap, namespace: " + s.Namespace + ", name: gate}]"
	s.kubectl(rig.Manifest("q", "for: "+maps.Source(), gate), "apply", "-f", "-")
	contains(t, s.waitStatus("q", "True/Valid", "False/RequirementUnmet"), "gate: it does not exist")
	q.WaitEnd(maps.Create("gate"), 1)
	s.waitActive("q")

	q.WaitEmpty()
	worker.Stop()
	q.Enqueue("kept")
	s.remove("q")
	if ready := s.waitStopped("q", b).GetKeys().GetReady(); ready != 1 {
		t.Errorf("the removed queue has %d ready keys, want 1", ready)
	}
	s.enqueueGives("q", b, codes.NotFound)
}

func TestAnInvalidResourceKeepsItsLastGoodSpec(t *testing.T) {
	s := newScene(t)
	const mistake = `for: {apiVersion: v1, kind: Pod, triggers: [{when: "object.("}]}`
	s.apply("q", limit(1))
	s.apply("never", mistake)
	b := s.start(noFiles)
	s.waitActive("q")
	contains(t, s.waitStatus("never", "False/Invalid", "False/Invalid"), "spec.for.triggers[0].when: invalid CEL")
	s.enqueueGives("never", b, codes.NotFound)
	_, metrics := b.Get("/metrics")
	contains(t, metrics, "reconq_manifests_valid 0")

	s.apply("q", limit(2), mistake)
	contains(t, s.waitStatus("q", "False/Invalid", "False/Invalid"), "generation 1 stays in force", "invalid CEL")
	s.waitLimit("q", 1, b)

	// A broker that never saw the good spec finds it in the store, and can put it back.
	b.Stop()
	b.Start()
	s.enqueueGives("q", b, codes.OK)
	s.flushRedis()
	s.waitLimit("q", 1, b)

	// A new resource has no last good spec.
	s.remove("q")
	s.apply("q", limit(3), mistake)
	s.waitStopped("q", b)
	s.apply("q", limit(4))
	s.waitActive("q")
	s.waitLimit("q", 4, b)
}

func TestNeitherAnOutageNorAWithdrawnRightRemovesAQueue(t *testing.T) {
	s := newScene(t)
	s.apply("q", limit(1))
	s.apply("doomed")
	user := s.leastUser()
	b, link := s.startVia(user)
	s.waitActive("q")

	link.Cut()
	s.waitLog(b, "reason=Unreachable")
	s.enqueueGives("q", b, codes.OK)
	rig.Must(t, s.Kube.RbacV1().ClusterRoleBindings().Delete(rig.Context(t), s.Namespace, metav1.DeleteOptions{}))
	s.remove("doomed")
	s.apply("q", limit(2))
	link.Heal()
	s.waitLog(b, "reason=Forbidden")
	s.enqueueGives("q", b, codes.OK)
	b.WaitStatus("/readyz", http.StatusOK)

	// A broker that cannot know the queues must not say that one does not exist.
	kubeconfig, err := s.Cluster.WriteKubeconfig(user)
	rig.Must(t, err)
	late := s.NewBroker(noFiles, "--cluster-queues", "--kubeconfig", kubeconfig)
	late.Launch()
	s.waitLog(late, "reason=Forbidden")
	late.WaitStatus("/readyz", http.StatusServiceUnavailable)
	s.enqueueGives("q", late, codes.Unavailable)

	s.leastUser()
	s.waitLimit("q", 2, b, late)
	s.waitStopped("doomed", b)
	late.WaitStatus("/readyz", http.StatusOK)
}

func (s *scene) waitLog(b *rig.Broker, text string) {
	s.t.Helper()
	_, err := b.WaitForLog(rig.Context(s.t), regexp.MustCompile(regexp.QuoteMeta(text)))
	rig.Must(s.t, err)
}
