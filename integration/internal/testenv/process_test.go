package testenv_test

import (
	"context"
	"errors"
	"net"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/testenv"
)

func shell(t *testing.T, script string, env ...string) *testenv.Process {
	t.Helper()
	p, err := testenv.StartProcess(testenv.Command{Path: "sh", Args: []string{"-c", script}, Env: env})
	must(t, err)
	t.Cleanup(p.Kill)
	return p
}

func TestProcessEnvironmentHidesTheUsersKubeconfig(t *testing.T) {
	t.Setenv("KUBECONFIG", "the-users-own")
	p := shell(t, `echo "got $GREETING $KUBECONFIG" >&2`, "GREETING=hello")
	match, err := p.WaitForLog(testContext(t), regexp.MustCompile(`^got (.*)`))
	must(t, err)
	if want := "hello " + os.DevNull; match[1] != want {
		t.Errorf("got %q, want %q", match[1], want)
	}
}

func TestProcessFailureEndsWaitsAndQuotesTheLog(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	p := shell(t, "echo out of luck; exit 3")

	_, err := p.WaitForLog(ctx, regexp.MustCompile("ready"))
	if err == nil || ctx.Err() != nil || !strings.Contains(err.Error(), "out of luck") {
		t.Errorf("WaitForLog: got %v, want an early error with the log", err)
	}
	var exit *exec.ExitError
	if err := p.Wait(ctx); !errors.As(err, &exit) || exit.ExitCode() != 3 {
		t.Errorf("Wait: got %v, want exit status 3", err)
	}
}

func TestProcessStopKillsOneThatIgnoresIt(t *testing.T) {
	t.Parallel()
	p := shell(t, `trap "" TERM; echo ready; exec sleep 600`)
	_, err := p.WaitForLog(testContext(t), regexp.MustCompile("ready"))
	must(t, err)

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := p.Stop(ctx); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want context.Canceled", err)
	}
	select {
	case <-p.Exited():
	default:
		t.Error("the process is still running")
	}
}

func TestProcessFreezeAndThaw(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	redis, err := testenv.StartRedis(ctx)
	must(t, err)
	t.Cleanup(func() { must(t, redis.Stop()) })
	p, conn := redis.Process(), dial(t, redis.Addr)

	must(t, p.Freeze())
	send(t, conn, "PING\r\n")
	expectSilence(t, conn)
	must(t, p.Thaw())
	expect(t, conn, "+PONG\r\n")

	// A frozen process still gets to shut down cleanly.
	must(t, p.Freeze())
	must(t, p.Stop(ctx))
}

func TestFreePortIsReservedAndUsable(t *testing.T) {
	t.Parallel()
	addr, err := testenv.FreeAddr()
	must(t, err)
	listener, err := net.Listen("tcp", addr)
	must(t, err)
	listener.Close()
	if lock, err := net.ListenPacket("udp", addr); err == nil {
		lock.Close()
		t.Error("another process could reserve the same port")
	}
}

func TestBuild(t *testing.T) {
	t.Parallel()
	ctx := testContext(t)
	program, err := testenv.Build(ctx, "integration/internal/testenv/testdata/greet")
	must(t, err)
	if out, err := exec.CommandContext(ctx, program).Output(); err != nil || string(out) != "hello\n" {
		t.Errorf("the program printed %q, %v; want hello", out, err)
	}
	if _, err := testenv.Build(ctx, "docs/nothing"); err == nil || !strings.Contains(err.Error(), "docs/nothing") {
		t.Errorf("got %v, want an error that names the folder", err)
	}
}
