package rules

import (
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestNamespacesNarrowASource(t *testing.T) {
	t.Parallel()
	r, second, outside := rig.New(t), rig.New(t), rig.New(t)
	a, b, c := r.Objects(rig.Widget), second.Objects(rig.Widget), outside.Objects(rig.Widget)
	old := []string{a.Create("old"), b.Create("old")}
	c.Create("old")
	s := start(t, r, "for: {"+source(rig.Widget, r, second)+"}")
	rig.Equal(t, "runs of the first resync", len(s.Runs()), 2)
	s.markWith(a)
	s.markWith(b)

	c.Create("new")
	s.expect("a create in each namespace", a.Create("new"), b.Create("new"))
	for _, widgets := range []*rig.Objects{c, b, a} {
		widgets.Delete("old")
	}
	s.expect("a delete in each namespace", old...)
}

func TestALabelSelectorNarrowsASource(t *testing.T) {
	t.Parallel()
	const chosen = "metadata: {labels: {team: a, tier: web}}"
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	create(t, widgets, "in", chosen)
	create(t, widgets, "out", "metadata: {labels: {team: a, tier: test}}")
	s := start(t, r, "for: {"+source(rig.Widget, r)+
		", labelSelector: {matchLabels: {team: a}, matchExpressions: [{key: tier, operator: NotIn, values: [test]}]}}")
	rig.Equal(t, "runs of the first resync", s.Runs().Keys(), []string{widgets.Key("in")})
	s.markWith(widgets, chosen)

	widgets.Create("unlabelled")
	widgets.Touch("out")
	widgets.Touch("in")
	s.expect("changes on both sides of the selector", widgets.Key("in"))
	widgets.Patch("out", `{"metadata": {"labels": {"tier": null}}}`)
	rig.Equal(t, "event of an object that starts to match", s.expect("starting to match", widgets.Key("out"))[0].Cause.Event, "Create")
	widgets.Patch("in", `{"metadata": {"labels": {"team": "b"}}}`)
	rig.Equal(t, "event of an object that stops matching", s.expect("ceasing to match", widgets.Key("in"))[0].Cause.Event, "Delete")
	widgets.Delete("in")
	s.expect("deleting it then")
}

func TestAFieldSelectorNarrowsASource(t *testing.T) {
	t.Parallel()
	const chosen = "type: example.com/token"
	r := rig.New(t)
	secrets := r.Objects(secret)
	create(t, secrets, "in", chosen)
	create(t, secrets, "excluded", chosen)
	secrets.Create("opaque")
	s := start(t, r, "for: {"+source(secret, r)+", fieldSelector: 'type=example.com/token,metadata.name!=excluded'}")
	rig.Equal(t, "runs of the first resync", s.Runs().Keys(), []string{secrets.Key("in")})
	s.markWith(secrets, chosen)

	for _, name := range []string{"opaque", "excluded", "in"} {
		secrets.Touch(name)
	}
	s.expect("changes on both sides of the selector", secrets.Key("in"))
}

func TestResyncPeriodRunsEveryObjectAgain(t *testing.T) {
	t.Parallel()
	const period, rounds = 700 * time.Millisecond, 4
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	keys, began := widgets.CreateMany("w", 3), time.Now()
	b := r.StartBroker(rig.Manifest("periodic", "for: "+widgets.Source(), "resyncPeriod: "+period.String()) +
		rig.Manifest("plain", "for: "+widgets.Source()))
	periodic, plain := r.Queue("periodic", b), follow(t, r.Queue("plain", b))
	periodic.Work(rig.Ack)

	for _, key := range keys {
		run := periodic.WaitEnd(key, 1+rounds)
		rig.Equal(t, "cause", run.Cause.Event, "Resync")
		rig.Equal(t, "priority", run.Priority, -100)
		// The first period may be cut short, to spread queues apart.
		if after := run.Start.Sub(began); after < (rounds-1)*period {
			t.Errorf("%s was resynced %d times within %v, with a period of %v", key, rounds, after, period)
		}
	}
	plain.expect("the same time in a queue without a period")
}

func TestQueuesShareOneListAndWatch(t *testing.T) {
	t.Parallel()
	const (
		onLabels = "{events: [Create, Update], changed: [metadata.labels]}"
		onData   = "{events: [Create, Update], changed: [data]}"
		onSpec   = `{when: "has(object.spec)"}`
	)
	for name, test := range map[string]struct {
		kind     rig.Kind
		triggers [2][]string
		want     requests
	}{
		"metadata of a built-in kind": {rig.ConfigMap, [2][]string{nil, {onLabels}}, requests{MetadataLists: 1, MetadataWatches: 1}},
		"metadata of a custom kind":   {rig.Widget, [2][]string{nil, {`{when: "object.metadata.name != ''"}`}}, requests{MetadataLists: 1, MetadataWatches: 1}},
		"both read the body":          {rig.ConfigMap, [2][]string{{onData}, {onData}}, requests{FullLists: 1, FullWatches: 1}},
		"one reads the body":          {rig.Widget, [2][]string{nil, {onSpec, "{events: [Create]}"}}, requests{FullLists: 1, FullWatches: 1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			objects, front := r.Objects(test.kind), startFront(t, r)
			b := r.StartBroker(rig.Manifest("a", "for: "+objects.Source(test.triggers[0]...))+
				rig.Manifest("b", "for: "+objects.Source(test.triggers[1]...)), "--kubeconfig", front.kubeconfig)
			scenes := []*scene{follow(t, r.Queue("a", b)), follow(t, r.Queue("b", b))}
			key := objects.Create("x")
			for _, s := range scenes {
				s.WaitEnd(key, 1)
				s.waitWatch("for", "with one object", func(w *pb.Watch) bool { return w.GetObjects() == 1 })
			}

			// A watch is renewed from time to time, so one look may find none, or two.
			rig.Eventually(t, func(context.Context) error {
				got := front.requestsFor(test.kind)
				if test.triggers[0] == nil && test.want.FullLists > 0 && got.MetadataLists == 1 {
					got.MetadataLists = 0 // The queue that needs less has started first.
				}
				if got != test.want {
					return fmt.Errorf("the API server has seen %+v, want %+v", got, test.want)
				}
				return nil
			})
		})
	}
}
