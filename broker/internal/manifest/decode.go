package manifest

import (
	"fmt"
	"maps"
	"reflect"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// decoder fills Go values from one document by their json tags. Unlike the
// libraries' decoders it goes on after a mistake, and remembers each field's line.
type decoder struct {
	problems []problem
	lines    map[fieldPath]int
	// unread holds the values that could not be read; checking them would only repeat that.
	unread map[fieldPath]bool
}

func newDecoder(root *yaml.Node) *decoder {
	return &decoder{lines: map[fieldPath]int{"": root.Line}, unread: map[fieldPath]bool{}}
}

func (d *decoder) report(line int, at fieldPath, format string, args ...any) {
	d.problems = append(d.problems, problem{line: line, field: at, message: fmt.Sprintf(format, args...)})
}

func (d *decoder) refuse(n *yaml.Node, at fieldPath, format string, args ...any) {
	d.report(n.Line, at, format, args...)
	d.unread[at] = true
}

// lineOf returns the line of a field or, if it is absent, of what should hold it.
func (d *decoder) lineOf(at fieldPath) int {
	for at != "" && d.lines[at] == 0 {
		at = at.parent()
	}
	return d.lines[at]
}

func (d *decoder) wasRead(at fieldPath) bool {
	for at != "" && !d.unread[at] {
		at = at.parent()
	}
	return !d.unread[at]
}

func (d *decoder) decode(n *yaml.Node, at fieldPath, v reflect.Value) {
	n = resolve(n)
	if v.Kind() == reflect.Pointer {
		v.Set(reflect.New(v.Type().Elem()))
		v = v.Elem()
	}
	switch {
	case n.Style&yaml.TaggedStyle != 0 && !slices.Contains(standardTags, n.Tag):
		d.refuse(n, at, `YAML reads %s as a tag; quote text that begins with "!"`, quote(n.Tag))
	case v.Kind() == reflect.Slice:
		d.decodeList(n, at, v)
	case v.Kind() == reflect.Map:
		d.decodeMap(n, at, v)
	case v.Kind() == reflect.Struct && v.Type() != reflect.TypeFor[metav1.Duration]() && v.Type() != reflect.TypeFor[resource.Quantity]():
		d.decodeStruct(n, at, v)
	default:
		if err := decodeScalar(n, v); err != nil {
			d.refuse(n, at, "%v", err)
		}
	}
}

var standardTags = []string{"!!str", "!!int", "!!float", "!!bool", "!!null", "!!map", "!!seq"}

func (d *decoder) decodeList(n *yaml.Node, at fieldPath, v reflect.Value) {
	if n.Kind != yaml.SequenceNode {
		d.refuse(n, at, `must be a list, not %s; put it in [ ], or begin each item with "- "`, describe(n))
		return
	}
	v.Grow(len(n.Content))
	v.SetLen(len(n.Content))
	for i, item := range n.Content {
		d.lines[at.index(i)] = item.Line
		d.decode(item, at.index(i), v.Index(i))
	}
}

func (d *decoder) decodeMap(n *yaml.Node, at fieldPath, v reflect.Value) {
	if n.Kind != yaml.MappingNode {
		d.refuse(n, at, "must be a map such as {app: web}, not %s", describe(n))
		return
	}
	for _, e := range d.entries(n, at) {
		if v.IsNil() {
			v.Set(reflect.MakeMap(v.Type()))
		}
		value := reflect.New(v.Type().Elem()).Elem()
		d.lines[at.child(e.name)] = e.line
		d.decode(e.value, at.child(e.name), value)
		v.SetMapIndex(reflect.ValueOf(e.name), value)
	}
}

func (d *decoder) decodeStruct(n *yaml.Node, at fieldPath, v reflect.Value) {
	fields := fieldsOf(v)
	names := slices.Sorted(maps.Keys(fields))
	known := "the fields here are " + strings.Join(names, ", ")
	if len(names) == 0 {
		known = "write {}"
	}
	if n.Kind != yaml.MappingNode {
		if len(names) > 0 && n.ShortTag() == "!!bool" {
			// A value such as "owner: true" is meant to turn something on.
			known = "write {} to set none of its fields; " + known
		}
		d.refuse(n, at, "must be a map, not %s; %s", describe(n), known)
		return
	}
	entries := d.entries(n, at)
	taken := map[string]bool{}
	for _, e := range entries {
		taken[e.name] = true
	}
	for _, e := range entries {
		name := e.name
		if _, ok := fields[name]; !ok {
			name = Nearest(e.name, names)
			switch {
			case strings.HasPrefix(e.name, "\u00a0"):
				d.report(e.line, at.child(e.name), "unknown field; indent with plain spaces, not no-break spaces")
				continue
			case name == "":
				d.report(e.line, at.child(e.name), "unknown field; %s", known)
				continue
			}
			d.report(e.line, at.child(e.name), "unknown field; did you mean %q?", name)
			// Reading on under the right name finds the mistakes inside, and spares a "required".
			if taken[name] {
				continue
			}
			taken[name] = true
		}
		d.lines[at.child(name)] = e.line
		if field := fields[name]; field.IsValid() && !isNull(resolve(e.value)) {
			d.decode(e.value, at.child(name), field)
		}
	}
}

// fieldsOf returns a struct's fields by JSON name. What an API server adds to
// an object is known but not kept, and has the zero Value.
func fieldsOf(v reflect.Value) map[string]reflect.Value {
	fields := map[string]reflect.Value{}
	for i := range v.NumField() {
		name, _, _ := strings.Cut(v.Type().Field(i).Tag.Get("json"), ",")
		switch {
		case name == "":
			maps.Copy(fields, fieldsOf(v.Field(i)))
		case v.Type() == reflect.TypeFor[metav1.ObjectMeta]() && name != "name" && name != "labels" && name != "annotations":
			fields[name] = reflect.Value{}
		case v.Field(i).Type() == reflect.TypeFor[Status]():
			fields[name] = reflect.Value{}
		default:
			fields[name] = v.Field(i)
		}
	}
	return fields
}

// mapEntry is one key of a map, with its value.
type mapEntry struct {
	name  string
	line  int
	value *yaml.Node
}

// entries returns a map's own keys, then those that it merges in and does not override.
func (d *decoder) entries(n *yaml.Node, at fieldPath) []mapEntry {
	var entries []mapEntry
	var merged []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		line, key, value := pair[0].Line, resolve(pair[0]), resolve(pair[1])
		switch first, duplicate := seen[key.Value]; {
		case key.Kind != yaml.ScalarNode:
			d.report(line, at, "a key must be text, not %s; if this is a template, render it first", describe(key))
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = append(merged, value.Content...)
		case key.Tag == "!!merge":
			merged = append(merged, value)
		case duplicate:
			d.report(line, at.child(key.Value), "duplicate key, first set on line %d; remove one%s", first, separatorHint(at))
		default:
			seen[key.Value] = line
			entries = append(entries, mapEntry{name: key.Value, line: line, value: value})
		}
	}
	for _, source := range merged {
		if source = resolve(source); source.Kind != yaml.MappingNode {
			d.report(source.Line, at, "<< merges a map or a list of maps, not %s", describe(source))
			continue
		}
		for _, e := range d.entries(source, at) {
			if _, overridden := seen[e.name]; !overridden {
				seen[e.name] = e.line
				entries = append(entries, e)
			}
		}
	}
	return entries
}

func separatorHint(at fieldPath) string {
	if at == "" {
		return `, or put "---" between manifests`
	}
	return ""
}

func resolve(n *yaml.Node) *yaml.Node {
	if n.Kind == yaml.AliasNode {
		return n.Alias
	}
	return n
}
