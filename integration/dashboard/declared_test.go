package dashboard_test

import (
	"context"
	"regexp"
	"sync"
	"testing"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestDeclaredWatchesAndTheirTroubleAreShownAsText(t *testing.T) {
	t.Parallel()
	const failure = "<img src=x onerror=alert(1)> panic"
	r := rig.New(t)
	widgets, configMaps := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
	b := r.StartBroker(rig.Manifest("sites", "shareObjects: true"))
	q := r.Queue("sites", b)
	p := open(t, b, "")
	p.see(".concern", "^The queue needs a worker: no worker has declared a watch yet")

	q.Map("<b>mapper</b>", map[string]string{"bad": failure}, widgets.Scope())
	q.WaitMapping()
	p.see(".concern", "^$")
	widgets.Create("bad")
	q.Map("early", nil, &pb.ObjectScope{ApiVersion: "absent.example.com/v1", Kind: "Gadget"})
	p.see(".concern", `declared watch of Widget \(.*\) has set aside 1 change .*\|.*worker early cannot have its watch of Gadget`)

	p.click("a.row", "sites")
	p.see("#declared tbody", `Widget test.reconq.dev/v1, in `+r.Namespace+` active.* <b>mapper</b> 1 1 \S+ 1 Last error: .*`+regexp.QuoteMeta(failure))
	_, err := q.Client.Objects().GetObject(rig.Context(t), &pb.GetObjectRequest{
		Queue: q.Name, Name: "a", Read: &pb.ObjectRead{Scope: configMaps.Scope(), Namespace: r.Namespace},
	})
	rig.Must(t, err)
	p.see("#held tbody", `^ConfigMap v1, in `+r.Namespace+` active 0 (1 0|0 1)$`)
	p.until(`document.querySelectorAll('main img, #declared b').length`, "^0$")
}

func TestApplicationsAndMissingKindsAreShown(t *testing.T) {
	t.Parallel()
	b := rig.NewBroker(t, rig.Manifest("jobs"))
	b.Start()
	q := rig.NewQueue(t, "jobs", b)
	var workers sync.WaitGroup
	ctx, cancel := context.WithCancel(t.Context())
	defer workers.Wait()
	defer cancel()
	workers.Go(func() {
		_ = q.Client.Work(ctx, q.Name, rig.Ack, client.Application("shop"), client.WatchedKinds(func() []string { return []string{"Secret"} }))
	})
	p := open(t, b, "#/queues/jobs")
	p.see(".heading", "application shop")
	workers.Go(func() { _ = q.Client.Work(ctx, q.Name, rig.Ack, client.Application("blog")) })
	p.see(".concern", `^The workers of application “blog” get no keys, because “shop” .*\|.*start no run: Secret\.$`)
}

func TestAPathThatGivesNothingIsShown(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("maps", "for: "+r.Objects(rig.ConfigMap).Source(`{changed: ["spec['<b>']"]}`)))
	p := open(t, b, "#/queues/maps")
	p.see(".concern", `has a path that does nothing: .*"spec\['<b>'\]" never gives a value in the kind ConfigMap`)
}
