package cli

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// maxBusyKeys is the most that the API lists.
	maxBusyKeys = 100
	// describedLoops is how many looping keys describe names.
	describedLoops = 5
)

const topHelp = `Show the keys that loop, and then those that have run most in ` + recently + `.

A key loops if its own writes wake it, or if two writers keep undoing each other.`

func (a *app) topCommand() *cobra.Command {
	var limit int
	cmd := &cobra.Command{
		Use:   "top QUEUE",
		Short: "Show the keys that loop or run most, and why",
		Long:  topHelp,
		Args:  arguments(1, 1),
		RunE: func(cmd *cobra.Command, args []string) error {
			if limit < 0 {
				return fmt.Errorf("--limit must not be negative; 0 shows up to %d keys", maxBusyKeys)
			}
			req := &reconqv1.ListBusyKeysRequest{Queue: args[0], Limit: uint32(min(cmp.Or(limit, maxBusyKeys), maxBusyKeys))}
			resp, err := call(cmd.Context(), a, a.operator.ListBusyKeys, req)
			if err != nil {
				return a.adviseOnHistory(err)
			}
			now := resp.GetReadTime().AsTime()
			if err := a.warnOfHistory(args[0], resp.GetHistory(), now.Add(-recentWindow), now); err != nil {
				return err
			}
			return a.print(resp, func() error {
				switch {
				case len(resp.GetKeys()) > 0:
					return writeBusyKeys(a.stdout, resp.GetKeys(), now)
				case resp.GetHistory().GetMaxSize() == 0:
					return nil
				}
				return say(a.stderr, "The history of %s has no run from %s.", args[0], recently)
			})
		},
	}
	cmd.Flags().IntVar(&limit, "limit", 20, fmt.Sprint("the most keys to show, up to ", maxBusyKeys))
	return cmd
}

func writeBusyKeys(w io.Writer, keys []*reconqv1.KeyActivity, now time.Time) error {
	t := newTable("KEY", "RUNS", "LAST RUN", "PATTERN", "WHY")
	for _, k := range keys {
		t.add(k.GetKey(), k.GetRecentRuns(), relative(k.GetLastRunTime(), now), patternName(k), k.GetMessage())
	}
	return t.flush(w)
}

// isLikelyLoop reports whether a key counts as looping only by the timing of its changes.
func isLikelyLoop(k *reconqv1.KeyActivity) bool {
	return k.GetLooping() && k.GetPattern() == reconqv1.RunPattern_RUN_PATTERN_LIKELY_OWN_WRITES
}

func patternName(k *reconqv1.KeyActivity) string {
	switch {
	case isLikelyLoop(k):
		return "likely loop"
	case k.GetLooping():
		return "loop"
	}
	return calmPatterns[k.GetPattern()]
}

// calmPatterns names the patterns of keys that do not loop now.
var calmPatterns = map[reconqv1.RunPattern]string{
	reconqv1.RunPattern_RUN_PATTERN_BUSY:              "busy",
	reconqv1.RunPattern_RUN_PATTERN_TIMER:             "timer",
	reconqv1.RunPattern_RUN_PATTERN_FAILING:           "failing",
	reconqv1.RunPattern_RUN_PATTERN_OWN_WRITES:        "past loop",
	reconqv1.RunPattern_RUN_PATTERN_LIKELY_OWN_WRITES: "past loop",
	reconqv1.RunPattern_RUN_PATTERN_TWO_WRITERS:       "past loop",
}

// describeLoops counts a queue's looping keys and names the first few, one a line. It is empty if none loops.
func (a *app) describeLoops(ctx context.Context, q *reconqv1.Queue) string {
	if q.GetLoopingKeys() == 0 {
		return ""
	}
	lines := []string{fmt.Sprintf("%s; to see more: %s top %s", count(q.GetLoopingKeys(), "key"), a.name(), shellWord(q.GetName()))}
	resp, err := call(ctx, a, a.operator.ListBusyKeys, &reconqv1.ListBusyKeysRequest{Queue: q.GetName(), Limit: describedLoops})
	if err != nil {
		lines = append(lines, "cannot name them: "+err.Error())
	}
	for _, k := range resp.GetKeys() {
		if k.GetLooping() {
			lines = append(lines, printable(k.GetKey()+": "+k.GetMessage()))
		}
	}
	return strings.Join(lines, "\n")
}

// loopingKeys summarizes a queue's looping keys for the list of queues, as in "2 keys looping".
func loopingKeys(q *reconqv1.Queue) string {
	if q.GetLoopingKeys() == 0 {
		return ""
	}
	return count(q.GetLoopingKeys(), "key") + " looping"
}
