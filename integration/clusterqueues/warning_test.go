package clusterqueues

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// waitWarning waits until the message of the resource's Warning condition has some text or, if that is empty, until there is none.
func (s *scene) waitWarning(name, want string) {
	s.t.Helper()
	rig.Eventually(s.t, func(context.Context) error {
		got := s.kubectl("", "get", "reconcilequeue", name, "-o", `jsonpath={.status.conditions[?(@.type=="Warning")].message}`)
		if !strings.Contains(got, want) || want == "" && got != "" {
			return fmt.Errorf("the warning is %q, want %q", got, want)
		}
		return nil
	})
}

func TestAPathThatGivesNothingIsReportedEverywhere(t *testing.T) {
	s := newScene(t)
	b := s.start(noFiles, "--kubeconfig", s.Cluster.KubeconfigPath)
	// Only the cluster knows the schema of a custom kind, and ReconcileQueue is one.
	spec := func(path string) string {
		return `for: {apiVersion: reconq.dev/v1, kind: ReconcileQueue, triggers: [{changed: ["` + path + `"]}]}`
	}
	const fix = `did you mean "spec.watches[*].kind"?`
	s.apply("q", spec("spec.watches.kind"))
	s.waitActive("q")
	s.waitWarning("q", fix)
	s.waitLog(b, `spec.watches[*].kind`)

	reconq, err := testenv.Reconq(t.Context())
	rig.Must(t, err)
	contains(t, s.run(reconq, "", "--server", b.Addr, "describe", "q"), "Warning:      spec.for.triggers[0].changed[0]: ", fix)
	contains(t, s.run(reconq, "", "--server", b.Addr, "queues"), "PathWarning")

	file := filepath.Join(t.TempDir(), "q.yaml")
	rig.Must(t, os.WriteFile(file, []byte(rig.Manifest("q", spec("spec.watches.kind"))), 0o600))
	check := func(args ...string) string {
		p := rig.StartProgram(t, "server/cmd/reconqd", append([]string{"check", "--config", file}, args...)...)
		rig.Must(t, p.Wait(rig.Context(t)))
		return p.Log.String()
	}
	contains(t, check("--kubeconfig", s.Cluster.KubeconfigPath), "warning: queue q: ", fix, "No mistakes in: q\nWarnings: 1\n")
	rig.Equal(t, "a check without the cluster", check(), "No mistakes in: q\n")

	s.apply("q", spec("spec.watches[*].kind"))
	s.waitActive("q")
	s.waitWarning("q", "")
	s.Queue("q", b).WaitInfo("without warnings", func(info *pb.Queue) bool { return len(info.GetWarnings()) == 0 })
}
