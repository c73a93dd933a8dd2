package activation

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// apply creates or updates the objects in some YAML documents, and refuses unknown fields.
func apply(t *testing.T, r *rig.Rig, documents string) {
	t.Helper()
	for _, object := range decode[unstructured.Unstructured](t, documents) {
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		_, err := r.Dynamic.Resource(resource).Namespace(object.GetNamespace()).
			Apply(rig.Context(t), object.GetName(), object, metav1.ApplyOptions{FieldManager: "test", Force: true})
		rig.Must(t, err)
	}
}

func decode[T any](t *testing.T, documents string) (objects []*T) {
	t.Helper()
	for document := range strings.SplitSeq(documents, "---\n") {
		var object *T
		if rig.Must(t, yaml.Unmarshal([]byte(document), &object)); object != nil {
			objects = append(objects, object)
		}
	}
	return objects
}

func newUser(t *testing.T, r *rig.Rig) *testenv.User {
	t.Helper()
	user, err := r.Cluster.NewUser(rig.Context(t), r.Namespace, "broker")
	rig.Must(t, err)
	return user
}

// allow lets newUser's user list and watch just these resources in the rig's namespace.
func allow(t *testing.T, r *rig.Rig, resources string) {
	t.Helper()
	apply(t, r, fmt.Sprintf(`
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: broker, namespace: %s}
rules: [{apiGroups: ["", test.reconq.dev], resources: [%s], verbs: [list, watch]}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: broker, namespace: %[1]s}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: broker}
subjects: [{kind: ServiceAccount, name: broker, namespace: %[1]s}]
`, r.Namespace, resources))
}

func TestRightsComeAndGo(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, widgets, user := r.Objects(rig.ConfigMap), r.Objects(rig.Widget), newUser(t, r)
	allow(t, r, "widgets")
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source())+neighborManifest(widgets), "--kubeconfig", user.KubeconfigPath)
	q, n := r.Queue("q", b), startNeighbor(r, b, widgets)
	q.Work(rig.Ack)
	worker, bystander := openStream(t, b, "q"), openStream(t, b, n.Name)
	grant := func() {
		allow(t, r, "widgets, configmaps")
		worker.isTold(active, "")
	}

	rig.Mentions(t, "what the worker is told", worker.isTold(pending, "Forbidden"), `cannot list resource "configmaps"`, r.Namespace+":broker")
	changed, deleted, untouched := maps.Create("changed"), maps.Create("deleted"), maps.Create("untouched")
	q.Enqueue("first")
	withholds(t, q, n, "first")(grant)
	ranSince(t, q, time.Time{}, changed, deleted, untouched)
	q.Quiesce(maps)

	allow(t, r, "widgets")
	withdrawn := time.Now()
	worker.isTold(pending, "Forbidden")
	t.Logf("the withdrawal was noticed after %v", time.Since(withdrawn))
	rig.Mentions(t, "the last error", watchNamed(waitWatch(q, "for", watchPending, "Forbidden"), "for").GetLastError(), `"configmaps"`)
	since := time.Now()
	maps.Touch("changed")
	maps.Delete("deleted")
	created := maps.Create("new")
	q.Enqueue("second")
	withholds(t, q, n, "second")(grant)
	ranSince(t, q, since, changed, deleted, created)
	q.Quiesce(maps)
	rig.Equal(t, "runs of an untouched object", len(q.Runs().Of(untouched)), 1)
	rig.Equal(t, "what the neighbor's worker was told", bystander.statuses(), []string{"Active"})
}

func TestAForbiddenOptionalWatchCatchesUp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, widgets, user := r.Objects(rig.ConfigMap), r.Objects(rig.Widget), newUser(t, r)
	allow(t, r, "configmaps")
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source(), "watches: ["+watchOf(widgets, "optional: true, "+byAnnotation)+"]"),
		"--kubeconfig", user.KubeconfigPath)
	q := r.Queue("q", b)
	q.Work(rig.Ack)
	waitQueue(q, active, "")
	key := maps.Create("target")
	widgets.Create("w")
	q.WaitEnd(key, 1)
	pointAt(widgets, "w", "target")
	waitWatch(q, "widget", watchPending, "Forbidden")
	q.Quiesce(maps)
	rig.Equal(t, "runs while the watch is pending", q.Runs().Keys(), []string{key})

	allow(t, r, "configmaps, widgets")
	q.WaitEnd(key, 2)
	rig.Equal(t, "objects", watchNamed(waitWatch(q, "widget", watchActive, ""), "widget").GetObjects(), 1)
}
