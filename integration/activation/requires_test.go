package activation

import (
	"fmt"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func requires(kind rig.Kind, namespace, name, when string) string {
	return fmt.Sprintf("requires: [{apiVersion: %s, kind: %s, namespace: %s, name: %s, when: %q}]", kind.APIVersion, kind.Kind, namespace, name, when)
}

func TestARequiredObjectGatesItsQueue(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	gates, maps, widgets := newCRD(t, r), r.Objects(rig.ConfigMap), r.Objects(rig.Widget)
	b := r.StartBroker(rig.Manifest("q", "for: "+maps.Source(), requires(gates.Kind, r.Namespace, "gate", "object.status.ready")) + neighborManifest(widgets))
	q, n := r.Queue("q", b), startNeighbor(r, b, widgets)
	q.Work(rig.Ack)
	worker := openStream(t, b, "q")
	setReady := func(name, ready string) { gates.Patch(name, `{"status": {"ready": `+ready+`}}`, "status") }
	open := func() {
		setReady("gate", "true")
		worker.isTold(active, "")
	}
	closed := func(reason string, parts ...string) {
		t.Helper()
		message := worker.isTold(pending, reason)
		rig.Mentions(t, "what the worker is told", message, append(parts, "required Gadget "+gates.Key("gate"))...)
		rig.Equal(t, "status", q.Info().GetStatus(), &pb.QueueStatus{State: pending, Reason: reason, Message: message})
	}

	closed("NotServed")
	releasedBy := withholds(t, q, n, maps.Create("early"))
	gates.install()
	closed("RequirementUnmet", "does not exist")
	gates.Create("another")
	setReady("another", "true")
	gates.Create("gate")
	closed("RequirementFailed", "no such key: status")
	out, _ := reconq(t, b, "describe", "q")
	rig.Mentions(t, "reconq describe", squeeze(out), "State: pending", "Reason: RequirementFailed", "no such key: status")
	setReady("gate", "false")
	closed("RequirementUnmet", `does not pass "object.status.ready"`)
	releasedBy(open)

	setReady("gate", "false")
	closed("RequirementUnmet", "does not pass")
	withholds(t, q, n, maps.Create("unready"))(open)

	setReady("gate", `"yes"`)
	closed("RequirementFailed", "failure 2")
	withholds(t, q, n, maps.Create("failing"))(open)

	gates.Delete("gate")
	closed("RequirementUnmet", "does not exist")
	withholds(t, q, n, maps.Create("deleted"))(func() {
		gates.Create("gate")
		open()
	})

	q.Quiesce(maps)
	rig.Equal(t, "runs", q.Runs().Keys(), []string{maps.Key("early"), maps.Key("unready"), maps.Key("failing"), maps.Key("deleted")})
}
