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

// nearest returns the name that word is most likely a slip for, or "".
func nearest(word string, names []string) string {
	if len(word) > maxQuotedSize {
		return ""
	}
	word = strings.ToLower(strings.NewReplacer("_", "", "-", "").Replace(strings.TrimSpace(word)))
	best, least := "", 1+max(1, len(word)/3)
	for _, name := range names {
		if d := editDistance(word, strings.ToLower(name)); d < least {
			best, least = name, d
		}
	}
	return best
}

// editDistance counts insertions, deletions, replacements and swaps of neighbours.
func editDistance(a, b string) int {
	older, previous, row := make([]int, len(b)+1), make([]int, len(b)+1), make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		older, previous, row = previous, row, older
		row[0] = i + 1
		for j := range len(b) {
			replace := previous[j]
			if a[i] != b[j] {
				replace++
			}
			row[j+1] = min(replace, row[j]+1, previous[j+1]+1)
			if i > 0 && j > 0 && a[i] == b[j-1] && a[i-1] == b[j] {
				row[j+1] = min(row[j+1], older[j-1]+1)
			}
		}
	}
	return row[len(b)]
}
