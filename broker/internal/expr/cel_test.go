package expr

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func wantError(t *testing.T, source string, err error, want string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), want) || strings.ContainsAny(err.Error(), "\n\x1b") {
		t.Errorf("%s: got %q, want one line with %q", source, err, want)
	}
}

func TestConditions(t *testing.T) {
	for _, c := range []struct {
		source         string
		old            object
		want, metadata bool
	}{
		{"oldObject == null", nil, true, true},
		{"null != oldObject", object{}, true, true},
		{"object.metadata.name != oldObject.metadata.name", pod, false, true},
		{"has(object.metadata.deletionTimestamp)", nil, false, true},
		{"object.?metadata.labels[?'x.y/z'].hasValue() && object['kind'] == 'Pod'", nil, true, true},
		{"object.metadata.name.upperAscii() == 'WEB' && sets.contains([2, 1].sort(), [1])", nil, true, true},
		{"object.spec.priority > 2.5", nil, true, false},
		{"object.?status.replicas.orValue(0) > 0", nil, false, false},
		{"has(object.status)", nil, false, false},
		{"'spec' in object", nil, true, false},
		{"object == oldObject", pod, true, false},
		{"object.size() == 3", nil, true, false},
		{"object.exists(k, k == 'spec')", nil, true, false},
		{"[object].all(o, has(o.spec))", nil, true, false},
		{"has(object['sp' + 'ec'].volumes)", nil, true, false},
		{"[1].all(object, has(.object.spec))", nil, true, false},
		{"object.metadata.labels.exists(k, k in oldObject.spec)", pod, false, false},
	} {
		condition, err := CompileCondition(c.source)
		if err != nil {
			t.Fatalf("%s: %v", c.source, err)
		}
		if got, err := condition.Eval(pod, c.old); err != nil || got != c.want || condition.MetadataOnly() != c.metadata {
			t.Errorf("%s: got %t, %v, metadata only %t", c.source, got, err, condition.MetadataOnly())
		}
	}
}

func TestCompileErrors(t *testing.T) {
	for source, want := range map[string]string{
		" ":                             "empty",
		"object.a &&\n  = 1":            "at 2:3 of the expression: Syntax error",
		"\x1b[2J":                       `\x1b`,
		"oldObject == null":             "the only variable here is object",
		"size(object)":                  "gives int; it must give a bool",
		"object.?ready":                 "it must give a bool",
		"object.a.matches('(')":         "invalid matches argument",
		"duration('1 day') > object.a":  "invalid duration argument",
		strings.Repeat("true||", 2_000): "the limit is 8192",
	} {
		_, err := CompileCheck(source)
		wantError(t, source, err, want)
	}
	for _, source := range []string{"true", "[1]", "[['a']]", "{'name': 'a'}"} {
		_, err := CompileKeys(source)
		wantError(t, source, err, wantKeys)
	}
	_, err := CompileReferences("[1]")
	wantError(t, "[1]", err, wantReferences)
}

func TestEvalErrors(t *testing.T) {
	big := object{"text": strings.Repeat("a", 10_000), "list": make([]any, 100)}
	for source, want := range map[string]string{
		"object.status.ready":     "no such key: status",
		`object['\x1b\n']`:        `no such key: \x1b\n`,
		"object[object.text]":     "aaa...",
		"oldObject.metadata == 1": "no such",
		"object.text":             "gave string, not a bool",
		"object.list.all(x, !object.text.contains(object.text + 'b'))": "cost limit",
	} {
		condition, err := CompileCondition(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		_, err = condition.Eval(big, nil)
		wantError(t, source, err, want)
	}
}

func TestKeys(t *testing.T) {
	for source, want := range map[string][]string{
		"object.metadata.namespace + '/' + object.metadata.name":             {"shop/web"},
		"object.spec.volumes.filter(v, has(v.secret)).map(v, v.secret.name)": {"a", "b"},
		"object.spec.volumes.map(v, v.?secret.name)":                         {"a", "b"},
		"object.?status.names": nil,
		"object.spec.nodeName": nil,
		"[]":                   nil,
	} {
		keys, err := CompileKeys(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		if got, err := keys.Eval(pod); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %q, %v", source, got, err)
		}
	}
	keys, err := CompileKeys("['a', object.spec.priority]")
	if err != nil {
		t.Fatal(err)
	}
	_, err = keys.Eval(pod)
	wantError(t, keys.String(), err, "gave int")
}

func TestReferences(t *testing.T) {
	eval := func(source string) ([]any, error) {
		references, err := CompileReferences(source)
		if err != nil {
			t.Fatalf("%s: %v", source, err)
		}
		return references.Eval(pod)
	}
	for source, want := range map[string][]any{
		"object.spec.volumes.map(v, v.?secret)":        {object{"name": "a"}, object{"name": "b", "namespace": "edge"}},
		"{'name': 'a', 'kind': object.kind}":           {object{"name": "a", "kind": "Pod"}},
		"['a', {'name': 'b', ?'kind': object.?other}]": {"a", object{"name": "b"}},
	} {
		if got, err := eval(source); err != nil || !cmp.Equal(got, want) {
			t.Errorf("%s: got %v, %v", source, got, err)
		}
	}
	for source, want := range map[string]string{"{'name': 1}": "the name of a reference is int", "object.spec.priority": "gave int"} {
		_, err := eval(source)
		wantError(t, source, err, want)
	}
}
