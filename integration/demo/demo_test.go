package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/testenv"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// modeVariable makes the test binary act as the demo, "with" or "without" Redis.
const modeVariable = "DEMO_REDIS"

func TestMain(m *testing.M) {
	switch os.Getenv(modeVariable) {
	case "with":
		main()
	case "without":
		os.Exit(run(func(context.Context, ...string) (*testenv.Redis, error) {
			return nil, fmt.Errorf("no redis-server: %w", testenv.ErrNotInstalled)
		}))
	}
	os.Exit(m.Run())
}

// inEveryMode is what the demo prints with and without Redis.
var inEveryMode = []string{
	"NotServed",
	"The queue was active",
	"msg=reconciled key=default/blog attempt=1 events=20",
	"msg=failed key=default/shop attempt=4 events=0",
	"msg=reconciled key=default/wiki attempt=1",
	"default/shop is backing off after",
	"msg=reconciled key=default/shop attempt=1",
	"Everything is stopped and removed. The worker",
}

func checkOutput(t *testing.T, demo *testenv.Process, wanted ...string) {
	t.Helper()
	if err := demo.Wait(t.Context()); err != nil {
		t.Fatalf("%v\nThe whole output:\n%s", err, demo.Log)
	}
	t.Log(demo.Log)
	for _, want := range append(wanted, inEveryMode...) {
		if !demo.Log.Contains(want) {
			t.Errorf("the output lacks %q", want)
		}
	}
}

func TestWithoutRedis(t *testing.T) {
	t.Parallel()
	demo, checkCleanup := startDemo(t, "without")
	checkOutput(t, demo, "will use its memory store", "That leaves out the second broker")
	checkCleanup()
}

func TestKeptWithRedis(t *testing.T) {
	t.Parallel()
	demo, checkCleanup := startDemo(t, "with", "--keep")
	ctx, cancel := context.WithTimeout(t.Context(), 5*time.Minute)
	defer cancel()
	if _, err := demo.WaitForLog(ctx, regexp.MustCompile(`Ctrl-C`)); err != nil {
		t.Fatalf("%v\nThe whole output:\n%s", err, demo.Log)
	}
	dashboard := demo.Log.Find(regexp.MustCompile(`http://\S+/$`))
	commands := demo.Log.Find(regexp.MustCompile(`^ +(bin/\S*reconq) (--server .*)`))
	if len(dashboard) != 1 || len(commands) == 0 {
		t.Fatalf("there is no dashboard or no command to try:\n%s", demo.Log)
	}
	if err := answers(ctx, dashboard[0][0]); err != nil {
		t.Error(err)
	}
	for _, command := range commands {
		p, err := testenv.StartProcess(testenv.Command{Path: filepath.Join("../..", command[1]), Args: strings.Fields(command[2])})
		if err != nil {
			t.Fatal(err)
		}
		// Only the steady traffic has such keys.
		if _, err := p.WaitForLog(ctx, regexp.MustCompile(`default/(site-\d|broken is)`)); err != nil {
			t.Errorf("%s: %v", command[0], err)
		}
		p.Kill()
	}

	if err := demo.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	checkOutput(t, demo, "Redis is on", "Killing broker-1", "msg=reconciled key=default/news attempt=1 events=1", "Nothing ran again")
	if answers(ctx, dashboard[0][0]) == nil {
		t.Error("the dashboard still answers")
	}
	checkCleanup()
}

func TestInterruptCleansUp(t *testing.T) {
	t.Parallel()
	demo, checkCleanup := startDemo(t, "with")
	if _, err := demo.WaitForLog(t.Context(), regexp.MustCompile(`msg=reconciled`)); err != nil {
		t.Fatal(err)
	}
	if err := demo.Signal(os.Interrupt); err != nil {
		t.Fatal(err)
	}
	err := demo.Wait(t.Context())
	if exit, ok := errors.AsType[*exec.ExitError](err); !ok || exit.ExitCode() != exitInterrupted {
		t.Errorf("the demo ended with %v, want status %d", err, exitInterrupted)
	}
	checkCleanup()
}

// startDemo gives the demo a kubeconfig and settings that would make it fail if it
// used them. checkCleanup is for after it has ended.
func startDemo(t *testing.T, mode string, args ...string) (demo *testenv.Process, checkCleanup func()) {
	t.Helper()
	const usersOwn = "not: [a kubeconfig"
	kubeconfig, temp := filepath.Join(t.TempDir(), "config"), t.TempDir()
	if err := os.WriteFile(kubeconfig, []byte(usersOwn), 0o600); err != nil {
		t.Fatal(err)
	}
	self, err := os.Executable()
	if err != nil {
		t.Fatal(err)
	}
	demo, err = testenv.StartProcess(testenv.Command{Path: self, Args: args, Env: []string{
		modeVariable + "=" + mode, "TMPDIR=" + temp,
		"KUBECONFIG=" + kubeconfig, "RECONQ_REDIS=not a URL", "RECONQ_OUTPUT=json",
	}})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(demo.Kill)

	return demo, func() {
		t.Helper()
		if left, err := os.ReadDir(temp); err != nil || len(left) > 0 {
			t.Errorf("temporary files that are left: %v, error %v", left, err)
		}
		if got, err := os.ReadFile(kubeconfig); err != nil || string(got) != usersOwn {
			t.Errorf("the user's kubeconfig is now %q, error %v", got, err)
		}
	}
}

func TestBackoffsRefusesWhatIsNoBackoff(t *testing.T) {
	t.Parallel()
	failure := func(attempt int, at time.Duration) loggedRun {
		return loggedRun{failed: true, attempt: attempt, ended: time.Unix(0, 0).Add(at)}
	}
	for name, runs := range map[string][]loggedRun{
		"a delay that does not double": {failure(1, 0), failure(2, time.Second), failure(3, 2*time.Second)},
		"a count that starts again":    {failure(1, 0), failure(1, time.Minute)},
		"a success":                    {{attempt: 1}},
	} {
		if gaps, err := backoffs(runs); err == nil {
			t.Errorf("%s passed, with the gaps %v", name, gaps)
		}
	}
}

func TestUnharmedRefusesAGapOrARunTooMany(t *testing.T) {
	t.Parallel()
	before := &reconqv1.Queue{Totals: &reconqv1.Totals{Leases: 10}}
	after := &reconqv1.Queue{Totals: &reconqv1.Totals{Leases: 12}}
	if err := unharmed(before, after, 2, time.Millisecond); err != nil {
		t.Error(err)
	}
	for name, err := range map[string]error{
		"a gap":        unharmed(before, after, 2, 15*time.Second),
		"another run":  unharmed(before, after, 1, time.Millisecond),
		"a resync":     unharmed(before, &reconqv1.Queue{Totals: after.Totals, Resyncing: true}, 2, time.Millisecond),
		"a queued key": unharmed(before, &reconqv1.Queue{Totals: after.Totals, Keys: &reconqv1.KeyCounts{Ready: 1}}, 2, time.Millisecond),
	} {
		if err == nil {
			t.Errorf("%s passed", name)
		}
	}
}
