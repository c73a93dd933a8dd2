package cli

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const failuresHelp = `Show the most-failing keys, grouped by their last error.

Errors that differ only in numbers, or in the key's own name or namespace, are one
group, and a * stands for what differs. The group with the most failures is first.`

func (a *app) failuresCommand() *cobra.Command {
	only := filters{failing: true}
	var limit int
	cmd := &cobra.Command{
		Use:   "failures QUEUE",
		Short: "Show the most-failing keys, grouped by error",
		Long:  failuresHelp,
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 0 {
				return fmt.Errorf("--limit must not be negative; 0 shows up to %d groups", maxGroups)
			}
			req, err := only.request(args[0])
			if err != nil {
				return err
			}
			var found grouping
			err = a.eachPage(cmd.Context(), req, 0, func(page *reconqv1.ListKeysResponse) error {
				for _, k := range page.GetKeys() {
					found.add(k)
				}
				return nil
			})
			if err != nil {
				return err
			}
			found.trim(cmp.Or(limit, maxGroups))
			document := func(groups []*failureGroup) any { return &grouping{groups: groups, others: found.others} }
			return printList(a, found.groups, document, func() error {
				if len(found.groups) == 0 {
					return say(a.stderr, "No %s.", chosen(req, "keys"))
				}
				return writeFailures(a.stdout, &found)
			})
		},
	}
	only.addFlags(cmd.Flags())
	cmd.Flags().IntVar(&limit, "limit", 10, "the most groups to show; 0 for all")
	return cmd
}

func writeFailures(w io.Writer, found *grouping) error {
	var b strings.Builder
	for i, g := range found.groups {
		if i > 0 {
			b.WriteByte('\n')
		}
		field(&b, "Error", cmp.Or(abridged(g.text()), none))
		field(&b, "Keys", fmt.Sprintf("%d, of which %d parked, with %s", g.keys, g.parked, count(g.failures, "failure")))
		t := newTable("KEY", "FAILURES", "STATE")
		t.indent = "  "
		for _, k := range g.worst {
			t.add(k.GetKey(), k.GetFailures(), qualified(word(k.GetState()), waitReason(k)))
		}
		if err := t.flush(&b); err != nil {
			return err
		}
	}
	if found.others > 0 {
		fmt.Fprintf(&b, "\nAnd %s with other errors; raise --limit, or narrow with --search.\n", count(found.others, "key"))
	}
	_, err := io.WriteString(w, b.String())
	return err
}

// MarshalJSON writes what `failures -o json` promises. Its 64-bit numbers are
// strings, like those of the responses.
func (s *grouping) MarshalJSON() ([]byte, error) {
	type groupJSON struct {
		Error        string            `json:"error"`
		KeyCount     uint64            `json:"keyCount,string"`
		ParkedCount  uint64            `json:"parkedCount,string"`
		FailureCount uint64            `json:"failureCount,string"`
		Keys         []json.RawMessage `json:"keys"`
	}
	groups := make([]groupJSON, len(s.groups))
	for i, g := range s.groups {
		groups[i] = groupJSON{Error: g.text(), KeyCount: g.keys, ParkedCount: g.parked, FailureCount: g.failures}
		for _, k := range g.worst {
			doc, err := marshal(k)
			if err != nil {
				return nil, err
			}
			groups[i].Keys = append(groups[i].Keys, doc)
		}
	}
	return json.Marshal(struct {
		Groups        []groupJSON `json:"groups"`
		OtherKeyCount uint64      `json:"otherKeyCount,string"`
	}{groups, s.others})
}
