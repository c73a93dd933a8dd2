package rig

import "testing"

// failures is a test that notes whether it has failed, instead of failing.
type failures struct {
	testing.TB
	failed bool
}

func (f *failures) Errorf(string, ...any) { f.failed = true }

func TestACrashInALogFailsTheTest(t *testing.T) {
	for line, want := range map[string]bool{
		"WARNING: DATA RACE":                        true,
		"panic: assignment to entry in nil map":     true,
		"fatal error: concurrent map writes":        true,
		`level=ERROR stack="goroutine 7 [running]:`: true,
		`level=INFO error="panic: in a handler"`:    false,
	} {
		var f failures
		t.Run("", func(t *testing.T) {
			f.TB = t
			Must(t, startProcess(&f, "echo", "echo", []string{line}).Wait(Context(t)))
		})
		if f.failed != want {
			t.Errorf("a log with %q fails the test: %t, want %t", line, f.failed, want)
		}
	}
}
