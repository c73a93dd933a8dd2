package rules

import (
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestLabelMapsToTheObjectThatItNames(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets, configs := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
	a := widgets.Create("a")
	widgets.Create("bystander")
	s := start(t, r, "for: "+widgets.Source(), watches(source(rig.ConfigMap, r), "map: {label: example.com/widget}"))
	s.markWith(configs)

	create(t, configs, "c", "metadata: {labels: {example.com/widget: a}}")
	s.expect("a labelled object", a)
	configs.Patch("c", `{"metadata": {"labels": {"example.com/widget": "absent"}}}`)
	s.expect("naming a Widget that does not exist", a, widgets.Key("absent"))
	configs.Patch("c", `{"metadata": {"labels": {"example.com/widget": ""}}}`)
	s.expect("emptying the label", widgets.Key("absent"))
	configs.Delete("c")
	create(t, configs, "annotated", "metadata: {annotations: {example.com/widget: a}}")
	s.expect("an empty label and a missing one")
}

func TestAllMapsToEveryObjectInItsScope(t *testing.T) {
	t.Parallel()
	for _, scope := range []string{"Namespace", "Cluster"} {
		t.Run(scope, func(t *testing.T) {
			t.Parallel()
			r, other := rig.New(t), rig.New(t)
			widgets, configs := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
			want, elsewhere := widgets.CreateMany("w", 3), other.Objects(rig.Widget).CreateMany("w", 2)
			if scope == "Cluster" {
				want = append(want, elsewhere...)
			}
			s := start(t, r, "for: {"+source(rig.Widget, r, other)+"}",
				watches(source(rig.ConfigMap, r), "map: {all: "+scope+"}, triggers: [{"+notMarker+"}]"))
			s.markWith(configs)
			s.markWith(widgets)

			configs.Create("settings")
			s.expect("a create", want...)
			widgets.Delete("w-0")
			s.expect("deleting a Widget", want[0])
			configs.Touch("settings")
			s.expect("an update", want[1:]...)
		})
	}
}

func TestKeysMapsToWhatItsExpressionGives(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	configs := r.Objects(rig.ConfigMap)
	s := start(t, r, watches(source(rig.ConfigMap, r), `map: {keys: "object.?data.hosts.orValue('').split(',')"}`))
	s.markWith(configs)

	create(t, configs, "c", "data: {hosts: 'a.example,,b.example,a.example'}")
	s.expect("a list with a repeat and an empty string", "a.example", "b.example")
	configs.Patch("c", `{"data": {"hosts": "b.example,c.example"}}`)
	s.expect("an update", "a.example", "b.example", "c.example")
	configs.Delete("c")
	s.expect("a delete", "b.example", "c.example")
	configs.Create("empty")
	s.expect("an object that gives none")
	watch := s.waitWatch("configmap", "with every event", func(w *pb.Watch) bool { return w.GetEvents() == 8 && w.GetDropped() == 5 })
	rig.Equal(t, "errors", watch.GetErrors(), 0)
}

func TestAClusterScopedObjectRunsItsReferrersInEveryNamespace(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	zones := install(t, r, customKind(r, "Zone"), definition{clusterScoped: true})
	tenant := install(t, r, customKind(r, "Tenant"), definition{}).Kind
	var east, west []string
	for range 20 {
		tenants := rig.New(t).Objects(tenant)
		create(t, tenants, "a", "spec: {zone: east}")
		create(t, tenants, "b", "spec: {zone: west}")
		east, west = append(east, tenants.Key("a")), append(west, tenants.Key("b"))
	}
	s := start(t, r, "for: {"+source(tenant)+"}", watches(source(zones.Kind), "map: {referencedBy: {path: spec.zone}}"))
	s.markWith(zones)

	zones.Create("east")
	s.expect("creating one zone", east...)
	zones.Create("west")
	s.expect("creating the other", west...)
	zones.Touch("east")
	s.expect("an update", east...)
	zones.Delete("west")
	s.expect("a delete", west...)
	zones.Create("north")
	s.expect("a zone that nothing refers to")
}

func TestASelectorForWhichMissingMeansAll(t *testing.T) {
	t.Parallel()
	r, other := rig.New(t), rig.New(t)
	widgets, configs := r.Objects(rig.Widget), r.Objects(rig.ConfigMap)
	create(t, widgets, "empty", "spec: {selector: {}}")
	create(t, widgets, "web", "spec: {selector: {matchLabels: {app: web}}}")
	create(t, widgets, "invalid", "spec: {selector: {matchExpressions: [{key: app, operator: In}]}}")
	missing, empty, web := widgets.Create("missing"), widgets.Key("empty"), widgets.Key("web")
	other.Objects(rig.Widget).Create("missing")
	s := start(t, r, "for: {"+source(rig.Widget, r, other)+"}",
		watches(source(rig.ConfigMap, r), "map: {selectedBy: {path: spec.selector, emptyMatches: All}}, triggers: [{"+notMarker+"}]"))
	s.markWith(configs)
	s.markWith(widgets)

	configs.Create("plain")
	s.expect("an object without labels", missing, empty)
	create(t, configs, "labelled", "metadata: {labels: {app: web}}")
	s.expect("an object with labels", missing, empty, web)
	widgets.Patch("missing", `{"spec": {"selector": {"app": "db"}}}`)
	s.expect("adding a selector", missing)
	widgets.Patch("web", `{"spec": {"selector": null}}`)
	s.expect("removing one", web)
	configs.Touch("plain")
	s.expect("an update of the object without labels", empty, web)
}
