package history_test

import (
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func (s *scene) expectWriters(what string, c *pb.Cause, writer, overwritten string) {
	s.t.Helper()
	rig.Equal(s.t, "the writer and the overwritten writer of "+what, []string{c.GetWriter(), c.GetOverwrittenWriter()}, []string{writer, overwritten})
}

func TestAWriterIsNamedOrUnknown(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, m mode) {
		s := newScene(t, rig.New(t), m, rig.ConfigMap)
		s.control(&corev1.ConfigMap{}, doNothing)
		s.expectWriters("a create", s.causeAt("a", s.createAs("user", "a", map[string]any{"data": map[string]any{"colour": "red"}})), "user", "")
		for _, c := range []struct{ what, as, patch, writer, overwritten string }{
			{"a change of its own field", "user", `{"data": {"colour": "green"}}`, "user", ""},
			{"a new field", "helm", `{"data": {"size": "small", "shape": "round"}}`, "helm", ""},
			{"a change of another's field", "admin", `{"data": {"size": "large"}}`, "admin", "helm"},
			{"a removal, which leaves no entry", "cleaner", `{"data": {"shape": null}}`, "", ""},
			{"a new finalizer", "keeper", `{"metadata": {"finalizers": ["example.com/keep"]}}`, "keeper", ""},
		} {
			s.expectWriters(c.what, s.causeAt("a", s.patchAs(c.as, "a", c.patch)), c.writer, c.overwritten)
		}

		s.objects.Delete("a")
		deleting, err := s.objects.API.Get(rig.Context(t), "a", metav1.GetOptions{})
		rig.Must(t, err)
		s.expectWriters("a deletion's start", s.causeAt("a", deleting.GetResourceVersion()), "", "")
		s.patchAs("keeper", "a", `{"metadata": {"finalizers": null}}`)
		s.expectWriters("a delete", s.waitCause("a", "the delete", func(c *pb.Cause) bool { return c.GetEvent() == "Delete" }), "", "")

		s.causeAt("b", s.createAs("user", "b", map[string]any{"data": map[string]any{"colour": "red"}}))
		stripped := s.patchAs("admin", "b", `{"metadata": {"managedFields": [{}]}, "data": {"colour": "blue"}}`)
		s.expectWriters("a change that strips managedFields", s.causeAt("b", stripped), "", "")
	})
}

func podSpec() map[string]any {
	return map[string]any{"containers": []any{map[string]any{"name": "web", "image": "web:1"}}}
}

// The API server records no manager for a binding, which comes just after its Pod's create.
func TestABindingIsNotPutDownToThePodsCreator(t *testing.T) {
	t.Parallel()
	test := func(t *testing.T, m mode, watched kube.Object) {
		s := newScene(t, rig.New(t), m, rig.Kind{APIVersion: "v1", Kind: "Pod", Resource: "pods"})
		s.control(watched, doNothing)
		s.causeAt("a", s.createAs("user", "a", map[string]any{"spec": podSpec()}))
		binding := &corev1.Binding{ObjectMeta: metav1.ObjectMeta{Name: "a"}, Target: corev1.ObjectReference{Name: "node"}}
		rig.Must(t, s.rig.Kube.CoreV1().Pods(s.rig.Namespace).Bind(rig.Context(t), binding, metav1.CreateOptions{}))
		s.expectWriters("a binding", s.waitCause("a", "the binding", func(c *pb.Cause) bool { return c.GetEvent() == "Update" }), "", "")
	}
	inEachMode(t, func(t *testing.T, m mode) { test(t, m, &corev1.Pod{}) })
	t.Run("forward on metadata", func(t *testing.T) {
		t.Parallel()
		test(t, mode{adapter: "forward"}, &metav1.PartialObjectMetadata{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}})
	})
}

// The entry of a write to the scale subresource has no time, so a second such write leaves managedFields as they were.
func TestScalingIsNotPutDownToAnotherWriter(t *testing.T) {
	t.Parallel()
	inEachMode(t, func(t *testing.T, m mode) {
		s := newScene(t, rig.New(t), m, rig.Kind{APIVersion: "apps/v1", Kind: "Deployment", Resource: "deployments"})
		s.control(&appsv1.Deployment{}, doNothing)
		labels := map[string]any{"app": "web"}
		s.causeAt("a", s.createAs("user", "a", map[string]any{"spec": map[string]any{
			"selector": map[string]any{"matchLabels": labels},
			"template": map[string]any{"metadata": map[string]any{"labels": labels}, "spec": podSpec()},
		}}))
		s.expectWriters("the first scaling", s.causeAt("a", s.patchAs("autoscaler", "a", `{"spec": {"replicas": 2}}`, "scale")), "autoscaler", "user")
		s.expectWriters("the second scaling", s.causeAt("a", s.patchAs("autoscaler", "a", `{"spec": {"replicas": 3}}`, "scale")), "", "")
	})
}
