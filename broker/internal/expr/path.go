// Package expr reads Kubernetes objects on behalf of a manifest, through field
// paths and CEL expressions.
//
// An object is decoded JSON: a map[string]any whose whole numbers are int64.
// Everything that is parsed or compiled here is safe for concurrent use.
package expr

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"
)

// Path leads to values in an object: a.b, a[*].b or a['x.y/z'].
type Path struct {
	text  string
	steps []pathStep
}

// pathStep is one field or, with no field, every element.
type pathStep struct{ field string }

func (s pathStep) every() bool { return s.field == Every }

// ParsePath parses a path. The error says what to write instead.
func ParsePath(text string) (Path, error) {
	switch {
	case text == "":
		return Path{}, errors.New("the path is empty; write one such as spec.replicas")
	case !utf8.ValidString(text) || strings.ContainsFunc(text, unicode.IsControl):
		return Path{}, errors.New("the path holds a control character or invalid UTF-8; remove it")
	case strings.ContainsAny(text[:1], ".${"):
		return Path{}, fmt.Errorf("a path does not begin with %q; begin with the field, as in spec.replicas", text[:1])
	case strings.HasPrefix(text, "[*]"):
		return Path{}, errors.New("a path begins with a field, as in spec.containers[*].name")
	}
	p := Path{text: text}
	for rest := text; rest != ""; {
		var s pathStep
		var err error
		switch {
		case rest[0] == '[':
			s, rest, err = cutBracket(rest)
		case len(p.steps) == 0:
			s, rest, err = cutField(rest)
		case rest[0] == '.':
			s, rest, err = cutField(rest[1:])
		default:
			err = errors.New(`"." or "[" must follow "]"`)
		}
		if err != nil {
			return Path{}, err
		}
		p.steps = append(p.steps, s)
	}
	return p, nil
}

func cutField(text string) (s pathStep, rest string, err error) {
	end := strings.IndexAny(text, ".[")
	if end < 0 {
		end = len(text)
	}
	if end == 0 {
		return s, "", errors.New(`a field name must follow "."`)
	}
	for _, r := range text[:end] {
		if needsBrackets(r) {
			return s, "", fmt.Errorf("%q cannot stand in a bare field name; put the whole key in brackets, as in metadata.labels['example.com/team']", r)
		}
	}
	return pathStep{field: text[:end]}, text[end:], nil
}

func cutBracket(text string) (s pathStep, rest string, err error) {
	if rest, ok := strings.CutPrefix(text, "[*]"); ok {
		return pathStep{}, rest, nil
	}
	if len(text) < 2 || text[1] != '\'' && text[1] != '"' {
		return s, "", errors.New("brackets hold * or a quoted key, as in a[*] or a['x.y/z']; there are no indexes or filters")
	}
	quote := text[1:2]
	key, rest, _ := strings.Cut(text[2:], quote)
	rest, closed := strings.CutPrefix(rest, "]")
	switch {
	case !closed:
		return s, "", fmt.Errorf("the key in brackets is not closed; end it with %s]", quote)
	case key == "":
		return s, "", errors.New("the key in brackets is empty")
	}
	return pathStep{field: key}, rest, nil
}

// String returns the path as it was written.
func (p Path) String() string { return p.text }

// Values returns every value at the path, which the caller must not change.
// [*] visits a list in order and a map in the order of its keys. A field that
// is missing, null or under a value of another type gives nothing.
func (p Path) Values(object map[string]any) []any {
	if object == nil || len(p.steps) == 0 {
		return nil
	}
	return collect(nil, object, p.steps)
}

func collect(found []any, value any, steps []pathStep) []any {
	if value == nil {
		return found
	}
	if len(steps) == 0 {
		return append(found, value)
	}
	switch value := value.(type) {
	case map[string]any:
		if !steps[0].every() {
			return collect(found, value[steps[0].field], steps[1:])
		}
		for _, key := range slices.Sorted(maps.Keys(value)) {
			found = collect(found, value[key], steps[1:])
		}
	case []any:
		if steps[0].every() {
			for _, element := range value {
				found = collect(found, element, steps[1:])
			}
		}
	}
	return found
}

// Every stands for [*] among a path's steps.
const Every = ""

// Steps returns the fields on the way, with [Every] for each [*].
func (p Path) Steps() (steps []string) {
	for _, s := range p.steps {
		steps = append(steps, s.field)
	}
	return steps
}

// FormatPath writes steps as [ParsePath] reads them.
func FormatPath(steps []string) string {
	var b strings.Builder
	for _, field := range steps {
		switch {
		case field == Every:
			b.WriteString("[*]")
		case strings.Contains(field, "'"):
			b.WriteString(`["` + field + `"]`)
		case strings.ContainsFunc(field, needsBrackets):
			b.WriteString("['" + field + "']")
		default:
			b.WriteString("." + field)
		}
	}
	return strings.TrimPrefix(b.String(), ".")
}

func needsBrackets(r rune) bool {
	return !unicode.IsLetter(r) && !unicode.IsDigit(r) && r != '_' && r != '-'
}

// LeadsToOne reports whether the path gives at most one value.
func (p Path) LeadsToOne() bool { return !slices.ContainsFunc(p.steps, pathStep.every) }

// HasPrefix reports whether the path begins with these fields.
func (p Path) HasPrefix(fields ...string) bool {
	return len(p.steps) >= len(fields) &&
		slices.EqualFunc(p.steps[:len(fields)], fields, func(s pathStep, field string) bool { return s.field == field })
}

// MetadataOnly reports whether the path stays within metadata, apiVersion and kind.
func (p Path) MetadataOnly() bool {
	return len(p.steps) == 0 || isMetadata(p.steps[0].field)
}

func isMetadata(field string) bool {
	return field == "metadata" || field == "apiVersion" || field == "kind"
}
