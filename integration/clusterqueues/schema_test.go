package clusterqueues

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/integration/internal/rig"
)

func TestTheSchemaAcceptsEveryExample(t *testing.T) {
	s := newScene(t)
	args := []string{"apply", "--dry-run=server", "--validate=strict", "-f", "../../broker/internal/manifest/testdata/every-field.yaml"}
	rig.Must(t, filepath.WalkDir("../../client/examples", func(path string, _ fs.DirEntry, err error) error {
		if err != nil || filepath.Ext(path) != ".yaml" {
			return err
		}
		data, err := os.ReadFile(path)
		if strings.Contains(string(data), "kind: ReconcileQueue") {
			args = append(args, "-f", path)
		}
		return err
	}))
	contains(t, s.kubectl("", args...), "/sites.example.com created", "/jobs created", "/deployments created", "/budgets created", "/databases created")
}

func TestTheSchemaChecksBounds(t *testing.T) {
	s := newScene(t)
	trigger := func(text string) string { return "for: {apiVersion: v1, kind: Pod, triggers: [{" + text + "}]}" }
	for _, spec := range []string{
		"leaseTTL: 500ms", "parkedTTL: 87600h", "minInterval: 0s", `resyncPeriod: "0"`, "runTimeout: 1h30.5m", "maxInFlight: 0",
		"retry: {initialDelay: 60s, maxDelay: 1m}", trigger("priority: -100"), trigger("debounce: {quiet: 1s, max: 1s}"),
		"groups: {}", "retry: {giveUpAfter: 0s}", trigger("interrupt: true, throttle: 1s"), trigger("interrupt: false, delay: 1s"),
	} {
		if err := s.tryApply("q", []string{metav1.DryRunAll}, spec); err != nil {
			t.Errorf("%s: %v", spec, err)
		}
	}
	for spec, want := range map[string]string{
		"leaseTTL: 499ms":                         "from 500ms to 87600h",
		"parkedTTL: 7d":                           "must be a duration",
		"parkedTTL: 87601h":                       "must be a duration",
		"minInterval: -1s":                        "spec.minInterval",
		"maxKeys: 0":                              "spec.maxKeys",
		"maxInFlight: 1.5":                        "spec.maxInFlight",
		"fairness: Tenant":                        `supported values: "None", "Namespace", "Group"`,
		"retry: {giveUpAfter: 1d}":                "must be a duration",
		"groups: {maxInFlight: -1}":               "spec.groups.maxInFlight",
		"groups: {breaker: {failures: 1}}":        "spec.groups.breaker.failures",
		"groups: {of: {apiVersion: v1, kind: A}}": "add path",
		trigger("interrupt: true, delay: 1s"):     "cannot interrupt",
		"rateLimit: {period: 1s}":                 "spec.rateLimit.limit: Required",
		"retry: {initialDelay: 2m, maxDelay: 1m}": "maxDelay must be at least initialDelay",
		"for: {apiVersion: v1}":                   "spec.for.kind: Required",
		trigger("priority: 101"):                  "priority",
		trigger("throttle: 1s, delay: 1s"):        "at most one of",
		trigger("debounce: {quiet: 2s, max: 1s}"): "max must be at least quiet",
		"watches: [{apiVersion: v1, kind: Pod, map: {referencedBy: {}}}]": "exactly one of path and keys",
	} {
		contains(t, fmt.Sprint(s.tryApply("q", []string{metav1.DryRunAll}, spec)), want)
	}
}
