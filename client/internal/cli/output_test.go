package cli

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"testing"

	"google.golang.org/grpc"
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

func TestAListInPartsIsTheSameDocument(t *testing.T) {
	for output, encode := range map[format]func(any) ([]byte, error){formatJSON: encodeJSON, formatYAML: encodeYAML} {
		for _, n := range []int{0, 1, itemsPerPart, itemsPerPart + 1} {
			keys, states, found := make([]*reconqv1.KeyInfo, n), make([]reconqv1.KeyState, n), grouping{others: 3}
			for i := range keys {
				keys[i] = &reconqv1.KeyInfo{Key: fmt.Sprint("[]", i), LastError: "<[\n  ]\n" + hostile + strings.Repeat(" x", i), Cause: &reconqv1.Cause{ChangedPaths: []string{"a"}}}
				found.add(keys[i])
			}
			check := func(whole any, inParts func(*app) error) {
				t.Helper()
				var got strings.Builder
				want, err := encode(whole)
				if err := errors.Join(err, inParts(&app{stdout: &got, output: output})); err != nil {
					t.Fatal(err)
				}
				wantText(t, got.String(), string(want))
			}
			page := func(keys []*reconqv1.KeyInfo) any { return &reconqv1.ListKeysResponse{Keys: keys, NextPageToken: "[]"} }
			check(page(keys), func(a *app) error { return printList(a, keys, page, nil) })
			groups := func(groups []*failureGroup) any { return &grouping{groups: groups, others: found.others} }
			check(&found, func(a *app) error { return printList(a, found.groups, groups, nil) })
			for _, whole := range []any{&reconqv1.DropKeysResponse{PreviousStates: states}, &reconqv1.CancelRunsResponse{PreviousStates: states}} {
				check(whole, func(a *app) error { return a.printStates(states, nil) })
			}
		}
	}
}

// pages answers ListKeys with three pages, and notes how many keys had been printed before each.
type pages struct {
	reconqv1.OperatorServiceClient
	out     strings.Builder
	printed []int
}

func (p *pages) ListKeys(context.Context, *reconqv1.ListKeysRequest, ...grpc.CallOption) (*reconqv1.ListKeysResponse, error) {
	page := &reconqv1.ListKeysResponse{Keys: []*reconqv1.KeyInfo{{Key: "ns/a"}, {Key: "ns/b"}}}
	if p.printed = append(p.printed, strings.Count(p.out.String(), "ns/")); len(p.printed) < 3 {
		page.NextPageToken = "more"
	}
	return page, nil
}

func TestKeysArePrintedPageByPage(t *testing.T) {
	for _, output := range []format{formatJSON, formatYAML} {
		broker := &pages{}
		a := &app{operator: broker, stdout: &broker.out, output: output}
		if err := a.listKeys(t.Context(), &reconqv1.ListKeysRequest{}, 0); err != nil {
			t.Fatal(err)
		}
		wantText(t, fmt.Sprint(broker.printed), "[0 2 4]")
	}
}
