package cli

import (
	"fmt"
	"io"
)

// progress is a line that long work rewrites in place. Its zero value shows
// nothing, which is what a log or a pipe should get.
type progress struct {
	terminal io.Writer
	width    int
}

func newProgress(w io.Writer) progress {
	if !isTerminal(w) {
		return progress{}
	}
	return progress{terminal: w}
}

func (p *progress) show(line string) {
	if p.terminal != nil && (line != "" || p.width > 0) {
		fmt.Fprintf(p.terminal, "\r%-*s\r", p.width, line)
		p.width = len(line)
	}
}

func (p *progress) clear() { p.show("") }
