package cli

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
	"unicode/utf8"
)

// tailBytes leaves room for the exit status in the 2 KiB that a broker keeps of an error.
const tailBytes = 1900

// stderrPipe is the standard error of one run.
type stderrPipe struct {
	in, out *os.File
	tail    tailWriter
	drained chan struct{}
}

// newStderrPipe returns a pipe that is copied to next until it is closed.
func newStderrPipe(next io.Writer) (*stderrPipe, error) {
	out, in, err := os.Pipe()
	if err != nil {
		return nil, fmt.Errorf("making a pipe for standard error: %w", err)
	}
	p := &stderrPipe{in: in, out: out, tail: tailWriter{next: next}, drained: make(chan struct{})}
	go func() {
		defer close(p.drained)
		_, _ = io.Copy(&p.tail, out) // It fails only when close stops waiting.
	}()
	return p, nil
}

// close waits briefly for the last process to let go of the pipe, and returns the end of the text.
func (p *stderrPipe) close() string {
	_ = p.in.Close()
	select {
	case <-p.drained:
	case <-time.After(lingerFor):
	}
	_ = p.out.Close()
	<-p.drained
	return p.tail.String()
}

// tailWriter passes text on and keeps its end.
type tailWriter struct {
	next io.Writer
	tail []byte
	cut  bool
}

func (t *tailWriter) Write(b []byte) (int, error) {
	// A log that cannot be written is no reason to fail the run.
	_, _ = t.next.Write(b)
	t.tail = append(t.tail, b...)
	if extra := len(t.tail) - tailBytes; extra > 0 {
		t.tail, t.cut = t.tail[:copy(t.tail, t.tail[extra:])], true
	}
	return len(b), nil
}

func (t *tailWriter) String() string {
	tail, prefix := t.tail, ""
	if t.cut {
		prefix = "..."
		for len(tail) > 0 && !utf8.RuneStart(tail[0]) {
			tail = tail[1:]
		}
	}
	// Replace invalid UTF-8 with one byte. The broker's longer replacement could push the end past its limit.
	return prefix + strings.TrimSpace(strings.ToValidUTF8(string(tail), "?"))
}
