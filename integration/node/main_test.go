// Package node tests the example worker in client/examples/node, as a process. Its
// webhook is a server of the test's, which so decides how and when each run ends.
package node

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// TestMain builds the worker, so that `go test` never runs an old one.
func TestMain(m *testing.M) {
	if out, err := exec.Command("bash", "../scripts/node.sh").CombinedOutput(); err != nil {
		fmt.Fprintf(os.Stderr, "build the Node.js worker: %v\n%s", err, out)
		os.Exit(1)
	}
	rig.Main(m)
}

// run is a call of the webhook.
type run struct {
	Key     string
	Token   uint64
	Attempt int

	status  chan int
	aborted chan struct{}
}

// answer ends the run with an HTTP status.
func (r *run) answer(status int) { r.status <- status }

type worker struct {
	*testenv.Process

	t    *testing.T
	runs chan *run
}

// startWorker starts a worker on the queue "q". args add to, or override, its flags.
func startWorker(t *testing.T, server string, args ...string) *worker {
	t.Helper()
	w := &worker{t: t, runs: make(chan *run, 16)}
	webhook := httptest.NewServer(w)
	t.Cleanup(webhook.Close)

	node, err := testenv.FindTool("node")
	rig.Must(t, err)
	root, err := testenv.Root()
	rig.Must(t, err)
	program := filepath.Join(root, "client", "examples", "node", "dist", "main.js")
	args = slices.Concat([]string{program, "--server", server, "--queue", "q", "--name", "node", "--url", webhook.URL}, args)
	w.Process, err = testenv.StartProcess(testenv.Command{Path: node, Args: args})
	rig.Must(t, err)
	t.Cleanup(func() {
		w.Kill()
		if t.Failed() {
			t.Logf("the worker's log ends:\n%s", w.Log.Tail(100))
		}
	})
	return w
}

func (w *worker) ServeHTTP(response http.ResponseWriter, request *http.Request) {
	r := &run{status: make(chan int, 1), aborted: make(chan struct{})}
	// The server notices a closed connection only once the body is read to its end.
	body, err := io.ReadAll(request.Body)
	if err != nil {
		return
	}
	if err := json.Unmarshal(body, r); err != nil {
		w.t.Errorf("the webhook got %q: %v", body, err)
	}
	w.runs <- r
	select {
	case status := <-r.status:
		response.WriteHeader(status)
	case <-request.Context().Done():
		close(r.aborted)
	}
}

// next waits for the next run, which must be of this key.
func (w *worker) next(key string) *run {
	w.t.Helper()
	r := receive(w.t, "a run of "+key, w.runs)
	if r.Key != key {
		w.t.Fatalf("the next run is of %q, want %q", r.Key, key)
	}
	return r
}

func (w *worker) waitLog(text string) {
	w.t.Helper()
	_, err := w.WaitForLog(rig.Context(w.t), regexp.MustCompile(regexp.QuoteMeta(text)))
	rig.Must(w.t, err)
}

// waitEnd waits until the handler of a run has returned.
func (w *worker) waitEnd(r *run) {
	w.t.Helper()
	w.waitLog(fmt.Sprintf(`"run ended","key":%q,"token":%d`, r.Key, r.Token))
}

func receive[T any](t *testing.T, what string, from <-chan T) (value T) {
	t.Helper()
	ctx := rig.Context(t)
	select {
	case value = <-from:
	case <-ctx.Done():
		t.Fatalf("wait for %s: %v", what, context.Cause(ctx))
	}
	return value
}
