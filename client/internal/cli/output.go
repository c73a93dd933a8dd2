package cli

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"unicode"
	"unicode/utf16"

	"go.yaml.in/yaml/v3"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
)

// format is the value of --output.
type format string

const (
	formatTable format = "table"
	formatJSON  format = "json"
	formatYAML  format = "yaml"
)

func (f *format) String() string { return string(*f) }
func (*format) Type() string     { return "format" }

func (f *format) Set(s string) error {
	switch format(s) {
	case formatTable, formatJSON, formatYAML:
		*f = format(s)
		return nil
	}
	return errors.New("use table, json or yaml")
}

// print writes a result as JSON or YAML, or has forPeople write it.
func (a *app) print(result any, forPeople func() error) error {
	return a.printAs(result, forPeople, encodeJSON, "")
}

// printNext is print for one of a stream of results: a line of JSON, or a YAML document.
func (a *app) printNext(result any, forPeople func() error) error {
	return a.printAs(result, forPeople, encodeJSONLine, "---\n")
}

func (a *app) printAs(result any, forPeople func() error, encode func(any) ([]byte, error), yamlStart string) error {
	var start []byte
	switch a.output {
	case formatTable:
		return forPeople()
	case formatYAML:
		encode, start = encodeYAML, []byte(yamlStart)
	}
	doc, err := encode(result)
	if err != nil {
		return fmt.Errorf("writing %s: %w", a.output, err)
	}
	_, err = a.stdout.Write(append(start, doc...))
	return err
}

func marshal(result any) ([]byte, error) {
	if m, ok := result.(proto.Message); ok {
		return protojson.MarshalOptions{EmitUnpopulated: true}.Marshal(m)
	}
	return json.Marshal(result)
}

func encodeJSONLine(result any) ([]byte, error) {
	doc, err := marshal(result)
	if err != nil {
		return nil, err
	}
	var b bytes.Buffer
	if err := json.Compact(&b, doc); err != nil {
		return nil, err
	}
	return append(escapeHidden(b.Bytes(), jsonEscape), '\n'), nil
}

func encodeJSON(result any) ([]byte, error) {
	doc, err := marshal(result)
	if err != nil {
		return nil, err
	}
	// protojson varies its own spacing on purpose.
	var b bytes.Buffer
	if err := json.Indent(&b, doc, "", "  "); err != nil {
		return nil, err
	}
	b.WriteByte('\n')
	return escapeHidden(b.Bytes(), jsonEscape), nil
}

// encodeYAML gives the same document as encodeJSON, in the same order.
func encodeYAML(result any) ([]byte, error) {
	doc, err := marshal(result)
	if err != nil {
		return nil, err
	}
	var root yaml.Node
	if err := yaml.Unmarshal(escapeHidden(doc, yamlEscape), &root); err != nil {
		return nil, err
	}
	useBlockStyle(&root)
	var b bytes.Buffer
	enc := yaml.NewEncoder(&b)
	enc.SetIndent(2)
	if err := errors.Join(enc.Encode(&root), enc.Close()); err != nil {
		return nil, err
	}
	return escapeHidden(b.Bytes(), yamlEscape), nil
}

var (
	yamlWord    = regexp.MustCompile(`^[A-Za-z][\w./-]*$`)
	yamlKeyword = regexp.MustCompile(`^(?i:y|n|yes|no|on|off|true|false|null)$`)
)

// useBlockStyle takes JSON's braces off a document, and its quotes off plain
// words. All other text keeps its double quotes, the only style with escapes.
func useBlockStyle(n *yaml.Node) {
	if n.Kind != yaml.ScalarNode || yamlWord.MatchString(n.Value) && !yamlKeyword.MatchString(n.Value) {
		n.Style = 0
	}
	for _, child := range n.Content {
		useBlockStyle(child)
	}
}

// escapeHidden escapes what printable would, in a document that has such
// characters only inside double quotes. Its meaning stays the same.
func escapeHidden(doc []byte, escape func(rune) string) []byte {
	var b bytes.Buffer
	b.Grow(len(doc))
	for _, r := range string(doc) {
		if r == '\n' || unicode.IsGraphic(r) {
			b.WriteRune(r)
		} else {
			b.WriteString(escape(r))
		}
	}
	return b.Bytes()
}

func jsonEscape(r rune) string {
	if high, low := utf16.EncodeRune(r); high != unicode.ReplacementChar {
		return fmt.Sprintf(`\u%04x\u%04x`, high, low)
	}
	return fmt.Sprintf(`\u%04x`, r)
}

func yamlEscape(r rune) string {
	if r > 0xffff {
		return fmt.Sprintf(`\U%08x`, r)
	}
	return fmt.Sprintf(`\u%04x`, r)
}
