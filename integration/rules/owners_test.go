package rules

import (
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
)

func TestAChildThatChangesHandsRunsBothOwners(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets, children := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
	a, b, c := widgets.Create("a"), widgets.Create("b"), widgets.Create("c")
	s := start(t, r, "for: "+widgets.Source(), watches(source(rig.ConfigMap, r), "map: {owner: {}}"))
	s.markWith(children)

	create(t, children, "child", ownedBy(rig.Widget, "a"))
	s.expect("a new child", a)
	children.Patch("child", "{"+ownedBy(rig.Widget, "b")+"}")
	s.expect("a move to another owner", a, b)
	children.Delete("child")
	create(t, children, "child", ownedBy(rig.Widget, "c"))
	s.expect("making it again under a third", b, c)
	children.Patch("child", `{"metadata": {"ownerReferences": null}}`)
	s.expect("orphaning it", c)

	children.Touch("child")
	create(t, children, "of-another-kind", ownedBy(deployment, "a"))
	create(t, children, "not-controlled", "metadata: {ownerReferences: ["+ownerReference(rig.Widget, "a", false)+"]}")
	s.expect("changes to objects that no Widget controls")
}

func TestAPodWhoseReplicaSetArrivesLateRunsItsDeployment(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	pods, deployments, front := r.Objects(pod), r.Objects(deployment), startFront(t, r)
	create(t, deployments, "web", workload("web"))
	b := r.StartBroker(rig.Manifest("q", "for: "+deployments.Source(),
		watches(source(pod, r), "map: {owner: {}, via: [{apiVersion: apps/v1, kind: ReplicaSet}]}"),
	), "--kubeconfig", front.kubeconfig)
	s := follow(t, r.Queue("q", b))
	s.markWith(pods, podSpec)

	release := front.hold(replicaSet)
	create(t, r.Objects(replicaSet), "web-1", workload("web"), ownedBy(deployment, "web"))
	create(t, pods, "web-1-a", podSpec, ownedBy(replicaSet, "web-1"))
	s.expect("a Pod whose ReplicaSet the broker has not seen")

	release()
	s.WaitEnd(deployments.Key("web"), 2)
	s.expect("the ReplicaSet's arrival", deployments.Key("web"))
	pods.Patch("web-1-a", `{"status": {"phase": "Running"}}`, "status")
	s.expect("the Pod's next event", deployments.Key("web"))
}
