package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
)

// targetLabels are those that Prometheus adds to all that it scrapes from a Pod.
const targetLabels = `namespace="platform",job="reconq",instance="one"`

var sampleLine = regexp.MustCompile(`(?m)^(\w+)(?:\{(.*)\})? (\S+)$`)

type sample struct {
	metric, series string
	labels         map[string]string
	value          float64
}

// scrape is a /metrics page as Prometheus would store it.
type scrape []sample

func parse(t *testing.T, page string) (s scrape) {
	t.Helper()
	for _, m := range sampleLine.FindAllStringSubmatch(page, -1) {
		value, err := strconv.ParseFloat(m[3], 64)
		rig.Must(t, err)
		one := sample{m[1], m[1] + "{" + targetLabels + "," + m[2] + "}", map[string]string{}, value}
		for _, label := range matcher.FindAllStringSubmatch(one.series, -1) {
			one.labels[label[1]] = label[3]
		}
		s = append(s, one)
	}
	return s
}

func (s scrape) only(metric string) scrape {
	return slices.DeleteFunc(slices.Clone(s), func(one sample) bool { return one.metric != metric })
}

// has reports whether a sample has the label, with that value unless it is empty.
func (s scrape) has(label, value string) bool {
	return slices.ContainsFunc(s, func(one sample) bool {
		got, ok := one.labels[label]
		return ok && (value == "" || got == value)
	})
}

type object = map[string]any

// expect has promtool replay an hour in which gauges keep their scraped values, and
// counters grow by theirs each minute. At its end each query must give the value 1,
// once for each of its label sets in want.
func (s scrape) expect(t *testing.T, want map[string][]string) {
	t.Helper()
	counter := regexp.MustCompile(`_(total|bucket)$`)
	used := fmt.Sprint(want) + string(read(t, alertsPath))
	var series, checks []object
	for _, one := range s {
		if !strings.Contains(used, one.metric) {
			continue
		}
		values := fmt.Sprintf("%f+0x60", one.value)
		if counter.MatchString(one.metric) {
			values = fmt.Sprintf("0+%fx60", one.value)
		}
		series = append(series, object{"series": one.series, "values": values})
	}
	for expr, results := range want {
		var samples []object
		for _, labels := range results {
			samples = append(samples, object{"labels": labels, "value": 1})
		}
		checks = append(checks, object{"expr": expr, "eval_time": "1h", "exp_samples": samples})
	}
	rules, err := filepath.Abs(alertsPath)
	rig.Must(t, err)
	data, err := json.Marshal(object{
		"rule_files": []string{rules},
		"tests":      []object{{"interval": "1m", "input_series": series, "promql_expr_test": checks}},
	})
	rig.Must(t, err)
	path := filepath.Join(t.TempDir(), "test.json")
	rig.Must(t, os.WriteFile(path, data, 0o600))
	promtool(t, "", "test", "rules", path)
}
