package cli

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/reconq/reconq/client"
)

// What a command can ask for in its result file.
const (
	requeueAfter = "requeue-after"
	retryAfter   = "retry-after"
	holdGroup    = "hold-group"
)

// maxResultBytes is far more than any request needs.
const maxResultBytes = 256

// resultFiles gives each run a file, in which its command can ask for what is to follow it.
type resultFiles struct {
	log    *slog.Logger
	warned sync.Once
}

// during calls run with the path of an empty file, and combines run's error with the request that the
// command wrote to the file. The path is empty if no file can be created, so that a command that makes no
// request still works on a read-only disk.
func (f *resultFiles) during(run func(path string) error) (client.Result, error) {
	file, err := os.CreateTemp("", "reconq-result-")
	if err != nil {
		f.warned.Do(func() {
			f.log.Warn("RECONQ_RESULT_FILE is empty, so commands cannot ask for a requeue, retry or hold; set TMPDIR to a writable directory", "error", err)
		})
		return client.Result{}, run("")
	}
	defer os.Remove(file.Name())
	_ = file.Close() // Nothing was written.

	runErr := run(file.Name())
	request, err := readRequest(file.Name())
	if err == nil {
		return request.apply(runErr)
	}
	// Even a success fails here. An ack would lose the requeue that the command may have meant.
	f.log.Warn("A command wrote a bad RECONQ_RESULT_FILE", "error", err)
	if runErr != nil {
		return client.Result{}, fmt.Errorf("RECONQ_RESULT_FILE: %w; %w", err, runErr)
	}
	return client.Result{}, fmt.Errorf("RECONQ_RESULT_FILE: %w", err)
}

// request is the content of a result file. The zero value asks for nothing.
type request struct {
	action string
	after  time.Duration
}

func readRequest(path string) (request, error) {
	info, err := os.Stat(path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return request{}, nil
	case err != nil:
		return request{}, err
	case !info.Mode().IsRegular() || info.Size() > maxResultBytes:
		return request{}, fmt.Errorf("it must be a plain file of at most %d bytes", maxResultBytes)
	}
	content, err := os.ReadFile(path)
	if err != nil {
		return request{}, err
	}
	decoded, _ := decodeText(bytes.NewReader(content)) // Windows PowerShell writes UTF-16.
	text, err := io.ReadAll(decoded)
	if err != nil {
		return request{}, err
	}
	return parseRequest(string(text))
}

func parseRequest(text string) (request, error) {
	words := strings.FieldsFunc(text, isPadding)
	if len(words) == 0 {
		return request{}, nil
	}
	if len(words) != 2 || !slices.Contains([]string{requeueAfter, retryAfter, holdGroup}, words[0]) {
		return request{}, fmt.Errorf("%q is not one request; write requeue-after, retry-after or hold-group, and a time such as 30s", brief(text))
	}
	duration := words[1]
	if _, err := strconv.ParseFloat(duration, 64); err == nil {
		duration += "s" // HTTP's Retry-After gives seconds.
	}
	after, err := time.ParseDuration(duration)
	if err != nil || after < 0 {
		return request{}, fmt.Errorf("%s needs a time such as 30, 90s or 1h30m, and %q is none", words[0], brief(words[1]))
	}
	return request{words[0], after}, nil
}

// apply gives the result of a run whose command made the request, and ended with err.
func (r request) apply(err error) (client.Result, error) {
	switch r.action {
	case "":
		return client.Result{}, err
	case requeueAfter:
		// To package client zero means no requeue, but here it means an immediate one.
		return client.Result{RequeueAfter: max(r.after, 1)}, err
	}
	if err == nil {
		err = fmt.Errorf("the command asked for %s %v", r.action, r.after)
	}
	if r.action == holdGroup {
		return client.Result{}, client.HoldGroup(err, r.after)
	}
	return client.Result{}, client.RetryAfter(err, r.after)
}
