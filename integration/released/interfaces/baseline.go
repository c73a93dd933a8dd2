package main

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"sigs.k8s.io/yaml"
)

const (
	exceptionsFile = "exceptions.yaml"
	noExceptions   = `# Deliberate changes since the last release that break nobody. Each entry has the released
# line (was), the line that replaces it (now), and the reason (why). "make baseline" empties the list.
`
)

// exception allows one released line to be replaced by another.
type exception struct {
	Was string `json:"was"`
	Now string `json:"now"`
	Why string `json:"why"`
}

func writeBaseline(dir string, current map[string]description) error {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	for name, d := range current {
		if len(d) == 0 {
			return fmt.Errorf("found nothing to record in %s", name)
		}
		if err := os.WriteFile(filepath.Join(dir, name), []byte(strings.Join(d.sorted(), "\n")+"\n"), 0o644); err != nil {
			return err
		}
	}
	return os.WriteFile(filepath.Join(dir, exceptionsFile), []byte(noExceptions), 0o644)
}

// checkBaseline returns an error that names each released line that current lacks, and
// each exception that is not needed.
func checkBaseline(dir string, current map[string]description) error {
	exceptions, err := readExceptions(filepath.Join(dir, exceptionsFile))
	if err != nil {
		return err
	}
	unused := maps.Clone(exceptions)
	var report strings.Builder
	for _, name := range slices.Sorted(maps.Keys(current)) {
		released, err := readDescription(filepath.Join(dir, name))
		if err != nil {
			return err
		}
		for _, line := range released.sorted() {
			if current[name].keeps(line) {
				continue
			}
			delete(unused, line)
			if e, ok := exceptions[line]; ok && current[name][e.Now] {
				continue
			}
			fmt.Fprintf(&report, "\n  %s\n    was  %s", name, line)
			replacements := slices.DeleteFunc(current[name].about(line), func(now string) bool { return released[now] })
			for _, now := range replacements {
				fmt.Fprintf(&report, "\n    now  %s", now)
			}
			if len(replacements) == 0 {
				report.WriteString("\n    now  removed")
			}
		}
	}
	var problems []error
	if report.Len() > 0 {
		problems = append(problems, fmt.Errorf("these changes break the last release's interfaces (see docs/internals/releasing.md):%s", &report))
	}
	for _, line := range slices.Sorted(maps.Keys(unused)) {
		problems = append(problems, fmt.Errorf("%s: %q is not a released line that has changed; remove its entry", exceptionsFile, line))
	}
	return errors.Join(problems...)
}

func readDescription(file string) (description, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	d := description{}
	for line := range strings.Lines(string(text)) {
		d[strings.TrimSpace(line)] = true
	}
	if delete(d, ""); len(d) == 0 {
		return nil, fmt.Errorf("%s is empty", file)
	}
	return d, nil
}

// readExceptions returns each exception under its released line.
func readExceptions(file string) (map[string]exception, error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return nil, err
	}
	var list []exception
	if err := yaml.UnmarshalStrict(text, &list); err != nil {
		return nil, fmt.Errorf("%s: %w", file, err)
	}
	exceptions := map[string]exception{}
	for i, e := range list {
		if e.Was == "" || e.Now == "" || e.Why == "" {
			return nil, fmt.Errorf("%s: entry %d needs all of was, now and why", file, i+1)
		}
		exceptions[e.Was] = e
	}
	return exceptions, nil
}
