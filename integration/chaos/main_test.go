package main

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/chaos/check"
	"github.com/reconq/reconq/integration/chaos/schedule"
)

// The seed is one whose short schedule has the faults that are named below.
func TestShortSeed(t *testing.T) {
	var out strings.Builder
	err := run(t.Context(), []string{"--seeds", "490", "--duration", "12s"}, &out)
	t.Log("\n" + out.String())
	if err != nil {
		t.Fatal(err)
	}
	happened := func(label string) bool {
		return regexp.MustCompile(`(?m)^ *[1-9]\d* +` + label + `$`).MatchString(out.String())
	}
	for _, label := range []string{
		"create", "edit", "delete", "edit-referenced", "failed, cancelled or killed", "ms to settle, at the longest",
		"flush-redis", "fail-over-redis", "hide-kind", "throttle-lists", "hold-delete", "delete-index",
		"that brought a group to its maxInFlight", "that brought a group to its rateLimit",
		"pages of lists refused", "last runs that read the final state",
	} {
		if !happened(label) {
			t.Errorf("the totals show no %s", label)
		}
	}
	if held := regexp.MustCompile(`(?m)^ *[1-9]\d* +deletes that a broker saw, run in spite of a gap$`); len(held.FindAllString(out.String(), -1)) != 2 {
		t.Error("the totals do not show a held delete for each queue")
	}
	if kinds := slices.DeleteFunc(schedule.Kinds(), func(k schedule.Kind) bool { return !happened(string(k)) }); len(kinds) < 8 {
		t.Errorf("the only faults were %v", kinds)
	}
}

func TestAFailedSeedIsReported(t *testing.T) {
	for cause, res := range map[string]result{
		"overlap: twice": {queues: []judged{
			{history: &check.History{}},
			{&check.History{}, check.Verdict{Violations: []check.Violation{{Rule: check.OneHolder, Detail: "twice"}}}},
		}},
		"no server": {err: errors.New("no server")},
	} {
		var out strings.Builder
		res.seed, res.dir = 7, "kept"
		r := newReport(&out, time.Minute)
		r.add(res)
		if r.finish() == nil {
			t.Errorf("%s gave no error", cause)
		}
		for _, want := range []string{"seed 7: FAILED", cause, "history and logs: kept", "make chaos SEED=7 DURATION=1m0s"} {
			if !strings.Contains(out.String(), want) {
				t.Errorf("the report lacks %q:\n%s", want, &out)
			}
		}
	}
}

func TestSeeds(t *testing.T) {
	if got, err := parseSeeds("3,8-10"); err != nil || !slices.Equal(got, []uint64{3, 8, 9, 10}) {
		t.Errorf("3,8-10 gave %v, %v", got, err)
	}
}

func TestBadArguments(t *testing.T) {
	for arg, want := range map[string]string{
		"--seeds=":        "neither a seed",
		"--seeds=5-1":     "neither a seed",
		"--seeds=1-99999": "at most 10000",
		"--duration=1s":   "at least 10s",
		"--parallel=0":    "at least 1",
		"7":               "unexpected argument",
	} {
		if err := run(t.Context(), []string{arg}, new(strings.Builder)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", arg, err, want)
		}
	}
}
