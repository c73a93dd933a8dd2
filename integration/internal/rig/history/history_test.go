package history_test

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig/history"
)

// run returns a run between two seconds. An end of 0 leaves it open.
func run(key string, token uint64, start, end int64) history.Run {
	r := history.Run{Delivery: client.Delivery{Key: key, Token: token}, Start: time.Unix(start, 0)}
	if end != 0 {
		r.End = time.Unix(end, 0)
	}
	return r
}

func TestChecks(t *testing.T) {
	for _, c := range []struct {
		name               string
		reports            []history.Run
		overlap, badTokens bool
	}{
		{name: "one after another", reports: []history.Run{run("a", 1, 1, 2), run("a", 2, 2, 0)}},
		{name: "reported out of order", reports: []history.Run{run("a", 1, 1, 0), run("a", 2, 3, 4), run("a", 1, 1, 2)}},
		{name: "different keys", reports: []history.Run{run("a", 2, 1, 4), run("b", 1, 2, 3)}},
		{name: "one inside another", reports: []history.Run{run("a", 1, 1, 5), run("b", 2, 2, 3), run("a", 3, 3, 4)}, overlap: true},
		{name: "the first never ends", reports: []history.Run{run("a", 1, 1, 0), run("a", 2, 2, 3)}, overlap: true},
		{name: "one lease runs twice", reports: []history.Run{run("a", 1, 1, 2), run("a", 1, 3, 4)}, badTokens: true},
		{name: "a token goes down", reports: []history.Run{run("a", 2, 1, 2), run("a", 1, 3, 4)}, badTokens: true},
	} {
		t.Run(c.name, func(t *testing.T) {
			runs := history.Merge(c.reports)
			if err := runs.CheckOverlap(); (err != nil) != c.overlap {
				t.Errorf("CheckOverlap() = %v, want an error: %t", err, c.overlap)
			}
			if err := runs.CheckTokens(); (err != nil) != c.badTokens {
				t.Errorf("CheckTokens() = %v, want an error: %t", err, c.badTokens)
			}
		})
	}
}

func TestRecord(t *testing.T) {
	ctx, cancel := context.WithCancelCause(t.Context())
	var reports []history.Run
	handler := history.Record("w", func(context.Context, client.Delivery) (client.Result, error) {
		cancel(client.ErrLeaseLost)
		return client.Result{}, errors.New("gave up")
	}, func(r history.Run) { reports = append(reports, r) })

	if _, err := handler(ctx, client.Delivery{Key: "a"}); err == nil {
		t.Error("the handler's error was not passed on")
	}
	if len(reports) != 2 || reports[0].Ended() {
		t.Fatalf("got the reports %v, want a start and an end", reports)
	}
	runs := history.Merge(reports)
	if len(runs) != 1 || !runs[0].Ended() || runs[0].Error != "gave up" || runs[0].Interrupted != client.ErrLeaseLost.Error() {
		t.Errorf("got the runs %v, want one that was interrupted and failed", runs)
	}
}
