package rig

import (
	"context"
	"encoding/json"
	"errors"
	"log/slog"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// ErrFail is what [Fail] returns.
var ErrFail = errors.New("this key always fails")

// Ack is a handler that succeeds.
func Ack(context.Context, client.Delivery) (client.Result, error) { return client.Result{}, nil }

// Fail is a handler that fails.
func Fail(context.Context, client.Delivery) (client.Result, error) { return client.Result{}, ErrFail }

// Hold returns a handler whose runs last until release is called, and then succeed.
func Hold() (h client.Handler, release func()) {
	released := make(chan struct{})
	return func(ctx context.Context, _ client.Delivery) (client.Result, error) {
		select {
		case <-released:
			return client.Result{}, nil
		case <-ctx.Done():
			return client.Result{}, context.Cause(ctx)
		}
	}, sync.OnceFunc(func() { close(released) })
}

// connect returns a client whose log is printed if the test fails.
func (q *Queue) connect(target string) *client.Client {
	q.t.Helper()
	log := &testenv.Log{}
	c, err := client.New(target, append(slices.Clip(q.credentials), client.WithLogger(slog.New(slog.NewTextHandler(log, nil))))...)
	Must(q.t, err)
	q.t.Cleanup(func() {
		c.Close()
		if q.t.Failed() && log.String() != "" {
			q.t.Logf("the log of a client of %s ends:\n%s", target, log.Tail(shownLines))
		}
	})
	return c
}

// Worker is an SDK worker in this process.
type Worker struct {
	Name string
	// Stop ends the worker as a signal would, and waits for it. It can be repeated.
	Stop func()
}

// Work starts a worker on connections of its own, and records its runs. Unless
// opts say otherwise, it has 4 handlers, which Stop cancels at once.
func (q *Queue) Work(h client.Handler, opts ...client.WorkOption) *Worker {
	q.t.Helper()
	return q.WorkAt(q.target, h, opts...)
}

// WorkAt is Work through the given addresses: one broker's, or a proxy's.
func (q *Queue) WorkAt(target string, h client.Handler, opts ...client.WorkOption) *Worker {
	q.t.Helper()
	c, name := q.connect(target), unique("worker")
	opts = slices.Concat([]client.WorkOption{client.WorkerName(name), client.Concurrency(4), client.ShutdownGrace(0)}, opts)
	recorded := history.Record(name, func(ctx context.Context, d client.Delivery) (client.Result, error) {
		if isMarker(d) {
			return client.Result{}, nil
		}
		return h(ctx, d)
	}, q.report)

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := c.Work(ctx, q.Name, recorded, opts...); err != nil {
			q.t.Errorf("%s: %v", name, err)
		}
	})
	w := &Worker{Name: name, Stop: func() { cancel(); running.Wait() }}
	q.t.Cleanup(w.Stop)
	return w
}

var reportLine = regexp.MustCompile(`^run (\{.*\})$`)

// WorkerProcess is a testworker.
type WorkerProcess struct {
	*testenv.Process
	Name string

	t testing.TB
	// died returns when the process was seen to have ended, which it must have.
	died func() time.Time
}

// StartWorkerProcess starts a worker that can be killed or frozen, and records its
// runs. args are flags of cmd/testworker, such as "--run-time=1h".
func (q *Queue) StartWorkerProcess(args ...string) *WorkerProcess {
	q.t.Helper()
	w := &WorkerProcess{Name: unique("process"), t: q.t, died: sync.OnceValue(time.Now)}
	args = slices.Concat([]string{"--server", q.target, "--queue", q.Name, "--name", w.Name}, args)
	w.Process = startProcess(q.t, w.Name, shared.testworker, args)
	q.mu.Lock()
	defer q.mu.Unlock()
	q.processes = append(q.processes, w)
	return w
}

// Stop sends SIGTERM and waits for an exit with status 0.
func (w *WorkerProcess) Stop() {
	w.t.Helper()
	Must(w.t, w.Process.Stop(Context(w.t)))
}

// Kill ends the process at once, and with it the runs that it has open.
func (w *WorkerProcess) Kill() {
	w.Process.Kill()
	w.died()
}

func (w *WorkerProcess) reports() []history.Run {
	w.t.Helper()
	var died time.Time
	select {
	case <-w.Exited():
		died = w.died()
	default:
	}
	var reports []history.Run
	for _, match := range w.Log.Find(reportLine) {
		var run history.Run
		Must(w.t, json.Unmarshal([]byte(match[1]), &run))
		if !run.Ended() && !died.IsZero() {
			run.End, run.Interrupted = died, "the process died"
		}
		reports = append(reports, run)
	}
	return reports
}
