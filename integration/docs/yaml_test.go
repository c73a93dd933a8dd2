package docs

import (
	"bufio"
	"errors"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/serializer"
	kubeyaml "k8s.io/apimachinery/pkg/util/yaml"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"
)

const (
	chart         = "deploy/chart"
	scalerExample = "deploy/examples/keda.yaml"
	// queueHead makes a manifest of the spec that follows it.
	queueHead = "apiVersion: reconq.dev/v1\nkind: ReconcileQueue\nmetadata: {name: fragment}\nspec:"
)

func checkYAML(t *testing.T, p piece) (mistakes error) {
	for documents := kubeyaml.NewYAMLReader(bufio.NewReader(strings.NewReader(p.text))); ; {
		document, err := documents.Read()
		if errors.Is(err, io.EOF) {
			return mistakes
		}
		if err != nil {
			return err
		}
		mistakes = errors.Join(mistakes, checkDocument(t, document))
	}
}

// checkDocument takes what is neither an object nor chart values for a part of a
// queue's spec, so YAML of any other sort fails.
func checkDocument(t *testing.T, document []byte) error {
	var fields map[string]any
	if err := yaml.UnmarshalStrict(document, &fields); err != nil {
		return err
	}
	switch {
	case fields["kind"] == "ReconcileQueue":
		return checkQueue(t, document)
	case fields["kind"] == "ScaledObject":
		// KEDA's schema is not at hand, so a page may only repeat the example that the chart's tests use.
		if !strings.Contains(read(t, scalerExample), string(document)) {
			return errors.New("the ScaledObject differs from the one in " + scalerExample)
		}
		return nil
	case fields["kind"] != nil:
		// The decoder would take YAML that opens with a brace for JSON.
		object, err := yaml.YAMLToJSON(document)
		must(t, err)
		_, _, err = serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer().Decode(object, nil, nil)
		return err
	case namesChartValue(t, fields):
		_, err := run(t, tool(t, "helm"), "template", "reconq", chart, "--values", tempFile(t, document))
		return err
	}
	var spec any = fields
	if len(fields) == 1 && fields["spec"] != nil {
		spec = fields["spec"]
	}
	indented, err := yaml.Marshal(spec)
	must(t, err)
	return checkQueue(t, []byte(queueHead+strings.ReplaceAll("\n"+string(indented), "\n", "\n  ")))
}

func checkQueue(t *testing.T, manifest []byte) error {
	out, err := run(t, programs(t)["reconqd"], "check", "--config", tempFile(t, manifest))
	if strings.Contains(out, "warning:") {
		return errors.New(out)
	}
	return err
}

func namesChartValue(t *testing.T, fields map[string]any) bool {
	var values map[string]any
	must(t, yaml.Unmarshal([]byte(read(t, chart+"/values.yaml")), &values))
	for name := range fields {
		if _, ok := values[name]; ok {
			return true
		}
	}
	return false
}

func tempFile(t *testing.T, content []byte) string {
	t.Helper()
	path := filepath.Join(t.TempDir(), "block.yaml")
	must(t, os.WriteFile(path, content, 0o600))
	return path
}
