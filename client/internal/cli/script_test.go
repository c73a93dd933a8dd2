//go:build unix

package cli

import (
	"context"
	"fmt"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

const patience = time.Minute

// reconqd is the path of the real broker, which package client may not import.
var reconqd string

func TestMain(m *testing.M) {
	run := func() { os.Exit(Run(context.Background(), os.Args, os.Stdin, os.Stdout, os.Stderr)) }
	testscript.Main(withBroker{m}, map[string]func(){"reconq": run, "kubectl-reconq": run})
}

// withBroker builds reconqd for the tests, and not when this binary runs as reconq.
type withBroker struct{ *testing.M }

func (m withBroker) Run() int {
	dir, err := os.MkdirTemp("", "reconq-cli-")
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 1
	}
	defer os.RemoveAll(dir)
	reconqd = filepath.Join(dir, "reconqd")
	build := exec.Command("go", "build", raceFlag(), "-o", reconqd, "github.com/reconq/reconq/server/cmd/reconqd")
	if out, err := build.CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "building reconqd: %v\n%s", err, out)
		return 1
	}
	return m.M.Run()
}

// raceFlag builds the broker as the tests were built, from the same cached packages.
func raceFlag() string {
	info, ok := debug.ReadBuildInfo()
	return fmt.Sprint("-race=", ok && slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"}))
}

func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir:   "testdata",
		Setup: setUp,
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"eventually": eventually, "replace-broker": replaceBroker},
	})
}

// setUp gives a script a broker of its own, with the queues of the script's queues.yaml, or else of testdata's.
func setUp(env *testscript.Env) error {
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	broker := &testBroker{env: slices.Clone(env.Vars), config: filepath.Join(env.WorkDir, "queues.yaml")}
	if _, err := os.Stat(broker.config); err != nil {
		broker.config = "testdata/queues.yaml"
	}
	env.Defer(broker.kill)
	if err := broker.start(); err != nil {
		return err
	}
	env.Values[brokerKey{}] = broker
	env.Setenv("RECONQ_SERVER", *broker.address.Load())
	env.Setenv("BROKER_PID", fmt.Sprint(broker.cmd.Process.Pid))
	service, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	env.Defer(func() { _ = service.Close() })
	go broker.forward(service)
	env.Setenv("SERVICE", service.Addr().String())

	web := httptest.NewServer(nil)
	env.Defer(web.Close)
	env.Setenv("HTTP_SERVER", web.Listener.Addr().String())
	silent, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	env.Defer(func() { _ = silent.Close() })
	env.Setenv("SILENT_SERVER", silent.Addr().String())
	return nil
}

// eventually PATTERN COMMAND... repeats the command until its standard output matches.
func eventually(ts *testscript.TestScript, neg bool, args []string) {
	if neg || len(args) < 2 {
		ts.Fatalf("usage: eventually PATTERN COMMAND...")
	}
	pattern, err := regexp.Compile("(?m)" + args[0])
	ts.Check(err)
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		if ts.Exec(args[1], args[2:]...) == nil && pattern.MatchString(ts.ReadFile("stdout")) {
			return
		}
	}
	ts.Fatalf("no match for %q in %s", args[0], patience)
}
