package feed

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/rule"
)

func TestFailedExpressionsAreLoggedOnceAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		b := board{onStatus: func(activation.Status) {}, log: slog.New(slog.NewTextHandler(&log, nil))}
		publish := func(failures uint64, wantLines int) {
			t.Helper()
			b.publish(activation.Active, []activation.WatchDescription{{Input: &rule.Input{Watch: "w"}, Counts: activation.Counts{Errors: failures, LastError: "no such key"}}})
			if got := strings.Count(log.String(), "no such key"); got != wantLines {
				t.Fatalf("after %d failures the log has %d warnings, want %d", failures, got, wantLines)
			}
		}
		publish(0, 0)
		publish(1, 1)
		publish(2, 1)
		time.Sleep(time.Minute)
		publish(2, 2)
		time.Sleep(time.Minute)
		publish(2, 2)
	})
}
