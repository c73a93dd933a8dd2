package cli

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestReadRequest(t *testing.T) {
	path := filepath.Join(t.TempDir(), "result")
	for content, want := range map[string]string{
		"":                              " 0s",
		"\n":                            " 0s",
		"requeue-after 1h30m\n":         "requeue-after 1h30m0s",
		"\ufeffretry-after\t1.5\r\n":    "retry-after 1.5s",
		"hold-group 30":                 "hold-group 30s",
		"hold-group":                    "is not one request",
		"requeue 1s":                    "is not one request",
		"retry-after 1s\nhold-group 1s": "is not one request",
		"retry-after -1s":               "needs a time",
		"retry-after NaN":               "needs a time",
		"retry-after 99999999999999":    "needs a time",
		strings.Repeat("x", 257):        "at most 256 bytes",
		"\xff\xfeh\x00o\x00l\x00d\x00-\x00g\x00r\x00o\x00u\x00p\x00 \x005\x00\r\x00\n\x00": "hold-group 5s",
	} {
		if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
		r, err := readRequest(path)
		if got := fmt.Sprint(r.action, " ", r.after); err == nil && got != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %q and the error %v, want %q", content, got, err, want)
		}
	}
}
