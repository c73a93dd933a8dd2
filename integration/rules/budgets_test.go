package rules

import (
	"context"
	"fmt"
	"os"
	"path"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var (
	budget   = rig.Kind{APIVersion: "policy.kruise.io/v1alpha1", Kind: "PodUnavailableBudget", Resource: "podunavailablebudgets"}
	cloneSet = rig.Kind{APIVersion: "apps.kruise.io/v1alpha1", Kind: "CloneSet", Resource: "clonesets"}
)

func TestTheBudgetExample(t *testing.T) {
	t.Parallel()
	manifest, err := os.ReadFile("../../client/examples/manifests/budgets.yaml")
	rig.Must(t, err)
	r := rig.New(t)
	q := r.Queue("budgets", r.StartBroker(string(manifest)))
	q.WaitInfo("pending for its kind", func(info *pb.Queue) bool { return info.GetStatus().GetReason() == "NotServed" })

	budgets := installShared(t, r, budget)
	for name, spec := range map[string]string{
		"names-web":   "targetRef: {apiVersion: apps/v1, kind: Deployment, name: web}",
		"names-db":    "targetRef: {apiVersion: apps/v1, kind: StatefulSet, name: db}",
		"names-clone": "targetRef: {apiVersion: apps.kruise.io/v1alpha1, kind: CloneSet, name: clone}",
		"selects-api": "selector: {matchLabels: {app: api}}",
		// None of these may ever run for another object.
		"has-both":    "targetRef: {apiVersion: apps/v1, kind: Deployment, name: absent}, selector: {matchLabels: {app: api}}",
		"has-neither": "",
		"empty":       "selector: {}",
		"invalid":     "selector: {matchLabels: {app: api}, matchExpressions: [{key: app, operator: Resembles, values: [api]}]}",
	} {
		create(t, budgets, name, "spec: {"+spec+"}")
	}
	s := follow(t, q)
	rig.Equal(t, "runs of the first resync", len(s.Runs()), 8)
	watch := s.waitWatch("cloneset", "pending", func(w *pb.Watch) bool { return w.GetState() == pb.WatchState_WATCH_STATE_PENDING })
	rig.Equal(t, "why CloneSets are not watched", watch.GetReason(), "NotServed")

	// A reference without a kind matches the marker of each kind.
	s.markWith(budgets, "spec: {targetRef: {name: $name}}")
	s.markWith(r.Objects(pod), podSpec)
	annotatedPods(t, r, s)
	for _, kind := range []rig.Kind{deployment, statefulSet, replicaSet} {
		s.markWith(r.Objects(kind), workload("marker"))
	}
	workloads(t, r, s)
	unannotatedPods(t, r, s)
	lateCloneSets(t, r, s)

	rig.Equal(t, "runs with an empty name", s.Runs().Where(func(run history.Run) bool { return run.Name() == "" }), nil)
	for _, w := range s.Info().GetWatches() {
		rig.Equal(t, "errors of the watch "+w.GetName(), w.GetErrors(), 0)
	}
}

// installShared installs a kind whose name is fixed, until the test ends.
func installShared(t *testing.T, r *rig.Rig, kind rig.Kind) *rig.Objects {
	t.Helper()
	objects := install(t, r, kind, definition{})
	t.Cleanup(func() {
		rig.Must(t, r.Cluster.RemoveCRD(context.Background(), kind.Resource+"."+path.Dir(kind.APIVersion)))
	})
	return objects
}

func annotatedPods(t *testing.T, r *rig.Rig, s *scene) {
	pods, key := r.Objects(pod), r.Objects(budget).Key("names-web")
	setReady := func(name, status string) {
		pods.Patch(name, fmt.Sprintf(`{"status": {"conditions": [{"type": "Ready", "status": %q}]}}`, status), "status")
	}

	// Its labels would select another budget.
	create(t, pods, "p", podSpec, "metadata: {annotations: {kruise.io/related-pub: names-web}, labels: {app: api}, finalizers: [reconq.dev/test]}")
	s.expect("a new annotated Pod", key)
	setReady("p", "True")
	s.expect("turning ready", key)
	setReady("p", "False")
	s.expect("turning unready", key)

	pods.Patch("p", `{"metadata": {"labels": {"color": "red"}}}`)
	pods.Patch("p", `{"status": {"phase": "Running"}}`, "status")
	setReady("p", "Unknown")
	s.expect("changes that leave readiness alone")

	create(t, pods, "blank", podSpec, "metadata: {annotations: {kruise.io/related-pub: ''}}")
	create(t, pods, "plain", podSpec)
	setReady("blank", "True")
	setReady("plain", "True")
	pods.Delete("plain")
	s.expect("changes to Pods that name no budget")

	const delay = 5 * time.Second
	before := time.Now().Truncate(time.Millisecond)
	pods.Delete("p")
	s.settle()
	// On a stalled machine the timer may have fired already.
	if timer := s.Key(key).GetTimerTime(); timer != nil && time.Until(timer.AsTime()) > delay {
		t.Errorf("the budget is to run at %v, more than %v from now", timer.AsTime(), delay)
	}
	s.WaitEmpty()
	if after := s.expect("starting to terminate", key)[0].Start.Sub(before); after < delay {
		t.Errorf("the budget ran %v after its Pod began to terminate, want %v", after, delay)
	}

	setReady("p", "True")
	pods.Patch("p", `{"metadata": {"labels": {"color": "blue"}}}`)
	pods.Patch("p", `{"metadata": {"finalizers": null}}`)
	s.expect("the later changes and the end of a terminating Pod")
}

func workloads(t *testing.T, r *rig.Rig, s *scene) {
	deployments, statefulSets, key := r.Objects(deployment), r.Objects(statefulSet), r.Objects(budget).Key

	create(t, deployments, "web", workload("web"))
	s.expect("a new Deployment that is named", key("names-web"))
	deployments.Patch("web", `{"spec": {"replicas": 3}}`)
	s.expect("scaling it", key("names-web"))
	create(t, statefulSets, "db", workload("db"))
	s.expect("a new StatefulSet that is named", key("names-db"))
	create(t, deployments, "api", workload("api"))
	s.expect("a new Deployment whose template is selected", key("selects-api"))
	deployments.Delete("api")
	s.expect("deleting it", key("selects-api"))

	create(t, statefulSets, "web", workload("web"))
	create(t, deployments, "labelled", workload("other"), "metadata: {labels: {app: api}}")
	create(t, rig.New(t).Objects(deployment), "web", workload("api"))
	s.expect("workloads of another kind, template or namespace")
}

func unannotatedPods(t *testing.T, r *rig.Rig, s *scene) {
	pods, key := r.Objects(pod), r.Objects(budget).Key
	create(t, r.Objects(replicaSet), "web-1", workload("web"), ownedBy(deployment, "web"))
	s.expect("a new ReplicaSet of a named Deployment", key("names-web"))

	create(t, pods, "web-1-a", podSpec, ownedBy(replicaSet, "web-1"))
	s.expect("a new Pod of that ReplicaSet", key("names-web"))
	create(t, pods, "db-0", podSpec, ownedBy(statefulSet, "db"))
	s.expect("a new Pod of a named StatefulSet", key("names-db"))
	create(t, pods, "selected", podSpec, "metadata: {labels: {app: api}}")
	s.expect("a new Pod that is selected", key("selects-api"))

	pods.Patch("selected", `{"metadata": {"labels": {"color": "red"}}}`)
	pods.Delete("web-1-a")
	s.expect("later changes to unannotated Pods")
}

func lateCloneSets(t *testing.T, r *rig.Rig, s *scene) {
	cloneSets, key := installShared(t, r, cloneSet), r.Objects(budget).Key
	s.waitWatch("cloneset", "active", func(w *pb.Watch) bool { return w.GetState() == pb.WatchState_WATCH_STATE_ACTIVE })
	s.waitResynced()
	s.markWith(cloneSets, workload("marker"))
	s.skip()

	create(t, cloneSets, "clone", workload("clone"))
	s.expect("a new CloneSet that is named", key("names-clone"))
	create(t, cloneSets, "api", workload("api"))
	s.expect("a new CloneSet whose template is selected", key("selects-api"))
	create(t, r.Objects(pod), "clone-a", podSpec, ownedBy(cloneSet, "clone"))
	s.expect("a new Pod of the named CloneSet", key("names-clone"))
}
