package monitoring

import (
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// These find the names in a query. Whether it parses is left to promtool.
var (
	labelValues = regexp.MustCompile(`^label_values\((.+), *(\w+)\)$`)
	grouping    = regexp.MustCompile(`\b(?:by|without|on|ignoring|group_left|group_right) *\(([^)]*)\)`)
	operand     = regexp.MustCompile(`\[[^\]]*\]|\b([a-zA-Z_][\w:]*)\s*(\(|\{(?:[^}"]|"[^"]*")*\})?`)
	matcher     = regexp.MustCompile(`(\w+) *(=~|!~|!=|=) *"((?:[^"\\]|\\.)*)"`)
	placeholder = regexp.MustCompile(`\{\{ *(?:\$labels\.)?(\w+) *\}\}`)
	keywords    = []string{"and", "or", "unless", "bool", "offset"}
)

// missing lists the metrics, labels and label values that q names and s lacks.
func (s scrape) missing(q query) (names []string) {
	var read scrape
	for _, m := range operand.FindAllStringSubmatch(grouping.ReplaceAllString(q.expr, ""), -1) {
		metric, rest := m[1], m[2]
		if metric == "" || rest == "(" || slices.Contains(keywords, metric) {
			continue
		}
		own := s.only(metric)
		if len(own) == 0 {
			names = append(names, metric)
			continue
		}
		read = append(read, own...)
		for _, m := range matcher.FindAllStringSubmatch(rest, -1) {
			// A variable can stand for any value.
			values := []string{""}
			if !strings.HasPrefix(m[3], "$") {
				values = strings.Split(m[3], "|")
			}
			for _, value := range values {
				if !own.has(m[1], value) {
					names = append(names, fmt.Sprintf("%s{%s=%q}", metric, m[1], value))
				}
			}
		}
	}
	for _, m := range slices.Concat(grouping.FindAllStringSubmatch(q.expr, -1), placeholder.FindAllStringSubmatch(q.text, -1)) {
		for label := range strings.FieldsSeq(strings.ReplaceAll(m[1], ",", " ")) {
			if !read.has(label, "") {
				names = append(names, "label "+label)
			}
		}
	}
	return names
}

func TestMissingNamesAreFound(t *testing.T) {
	t.Parallel()
	s := parse(t, "keys{queue=\"q\",state=\"ready\"} 1\nup 1\n")
	for _, c := range []struct {
		expr, text string
		want       []string
	}{
		{`max by (job, queue) (rate(keys{state="ready", queue=~"$queue"}[5m])) unless on (job) up`, "{{queue}}", nil},
		{`sum(rate(key[5m])) and upp == 1`, "", []string{"key", "upp"}},
		{`keys{state=~"ready|redy"} or up{queue=~"$queue"}`, "", []string{`keys{state="redy"}`, `up{queue=""}`}},
		{`sum by (job, name) (keys)`, "{{ $labels.watch }} {{ $value }} {{pod}}", []string{"label name", "label watch", "label pod"}},
	} {
		if diff := cmp.Diff(c.want, s.missing(query{expr: c.expr, text: c.text})); diff != "" {
			t.Errorf("%s (-want +got):\n%s", c.expr, diff)
		}
	}
}
