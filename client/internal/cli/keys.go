package cli

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/proto"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	maxPageSize = 500
	// alignedRows is how many rows a listing holds back to learn its columns' widths.
	alignedRows = 20_000
)

func (a *app) keysCommand() *cobra.Command {
	var only filters
	var limit int
	var token string
	cmd := &cobra.Command{
		Use:     "keys QUEUE",
		Short:   "List a queue's keys",
		Example: "  reconq keys websites --failing -n shop --limit 50",
		Args:    arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 0 {
				return errors.New("--limit must not be negative; 0 lists every key")
			}
			req, err := only.request(args[0])
			if err != nil {
				return err
			}
			req.PageToken = token
			return a.listKeys(cmd.Context(), req, limit)
		},
	}
	only.addFlags(cmd.Flags())
	only.addFailingFlag(cmd.Flags())
	cmd.Flags().IntVar(&limit, "limit", 0, "the most keys to list; 0 for all")
	cmd.Flags().StringVar(&token, "page-token", "", "go on from the `token` at which --limit stopped; keep the filters the same")
	return cmd
}

// eachPage gives visit the pages of a listing, up to limit keys if that is above
// zero. A page may be empty and not the last.
func (a *app) eachPage(ctx context.Context, req *reconqv1.ListKeysRequest, limit int, visit func(*reconqv1.ListKeysResponse) error) error {
	req = proto.CloneOf(req)
	defer a.progress.clear()
	for listed, pages := 0, 1; ; pages++ {
		req.PageSize = maxPageSize
		if limit > 0 {
			req.PageSize = uint32(min(limit-listed, maxPageSize))
		}
		page, err := call(ctx, a, a.operator.ListKeys, req)
		if err != nil {
			return err
		}
		if err := visit(page); err != nil {
			return err
		}
		listed += len(page.GetKeys())
		if req.PageToken = page.GetNextPageToken(); req.PageToken == "" || limit > 0 && listed >= limit {
			return nil
		}
		a.progress.show(fmt.Sprintf("found %s in %s", count(listed, "key"), count(pages, "page")))
	}
}

// listKeys prints a table, or JSON or YAML as one joined response, in bounded memory.
func (a *app) listKeys(ctx context.Context, req *reconqv1.ListKeysRequest, limit int) error {
	t := newTable("KEY", "STATE", "REASON", "PRIORITY", "FAILURES", "WHEN", "LAST ERROR")
	var last *reconqv1.ListKeysResponse
	list := listWriter[*reconqv1.KeyInfo]{out: a.stdout, format: a.output, document: func(keys []*reconqv1.KeyInfo) any {
		return &reconqv1.ListKeysResponse{Keys: keys, NextPageToken: last.GetNextPageToken(), ReadTime: last.GetReadTime()}
	}}
	if a.output != formatTable && isTerminal(a.stdout) {
		a.progress = progress{} // It would overwrite the document's last line, which is unfinished between pages.
	}
	hasRows := false
	err := a.eachPage(ctx, req, limit, func(page *reconqv1.ListKeysResponse) error {
		if last = page; a.output != formatTable {
			return list.add(page.GetKeys())
		}
		hasRows = hasRows || len(page.GetKeys()) > 0
		if addKeys(t, page); len(t.rows) < alignedRows {
			return nil
		}
		a.progress.clear()
		return t.flush(a.stdout)
	})
	if hasRows {
		if err := t.flush(a.stdout); err != nil {
			return err
		}
	}
	switch {
	case err != nil:
		return err
	case a.output != formatTable:
		return list.finish()
	case last.GetNextPageToken() != "":
		return say(a.stderr, "Stopped at --limit %d; for more, add --page-token %s", limit, last.GetNextPageToken())
	case hasRows:
		return nil
	case req.GetPageToken() != "":
		return say(a.stderr, "No more %s.", chosen(req, "keys"))
	}
	return say(a.stderr, "No %s.", chosen(req, "keys"))
}

func addKeys(t *table, page *reconqv1.ListKeysResponse) {
	for _, k := range page.GetKeys() {
		t.add(k.GetKey(), word(k.GetState()), waitReason(k), k.GetPriority(), k.GetFailures(),
			when(k, page.GetReadTime().AsTime()), brief(k.GetLastError()))
	}
}

func waitReason(k *reconqv1.KeyInfo) string {
	if k.GetWaitReason() == reconqv1.WaitReason_WAIT_REASON_UNSPECIFIED {
		return ""
	}
	return word(k.GetWaitReason())
}

// when gives the one time that matters most in a key's state.
func when(k *reconqv1.KeyInfo, now time.Time) string {
	switch {
	case k.GetLease() != nil:
		return "started " + relative(k.GetLease().GetStartTime(), now)
	case k.GetDueTime() != nil:
		return "due " + relative(k.GetDueTime(), now)
	case k.GetForgetTime() != nil:
		return "forgotten " + relative(k.GetForgetTime(), now)
	}
	return ""
}
