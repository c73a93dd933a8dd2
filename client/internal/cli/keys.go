package cli

import (
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const maxPageSize = 500

func (a *app) keysCommand() *cobra.Command {
	var state stateFlag
	var limit int
	cmd := &cobra.Command{
		Use:   "keys QUEUE",
		Short: "List a queue's keys",
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 0 {
				return errors.New("--limit must not be negative; 0 lists every key")
			}
			return a.listKeys(cmd.Context(), &reconqv1.ListKeysRequest{Queue: args[0], State: state.value}, limit)
		},
	}
	cmd.Flags().Var(&state, "state", "only keys that are ready, leased, waiting or parked")
	cmd.Flags().IntVar(&limit, "limit", 0, "the most keys to list; 0 for all")
	return cmd
}

// listKeys prints a table page by page, and JSON or YAML as one joined response.
func (a *app) listKeys(ctx context.Context, req *reconqv1.ListKeysRequest, limit int) error {
	t := newTable("KEY", "STATE", "REASON", "PRIORITY", "FAILURES", "WHEN", "LAST ERROR")
	all := &reconqv1.ListKeysResponse{}
	listed := 0
	for {
		req.PageSize = maxPageSize
		if limit > 0 {
			req.PageSize = uint32(min(limit-listed, maxPageSize))
		}
		page, err := call(ctx, a, a.operator.ListKeys, req)
		if err != nil {
			return err
		}
		listed += len(page.GetKeys())
		all.NextPageToken, all.ReadTime = page.GetNextPageToken(), page.GetReadTime()
		if a.output != formatTable {
			all.Keys = append(all.Keys, page.GetKeys()...)
		} else if listed > 0 {
			addKeys(t, page)
			if err := t.flush(a.stdout); err != nil {
				return err
			}
		}
		if req.PageToken = page.GetNextPageToken(); req.PageToken == "" || limit > 0 && listed >= limit {
			break
		}
	}
	return a.print(all, func() error {
		switch {
		case all.GetNextPageToken() != "":
			return say(a.stderr, "Stopped at --limit %d; there may be more keys.", limit)
		case listed > 0:
			return nil
		case req.GetState() != reconqv1.KeyState_KEY_STATE_UNSPECIFIED:
			return say(a.stderr, "No %s keys in %s.", word(req.GetState()), req.GetQueue())
		}
		return say(a.stderr, "No keys in %s.", req.GetQueue())
	})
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

// stateFlag is the value of --state.
type stateFlag struct{ value reconqv1.KeyState }

func (*stateFlag) Type() string { return "state" }

func (f *stateFlag) String() string {
	if f.value == reconqv1.KeyState_KEY_STATE_UNSPECIFIED {
		return ""
	}
	return word(f.value)
}

func (f *stateFlag) Set(s string) error {
	state := reconqv1.KeyState(reconqv1.KeyState_value["KEY_STATE_"+strings.ToUpper(s)])
	if state == reconqv1.KeyState_KEY_STATE_UNSPECIFIED || state == reconqv1.KeyState_KEY_STATE_ABSENT {
		return errors.New("use ready, leased, waiting or parked")
	}
	f.value = state
	return nil
}
