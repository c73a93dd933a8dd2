package main

import (
	"strings"
	"testing"

	"sigs.k8s.io/yaml"
)

// edit replaces from with to in a text, and wants a report that ends with want, or none.
type edit struct{ from, to, want string }

func testEdits(t *testing.T, text string, describe func(description, string) error, edits map[string]edit) {
	for name, e := range edits {
		t.Run(name, func(t *testing.T) {
			if !strings.Contains(text, e.from) {
				t.Fatalf("the text lacks %q", e.from)
			}
			released, current := description{}, description{}
			for _, err := range []error{describe(released, text), describe(current, strings.Replace(text, e.from, e.to, 1))} {
				if err != nil {
					t.Fatal(err)
				}
			}
			expect(t, compare(t, released, current, ""), e.want)
		})
	}
}

func TestEditsOfFlags(t *testing.T) {
	const help = `Flags:
  -n, --limit int   how many [$LIMIT] (default 5)
      --ca file     the CA (default: the system's)
      --yes         do not ask
`
	testEdits(t, help, func(d description, text string) error { describeHelp(d, "c", text); return nil }, map[string]edit{
		"new words":     {"file     the CA (default: the system's)", "path     a CA", ""},
		"new shorthand": {"    --yes", "-y, --yes", ""},
		"name":          {"--yes", "--sure", "was c --yes: bool now removed"},
		"shorthand":     {"-n,", "-l,", "now c --limit shorthand: -l"},
		"type":          {"int", "duration", "now c --limit: duration, default 5"},
		"default":       {"do not ask", "do not ask (default true)", "now c --yes: bool, default true"},
		"variable":      {"$LIMIT", "$MOST", "now c --limit variable: MOST"},
	})
}

func TestEditsOfMetrics(t *testing.T) {
	const scrape = "# TYPE keys gauge\nkeys{queue=\"a\",state=\"b\"} 1\n# TYPE go_threads gauge\ngo_threads 3\n"
	testEdits(t, scrape, func(d description, text string) error { describeScrape(d, text); return nil }, map[string]edit{
		"new label":     {`"b"`, `"b",group="c"`, ""},
		"Go's own name": {"TYPE go_threads", "TYPE go_others", ""},
		"type":          {"keys gauge", "keys counter", "now keys: counter"},
		"label":         {"state=", "phase=", "was keys label: state now keys label: phase"},
	})
}

func TestEditsOfASchema(t *testing.T) {
	const schema = `type: object
required: [mode]
properties:
  mode: {type: string, enum: [A, B]}
  size: {type: integer, maximum: 9}
  tags: {type: array, items: {$ref: "#/definitions/tag"}}
definitions:
  tag: {type: string, description: A tag}
`
	describe := func(d description, text string) error {
		var decoded object
		if err := yaml.Unmarshal([]byte(text), &decoded); err != nil {
			return err
		}
		definitions := decoded["definitions"].(object)
		delete(decoded, "definitions")
		inlined, err := inline(decoded, definitions, nil)
		describeSchema(d, "v", inlined)
		return err
	}
	testEdits(t, schema, describe, map[string]edit{
		"new field":        {"  size:", "  other: {type: object, required: [x]}\n  size:", ""},
		"new enum value":   {"A, B", "A, B, C", ""},
		"new words":        {"A tag", "One tag", ""},
		"field":            {"size:", "count:", "was v.size: integer, maximum 9 now removed"},
		"enum value":       {"A, B", "A", `was v.mode allows: "B" now removed`},
		"bound":            {"maximum: 9", "maximum: 8", "now v.size: integer, maximum 8"},
		"new bound":        {"description: A tag", "maxLength: 3", "now v.tags[]: string, maxLength 3"},
		"new enum":         {"description: A tag", "enum: [x]", "now v.tags[]: string, enum"},
		"new rule":         {"description: A tag", "x-kubernetes-validations: [{rule: self != ''}]", "now v.tags[]: string, rule self != ''"},
		"becomes required": {"[mode]", "[mode, size]", "now v: object, requires mode, requires size"},
	})
}

func TestEditsOfJSON(t *testing.T) {
	const printed = `{"keys": [{"count": "1"}]} {"last": true}`
	testEdits(t, printed, func(d description, text string) error { return describeJSON(d, "c", text) }, map[string]edit{
		"new field and value": {`"1"`, `"2", "more": 1`, ""},
		"type":                {`"1"`, `1`, "now c $.keys[].count: number"},
		"field":               {"last", "final", "was c $.last: boolean now removed"},
	})
}
