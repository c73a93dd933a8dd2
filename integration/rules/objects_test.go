package rules

import (
	"fmt"
	"strings"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/integration/internal/rig"
)

var (
	pod         = rig.Kind{APIVersion: "v1", Kind: "Pod", Resource: "pods"}
	secret      = rig.Kind{APIVersion: "v1", Kind: "Secret", Resource: "secrets", Content: "stringData"}
	replicaSet  = rig.Kind{APIVersion: "apps/v1", Kind: "ReplicaSet", Resource: "replicasets"}
	deployment  = rig.Kind{APIVersion: "apps/v1", Kind: "Deployment", Resource: "deployments"}
	statefulSet = rig.Kind{APIVersion: "apps/v1", Kind: "StatefulSet", Resource: "statefulsets"}
)

const podSpec = "spec: {containers: [{name: main, image: none}]}"

// workload is the spec of a workload whose Pods have the label app.
func workload(app string) string {
	return fmt.Sprintf("spec: {selector: {matchLabels: {app: %[1]s}}, template: {metadata: {labels: {app: %[1]s}}, %s}}", app, podSpec)
}

// ownedBy is the metadata of an object with a controlling owner.
func ownedBy(kind rig.Kind, name string) string {
	return `"metadata": {"ownerReferences": [` + ownerReference(kind, name, true) + `]}`
}

func ownerReference(kind rig.Kind, name string, controller bool) string {
	return fmt.Sprintf(`{"apiVersion": %q, "kind": %q, "name": %q, "uid": %[3]q, "controller": %t}`, kind.APIVersion, kind.Kind, name, controller)
}

// create makes an object from top-level fields in YAML, and returns its resourceVersion.
func create(t *testing.T, objects *rig.Objects, name string, fields ...string) string {
	t.Helper()
	object := &unstructured.Unstructured{}
	rig.Must(t, yaml.Unmarshal([]byte(strings.Join(fields, "\n")), &object.Object))
	object.SetAPIVersion(objects.Kind.APIVersion)
	object.SetKind(objects.Kind.Kind)
	object.SetName(name)
	created, err := objects.API.Create(rig.Context(t), object, metav1.CreateOptions{})
	rig.Must(t, err)
	return created.GetResourceVersion()
}

// customKind returns a kind in an API group that no other test uses.
func customKind(r *rig.Rig, name string) rig.Kind {
	return rig.Kind{APIVersion: r.Namespace + ".reconq.dev/v1", Kind: name, Resource: strings.ToLower(name) + "s", Content: "spec"}
}

// definition is how a CRD differs from a namespaced one with the status subresource.
type definition struct{ clusterScoped, noStatus bool }

// install defines a kind that takes any fields, and returns its objects.
func install(t *testing.T, r *rig.Rig, kind rig.Kind, d definition) *rig.Objects {
	t.Helper()
	resource := schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupVersion().WithResource(kind.Resource)
	objects, scope, subresources := r.Objects(kind), "Namespaced", "{status: {}}"
	if d.clusterScoped {
		objects.API, scope = r.Dynamic.Resource(resource), "Cluster"
	}
	if d.noStatus {
		subresources = "{}"
	}
	rig.Must(t, r.Cluster.InstallCRD(rig.Context(t), fmt.Appendf(nil, `
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: %s}
spec:
  group: %s
  names: {kind: %s, plural: %s}
  scope: %s
  versions:
    - name: %s
      served: true
      storage: true
      subresources: %s
      schema: {openAPIV3Schema: {type: object, x-kubernetes-preserve-unknown-fields: true}}
`, resource.GroupResource(), resource.Group, kind.Kind, kind.Resource, scope, resource.Version, subresources)))
	return objects
}

// source is the YAML fields of a source in the rigs' namespaces, or else in all.
func source(kind rig.Kind, in ...*rig.Rig) string {
	var namespaces []string
	for _, r := range in {
		namespaces = append(namespaces, r.Namespace)
	}
	return fmt.Sprintf("apiVersion: %s, kind: %s, namespaces: [%s]", kind.APIVersion, kind.Kind, strings.Join(namespaces, ", "))
}
