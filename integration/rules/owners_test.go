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

func TestEveryOwnerRunsInItsOwnScope(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	kind, children := customKind(r, "Zone"), r.Objects(rig.ConfigMap)
	zones := install(t, r, kind, definition{clusterScoped: true})
	s := start(t, r, "for: {"+source(kind)+"}", watches(source(rig.ConfigMap, r), "map: {owner: {controllerOnly: false}}"))
	s.markWith(children)

	references := ownerReference(kind, "a", false) + ", " + ownerReference(kind, "b", false) + ", " + ownerReference(rig.Widget, "c", true)
	create(t, children, "shared", "metadata: {ownerReferences: ["+references+"]}")
	s.expect("a child of two Zones and a Widget", "a", "b")
	zones.Create("unrelated")
	s.WaitEnd("unrelated", 1)
}

func TestExistingOnlySplitsAKindAndLosesNothingToALaggingIndex(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets, children, front := r.Objects(rig.Widget), r.Objects(rig.ConfigMap), startFront(t, r)
	const ours = "metadata: {labels: {shard: ours}}"
	create(t, widgets, "ours", ours)
	create(t, widgets, "theirs", "metadata: {labels: {shard: theirs}}")
	// The trigger drops creates, so only existingOnly can make a new Widget run.
	b := r.StartBroker(rig.Manifest("q",
		"for: {"+source(rig.Widget, r)+", labelSelector: {matchLabels: {shard: ours}}, triggers: [{events: [Delete]}]}",
		watches(source(rig.ConfigMap, r), "map: {owner: {}, existingOnly: true}"),
	), "--kubeconfig", front.kubeconfig)
	s := follow(t, r.Queue("q", b))
	s.markWith(children)

	for _, owner := range []string{"ours", "theirs", "gone"} {
		create(t, children, "of-"+owner, ownedBy(rig.Widget, owner))
	}
	s.expect("three children", widgets.Key("ours"))

	release := front.hold(rig.Widget)
	create(t, widgets, "new", ours)
	widgets.Patch("theirs", `{"metadata": {"labels": {"shard": "ours"}}}`)
	create(t, children, "of-new", ownedBy(rig.Widget, "new"))
	children.Touch("of-theirs")
	s.expect("children of Widgets that the broker has not seen")
	release()
	s.WaitEnd(widgets.Key("theirs"), 1)
	s.expect("those Widgets' arrival", widgets.Key("new"), widgets.Key("theirs"))
}
