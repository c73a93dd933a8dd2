package storetest

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
)

type scriptCase struct {
	name  string
	steps []scriptLine
}

// scriptLine is one line of a script.
type scriptLine struct {
	where, command string
	args, want     phrase
}

// phrase is a command's arguments, or its answer.
type phrase struct {
	words  []string
	fields map[string]string
}

func say(words ...string) phrase {
	if len(words) == 0 {
		words = []string{"none"}
	}
	return phrase{words, map[string]string{}}
}

// with adds a field. The values of a field that is added again are joined by commas.
func (p phrase) with(name string, value any) phrase {
	if old, ok := p.fields[name]; ok {
		value = fmt.Sprint(old, ",", value)
	}
	p.fields[name] = fmt.Sprint(value)
	return p
}

func (p phrase) satisfies(want phrase) bool {
	for name, value := range want.fields {
		if got, ok := p.fields[name]; !ok || got != value {
			return false
		}
	}
	return len(want.words) == 0 || slices.Equal(p.words, want.words)
}

func parseFile(t *testing.T, path string) []scriptCase {
	text, err := scripts.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var cases []scriptCase
	for i, line := range strings.Split(string(text), "\n") {
		name, opens := strings.CutPrefix(line, "== ")
		switch {
		case line == "" || line[0] == '#':
		case opens:
			cases = append(cases, scriptCase{name: name})
		case len(cases) == 0:
			t.Fatalf("%s:%d: a command stands before the first case", path, i+1)
		default:
			c := &cases[len(cases)-1]
			c.steps = append(c.steps, parseStep(fmt.Sprintf("%s:%d: %s", path, i+1, line), line))
		}
	}
	return cases
}

func parseStep(where, line string) scriptLine {
	call, want, _ := strings.Cut(line, " -> ")
	if strings.TrimSpace(want) == "" {
		want = "ok"
	}
	command, args, _ := strings.Cut(call, " ")
	return scriptLine{where, command, parsePhrase(args), parsePhrase(want)}
}

var wordRange = regexp.MustCompile(`^(.*)\{(\d+)\.\.(\d+)\}(.*)$`)

func parsePhrase(text string) phrase {
	p := phrase{fields: map[string]string{}}
	for word := range strings.FieldsSeq(text) {
		if name, value, ok := strings.Cut(word, "="); ok {
			p.fields[name] = value
		} else if m := wordRange.FindStringSubmatch(word); m != nil {
			first, _ := strconv.Atoi(m[2])
			last, _ := strconv.Atoi(m[3])
			for i := first; i <= last; i++ {
				p.words = append(p.words, fmt.Sprintf("%s%0*d%s", m[1], len(m[2]), i, m[4]))
			}
		} else {
			p.words = append(p.words, word)
		}
	}
	return p
}
