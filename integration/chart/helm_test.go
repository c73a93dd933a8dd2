// Package chart tests the Helm chart: what it renders, and that a real API server,
// Valkey, brokers and a worker run on just that.
package chart

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

const (
	chartDir = "../../deploy/chart"
	examples = "../../deploy/examples/"
	website  = "../../client/examples/website/"
)

// run returns a program's standard output. It sees no cluster and no Helm setup but the test's.
func run(t *testing.T, program string, env []string, args ...string) (string, error) {
	t.Helper()
	cmd := exec.CommandContext(rig.Context(t), program, args...)
	cmd.Env = append([]string{"HOME=" + t.TempDir(), "KUBECONFIG=" + os.DevNull, "GORACE=atexit_sleep_ms=0"}, env...)
	var stderr bytes.Buffer
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", filepath.Base(program), strings.Join(args, " "), err, &stderr)
	}
	return string(out), err
}

func tool(t *testing.T, name string) string {
	t.Helper()
	path, err := testenv.FindTool(name)
	rig.Must(t, err)
	return path
}

// helm runs a command for the release "reconq" in the namespace "reconq", with values given as YAML.
func helm(t *testing.T, command, values string, args ...string) (string, error) {
	t.Helper()
	file := filepath.Join(t.TempDir(), "values.yaml")
	rig.Must(t, os.WriteFile(file, []byte(values), 0o600))
	return run(t, tool(t, "helm"), nil, append([]string{command, "reconq", chartDir, "--namespace=reconq", "--values", file}, args...)...)
}

// objects are manifests by "Kind name", or "Kind namespace/name".
type objects map[string]*unstructured.Unstructured

func render(t *testing.T, values string) objects {
	t.Helper()
	text, err := helm(t, "template", values)
	rig.Must(t, err)
	return parse(t, text)
}

func parse(t *testing.T, text string) objects {
	t.Helper()
	all := objects{}
	for decoder := yaml.NewYAMLToJSONDecoder(strings.NewReader(text)); ; {
		object := &unstructured.Unstructured{}
		err := decoder.Decode(&object.Object)
		if errors.Is(err, io.EOF) {
			return all
		}
		rig.Must(t, err)
		if object.Object == nil {
			continue
		}
		id := object.GetKind() + " " + strings.TrimPrefix(object.GetNamespace()+"/"+object.GetName(), "/")
		if all[id] != nil {
			t.Errorf("%s comes twice", id)
		}
		all[id] = object
	}
}

// as returns one of the objects as a T.
func as[T any](t *testing.T, all objects, id string) (typed T) {
	t.Helper()
	if all[id] == nil {
		t.Fatalf("there is no %s", id)
	}
	data, err := all[id].MarshalJSON()
	rig.Must(t, err)
	rig.Must(t, json.Unmarshal(data, &typed))
	return typed
}

func read(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	rig.Must(t, err)
	return string(data)
}
