package docs

import (
	"bytes"
	"errors"
	"fmt"
	"go/ast"
	"go/importer"
	"go/parser"
	"go/token"
	"go/types"
	"io"
	"maps"
	"os"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// packages are those that a fragment may use without importing them, and, as "_",
// those that it may import.
var packages = map[string]string{
	"cmp":                             "cmp",
	"context":                         "context",
	"os":                              "os",
	"github.com/reconq/reconq/client": "client",
	"github.com/reconq/reconq/client/controller": "_",
	"sigs.k8s.io/controller-runtime":             "ctrl",
}

// surroundings declares what the fragments of a page leave to the reader.
var surroundings = map[string]string{
	"README.md":                  "var options ctrl.Options; var ctx context.Context; var reconcile func(context.Context, string, string) error",
	"docs/tutorial.md":           "var options ctrl.Options; var server *string",
	"docs/controller-runtime.md": "var options ctrl.Options",
}

var importLine = regexp.MustCompile(`(?m)^import .*"$`)

type goChecker struct {
	files    *token.FileSet
	importer types.Importer
}

// newGoChecker has the go command compile the packages, or find them in its cache.
func newGoChecker(t *testing.T) goChecker {
	t.Helper()
	args := []string{"list", "-export", "-deps", "-f", "{{.ImportPath}} {{.Export}}"}
	if testenv.RaceEnabled() {
		args = append(args, "-race")
	}
	cmd := exec.CommandContext(t.Context(), "go", slices.AppendSeq(args, maps.Keys(packages))...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("go list: %v\n%s", err, &stderr)
	}
	compiled := map[string]string{}
	for line := range strings.Lines(string(out)) {
		path, file, _ := strings.Cut(strings.TrimSpace(line), " ")
		compiled[path] = file
	}
	files := token.NewFileSet()
	return goChecker{files, importer.ForCompiler(files, "gc", func(path string) (io.ReadCloser, error) {
		if compiled[path] == "" {
			return nil, errors.New("it is not among this test's packages")
		}
		return os.Open(compiled[path])
	})}
}

// check takes a block for the body of a function that returns an error.
func (g goChecker) check(_ *testing.T, p piece) (mistakes error) {
	var source strings.Builder
	fmt.Fprintln(&source, "package fragment")
	for path, name := range packages {
		fmt.Fprintf(&source, "import %s %q\n", name, path)
	}
	fmt.Fprintln(&source, strings.Join(importLine.FindAllString(p.text, -1), "\n"))
	fmt.Fprintln(&source, surroundings[p.page])
	fmt.Fprintf(&source, "func _() error {\n//line %s:%d\n%s\nreturn nil\n}\n", p.page, p.line, importLine.ReplaceAllString(p.text, ""))
	file, err := parser.ParseFile(g.files, "surroundings", source.String(), 0)
	if err != nil {
		return err
	}

	config := types.Config{Importer: g.importer, Error: func(err error) {
		// A fragment ends before it has used all that it declares.
		if !strings.Contains(err.Error(), "and not used") {
			mistakes = errors.Join(mistakes, err)
		}
	}}
	_, _ = config.Check("fragment", g.files, []*ast.File{file}, nil) // Error has seen each mistake.
	return mistakes
}
