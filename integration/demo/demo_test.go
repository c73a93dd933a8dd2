package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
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

func TestDemo(t *testing.T) {
	t.Parallel()
	for mode, store := range map[string]string{"with": "Redis is on", "without": "will use its memory store"} {
		t.Run(mode+" Redis", func(t *testing.T) {
			t.Parallel()
			demo, checkCleanup := startDemo(t, mode)
			if err := demo.Wait(t.Context()); err != nil {
				t.Fatalf("%v\nThe whole output:\n%s", err, demo.Log)
			}
			t.Log(demo.Log)
			for _, want := range []string{
				store,
				"msg=reconciled key=default/blog attempt=1 events=20",
				"msg=failed key=default/shop attempt=4 events=0",
				"msg=reconciled key=default/wiki attempt=1",
				"default/shop is backing off after",
				"msg=reconciled key=default/shop attempt=1",
			} {
				if !demo.Log.Contains(want) {
					t.Errorf("the output lacks %q", want)
				}
			}
			checkCleanup()
		})
	}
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
func startDemo(t *testing.T, mode string) (demo *testenv.Process, checkCleanup func()) {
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
	demo, err = testenv.StartProcess(testenv.Command{Path: self, Env: []string{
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
