package manifest

import (
	"fmt"
	"strconv"
	"strings"
	"unicode/utf8"
)

const (
	// maxProblems bounds the report on a file that is not a manifest at all.
	maxProblems   = 200
	maxQuotedSize = 80
)

// problem is one mistake. Its location is left out as far as it is unknown.
type problem struct {
	file    string
	line    int
	field   fieldPath
	message string
}

func (p problem) String() string {
	var b strings.Builder
	if p.file != "" {
		b.WriteString(location(p.file, p.line) + ": ")
	}
	if p.field != "" {
		b.WriteString(string(p.field) + ": ")
	}
	return b.String() + p.message
}

func location(file string, line int) string {
	if line == 0 {
		return printable(file)
	}
	return printable(file) + ":" + strconv.Itoa(line)
}

// problemsError lists mistakes, one a line.
type problemsError []problem

func (e problemsError) Error() string {
	var lines []string
	for _, p := range e[:min(len(e), maxProblems)] {
		lines = append(lines, p.String())
	}
	if more := len(e) - maxProblems; more > 0 {
		lines = append(lines, fmt.Sprintf("and %d more mistakes", more))
	}
	return strings.Join(lines, "\n")
}

// fieldPath locates a value in a document, as in spec.watches[0].kind.
type fieldPath string

func (p fieldPath) child(name string) fieldPath {
	switch {
	case name == "" || len(name) > maxQuotedSize || strings.ContainsFunc(name, needsBrackets):
		return p + fieldPath("["+quote(name)+"]")
	case p == "":
		return fieldPath(name)
	default:
		return p + "." + fieldPath(name)
	}
}

func needsBrackets(r rune) bool {
	return !strings.ContainsRune("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_", r)
}

func (p fieldPath) index(i int) fieldPath { return p + fieldPath("["+strconv.Itoa(i)+"]") }

// parent drops the last step, or a part of it if that is a quoted key: repeated
// calls pass through every ancestor and end at the empty path.
func (p fieldPath) parent() fieldPath { return p[:max(strings.LastIndexAny(string(p), ".["), 0)] }

// quote makes a user's text safe and short enough for a message.
func quote(text string) string {
	if utf8.RuneCountInString(text) > maxQuotedSize {
		return fmt.Sprintf("%.*q...", maxQuotedSize, text)
	}
	return strconv.Quote(text)
}

// printable quotes text only if a terminal would not show it as it is.
func printable(text string) string {
	if !utf8.ValidString(text) || strings.ContainsFunc(text, func(r rune) bool { return !strconv.IsPrint(r) }) {
		return strconv.Quote(text)
	}
	return text
}
