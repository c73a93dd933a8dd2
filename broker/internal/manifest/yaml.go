package manifest

import (
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"sort"
	"strings"

	"go.yaml.in/yaml/v3"
)

const (
	maxDepth = 64
	// maxAliasBytes bounds what aliases add to a file when they are written out.
	maxAliasBytes = 1 << 20
)

var (
	documentStart   = regexp.MustCompile(`^---(\s|$)`)
	yamlErrorPrefix = regexp.MustCompile(`^yaml: (line \d+: )?`)
	unquotedNot     = regexp.MustCompile(`:\s+!`)
	tooDeep         = fmt.Sprintf("values are nested more than %d deep, or an alias contains itself", maxDepth)
)

// parseYAML returns the documents that are well formed and safe to walk, and a
// problem for each of the others.
func parseYAML(text string) (documents []*yaml.Node, problems []problem) {
	lines := strings.SplitAfter(text, "\n")
	for i, line := range lines {
		// The library reads YAML 1.2, but refuses a file that says so.
		if strings.HasPrefix(line, "%YAML 1.") {
			lines[i] = "\n"
		}
	}
	guard := aliasGuard{budget: maxAliasBytes}
	// Each document is parsed alone, so that a mistake in one hides none in the next.
	var end int
	for start := 0; start < len(lines); start = end {
		for end = start + 1; end < len(lines) && !documentStart.MatchString(lines[end]); {
			end++
		}
		roots, read, err := parseLines(lines[start:end])
		if err != nil {
			p := syntaxProblem(lines[start:start+read], err)
			p.line += start
			problems = append(problems, p)
			continue
		}
		for _, root := range roots {
			(&locator{lines: lines, offset: start}).locate(root)
			if p := guard.check(root, 0, nil); p != nil {
				return documents, append(problems, *p)
			}
			documents = append(documents, root)
		}
	}
	return documents, problems
}

// parseLines also returns how many lines the library read.
func parseLines(lines []string) (roots []*yaml.Node, read int, err error) {
	r := lineReader{lines: lines}
	for decoder := yaml.NewDecoder(&r); ; {
		var document yaml.Node
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return roots, r.read, nil
		} else if err != nil {
			return nil, r.read, err
		}
		roots = append(roots, document.Content...)
	}
}

// lineReader hands out at most one line at a time, and counts them.
type lineReader struct {
	lines []string
	read  int
	rest  string
}

func (r *lineReader) Read(p []byte) (int, error) {
	for ; r.rest == ""; r.read++ {
		if r.read == len(r.lines) {
			return 0, io.EOF
		}
		r.rest = r.lines[r.read]
	}
	n := copy(p, r.rest)
	r.rest = r.rest[n:]
	return n, nil
}

// syntaxProblem blames the first line with which the same error appears. The
// library's own number is often that of the enclosing block, or is missing.
func syntaxProblem(lines []string, err error) problem {
	failsBy := func(i int) bool {
		_, _, e := parseLines(lines[:i+1])
		return e != nil && e.Error() == err.Error()
	}
	// It is most often among the last lines read, so the search widens from there.
	i, span := len(lines)-1, 1
	for i >= span && failsBy(i-span) {
		i, span = i-span, 2*span
	}
	from := max(i-span+1, 0)
	i = from + sort.Search(i-from, func(j int) bool { return failsBy(from + j) })
	cause := yamlErrorPrefix.ReplaceAllString(err.Error(), "")
	line := strings.TrimLeft(lines[i], " \t")
	indent := strings.TrimSuffix(lines[i], line)
	fix := `check the indentation, brackets and quotes, and quote text that holds ": "`
	switch {
	case strings.Contains(cause, "max depth"):
		return problem{line: i + 1, message: tooDeep}
	case strings.Contains(cause, "unknown anchor"):
		cause, fix = "unknown anchor", "define it with & earlier in the same document, or quote text that begins with *"
	case strings.HasPrefix(line, "```"):
		fix = "remove the Markdown fence"
	case strings.Contains(indent, "\t"):
		fix = "indent with spaces, not tabs"
	case strings.Contains(line+lines[max(i-1, 0)], "\u00a0"):
		fix = "replace the no-break spaces here or on the line above with plain ones"
	case strings.HasPrefix(line, "//") || strings.HasPrefix(line, "/*"):
		fix = `a comment begins with "#"`
	case strings.Contains(line, "{{"):
		fix = "render the template first"
	case unquotedNot.MatchString(line):
		fix = `quote text that begins with "!"`
	case strings.Contains(line, "[*]"):
		fix = "quote a path that holds brackets"
	}
	return problem{line: i + 1, message: fmt.Sprintf("invalid YAML: %s; %s", printable(cause), fix)}
}

// locator ties the nodes of one document to the lines of its file.
type locator struct {
	lines  []string
	offset int

	// runes is the line numbered line; columns count runes.
	line  int
	runes []rune
}

// locate also restores the bare tag "!". The library drops it, which would
// silently turn the unquoted condition `! has(x)` into its opposite.
func (l *locator) locate(n *yaml.Node) {
	n.Line += l.offset
	if n.Kind == yaml.ScalarNode && n.Style&yaml.TaggedStyle == 0 && n.Value != "" && n.Line <= len(l.lines) {
		if l.line != n.Line {
			l.line, l.runes = n.Line, []rune(l.lines[n.Line-1])
		}
		rest := l.runes[min(n.Column-1, len(l.runes)):]
		if n.Anchor != "" {
			rest = rest[min(len("&")+len(n.Anchor), len(rest)):]
		}
		if i := slices.IndexFunc(rest, func(r rune) bool { return r != ' ' && r != '\t' }); i >= 0 && rest[i] == '!' {
			n.Tag, n.Style = "!", n.Style|yaml.TaggedStyle
		}
	}
	for _, child := range n.Content {
		l.locate(child)
	}
}

// aliasGuard walks documents as if their aliases were written out, and stops
// as soon as they are too large or too deep.
type aliasGuard struct{ budget int }

// check is given the outermost alias that led to n, if there is one.
func (g *aliasGuard) check(n *yaml.Node, depth int, alias *yaml.Node) *problem {
	if depth > maxDepth {
		return &problem{line: n.Line, message: tooDeep}
	}
	if alias != nil {
		const punctuation = len(": \n")
		if g.budget -= len(n.Value) + punctuation; g.budget < 0 {
			return &problem{line: alias.Line, message: "the aliases expand to more than 1 MiB; use fewer, or split the file"}
		}
	}
	if n.Kind == yaml.AliasNode {
		if alias == nil {
			alias = n
		}
		return g.check(n.Alias, depth+1, alias)
	}
	for _, child := range n.Content {
		if p := g.check(child, depth+1, alias); p != nil {
			return p
		}
	}
	return nil
}
