package e2e

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

// shell returns a function that runs a line in which kubectl and reconq reach the rig's servers.
func shell(t *testing.T, r *rig.Rig, b *rig.Broker) func(line string) (stdout, stderr string, err error) {
	t.Helper()
	kubectl, err := testenv.FindTool("kubectl")
	rig.Must(t, err)
	path := strings.Join([]string{filepath.Dir(kubectl), filepath.Dir(reconqProgram(t)), os.Getenv("PATH")}, ":")
	env := []string{"PATH=" + path, "HOME=" + t.TempDir(), "KUBECONFIG=" + r.Cluster.KubeconfigPath, "RECONQ_SERVER=" + b.Addr, "GORACE=atexit_sleep_ms=0"}
	return func(line string) (string, string, error) {
		var stderr strings.Builder
		cmd := exec.CommandContext(rig.Context(t), "sh", "-c", line)
		cmd.Env, cmd.Stderr = env, &stderr
		out, err := cmd.Output()
		return string(out), stderr.String(), err
	}
}

func TestKubectlListingsAreReadRightOrAnswered(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.Widget)
	keys := []string{objects.Create("kiln"), objects.Create("mill")}
	q, b := startQueue(r, "for: "+objects.Source(everyChange))
	q.WaitCounts(rig.Counts{Ready: 2})
	run := shell(t, r, b)
	// Other tests have widgets too.
	ours := " --field-selector metadata.namespace=" + r.Namespace

	var advice string
	for form, isRefused := range map[string]bool{
		"-A -o name": true, "-A --no-headers": true, "-n " + r.Namespace: true, "-A -o yaml": true, "-A -o json": true,
		"-A -o 'jsonpath={.items[*].metadata.name}'": true, "-A -o custom-columns=:metadata.name": false,
	} {
		_, message, err := run("kubectl get widgets " + form + ours + " | reconq enqueue q -")
		rig.Equal(t, "the refusal of "+form, err != nil, isRefused)
		var found bool
		if _, advice, found = strings.Cut(strings.TrimSpace(message), "to list the keys: "); !found {
			t.Fatalf("%s gets no advice: %q", form, message)
		}
	}
	for _, list := range []string{advice, "kubectl get widgets -A"} {
		out, message, err := run("reconq purge q --yes >/dev/null && " + list + ours + " | reconq enqueue q -")
		rig.Must(t, err)
		rig.Equal(t, "the answer to "+list, out+message, "Enqueued 2 keys in q.\n")
		for _, key := range keys {
			rig.Equal(t, "the state of "+key, q.Key(key).GetState(), ready)
		}
	}

	out, _, err := run(strings.Replace(advice, "widget."+strings.TrimSuffix(objects.Kind.APIVersion, "/v1"), "namespace", 1))
	rig.Must(t, err)
	rig.Equal(t, "whether the advice lists a cluster-scoped object", slices.Contains(strings.Fields(out), r.Namespace), true)

	_, message, err := run("kubectl get widgets -A -o name" + ours + " | reconq drop q -")
	rig.Must(t, err)
	rig.Mentions(t, "the warning of drop", message, "2 lines of standard input may name no Widget", advice)
}

func TestTheCommandNamesALoopAndItsWriters(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	// The API server tracks no writers in an object that was created without any field.
	object := &unstructured.Unstructured{Object: map[string]any{"metadata": map[string]any{"name": "a"}, "data": map[string]any{"owner": "none"}}}
	_, err := objects.API.Create(rig.Context(t), object, metav1.CreateOptions{FieldManager: "right"})
	rig.Must(t, err)
	key := objects.Key("a")
	q, b := startQueue(r, "for: "+objects.Source("{events: [Update], changed: [data]}"))
	q.WaitState(key, ready)
	write := func(ctx context.Context, writer string) error {
		patch := fmt.Appendf(nil, `{"data": {"owner": %q}}`, writer)
		_, err := objects.API.Patch(ctx, "a", types.MergePatchType, patch, metav1.PatchOptions{FieldManager: writer})
		return err
	}
	rig.Must(t, write(rig.Context(t), "left"))
	waitOutput(t, b, `^Writer: +left, overwriting right\nChanged: +data\.owner$`, "explain", "q", key)

	q.Work(rig.Ack)
	q.WaitEnd(key, 1)
	for i := range 6 {
		rig.Must(t, write(rig.Context(t), []string{"right", "left"}[i%2]))
		q.WaitEnd(key, i+2)
	}
	waitOutput(t, b, `^`+key+` +7 +\S+ ago +loop +Two writers undo each other: "left" and "right"`, "top", "q")
	waitOutput(t, b, `succeeded +Update of `+key+` +right, overwriting left +data\.owner$`, "history", "q", key)
	waitOutput(t, b, `^Looping: +1 key; to see more: reconq top q\n +`+key+`: Two writers`, "describe", "q")
	waitOutput(t, b, `^q +active .* 1 key looping$`, "queues")
}
