package main

import (
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAReportJudgesMedians(t *testing.T) {
	r := newReport(3, 1)
	r.add(measure{name: "m", worst: []string{"longest"}, rows: func(m figures) []row {
		return []row{
			compare("fast", m["ours"], "peer", m["theirs"], "keys/s", atLeast(2)),
			compare("faster", m["ours"], "peer", m["theirs"], "keys/s", atLeast(3)),
			single("small", m["theirs"], "bytes", atMost(500)),
			single("never", m["longest"], "ms", atMost(10)),
		}
	}}, []figures{{"ours": 9000, "theirs": 1, "longest": 50, "stolen": 0}, {"ours": 1234, "theirs": 600}, {"ours": 10, "theirs": 700}})
	var out strings.Builder
	if err := r.print(&out); err != nil {
		t.Fatal(err)
	}
	const want = "fast 1230 keys/s peer: 600 keys/s 2.06 at least 2 yes 0% " +
		"faster 1230 keys/s peer: 600 keys/s 2.06 at least 3 NO 0% small 600 bytes at most 500 NO 0% never 50 ms at most 10 NO 0%"
	if got := strings.Join(strings.Fields(out.String()), " "); !strings.HasSuffix(got, want) {
		t.Errorf("got %q, want it to end in %q", got, want)
	}
}

// The other measures take too long to start for every run of the tests.
func TestAMeasureRunsEndToEnd(t *testing.T) {
	path := filepath.Join(t.TempDir(), "bench.json")
	if err := run(t.Context(), []string{"--only", "key-memory", "--runs", "2", "--scale", "0.01", "--json", path}); err != nil {
		t.Fatal(err)
	}
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	var r report
	if err := json.Unmarshal(data, &r); err != nil {
		t.Fatal(err)
	}
	if len(r.Samples["key-memory"]) != 2 || len(r.Rows) != 1 || r.Rows[0].Value < float64(len(keyOf(0))) {
		t.Errorf("the report is %s", data)
	}
}
