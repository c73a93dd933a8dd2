// Command goapi fails when the exported Go API has broken with the last release's.
// With --record it makes today's API the baseline. Run it in integration/.
//
// A baseline is a package's declarations as Go text. Unlike the compiler's export
// data, that is small, can be reviewed, and suits any version of Go.
package main

import (
	"bytes"
	"errors"
	"flag"
	"fmt"
	"go/importer"
	"go/token"
	"go/types"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
)

const (
	module    = "github.com/reconq/reconq/"
	baselines = "released/go"
)

var unpromised = regexp.MustCompile(`/(internal|examples|cmd)(/|$)`)

func main() {
	record := flag.Bool("record", false, "replace the baseline")
	flag.Parse()

	run := check
	if *record {
		run = write
	}
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "goapi:", err)
		os.Exit(1)
	}
}

func check() error {
	current, imports, err := load()
	if err != nil {
		return err
	}
	files, err := filepath.Glob(filepath.Join(baselines, "*.txt"))
	if err != nil || len(files) == 0 {
		return errors.Join(err, fmt.Errorf("%s holds no baseline", baselines))
	}
	var report strings.Builder
	for _, file := range files {
		released, err := os.ReadFile(file)
		if err != nil {
			return err
		}
		path := module + strings.ReplaceAll(strings.TrimSuffix(filepath.Base(file), ".txt"), ".", "/")
		found, err := breaks(path, string(released), current[path], imports)
		if err != nil {
			return err
		}
		for _, message := range found {
			fmt.Fprintf(&report, "\n  %s: %s", strings.TrimPrefix(path, module), message)
		}
	}
	if report.Len() > 0 {
		return fmt.Errorf("these changes break the released API (see docs/releases.md):%s", &report)
	}
	return nil
}

func write() error {
	current, _, err := load()
	if err != nil {
		return err
	}
	if err := errors.Join(os.RemoveAll(baselines), os.MkdirAll(baselines, 0o755)); err != nil {
		return err
	}
	for path, text := range current {
		name := strings.ReplaceAll(strings.TrimPrefix(path, module), "/", ".") + ".txt"
		if err := os.WriteFile(filepath.Join(baselines, name), []byte(text), 0o644); err != nil {
			return err
		}
	}
	return nil
}

// load returns the outline of each promised package, by its path, and an importer
// of all that they depend on.
func load() (map[string]string, types.Importer, error) {
	all, err := list("-f", "{{if .GoFiles}}{{.ImportPath}}{{end}}", "./...")
	if err != nil {
		return nil, nil, err
	}
	var promised []string
	for path := range strings.FieldsSeq(all) {
		if !unpromised.MatchString(path) {
			promised = append(promised, path)
		}
	}
	compiled, err := list(append([]string{"-deps", "-export", "-f", "{{.ImportPath}} {{.Export}}"}, promised...)...)
	if err != nil {
		return nil, nil, err
	}
	exports := map[string]string{}
	for line := range strings.SplitSeq(compiled, "\n") {
		path, file, _ := strings.Cut(line, " ")
		exports[path] = file
	}
	imports := importer.ForCompiler(token.NewFileSet(), "gc", func(path string) (io.ReadCloser, error) {
		if exports[path] == "" {
			return nil, errors.New("the API no longer uses it")
		}
		return os.Open(exports[path])
	})

	outlines := map[string]string{}
	for _, path := range promised {
		pkg, err := imports.Import(path)
		if err != nil {
			return nil, nil, err
		}
		if outlines[path], err = outline(pkg); err != nil {
			return nil, nil, err
		}
	}
	return outlines, imports, nil
}

func list(args ...string) (string, error) {
	var out bytes.Buffer
	cmd := exec.Command("go", append([]string{"list"}, args...)...)
	cmd.Dir, cmd.Stdout, cmd.Stderr = "..", &out, os.Stderr
	if err := cmd.Run(); err != nil {
		return "", fmt.Errorf("go list: %w", err)
	}
	return out.String(), nil
}
