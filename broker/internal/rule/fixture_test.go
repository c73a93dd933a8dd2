package rule

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
)

const (
	site       = "apiVersion: example.com/v1, kind: Site"
	globalSite = "apiVersion: example.com/v1, kind: GlobalSite"
	pod        = "apiVersion: v1, kind: Pod"
	node       = "apiVersion: v1, kind: Node"
	replicaSet = "apiVersion: apps/v1, kind: ReplicaSet"
	deployment = "apiVersion: apps/v1, kind: Deployment"
	// bare is a custom kind without the status subresource.
	bare = "apiVersion: example.com/v1, kind: Bare"
)

func parseSpec(t testing.TB, spec string) manifest.Spec {
	t.Helper()
	queues, err := manifest.Parse("test.yaml", []byte("{apiVersion: reconq.dev/v1, kind: ReconcileQueue, metadata: {name: q}, spec: {"+spec+"}}"))
	if err != nil {
		t.Fatal(err)
	}
	return queues[0].Spec
}

// mappedInput is an input together with the mapper that a test uses for it.
type mappedInput struct {
	*Input
	m Mapper
}

func (in mappedInput) mapOne(c cache.Change) Mapped    { return in.m.Map(in.Input, []cache.Change{c})[0] }
func (in mappedInput) mapListed(c cache.Change) Mapped { return in.m.MapListed(in.Input, c) }
func (in mappedInput) apply(c cache.Change) error      { return in.m.Indexes.Apply(in.Input, c) }
func (in mappedInput) links() *linkIndex {
	return in.m.Indexes.objects.links[in.mapping.links.position]
}
func (in mappedInput) serve() { in.m.Served[in.GVK] = in.resource() }

func (in mappedInput) withdraw() {
	delete(in.m.Served, in.GVK)
	in.m.Indexes.Clear(in.Input)
}

func (in mappedInput) resource() cluster.Resource {
	return cluster.Resource{
		GVK:        in.GVK,
		Namespaced: in.GVK.Kind != "Node" && in.GVK.Kind != "Namespace" && in.GVK.Kind != "GlobalSite",
		Custom:     in.GVK.Group == "example.com",
		HasStatus:  in.GVK.Kind != "Bare",
	}
}

// newMapper compiles the fields of a spec, in YAML's flow style, and serves every kind.
func newMapper(t testing.TB, spec string) (*Indexes, []mappedInput) {
	t.Helper()
	rules, err := Compile(parseSpec(t, spec))
	if err != nil {
		t.Fatal(err)
	}
	return mapperOf(rules)
}

func mapperOf(rules *Rules) (_ *Indexes, inputs []mappedInput) {
	m := Mapper{Indexes: NewIndexes(rules), Served: Served{}}
	for i, in := range rules.Inputs() {
		inputs = append(inputs, mappedInput{in, m})
		inputs[i].serve()
	}
	return m.Indexes, inputs
}

var lastVersion atomic.Int64

// object reads "key fields", where fields is YAML in flow style. An empty text is no object.
func object(t testing.TB, text string) *cache.Object {
	t.Helper()
	if text == "" {
		return nil
	}
	key, fields, _ := strings.Cut(text, " ")
	var body map[string]any
	if err := yaml.Unmarshal([]byte("{"+fields+"}"), &body); err != nil {
		t.Fatal(err)
	}
	return build(t, key, body)
}

// build completes a body, which it takes over, with a name and a new version.
func build(t testing.TB, key string, body map[string]any) *cache.Object {
	t.Helper()
	meta := map[string]any{"name": key, "uid": "u", "generation": 1, "resourceVersion": strconv.FormatInt(lastVersion.Add(1), 10)}
	if namespace, name, ok := strings.Cut(key, "/"); ok {
		meta["namespace"], meta["name"] = namespace, name
	}
	given, _ := body["metadata"].(map[string]any)
	for field, value := range given {
		meta[field] = value
	}
	body["metadata"] = meta
	data, err := json.Marshal(body)
	if err != nil {
		t.Fatal(err)
	}
	o, err := cache.NewObject(data)
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func ownedBy(kind, name string) string {
	return fmt.Sprintf("metadata: {ownerReferences: [{%s, name: %s, uid: o, controller: true}]}", kind, name)
}

func changeOf(t testing.TB, before, after string) cache.Change {
	t.Helper()
	return cache.Change{Old: object(t, before), New: object(t, after), Version: "77"}
}

func index(t testing.TB, in mappedInput, objects ...string) {
	t.Helper()
	for _, text := range objects {
		if err := in.apply(changeOf(t, "", text)); err != nil {
			t.Fatal(err)
		}
	}
}

// describe gives each event's key, and whatever else about it is not the default.
func describe(m Mapped) (lines []string) {
	for _, e := range m.Events {
		line := e.Key
		if e.Quiet != 0 || e.Max != 0 {
			line += fmt.Sprintf(" %v..%v", e.Quiet, e.Max)
		}
		if e.Delay != 0 {
			line += fmt.Sprintf(" in %v", e.Delay)
		}
		if e.Priority != 0 {
			line += fmt.Sprintf(" at %d", e.Priority)
		}
		lines = append(lines, line+map[queue.Backoff]string{queue.Wait: " Wait", queue.Reset: " Reset"}[e.Backoff])
	}
	slices.Sort(lines)
	if m.Resync {
		lines = append(lines, "resync")
	}
	if m.Err != nil {
		lines = append(lines, "error")
	}
	return lines
}

func expect(t testing.TB, got Mapped, want string) {
	t.Helper()
	if text := strings.Join(describe(got), ", "); text != want {
		t.Errorf("mapped to %q, want %q (error: %v)", text, want, got.Err)
	}
}

func equal[T any](t testing.TB, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, cmpopts.EquateEmpty()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}
