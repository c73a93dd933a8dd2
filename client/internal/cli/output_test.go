package cli

import (
	"strings"
	"testing"

	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"
	"sigs.k8s.io/yaml"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

func TestDocumentsAreHarmlessAndLoseNothing(t *testing.T) {
	for _, text := range []string{
		hostile, "", "no", "On", "null", "~", "12", "1e3", "1:30", "2026-01-01", "a: b #c", " x ", "<<", "word\n", `\u202e"`,
		"😀\u00a0\ufeff\uffff\u0085", strings.Repeat("long  \u202e line ", 100),
	} {
		want := &reconqv1.KeyInfo{Key: text, Priority: -3, Lease: &reconqv1.Lease{Token: 1 << 52}}
		for name, encode := range map[string]func(any) ([]byte, error){"json": encodeJSON, "line": encodeJSONLine, "yaml": encodeYAML} {
			doc, err := encode(want)
			if err != nil {
				t.Fatalf("%s of %q: %v", name, text, err)
			}
			flat := strings.ReplaceAll(string(doc), "\n", "")
			wantText(t, flat, printable(flat))
			if name == "yaml" {
				if doc, err = yaml.YAMLToJSON(doc); err != nil {
					t.Fatal(err)
				}
			}
			got := &reconqv1.KeyInfo{}
			if err := protojson.Unmarshal(doc, got); err != nil || !proto.Equal(got, want) {
				t.Errorf("%s of %q reads back as %v, %v", name, text, got, err)
			}
		}
	}
}

func TestDocumentsHaveZeroValues(t *testing.T) {
	lease := &reconqv1.Lease{Holder: "pod-1"}
	doc, err := encodeJSON(lease)
	if err != nil {
		t.Fatal(err)
	}
	wantText(t, string(doc), `{
  "holder": "pod-1",
  "token": "0",
  "startTime": null,
  "expireTime": null,
  "interruption": "INTERRUPTION_UNSPECIFIED"
}
`)
	if doc, err = encodeYAML(lease); err != nil {
		t.Fatal(err)
	}
	wantText(t, string(doc), "holder: pod-1\ntoken: \"0\"\nstartTime: null\nexpireTime: null\ninterruption: INTERRUPTION_UNSPECIFIED\n")
}
