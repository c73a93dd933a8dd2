package cli

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"google.golang.org/protobuf/types/known/durationpb"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	unknown = "unknown"
	// recently is the time that KeyActivity.recent_runs covers: this minute and the five before it.
	recently = "the last 5 to 6 minutes"
	// recentWindow is the longest that this time gets.
	recentWindow = 6 * time.Minute
)

func (a *app) historyCommand() *cobra.Command {
	return &cobra.Command{
		Use:   "history QUEUE KEY",
		Short: "Show a key's latest runs: why each ran, and how it ended",
		Long:  "Show a key's latest runs, the newest first: why each ran, and how it ended.\nThe key need not be in the queue now.",
		Args:  arguments(2, 2),
		RunE: func(cmd *cobra.Command, args []string) error {
			queue, key := args[0], args[1]
			if err := checkKey(key); err != nil {
				return err
			}
			resp, err := call(cmd.Context(), a, a.operator.GetKeyHistory, &reconqv1.GetKeyHistoryRequest{Queue: queue, Key: key})
			if err != nil {
				return a.adviseOnHistory(err)
			}
			now := resp.GetReadTime().AsTime()
			if err := a.warnOfHistory(queue, resp.GetHistory(), oldestStart(resp.GetRuns()), now); err != nil {
				return err
			}
			return a.print(resp, func() error {
				switch {
				case len(resp.GetRuns()) > 0:
					return writeHistory(a.stdout, resp)
				case resp.GetHistory().GetMaxSize() == 0:
					return nil
				}
				return say(a.stderr, "No run of %s is in the history of %s%s; '%s explain %s' says where the key is now.",
					key, queue, reach(resp.GetHistory(), now), a.name(), target(queue, key))
			})
		},
	}
}

// adviseOnHistory says what it means that a broker does not know a call about history.
func (a *app) adviseOnHistory(err error) error {
	if errors.As(err, &unknownCall{}) {
		return fmt.Errorf("%s keeps no history of runs, which needs a newer reconqd; upgrade the brokers, or follow runs as they happen with '%s tail'", a.server, a.name())
	}
	return err
}

// oldestStart is when the oldest of a key's runs started. With no run it is earlier than any skip.
func oldestStart(newestFirst []*reconqv1.Run) time.Time {
	if len(newestFirst) == 0 {
		return time.Time{}
	}
	return newestFirst[len(newestFirst)-1].GetStartTime().AsTime()
}

// warnOfHistory says why runs that started after since may be missing from a queue's history.
func (a *app) warnOfHistory(queue string, h *reconqv1.HistoryStatus, since, now time.Time) error {
	if h.GetMaxSize() == 0 {
		return say(a.stderr, "History is off for %s; to turn it on, give its manifest a history.maxSize such as 4Mi.", queue)
	}
	if h.GetError() != "" {
		if err := say(a.stderr, "Warning: the broker cannot store history now, so the latest runs may be missing: %s", h.GetError()); err != nil {
			return err
		}
	}
	if h.GetSkippedRuns() == 0 || !h.GetSkipTime().AsTime().After(since) {
		return nil
	}
	return say(a.stderr, "Warning: the history of %s has skipped %s, most recently %s, because too many keys ran at once or the store had no room.",
		queue, count(h.GetSkippedRuns(), "run"), relative(h.GetSkipTime(), now))
}

// reach returns a clause that says how far back a history goes, because older keys may have been evicted.
func reach(h *reconqv1.HistoryStatus, now time.Time) string {
	if h.GetOldestTime() == nil {
		return ", which is empty"
	}
	return ", whose oldest key last ran " + relative(h.GetOldestTime(), now)
}

func writeHistory(w io.Writer, resp *reconqv1.GetKeyHistoryResponse) error {
	activity, verb := resp.GetActivity(), "has started"
	switch {
	case isLikelyLoop(activity):
		verb = "is probably in a loop, and has started"
	case activity.GetLooping():
		verb = "is in a loop, and has started"
	}
	summary := fmt.Sprintf("%s %s %s in %s. %s", activity.GetKey(), verb, count(activity.GetRecentRuns(), "run"), recently, activity.GetMessage())
	if _, err := io.WriteString(w, printable(strings.TrimSpace(summary))+"\n\n"); err != nil {
		return err
	}
	t := newTable("STARTED", "WAITED", "TOOK", "WORKER", "RESULT", "WHY", "WRITER", "CHANGED")
	for _, run := range resp.GetRuns() {
		t.add(relative(run.GetStartTime(), resp.GetReadTime().AsTime()), optionalAge(run.GetWait()), optionalAge(run.GetDuration()), run.GetWorker(),
			runResult(run), runReason(run), runWriter(run), changedPaths(run.GetCause()))
		t.note("Error", run.GetError())
	}
	return t.flush(w)
}

func optionalAge(d *durationpb.Duration) string {
	if d == nil {
		return ""
	}
	return age(d.AsDuration())
}

var runResults = map[reconqv1.RunResult]string{
	reconqv1.RunResult_RUN_RESULT_RUNNING:  "running",
	reconqv1.RunResult_RUN_RESULT_ACK:      "succeeded",
	reconqv1.RunResult_RUN_RESULT_NACK:     "failed",
	reconqv1.RunResult_RUN_RESULT_TERMINAL: "failed for good",
	reconqv1.RunResult_RUN_RESULT_RELEASE:  "given back",
	reconqv1.RunResult_RUN_RESULT_EXPIRED:  "lease expired",
}

func runResult(run *reconqv1.Run) string {
	result := cmp.Or(runResults[run.GetResult()], unknown)
	if after := run.GetAgainAfter(); after != nil {
		return qualified(result, "again after "+age(after.AsDuration()))
	}
	return result
}

func runReason(run *reconqv1.Run) string {
	var details []string
	reason := unknown
	switch run.GetReason() {
	case reconqv1.RunReason_RUN_REASON_RETRY:
		reason = "retry"
	case reconqv1.RunReason_RUN_REASON_REQUEUE:
		reason = "requeue"
	case reconqv1.RunReason_RUN_REASON_EVENT:
		cause := run.GetCause()
		if reason = cmp.Or(cause.GetEvent(), "event"); cause.GetObject() != "" {
			reason += " of " + cause.GetObject()
		}
		if watch := cause.GetWatch(); watch != "" && watch != "for" {
			details = append(details, "watch "+watch)
		}
		if n := run.GetEventCount(); n > 1 {
			details = append(details, fmt.Sprintf("last of %d events", n))
		}
	}
	if run.GetAttempt() > 1 {
		details = append(details, fmt.Sprint("attempt ", run.GetAttempt()))
	}
	return qualified(reason, strings.Join(details, ", "))
}

func runWriter(run *reconqv1.Run) string {
	if run.GetOwnWrite() {
		return qualified(cmp.Or(writer(run.GetCause()), unknown), "own write")
	}
	return writer(run.GetCause())
}

// writer says who made a change. It is empty for an event that is no change of an object, such as a resync.
func writer(c *reconqv1.Cause) string {
	switch c.GetEvent() {
	case "Create", "Update", "Delete", "List":
	default:
		if c.GetWriter() == "" {
			return ""
		}
	}
	name := cmp.Or(c.GetWriter(), unknown)
	if other := c.GetOverwrittenWriter(); other != "" {
		return name + ", overwriting " + other
	}
	return name
}

func changedPaths(c *reconqv1.Cause) string { return strings.Join(c.GetChangedPaths(), ", ") }
