package cli

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"sync"
	"syscall"
	"time"
)

const (
	// A process group that is ending is polled often at first and then less often, because a poll can read
	// all of /proc.
	firstGroupPoll, lastGroupPoll = 2 * time.Millisecond, 250 * time.Millisecond
	// lingerFor is how long a command's children can hold its standard input or error after it has exited.
	lingerFor = time.Second
)

// program runs one command, many times at once, each run in its own process group.
type program struct {
	argv           []string
	killAfter      time.Duration // the time between TERM and KILL
	stdout, stderr io.Writer

	mu      sync.Mutex
	running map[*os.Process]struct{}
	idle    chan struct{} // made by stop, and closed once nothing runs
}

var errStopping = errors.New("the worker is stopping")

func newProgram(argv []string, killAfter time.Duration, stdout, stderr io.Writer) (*program, error) {
	if _, err := exec.LookPath(argv[0]); err != nil {
		return nil, fmt.Errorf("cannot run %q: %w; name an executable, or use sh -c '...' for a shell line", argv[0], errors.Unwrap(err))
	}
	return &program{argv: argv, killAfter: killAfter, stdout: stdout, stderr: stderr, running: map[*os.Process]struct{}{}}, nil
}

// run runs the command with env added to its environment and stdin as its input, which
// it need not read, and ends it if ctx ends. Nothing of its process group outlives the call.
// If the command fails, the error has its exit status and the end of its standard error.
func (p *program) run(ctx context.Context, env []string, stdin []byte) error {
	// The pipe is not left to package exec, which would close it under children that are still cleaning up.
	stderr, err := newStderrPipe(p.stderr)
	if err != nil {
		return err
	}
	cmd := exec.Command(p.argv[0], p.argv[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdout, cmd.Stderr = p.stdout, stderr.in
	if len(stdin) > 0 {
		cmd.Stdin = bytes.NewReader(stdin)
	}
	cmd.SysProcAttr = ownGroup()
	cmd.WaitDelay = lingerFor
	if err = p.start(cmd); err == nil {
		defer p.finish(cmd.Process)
		err = p.wait(ctx, cmd)
	}
	if tail := stderr.close(); err != nil && tail != "" {
		return fmt.Errorf("%w: %s", err, tail)
	}
	return err
}

// wait returns how a started command ended, and ends it if ctx ends first.
func (p *program) wait(ctx context.Context, cmd *exec.Cmd) error {
	var err error
	exited := make(chan struct{})
	go func() {
		defer close(exited)
		err = cmd.Wait()
	}()
	select {
	case <-exited:
		// Its children have had the stop signal too, and get the rest of the grace period.
		if p.stopped() && !awaitGroup(cmd.Process, ctx.Done()) {
			p.endGroup(cmd.Process)
		}
		if cmd.ProcessState != nil && cmd.ProcessState.Success() {
			return nil
		}
		return err
	case <-ctx.Done():
		p.endGroup(cmd.Process)
		<-exited
		// It was cut short, so its exit status says nothing about the key.
		return context.Cause(ctx)
	}
}

// endGroup sends TERM to a process group, and KILL if it is still there after killAfter.
func (p *program) endGroup(leader *os.Process) {
	signalGroup(leader, syscall.SIGTERM)
	if !awaitGroup(leader, time.After(p.killAfter)) {
		signalGroup(leader, os.Kill)
	}
}

// awaitGroup reports whether a process group has ended before giveUp is ready. To wait for the
// leader is not enough: a shell dies of TERM at once, while the program that it ran cleans up.
func awaitGroup[T any](leader *os.Process, giveUp <-chan T) bool {
	for pause := firstGroupPoll; groupRuns(leader); pause = min(2*pause, lastGroupPoll) {
		select {
		case <-time.After(pause):
		case <-giveUp:
			return false
		}
	}
	return true
}

// start starts a command under the lock, so that it cannot miss a signal that is being passed on.
func (p *program) start(cmd *exec.Cmd) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.idle != nil {
		return errStopping
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	p.running[cmd.Process] = struct{}{}
	return nil
}

func (p *program) finish(leader *os.Process) {
	signalGroup(leader, os.Kill)
	p.mu.Lock()
	defer p.mu.Unlock()
	delete(p.running, leader)
	if p.idle != nil && len(p.running) == 0 {
		close(p.idle)
	}
}

// signal passes sig to every run.
func (p *program) signal(sig os.Signal) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for leader := range p.running {
		signalGroup(leader, sig)
	}
}

// stop refuses further runs, and returns a channel that is closed when the last
// has ended. It is called once.
func (p *program) stop() <-chan struct{} {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = make(chan struct{})
	if len(p.running) == 0 {
		close(p.idle)
	}
	return p.idle
}

func (p *program) stopped() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.idle != nil
}
