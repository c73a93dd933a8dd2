package monitoring

import (
	"fmt"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/integration/internal/rig"
)

func TestRulesAreValid(t *testing.T) {
	t.Parallel()
	promtool(t, "", "check", "rules", alertsPath)
}

func TestEachAlertFiresAndKeepsQuiet(t *testing.T) {
	t.Parallel()
	files, err := filepath.Glob(unitTests)
	rig.Must(t, err)
	promtool(t, "", append([]string{"test", "rules"}, files...)...)

	fires, quiet := map[string]bool{}, map[string]bool{}
	for _, path := range files {
		var file struct {
			Tests []struct {
				Checks []struct {
					AlertName string
					Want      []any `json:"exp_alerts"`
				} `json:"alert_rule_test"`
			}
		}
		rig.Must(t, yaml.Unmarshal(read(t, path), &file))
		for _, test := range file.Tests {
			for _, check := range test.Checks {
				if len(check.Want) > 0 {
					fires[check.AlertName] = true
				} else {
					quiet[check.AlertName] = true
				}
			}
		}
	}
	for _, a := range alerts(t) {
		if !fires[a.Alert] || !quiet[a.Alert] {
			t.Errorf("%s is tested firing: %t, and quiet: %t; want both", a.Alert, fires[a.Alert], quiet[a.Alert])
		}
	}
}

func TestEachAlertHasItsSection(t *testing.T) {
	t.Parallel()
	page := string(read(t, runbookPath))
	var names, sections []string
	for _, m := range regexp.MustCompile(`(?m)^### (Reconq\w+)$`).FindAllStringSubmatch(page, -1) {
		sections = append(sections, m[1])
	}
	for _, a := range alerts(t) {
		names = append(names, a.Alert)
		anchor := "#" + strings.ToLower(a.Alert)
		if url := a.Annotations["runbook_url"]; !strings.HasSuffix(url, "/docs/operations.md"+anchor) {
			t.Errorf("%s links to %q, which is not its section", a.Alert, url)
		}
		if row := fmt.Sprintf("| [%s](%s) | %s | %s |", a.Alert, anchor, a.Labels["severity"], a.For); !strings.Contains(page, row) {
			t.Errorf("%s has no row that begins %s", runbookPath, row)
		}
	}
	if diff := cmp.Diff(names, sections); diff != "" {
		t.Errorf("(-alerts +sections):\n%s", diff)
	}
}
