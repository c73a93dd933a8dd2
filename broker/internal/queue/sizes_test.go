package queue_test

import (
	"strings"
	"testing"
	"unicode"

	"github.com/reconq/reconq/broker/internal/queue"
)

func TestChecks(t *testing.T) {
	version := func(resource, version string) error {
		return queue.ReadVersion{Resource: resource, Version: version}.Check()
	}
	for _, c := range []struct {
		name string
		err  error
		// want is part of the error, and empty if there is none.
		want string
	}{
		{"key", queue.CheckKey("ns/名前 {x}"), ""},
		{"longest key", queue.CheckKey(strings.Repeat("é", 512)), ""},
		{"empty key", queue.CheckKey(""), "1 to 1024 bytes"},
		{"long key", queue.CheckKey(strings.Repeat("é", 512) + "\x1b"), "1025 bytes; the limit is 1024"},
		{"invalid key", queue.CheckKey("a\xff"), "not valid UTF-8"},
		{"key with NUL", queue.CheckKey("a\x00"), "control character"},
		{"key with a newline", queue.CheckKey("a\nb"), "control character"},
		{"key with a C1 control", queue.CheckKey("a\u009b"), "control character"},
		{"longest holder", queue.CheckHolder(strings.Repeat("w", 253)), ""},
		{"long holder", queue.CheckHolder(strings.Repeat("w", 254)), "the limit is 253"},
		{"lowest priority", queue.CheckPriority(-100), ""},
		{"highest priority", queue.CheckPriority(100), ""},
		{"low priority", queue.CheckPriority(-101), "-100 to 100"},
		{"high priority", queue.CheckPriority(101), "-100 to 100"},
		{"no duration", queue.CheckDuration(0), ""},
		{"longest duration", queue.CheckDuration(queue.MaxDuration), ""},
		{"negative duration", queue.CheckDuration(-1), "negative"},
		{"long duration", queue.CheckDuration(queue.MaxDuration + 1), "87600h"},
		{"read version", version("deployments.apps", strings.Repeat("9", 64)), ""},
		{"no resource", version("", "1"), "resource"},
		{"resource with a colon inside", version("a:b", "1"), "resource"},
		{"no version", version("pods", ""), "digits"},
		{"leading zero", version("pods", "01"), "digits"},
		{"version with a letter inside", version("pods", "1e9"), "digits"},
		{"long version", version("pods", strings.Repeat("9", 65)), "64 digits"},
	} {
		switch {
		case c.err == nil && c.want == "":
		case c.err == nil || c.want == "" || !strings.Contains(c.err.Error(), c.want):
			t.Errorf("%s: got error %v, want %q", c.name, c.err, c.want)
		case len(c.err.Error()) > 250 || strings.ContainsFunc(c.err.Error(), unicode.IsControl):
			t.Errorf("%s: error %q is not fit for a terminal", c.name, c.err)
		}
	}
}

func TestCleanError(t *testing.T) {
	x := func(n int) string { return strings.Repeat("x", n) }
	for _, c := range []struct{ name, text, want string }{
		{"valid text is kept", "no\n名前", "no\n名前"},
		{"invalid bytes are replaced", "a\xffb", "a\uFFFDb"},
		{"text at the limit is kept", x(2048), x(2048)},
		{"longer text is cut", x(2049), x(2048)},
		{"a character is not split", x(2046) + "名", x(2046)},
		{"a replacement counts towards the limit", x(2047) + "\xff", x(2047)},
	} {
		if got := queue.CleanError(c.text); got != c.want {
			t.Errorf("%s: got %d bytes, %.20q", c.name, len(got), got)
		}
	}
}
