package testenv

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
	"syscall"
	"time"
)

// Command says what StartProcess runs.
type Command struct {
	Path string
	Args []string
	// Env holds NAME=value entries that add to, or override, this process's
	// environment. KUBECONFIG is an empty file unless it is set here, which keeps
	// the child away from the user's own cluster.
	Env []string
	// Adjust, if it is set, may change the command just before it starts.
	Adjust func(*exec.Cmd)
}

// Process is a running program. On Linux it dies with this process.
type Process struct {
	// Log holds standard output and standard error.
	Log *Log

	name   string
	cmd    *exec.Cmd
	exited chan struct{}
	err    error // set before exited is closed
}

// StartProcess starts a program. End it with Stop or Kill.
func StartProcess(c Command) (*Process, error) {
	p := &Process{
		Log:    &Log{},
		name:   filepath.Base(c.Path),
		cmd:    exec.Command(c.Path, c.Args...),
		exited: make(chan struct{}),
	}
	p.cmd.Env = append(append(os.Environ(), "KUBECONFIG="+os.DevNull, "KUBERNETES_SERVICE_HOST="), c.Env...)
	p.cmd.Stdout, p.cmd.Stderr = p.Log, p.Log
	p.cmd.SysProcAttr = dieWithParent()
	// A grandchild that keeps the output pipe open must not hold up Wait for ever.
	p.cmd.WaitDelay = 10 * time.Second
	if c.Adjust != nil {
		c.Adjust(p.cmd)
	}

	started := make(chan error)
	go func() {
		// Linux ties the child to the thread that started it, not to the process.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		defer close(p.exited)
		err := p.cmd.Start()
		started <- err
		if err == nil {
			p.err = p.cmd.Wait()
		}
	}()
	if err := <-started; err != nil {
		return nil, fmt.Errorf("start %s: %w", p.name, err)
	}
	return p, nil
}

// PID returns the process id.
func (p *Process) PID() int { return p.cmd.Process.Pid }

// Exited is closed once the process has ended and its log is complete.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Signal sends a signal and does not wait for its effect.
func (p *Process) Signal(sig os.Signal) error {
	if err := p.cmd.Process.Signal(sig); err != nil {
		return fmt.Errorf("signal %s: %w", p.name, err)
	}
	return nil
}

// Freeze suspends the process, as a long pause would. Its connections stay open.
func (p *Process) Freeze() error { return p.Signal(syscall.SIGSTOP) }

// Thaw lets a frozen process go on.
func (p *Process) Thaw() error { return p.Signal(syscall.SIGCONT) }

// Kill ends the process at once, even a frozen one, and waits for it. It can be repeated.
func (p *Process) Kill() {
	_ = p.cmd.Process.Kill() // It fails only if the process has already exited.
	<-p.exited
}

// Stop sends SIGTERM and returns what Wait does. If ctx ends first, it kills the process.
func (p *Process) Stop(ctx context.Context) error {
	defer p.Kill()
	for _, sig := range []os.Signal{syscall.SIGTERM, syscall.SIGCONT} {
		if err := p.Signal(sig); err != nil && !errors.Is(err, os.ErrProcessDone) {
			return err
		}
	}
	return p.Wait(ctx)
}

// Wait returns nil once the process has exited with status 0. Any other end
// gives an error that wraps *exec.ExitError and quotes the end of the log.
func (p *Process) Wait(ctx context.Context) error {
	select {
	case <-p.exited:
		return p.explain(p.err)
	case <-ctx.Done():
		return p.explain(fmt.Errorf("still running: %w", context.Cause(ctx)))
	}
}

// WaitUntil is Eventually, except that it also gives up when the process exits.
func (p *Process) WaitUntil(ctx context.Context, check func(context.Context) error) error {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	return p.explain(Eventually(ctx, func(ctx context.Context) error {
		// Looking first lets check see everything that the process did.
		select {
		case <-p.exited:
			defer cancel(fmt.Errorf("exited (%v)", p.cmd.ProcessState))
		default:
		}
		return check(ctx)
	}))
}

// WaitForLog waits for a line that matches re, and returns the first match and its groups.
func (p *Process) WaitForLog(ctx context.Context, re *regexp.Regexp) ([]string, error) {
	var match []string
	err := p.WaitUntil(ctx, func(context.Context) error {
		matches := p.Log.Find(re)
		if len(matches) == 0 {
			return fmt.Errorf("no line matches %q", re)
		}
		match = matches[0]
		return nil
	})
	return match, err
}

func (p *Process) explain(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s: %w; its log ends:\n%s", p.name, err, p.Log.Tail(20))
}

// ForgetUserSettings unsets the variables by which the user may have configured reconq. They
// could point the programs that this process starts at a real Redis, cluster or trace collector.
func ForgetUserSettings() error {
	for _, entry := range os.Environ() {
		if name, _, _ := strings.Cut(entry, "="); strings.HasPrefix(name, "RECONQ_") || strings.HasPrefix(name, "OTEL_") {
			if err := os.Unsetenv(name); err != nil {
				return err
			}
		}
	}
	return nil
}
