package testenv

import (
	"bytes"
	"regexp"
	"strings"
	"sync"
)

// Log holds what a process has written. It is safe for concurrent use.
type Log struct {
	mu   sync.Mutex
	text []byte
}

// Write appends to the log.
func (l *Log) Write(p []byte) (int, error) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.text = append(l.text, p...)
	return len(p), nil
}

// snapshot needs no copy, because written bytes never change.
func (l *Log) snapshot() []byte {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.text
}

// String returns the whole log.
func (l *Log) String() string { return string(l.snapshot()) }

// Contains reports whether text is in the log.
func (l *Log) Contains(text string) bool { return bytes.Contains(l.snapshot(), []byte(text)) }

// Find returns each finished line's match of re, followed by its groups. A line
// that is still being written is left out, so a group is never cut short.
func (l *Log) Find(re *regexp.Regexp) [][]string {
	var matches [][]string
	for line := range strings.Lines(l.String()) {
		if line, finished := strings.CutSuffix(line, "\n"); finished {
			if match := re.FindStringSubmatch(line); match != nil {
				matches = append(matches, match)
			}
		}
	}
	return matches
}

// Tail returns the last n lines.
func (l *Log) Tail(n int) string {
	lines := strings.Split(strings.TrimSuffix(l.String(), "\n"), "\n")
	return strings.Join(lines[max(0, len(lines)-n):], "\n")
}
