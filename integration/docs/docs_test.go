// Package docs checks README.md and the pages in docs against the product: their manifests,
// Go code, commands and links. It also follows the tutorial, on a real API server.
package docs

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/testenv"
)

const root = "../.."

// A rule returns the mistakes of one piece of a page.
type rule func(t *testing.T, p piece) error

// rules has an entry for each kind of piece: a code block's language, inline or link.
func rules(t *testing.T) map[string]rule {
	t.Helper()
	commands := newCommands(t)
	return map[string]rule{
		"yaml":    checkYAML,
		"go":      newGoChecker(t).check,
		"promql":  checkPromQL,
		"sh":      commands.checkScript,
		"console": commands.checkSession,
		inline:    commands.checkInline,
		link:      checkLink,
		// Diagrams, formulas and quoted output hold nothing to run.
		"text": func(*testing.T, piece) error { return nil },
	}
}

func check(t *testing.T, rules map[string]rule, pieces []piece) (mistakes error) {
	t.Helper()
	for _, p := range pieces {
		err := fmt.Errorf("no rule covers a block of the language %q", p.kind)
		if rule, ok := rules[p.kind]; ok {
			err = rule(t, p)
		}
		if err != nil {
			mistakes = errors.Join(mistakes, fmt.Errorf("%s:%d: %w", p.page, p.line, err))
		}
	}
	return mistakes
}

func TestPages(t *testing.T) {
	t.Parallel()
	rules := rules(t)
	paths, err := filepath.Glob(filepath.Join(root, "docs", "*.md"))
	must(t, err)
	internals, err := filepath.Glob(filepath.Join(root, "docs", "internals", "*.md"))
	must(t, err)

	found := map[string]int{}
	for _, path := range slices.Concat(paths, internals, []string{filepath.Join(root, "README.md")}) {
		name, err := filepath.Rel(root, path)
		must(t, err)
		pieces := parse(name, read(t, name)).pieces
		for _, p := range pieces {
			found[p.kind]++
		}
		if err := check(t, rules, pieces); err != nil {
			t.Error(err)
		}
	}
	t.Log("checked:", found)
	for kind := range rules {
		if found[kind] == 0 {
			t.Errorf("no page has a piece of the kind %q", kind)
		}
	}

	for _, c := range samples {
		err := check(t, rules, parse("docs/sample.md", c.markdown).pieces)
		if (err == nil) != (c.mistake == "") || !strings.Contains(fmt.Sprint(err), c.mistake) {
			t.Errorf("the sample\n%s\ngave %v, want the mistake %q", c.markdown, err, c.mistake)
		}
	}
}

// checkPromQL takes each line for a query.
func checkPromQL(t *testing.T, p piece) error {
	file := "groups:\n- name: docs\n  rules:\n"
	for i, query := range slices.Collect(strings.Lines(p.text)) {
		file += fmt.Sprintf("  - {record: line%d, expr: %q}\n", i+1, query)
	}
	_, err := run(t, tool(t, "promtool"), "check", "rules", tempFile(t, []byte(file)))
	return err
}

// run returns a program's output. It runs in the repository's root, with none of the user's settings.
func run(t *testing.T, program string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), program, args...)
	cmd.Dir, cmd.Env = root, cleanEnv(t)
	out, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", filepath.Base(program), err, out)
	}
	return string(out), nil
}

func cleanEnv(t *testing.T, more ...string) []string {
	t.Helper()
	return slices.Concat(more, []string{
		"PATH=" + os.Getenv("PATH"), "HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull, "GORACE=atexit_sleep_ms=0",
	})
}

func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := testenv.FindTool(name)
	must(t, err)
	return path
}

// programs returns the paths of the two commands, by name.
func programs(t *testing.T) map[string]string {
	t.Helper()
	reconq, err := testenv.Reconq(t.Context())
	must(t, err)
	reconqd, err := testenv.Reconqd(t.Context())
	must(t, err)
	return map[string]string{"reconq": reconq, "reconqd": reconqd}
}

// read returns a file of the repository.
func read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(root, name))
	must(t, err)
	return string(data)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
