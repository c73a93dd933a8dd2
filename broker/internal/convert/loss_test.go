package convert

import (
	"strings"
	"testing"
)

func TestLossIsCountedInTheSingularAndPlural(t *testing.T) {
	for _, c := range []struct {
		part string
		n    int
		want string
	}{
		{"waiting", 1, `1 entry of the index "waiting"`},
		{"waiting", 2, `2 entries of the index "waiting"`},
		{"records", 1, "the record of about 1 key,"},
		{"records", 2, "the records of about 2 keys,"},
	} {
		if got := describePart(c.part, c.n); !strings.Contains(got, c.want) {
			t.Errorf("%d of %s: got %q, want %q in it", c.n, c.part, got, c.want)
		}
	}
}
