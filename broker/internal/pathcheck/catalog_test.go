package pathcheck

import (
	"context"
	"maps"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/clustertest"
)

// server is a real API server, and a catalog of it.
type server struct {
	*testing.T
	cluster *cluster.Cluster
	api     dynamic.Interface
	catalog *Catalog
}

func (s server) must(err error) {
	s.Helper()
	if err != nil {
		s.Fatal(err)
	}
}

// apply creates or changes an object, in the namespace default if it needs one.
func (s server) apply(kind schema.GroupVersionKind, name, fields string) *unstructured.Unstructured {
	s.Helper()
	resource, err := s.cluster.Resolve(s.Context(), kind)
	s.must(err)
	object := &unstructured.Unstructured{}
	s.must(yaml.Unmarshal([]byte("{"+fields+"}"), &object.Object))
	object.SetGroupVersionKind(kind)
	if object.SetName(name); resource.Namespaced {
		object.SetNamespace("default")
	}
	object, err = s.api.Resource(kind.GroupVersion().WithResource(resource.Plural)).Namespace(object.GetNamespace()).
		Apply(s.Context(), name, object, metav1.ApplyOptions{FieldManager: "test"})
	s.must(err)
	return object
}

func (s server) shapes(spec string) Shapes {
	s.Helper()
	shapes, err := s.catalog.Shapes(s.Context(), PathsIn(parseSpec(s.T, spec)).KindsToLookUp(), 0)
	s.must(err)
	return shapes
}

// defineBarns installs a CRD, and waits until the catalog knows the field that is named.
func (s server) defineBarns(field, properties string) {
	s.Helper()
	s.apply(schema.FromAPIVersionAndKind("apiextensions.k8s.io/v1", "CustomResourceDefinition"), "barns.farm.test",
		`spec: {group: farm.test, scope: Namespaced, names: {kind: Barn, plural: barns}, versions: [{name: v1, served: true, storage: true,
  schema: {openAPIV3Schema: {type: object, properties: {`+field+`: {type: object, properties: {`+properties+`}}}}}}]}`)
	s.must(wait.PollUntilContextTimeout(s.Context(), 50*time.Millisecond, time.Minute, true, func(context.Context) (bool, error) {
		shape := s.shapes(changed(barn, field))[schema.FromAPIVersionAndKind("farm.test/v1", "Barn")]
		return shape != nil && shape.fields[field] != nil, nil
	}))
}

func TestWithACluster(t *testing.T) {
	started, err := clustertest.Start()
	s := server{T: t}
	s.must(err)
	defer started.Stop()
	s.cluster, err = cluster.New(started.Config, cluster.Options{})
	s.must(err)
	defer s.cluster.Close()
	s.api, s.catalog = dynamic.NewForConfigOrDie(started.Config), NewCatalog(s.cluster)

	s.defineBarns("spec", `
  stalls: {type: array, items: {type: object, properties: {cow: {type: string}}}},
  size: {x-kubernetes-int-or-string: true},
  feed: {type: object, additionalProperties: {type: integer}},
  loft: {type: object, x-kubernetes-preserve-unknown-fields: true, properties: {height: {type: integer}}},
  template: {type: object, x-kubernetes-embedded-resource: true, x-kubernetes-preserve-unknown-fields: true}`)
	cases := map[string]string{
		changed(pod, "spec.teleporter"):                      `"spec" has no field "teleporter"`,
		changed(barn, "spec.stalls.cow"):                     `did you mean "spec.stalls[*].cow"?`,
		changed(barn, "status"):                              `it has no field "status"`,
		changed(barn, "spec.feed.hay.bales"):                 `did you mean "spec.feed['hay.bales']"?`,
		changed(barn, "spec.loft.height.meters"):             `"spec.loft.height" is a number`,
		changed(barn, "spec.loft.owls[*].name"):              "",
		changed(barn, "spec.size"):                           "",
		changed(barn, "spec.template.metadata.labels.color"): "",
		changed(barn, "metadata.generation"):                 "",
	}
	maps.Copy(cases, builtInCases)
	for spec, want := range cases {
		expect(t, s.shapes(spec), spec, want)
	}

	s.defineBarns("status", "full: {type: boolean}")
	expect(t, s.shapes(changed(barn, "status.full")), changed(barn, "status.full"), "")

	checkKindsWithoutGeneration(s)
}

// checkKindsWithoutGeneration holds the list to what the API server does.
func checkKindsWithoutGeneration(s server) {
	const (
		binding = "roleRef: {kind: ClusterRole, name: a, apiGroup: rbac.authorization.k8s.io}"
		storage = "accessModes: [ReadWriteOnce], "
	)
	required := map[string]string{
		"Event":                 "involvedObject: {namespace: default}",
		"PersistentVolume":      "spec: {" + storage + "capacity: {storage: 1Gi}, hostPath: {path: /a}}",
		"PersistentVolumeClaim": "spec: {" + storage + "resources: {requests: {storage: 1Gi}}}",
		"Service":               "spec: {ports: [{port: 80}]}",
		"Event.events.k8s.io": "eventTime: '2026-01-01T00:00:00.000000Z', type: Normal, action: a, reason: a, " +
			"reportingController: farm.test/a, reportingInstance: a, regarding: {namespace: default}",
		"RuntimeClass.node.k8s.io":                     "handler: a",
		"ClusterRoleBinding.rbac.authorization.k8s.io": binding,
		"RoleBinding.rbac.authorization.k8s.io":        binding,
		"CSINode.storage.k8s.io":                       "spec: {drivers: []}",
		"StorageClass.storage.k8s.io":                  "provisioner: a",
		"VolumeAttachment.storage.k8s.io":              "spec: {attacher: a, nodeName: a, source: {persistentVolumeName: a}}",
	}
	for group, kinds := range withoutGeneration {
		for _, name := range kinds {
			kind := schema.GroupKind{Group: group, Kind: name}
			if got := s.apply(kind.WithVersion("v1"), "a"+group[:min(len(group), 1)], required[kind.String()]).GetGeneration(); got != 0 {
				s.Errorf("a %s has the generation %d", kind, got)
			}
		}
	}
}
