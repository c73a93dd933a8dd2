package cache

import (
	"fmt"
	"strings"
	"testing"
	"time"
)

// managed makes an object from entries such as "helm@5:ab": helm wrote at second 5, and owns the fields a and b.
func managed(t *testing.T, entries string) *Object {
	var list []string
	for _, entry := range strings.Fields(entries) {
		name, rest, _ := strings.Cut(entry, "@")
		second, owned, _ := strings.Cut(rest, ":")
		var fields []string
		for _, field := range owned {
			fields = append(fields, fmt.Sprintf(`"f:%c": {}`, field))
		}
		list = append(list, fmt.Sprintf(`{"manager": %q, "time": "2026-01-01T00:00:%02sZ", "fieldsV1": {%s}}`, name, second, strings.Join(fields, ",")))
	}
	return mustObject(t, []byte(`{"metadata": {"name": "a", "managedFields": [`+strings.Join(list, ",")+`]}}`))
}

func TestWriters(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 30, 0, time.UTC)
	for _, c := range []struct{ name, before, after, writer, overwritten string }{
		{"a newer entry", "helm@1:a op@2:b", "helm@30:a op@2:b", "helm", ""},
		{"a new entry in the same second as another", "helm@30:a", "helm@30:a op@30:b", "op", ""},
		{"a field changes hands", "helm@1:ab op@2:c", "helm@1:a op@30:bc", "op", "helm"},
		{"an entry's last field changes hands within a second", "helm@30:a", "op@30:a", "op", "helm"},
		{"a second write within a second", "helm@1:a op@30:b", "helm@1:a op@30:b", "op", ""},
		{"a manager's status entry", "op@1:a helm@2:c", "op@1:a helm@2:c op@30:b", "op", ""},
		{"two writes that a relist has merged", "helm@1:a op@2:b", "helm@20:a op@10:b", "helm", ""},
		{"either of two within a second", "helm@30:a op@30:b", "helm@30:a op@30:b", "", ""},
		{"a write that leaves no trace", "helm@1:a", "helm@1:a", "", ""},
		{"the removal of a field", "helm@1:ab op@30:c", "helm@1:a op@30:c", "", ""},
		{"no managed fields", "", "", "", ""},
	} {
		before, after := managed(t, c.before), managed(t, c.after)
		for _, pair := range [][2]*Object{{before, after}, {before.metadataOnly(), after.metadataOnly()}} {
			if writer, overwritten := pair[1].Writers(pair[0], now); writer != c.writer || overwritten != c.overwritten {
				t.Errorf("%s: got %q over %q, want %q over %q", c.name, writer, overwritten, c.writer, c.overwritten)
			}
		}
	}
	for entries, want := range map[string]string{"helm@1:a op@2:b": "op", "a@1:a b@1:b c@2:c": "c", "helm@2:a op@2:b": "", "": ""} {
		if got, _ := managed(t, entries).Writers(nil, now); got != want {
			t.Errorf("the writer of a new object with %q is %q, want %q", entries, got, want)
		}
	}
}
