package expr

import (
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

type object = map[string]any

var pod = object{
	"kind":     "Pod",
	"metadata": object{"name": "web", "namespace": "shop", "labels": object{"x.y/z": "dotted", "app": "web", "*": "star"}},
	"spec": object{
		"priority": int64(3),
		"nodeName": nil,
		"volumes": []any{
			object{"secret": object{"name": "a", "namespace": nil, "port": int64(1)}},
			object{"emptyDir": object{}},
			object{"secret": object{"name": "b", "namespace": "edge"}},
		},
	},
}

var paths = []struct {
	text     string
	want     []any
	metadata bool
}{
	{"kind", []any{"Pod"}, true},
	{"spec.priority", []any{int64(3)}, false},
	{"spec.volumes[*].secret.name", []any{"a", "b"}, false},
	{"spec.volumes[*].emptyDir", []any{object{}}, false},
	{"metadata.labels['x.y/z']", []any{"dotted"}, true},
	{`['metadata']["labels"].app`, []any{"web"}, true},
	{"metadata.labels['*']", []any{"star"}, true},
	{"metadata.labels[*]", []any{"star", "web", "dotted"}, true},
	{"metadataX", nil, false},
	{"spec.nodeName", nil, false},
	{"spec.priority.deeper", nil, false},
	{"spec.priority[*]", nil, false},
	{"spec.volumes.secret", nil, false},
}

var badPaths = map[string]string{
	"": "empty", ".a": "does not begin", "$.a": "does not begin", "{.a}": "does not begin", "[*]": "begins with a field",
	"a.": "must follow", "a..b": "must follow", "a.['b']": "must follow", "a[*]b": "must follow",
	"a[0]": "no indexes", "a[": "no indexes", "a[b]": "quoted key", "a['b": "not closed", "a['b'": "not closed", "a['']": "empty",
	"a.x.y/z": "in brackets", "a b": "in brackets", "a.*": "in brackets", "a['\x1b']": "control", "a\xff": "UTF-8",
}

func TestPathValues(t *testing.T) {
	for _, c := range paths {
		p, err := ParsePath(c.text)
		if err != nil {
			t.Fatalf("%s: %v", c.text, err)
		}
		if diff := cmp.Diff(c.want, p.Values(pod)); diff != "" {
			t.Errorf("%s: %s", c.text, diff)
		}
		if p.MetadataOnly() != c.metadata || p.Values(nil) != nil {
			t.Errorf("%s: MetadataOnly() = %t, Values(nil) = %v", c.text, p.MetadataOnly(), p.Values(nil))
		}
	}
}

func TestBadPaths(t *testing.T) {
	for text, want := range badPaths {
		if _, err := ParsePath(text); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", text, err, want)
		}
	}
}

func FuzzParsePath(f *testing.F) {
	for _, c := range paths {
		f.Add(c.text)
	}
	for text := range badPaths {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := ParsePath(text)
		if err != nil {
			if strings.ContainsFunc(err.Error(), func(r rune) bool { return !strconv.IsPrint(r) }) {
				t.Fatalf("unprintable error %q", err)
			}
			return
		}
		// A path finds the leaf of an object that is built along it.
		var value any = "leaf"
		for _, s := range slices.Backward(p.steps) {
			if s.every() {
				value = []any{value}
			} else {
				value = object{s.field: value}
			}
		}
		if got := p.Values(value.(object)); !slices.Equal(got, []any{"leaf"}) {
			t.Fatalf("got %v", got)
		}
	})
}
