package cache

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"github.com/google/go-cmp/cmp/cmpopts"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"

	"github.com/reconq/reconq/broker/internal/cluster"
)

func TestObject(t *testing.T) {
	const kept = `"name": "web", "namespace": "shop", "uid": "u", "resourceVersion": "7", "generation": 2,
		"deletionTimestamp": "2026-01-02T03:04:05Z", "labels": {"a": "<\"é\n"}, "annotations": {"b": "}}"},
		"ownerReferences": [
			{"apiVersion": "v1", "kind": "Node", "name": "n", "uid": "1"},
			{"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "rs", "uid": "2", "controller": true}]`
	whole := func(metadata string) []byte {
		return []byte(`{"apiVersion": "v1", "kind": "Pod", "metadata": {` + metadata + `},
			"spec": {"big": 9007199254740993, "half": 0.5}, "odd\"key": null}`)
	}
	o := mustObject(t, whole(kept+`, "managedFields": [{"manager": "m"}]`))

	want := &Object{
		Namespace: "shop", Name: "web", UID: "u", Version: "7", Generation: 2, Deleting: true,
		Controller: &Owner{APIVersion: "apps/v1", Kind: "ReplicaSet", Name: "rs", UID: "2"},
	}
	var body map[string]any
	if err := utiljson.Unmarshal(whole(kept), &body); err != nil {
		t.Fatal(err)
	}
	for _, diff := range []string{
		cmp.Diff(want, o, cmpopts.IgnoreUnexported(Object{})),
		cmp.Diff("shop/web", o.Key()),
		cmp.Diff(body, o.Body()),
		cmp.Diff(map[string]any{"apiVersion": "v1", "kind": "Pod", "metadata": body["metadata"]}, o.metadataOnly().Body()),
		cmp.Diff(map[string]string{"a": "<\"é\n"}, o.Labels()),
		cmp.Diff(map[string]string{"b": "}}"}, o.Annotations()),
	} {
		if diff != "" {
			t.Errorf("(-want +got):\n%s", diff)
		}
	}

	bare := mustObject(t, []byte(`{"metadata": {"labels": {"a": "b"}}}`))
	if bare.Key() != "" || bare.Annotations() != nil || bare.Labels()["a"] != "b" || bare.Body()["metadata"] == nil {
		t.Errorf("an object with labels alone is %v", bare.Body())
	}
	for _, bad := range []string{``, `[]`, `{"kind": 1}`, `{"metadata": {"name": 1}}`} {
		if _, err := NewObject([]byte(bad)); err == nil {
			t.Errorf("accepted %q", bad)
		}
	}
}

func TestScopeString(t *testing.T) {
	deployments := cluster.Resource{GVK: schema.FromAPIVersionAndKind("apps/v1", "Deployment"), Plural: "deployments", Namespaced: true}
	nodes := cluster.Resource{GVK: schema.FromAPIVersionAndKind("v1", "Node"), Plural: "nodes"}
	for want, scope := range map[string]Scope{
		`deployments.v1.apps in namespace shop with labels "app=web"`: {Resource: deployments, Namespace: "shop", LabelSelector: "app=web"},
		`nodes.v1 with fields "b=c"`:                                  {Resource: nodes, Namespace: "ignored", FieldSelector: "b=c"},
	} {
		if got := scope.String(); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}

func TestCompareVersions(t *testing.T) {
	for _, tc := range []struct {
		a, b  string
		order int
		ok    bool
	}{
		{"9", "10", -1, true},
		{"7", "7", 0, true},
		{"100000000000000000000000", "99", 1, true},
		{"", "1", 0, false},
		{"1", "0", 0, false},
		{"x", "x", 0, false},
	} {
		if order, ok := CompareVersions(tc.a, tc.b); order != tc.order || ok != tc.ok {
			t.Errorf("CompareVersions(%q, %q) = %d, %v", tc.a, tc.b, order, ok)
		}
	}
}

func TestOnlyVersionDiffers(t *testing.T) {
	before := mustObject(t, []byte(`{"metadata": {"resourceVersion": "9", "generation": 1}, "spec": 1}`))
	for after, want := range map[string]bool{
		`{"metadata": {"resourceVersion": "10", "generation": 2}, "spec": 1}`:                       true,
		`{"metadata": {"resourceVersion": "10", "generation": 2}, "spec": 2}`:                       false,
		`{"metadata": {"resourceVersion": "10", "generation": 1, "labels": {"a": "b"}}, "spec": 1}`: false,
	} {
		if got := mustObject(t, []byte(after)).OnlyVersionDiffers(before); got != want {
			t.Errorf("%s: got %v", after, got)
		}
	}
}
