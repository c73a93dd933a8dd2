//go:build unix

package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

const patience = time.Minute

// reconqd is the path of the real broker, which package client may not import.
var reconqd string

func TestMain(m *testing.M) {
	testscript.Main(withBroker{m}, map[string]func(){
		"reconq": func() { os.Exit(Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr)) },
	})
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
		Cmds:  map[string]func(*testscript.TestScript, bool, []string){"eventually": eventually},
	})
}

// setUp gives a script a broker of its own, with the queues of testdata/queues.yaml.
func setUp(env *testscript.Env) error {
	env.Setenv("GORACE", "atexit_sleep_ms=0")
	broker := exec.Command(reconqd, "--config", "testdata/queues.yaml", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0")
	broker.Env = env.Vars
	broker.SysProcAttr = ownGroup()
	log, err := broker.StderrPipe()
	if err != nil {
		return err
	}
	if err := broker.Start(); err != nil {
		return err
	}
	env.Defer(func() {
		signalGroup(broker.Process, os.Kill)
		_ = broker.Wait()
	})
	stuck := time.AfterFunc(patience, func() { signalGroup(broker.Process, os.Kill) })
	defer stuck.Stop()
	address, err := servingAddress(log)
	if err != nil {
		return err
	}
	go func() { _, _ = io.Copy(io.Discard, log) }()
	env.Setenv("RECONQ_SERVER", address)
	env.Setenv("BROKER_PID", fmt.Sprint(broker.Process.Pid))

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

func servingAddress(log io.Reader) (string, error) {
	serving := regexp.MustCompile(`msg=serving .*grpc=(\S+)`)
	var seen strings.Builder
	for lines := bufio.NewScanner(log); lines.Scan(); {
		if m := serving.FindStringSubmatch(lines.Text()); m != nil {
			return m[1], nil
		}
		fmt.Fprintln(&seen, lines.Text())
	}
	return "", errors.New("reconqd did not start:\n" + seen.String())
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
