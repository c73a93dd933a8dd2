// Package monitoring checks the alert rules and the Grafana dashboard with promtool,
// and against the metrics of a real broker.
package monitoring

import (
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

const (
	alertsPath    = "../../deploy/chart/files/alerts.yaml"
	dashboardPath = "../../deploy/chart/files/dashboard.json"
	unitTests     = "../../deploy/monitoring/*_test.yaml"
	runbookPath   = "../../docs/operations.md"
)

func TestMain(m *testing.M) { rig.Main(m) }

// promtool runs it, and fails the test with its output if it objects.
func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	path, err := testenv.FindTool("promtool")
	if err != nil {
		t.Fatal("promtool is missing: run `make test-tools`")
	}
	cmd := exec.CommandContext(rig.Context(t), path, args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %s: %v\n%s", strings.Join(args, " "), err, out)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(filepath.Clean(path))
	rig.Must(t, err)
	return data
}

type alert struct {
	Alert, Expr, For    string
	Labels, Annotations map[string]string
}

func alerts(t *testing.T) (all []alert) {
	t.Helper()
	var file struct{ Groups []struct{ Rules []alert } }
	rig.Must(t, yaml.Unmarshal(read(t, alertsPath), &file))
	for _, group := range file.Groups {
		all = append(all, group.Rules...)
	}
	if len(all) == 0 {
		t.Fatal("found no alert in", alertsPath)
	}
	return all
}

// query is PromQL, with the text that is filled in from the labels of its result.
type query struct{ owner, expr, text string }

type panel struct {
	Type, Title string
	Targets     []struct{ Expr, LegendFormat string }
	// Panels are those of a collapsed row.
	Panels []panel
}

// dashboardQueries returns the queries of the dashboard's variables and panels.
func dashboardQueries(t *testing.T) (all []query) {
	t.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []panel
	}
	rig.Must(t, json.Unmarshal(read(t, dashboardPath), &dashboard))
	for _, v := range dashboard.Templating.List {
		if v.Type != "query" {
			continue
		}
		m := labelValues.FindStringSubmatch(v.Query)
		if m == nil {
			t.Fatalf("the variable %s is not label_values(SERIES, LABEL): %s", v.Name, v.Query)
		}
		all = append(all, query{owner: "variable " + v.Name, expr: "count by (" + m[2] + ") (" + m[1] + ")"})
	}
	if len(dashboard.Panels) == 0 {
		t.Fatal("found no panel in", dashboardPath)
	}
	for panels := dashboard.Panels; len(panels) > 0; {
		p := panels[0]
		panels = append(panels[1:], p.Panels...)
		if p.Type != "row" && len(p.Targets) == 0 {
			t.Errorf("the panel %q has no query", p.Title)
		}
		for _, target := range p.Targets {
			all = append(all, query{"panel " + p.Title, target.Expr, target.LegendFormat})
		}
	}
	return all
}
