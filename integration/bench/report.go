package main

import (
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"math"
	"os"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
)

// row is one line of the table.
type row struct {
	Measure string `json:"measure"`
	Reconq  string `json:"reconq"`
	Peer    string `json:"peer,omitempty"`
	// Value is what the target bounds: a ratio if there is a peer.
	Value  float64 `json:"value"`
	Target *target `json:"target,omitempty"`
	// Stolen is the percentage of the cores' time that a virtual machine's host withheld.
	Stolen float64 `json:"stolen"`
}

// target bounds a row's value.
type target struct {
	AtLeast bool    `json:"atLeast"`
	Bound   float64 `json:"bound"`
}

func atLeast(bound float64) *target { return &target{true, bound} }
func atMost(bound float64) *target  { return &target{false, bound} }

// compare returns a row for the ratio of two figures in one unit.
func compare(measure string, ours float64, peer string, theirs float64, unit string, t *target) row {
	return row{Measure: measure, Reconq: amount(ours, unit), Peer: peer + ": " + amount(theirs, unit), Value: ours / theirs, Target: t}
}

// single returns a row for a figure that has no peer.
func single(measure string, value float64, unit string, t *target) row {
	return row{Measure: measure, Reconq: amount(value, unit), Value: value, Target: t}
}

// amount keeps three significant digits, which is more than the noise leaves.
func amount(value float64, unit string) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(value, 'g', 3, 64), 64)
	return strings.TrimSpace(strconv.FormatFloat(rounded, 'f', -1, 64) + " " + unit)
}

func (r row) verdict() (ratio, wanted, met string) {
	if r.Peer != "" {
		ratio = amount(r.Value, "")
	}
	switch t := r.Target; {
	case t == nil:
		return ratio, "", ""
	case t.AtLeast:
		return ratio, "at least " + amount(t.Bound, ""), yesOrNo(r.Value >= t.Bound)
	default:
		return ratio, "at most " + amount(t.Bound, ""), yesOrNo(r.Value <= t.Bound)
	}
}

func yesOrNo(b bool) string {
	if b {
		return "yes"
	}
	return "NO"
}

func (f figures) String() string {
	var words []string
	for _, name := range slices.Sorted(maps.Keys(f)) {
		words = append(words, name+"="+amount(f[name], ""))
	}
	return strings.Join(words, " ")
}

type report struct {
	Machine string               `json:"machine"`
	Runs    int                  `json:"runs"`
	Scale   float64              `json:"scale"`
	Rows    []row                `json:"rows"`
	Samples map[string][]figures `json:"samples"`
}

func newReport(runs int, scale float64) *report {
	machine := fmt.Sprintf("%d cores, %s/%s, %s", runtime.NumCPU(), runtime.GOOS, runtime.GOARCH, runtime.Version())
	return &report{Machine: machine, Runs: runs, Scale: scale, Samples: map[string][]figures{}}
}

func (r *report) add(m measure, samples []figures) {
	medians := figures{}
	for name := range samples[0] {
		var values []float64
		for _, s := range samples {
			values = append(values, s[name])
		}
		if medians[name] = percentile(values, 50); slices.Contains(m.worst, name) {
			medians[name] = slices.Max(values)
		}
	}
	for _, row := range m.rows(medians) {
		row.Stolen = medians[stolenFigure]
		r.Rows = append(r.Rows, row)
	}
	r.Samples[m.name] = samples
}

// percentile returns the least value that p percent of them do not exceed.
func percentile(values []float64, p float64) float64 {
	sorted := slices.Sorted(slices.Values(values))
	return sorted[max(0, int(math.Ceil(p/100*float64(len(sorted))))-1)]
}

func (r *report) save(path string) error {
	if path == "" {
		return nil
	}
	data, err := json.MarshalIndent(r, "", "  ")
	if err != nil {
		return err
	}
	return os.WriteFile(path, append(data, '\n'), 0o600)
}

func (r *report) print(w io.Writer) error {
	var b strings.Builder
	fmt.Fprintf(&b, "Medians of %d runs at scale %v, on %s.\n\nMEASURE\tRECONQ\tPEER\tRATIO\tTARGET\tMET\tSTOLEN\n", r.Runs, r.Scale, r.Machine)
	for _, row := range r.Rows {
		ratio, wanted, met := row.verdict()
		fmt.Fprintf(&b, "%s\t%s\t%s\t%s\t%s\t%s\t%.0f%%\n", row.Measure, row.Reconq, row.Peer, ratio, wanted, met, row.Stolen)
	}
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, b.String()); err != nil {
		return err
	}
	return table.Flush()
}
