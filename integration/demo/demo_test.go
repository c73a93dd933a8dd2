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
	"Declared watches:",
	"One change gave 2 runs",
	"it ran nothing when it started",
	"failed on default/shop",
	"default/shop is backing off after",
	"reconciled default/shop",
	`Two writers undo each other: "autoscaler" and "operator" keep changing spec.replicas of default/shop`,
	"default/shop is in a loop",
	"Everything is stopped and removed. The operator",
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
	checkOutput(t, demo, "Redis is on", "Killing broker-1", "default/docs was left alone")
	if answers(ctx, dashboard[0][0]) == nil {
		t.Error("the dashboard still answers")
	}
	checkCleanup()
}

func TestInterruptCleansUp(t *testing.T) {
	t.Parallel()
	demo, checkCleanup := startDemo(t, "with")
	if _, err := demo.WaitForLog(t.Context(), regexp.MustCompile(`Installing the CRD`)); err != nil {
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
	failure := func(at time.Duration) loggedRun { return loggedRun{Err: "refused", Ended: time.Unix(0, 0).Add(at)} }
	for name, runs := range map[string][]loggedRun{
		"a delay that does not double": {failure(0), failure(time.Second), failure(2 * time.Second)},
		"a success":                    {{}},
	} {
		if gaps, err := backoffs(runs); err == nil {
			t.Errorf("%s passed, with the gaps %v", name, gaps)
		}
	}
}

func TestUnharmedRefusesAGapOrARunTooMany(t *testing.T) {
	t.Parallel()
	ran := func(a app) loggedRun { return loggedRun{Namespace: namespace, Name: a.name} }
	if err := unharmed([]loggedRun{ran(shop), ran(blog)}, time.Millisecond); err != nil {
		t.Error(err)
	}
	for name, err := range map[string]error{
		"a gap":       unharmed([]loggedRun{ran(blog)}, 15*time.Second),
		"another run": unharmed([]loggedRun{ran(blog), ran(docs)}, time.Millisecond),
	} {
		if err == nil {
			t.Errorf("%s passed", name)
		}
	}
}
