package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// workOnObjects starts `reconq work --stdin object` with a shell line.
func workOnObjects(t *testing.T, b *rig.Broker, queue, line string) *testenv.Process {
	t.Helper()
	return rig.StartExecutable(t, reconqProgram(t), "work", queue, "--server", b.Addr, "--timeout", "1m", "--stdin", "object", "--", "sh", "-c", line)
}

func TestACommandGetsItsObjectOnStandardInput(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	maps, dir := r.Objects(rig.ConfigMap), t.TempDir()
	maps.Create("a")
	listed := maps.Touch("a")
	b := r.StartBroker(rig.Manifest("maps", "for: "+maps.Source(), "shareObjects: true"))
	q := r.Queue("maps", b)
	workOnObjects(t, b, q.Name, fmt.Sprintf(`cd '%s'; [ "$RECONQ_NAME" = unread ] || { cat > part && mv part "$RECONQ_NAME"; }`, dir))
	// expect waits for a run that got a at a version, or nothing if that is empty.
	expect := func(version string) {
		t.Helper()
		var input []byte
		var got corev1.ConfigMap
		rig.Eventually(t, func(context.Context) (err error) {
			if input, err = os.ReadFile(filepath.Join(dir, "a")); err != nil || version == "" && len(input) == 0 {
				return err
			}
			if err = json.Unmarshal(input, &got); err == nil && got.ResourceVersion != version {
				err = fmt.Errorf("the command got version %q, want %q", got.ResourceVersion, version)
			}
			return err
		})
		if version != "" && (got.APIVersion != "v1" || got.Kind != "ConfigMap" || bytes.IndexByte(input, '\n') != len(input)-1) {
			t.Errorf("got %.300q, want one line that names its kind", input)
		}
	}
	expect(listed)

	// This is more than a pipe holds.
	maps.Create("unread")
	maps.Patch("unread", fmt.Sprintf(`{"data": {"large": %q}}`, strings.Repeat("x", 200<<10)))
	// JSON writes each of these characters as six, which takes the object past gRPC's default limit.
	expect(maps.Patch("a", fmt.Sprintf(`{"data": {"large": %q}}`, strings.Repeat("<", 700<<10))))

	maps.Delete("a")
	expect("")
	if totals := q.WaitEmpty().GetTotals(); totals.GetNacks() > 0 {
		t.Errorf("runs have failed: %v", totals)
	}
}

func TestAQueueThatCannotGiveObjectsEndsTheWorker(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("private", "for: "+r.Objects(rig.Widget).Source()) + rig.Manifest("kindless", "shareObjects: true"))
	for name, want := range map[string]string{"private": "shareObjects", "kindless": "has no spec.for"} {
		q := r.Queue(name, b)
		for _, keys := range [][]string{nil, {"a/b", "a/c"}} {
			q.Enqueue(keys...)
			p := workOnObjects(t, b, name, "echo the command ran")
			var exit *exec.ExitError
			if err := p.Wait(rig.Context(t)); !errors.As(err, &exit) || strings.Count(p.Log.String(), want) != 1 || p.Log.Contains("the command ran") {
				t.Errorf("%s with the keys %q ended with %v, want one error that names %s:\n%s", name, keys, err, want, p.Log)
			}
			if totals := q.WaitCounts(rig.Counts{Ready: uint64(len(keys))}).GetTotals(); totals.GetNacks()+totals.GetExpiries() > 0 {
				t.Errorf("%s has failed runs: %v", name, totals)
			}
		}
	}
}
