package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func lines(all ...string) description {
	d := description{}
	for _, line := range all {
		d[line] = true
	}
	return d
}

// compare records released in a new folder, and returns what the check says about current.
func compare(t *testing.T, released, current description, exceptions string) string {
	t.Helper()
	dir := t.TempDir()
	if err := writeBaseline(dir, map[string]description{"x.txt": released}); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, exceptionsFile), []byte(noExceptions+exceptions), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := checkBaseline(dir, map[string]description{"x.txt": current}); err != nil {
		return err.Error()
	}
	return ""
}

// expect wants a report that ends with want, or none if want is empty.
func expect(t *testing.T, report, want string) {
	t.Helper()
	if got := strings.Join(strings.Fields(report), " "); !strings.HasSuffix(got, want) || want == "" && got != "" {
		t.Errorf("got the report %q, want %q", got, want)
	}
}

func TestComparison(t *testing.T) {
	const excused = "- {was: 'a: 1', now: 'a: 2', why: it means the same}"
	for name, c := range map[string]struct {
		released, current description
		exceptions, want  string
	}{
		"additions":              {lines("a: 1"), lines("a: 1", "a: 2", "b: 1"), "", ""},
		"a removal":              {lines("a: 1", "ab: 1"), lines("ab: 2", "ab: 1"), "", "x.txt was a: 1 now removed"},
		"a change":               {lines("a: 1"), lines("a: 2"), "", "was a: 1 now a: 2"},
		"one value of two":       {lines("a: 1", "a: 2"), lines("a: 2"), "", "was a: 1 now removed"},
		"two breaks":             {lines("a: 1", "b: 1"), lines(), "", "was a: 1 now removed x.txt was b: 1 now removed"},
		"null gains a type":      {lines("a: null"), lines("a: string"), "", ""},
		"null is removed":        {lines("a: null"), lines("b: null"), "", "was a: null now removed"},
		"a type becomes null":    {lines("a: string"), lines("a: null"), "", "now a: null"},
		"an exception":           {lines("a: 1"), lines("a: 2"), excused, ""},
		"a change beyond it":     {lines("a: 1"), lines("a: 3"), excused, "was a: 1 now a: 3"},
		"a removal after it":     {lines("a: 1"), lines(), excused, "was a: 1 now removed"},
		"a needless exception":   {lines("a: 1"), lines("a: 1"), excused, "remove its entry"},
		"an exception lacks why": {lines("a: 1"), lines("a: 2"), "- {was: 'a: 1', now: 'a: 2'}", "needs all of was, now and why"},
	} {
		t.Run(name, func(t *testing.T) { expect(t, compare(t, c.released, c.current, c.exceptions), c.want) })
	}
}

func TestRecordingEmptiesTheExceptions(t *testing.T) {
	dir := t.TempDir()
	file := filepath.Join(dir, exceptionsFile)
	if err := os.WriteFile(file, []byte("- {was: a, now: b, why: c}"), 0o600); err != nil {
		t.Fatal(err)
	}
	if err := writeBaseline(dir, map[string]description{"x.txt": lines("a: 1")}); err != nil {
		t.Fatal(err)
	}
	if left, err := readExceptions(file); err != nil || len(left) > 0 {
		t.Errorf("got the exceptions %v and the error %v, want neither", left, err)
	}
}

func TestAnEmptyBaselineFails(t *testing.T) {
	dir, current := t.TempDir(), map[string]description{"x.txt": lines("a: 1")}
	if err := writeBaseline(dir, current); err != nil {
		t.Fatal(err)
	}
	if err := os.Truncate(filepath.Join(dir, "x.txt"), 0); err != nil {
		t.Fatal(err)
	}
	if checkBaseline(dir, current) == nil {
		t.Error("the check passed")
	}
}
