package cause

import (
	"strings"
	"testing"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
)

func object(t *testing.T, kind, fields string) *cache.Object {
	o, err := cache.NewObject([]byte(`{"apiVersion": "v1", "kind": "` + kind + `", ` + fields + `}`))
	if err != nil {
		t.Fatal(err)
	}
	return o
}

func TestChangedPaths(t *testing.T) {
	long := strings.Repeat("é", 100)
	for _, c := range []struct{ kind, before, after, want string }{
		{"Pod", `"spec": {"a": 1, "b": 1}`, `"spec": {"a": 1, "b": 2}`, "spec.b"},
		{"Pod", `"spec": {}`, `"spec": {}, "status": {"phase": "Running"}`, "status.phase"},
		{"Pod", `"spec": {"a": 1}`, `"spec": 1`, "spec"},
		{"Pod", `"spec": [{"a": 1}, {"a": 1}]`, `"spec": [{"a": 1}, {"a": 2}]`, "spec[1].a"},
		{"Pod", `"spec": [1]`, `"spec": [1, 2]`, "spec"},
		{"Pod", `"spec": {}`, `"spec": {"d": 1, "c": 1, "b": 1, "a": 1}`, "spec.a\nspec.b\nspec.c"},
		{"Pod", `"spec": {}`, `"spec": {"a.b/c\n": 1}`, `spec["a.b/c\n"]`},
		{"Pod", `"spec": {}`, `"spec": {"` + long + `": 1}`, queue.Cut(`spec["`+long, maxPathBytes)},
		{"Pod", `"metadata": {"resourceVersion": "1", "generation": 1}`, `"metadata": {"resourceVersion": "2", "generation": 2}`, ""},
		{"Pod", `"metadata": {"uid": "1"}, "spec": 1`, `"metadata": {"uid": "2"}, "spec": 2`, ""},
		{"Pod", `"spec": ""`, `"spec": "` + strings.Repeat("x", maxObjectBytes) + `"`, ""},
		{"ConfigMap", `"data": {"color": "red"}`, `"data": {"color": "blue"}`, "data.color"},
		{"Secret", `"data": {"password": "YQ=="}`, `"data": {"password": "Yg=="}`, "data"},
		{"Secret", `"type": "Opaque"`, `"type": "Opaque", "data": {"password": "Yg=="}`, "data"},
	} {
		var got queue.Cause
		if Describe(&got, object(t, c.kind, c.before), object(t, c.kind, c.after)); got.Paths != c.want {
			t.Errorf("%s from %s to %.80s: got %q, want %q", c.kind, c.before, c.after, got.Paths, c.want)
		}
	}
}

func TestTheLastWriterOfADeletedObjectIsNotItsDeleter(t *testing.T) {
	o := object(t, "Pod", `"metadata": {"managedFields": [{"manager": "helm", "time": "2026-01-01T00:00:00Z"}]}`)
	var created, deleted queue.Cause
	Describe(&created, nil, o)
	Describe(&deleted, o, nil)
	if created.Writer != "helm" || deleted.Writer != "" {
		t.Errorf("created by %q, deleted by %q", created.Writer, deleted.Writer)
	}
}

// A watch's later events wait for Describe, so it must not compare a field again at each level above it.
func TestDepthDoesNotMultiplyTheWork(t *testing.T) {
	allocations := func(depth int) float64 {
		nested := func(last string) *cache.Object {
			items := "[" + strings.Repeat(`{"a": 1},`, 500) + last + "]"
			return object(t, "Pod", `"spec": `+strings.Repeat(`{"a":`, depth)+items+strings.Repeat("}", depth))
		}
		before, after := nested("1"), nested("2")
		return testing.AllocsPerRun(1, func() { Describe(&queue.Cause{}, before, after) })
	}
	if flat, deep := allocations(1), allocations(50); deep > 2*flat {
		t.Errorf("a list takes %.0f allocations near the top, and %.0f at a depth of 50", flat, deep)
	}
}
