package pathcheck

import (
	"strings"
	"testing"

	"github.com/reconq/reconq/broker/internal/manifest"
)

const (
	pod        = "apiVersion: v1, kind: Pod"
	secret     = "apiVersion: v1, kind: Secret"
	deployment = "apiVersion: apps/v1, kind: Deployment"
	barn       = "apiVersion: farm.test/v1, kind: Barn"
)

func parseSpec(t *testing.T, spec string) manifest.Spec {
	t.Helper()
	queues, err := manifest.Parse("q.yaml", []byte("{apiVersion: reconq.dev/v1, kind: ReconcileQueue, metadata: {name: q}, spec: {"+spec+"}}"))
	if err != nil {
		t.Fatal(err)
	}
	return queues[0].Spec
}

func changed(kind, path string) string {
	return "for: {" + kind + `, triggers: [{changed: ["` + path + `"]}]}`
}

func when(kind, condition string) string {
	return "for: {" + kind + `, triggers: [{when: "` + condition + `"}]}`
}

func mapped(kind, mapping string) string {
	return "for: {" + kind + "}, watches: [{" + pod + ", map: {" + mapping + "}}]"
}

// expect wants one warning that ends as given, or none if that is empty.
func expect(t *testing.T, shapes Shapes, spec, want string) {
	t.Helper()
	got := PathsIn(parseSpec(t, spec)).Warnings(shapes)
	if want == "" && len(got) > 0 || want != "" && (len(got) != 1 || !strings.HasSuffix(got[0], want)) {
		t.Errorf("%s\n gave %q\n want %s", spec, got, want)
	}
}

// builtInCases hold with the compiled-in types, and with a cluster's schemas.
var builtInCases = map[string]string{
	changed(pod, "spec.containers.image"): `spec.for.triggers[0].changed[0]: "spec.containers.image" never gives a value in the kind Pod, ` +
		`because "spec.containers" is a list; did you mean "spec.containers[*].image"?`,
	changed(pod, "spec.containers.ports.containerport"):                            `did you mean "spec.containers[*].ports[*].containerPort"?`,
	changed(deployment, "spec.containers[*].image"):                                `"spec" has no field "containers"; did you mean "spec.template.spec.containers[*].image"?`,
	changed(deployment, "spec.replicas[*]"):                                        `"spec.replicas" is a number; did you mean "spec.replicas"?`,
	changed(deployment, "spec.replicas.count"):                                     `"spec.replicas" is a number`,
	changed(secret, "metadata.generation"):                                         `the kind Secret has no generation; name the fields that matter, such as "data"`,
	changed(secret, "spec.data"):                                                   `it has no field "spec"; did you mean "data"?`,
	changed(secret, "spec"):                                                        `it has no field "spec"`,
	changed(secret, "data.tls.crt"):                                                `did you mean "data['tls.crt']"?`,
	changed(secret, "stringData.code"):                                             `moves it to "data"; read that`,
	changed(pod, "labels.app"):                                                     `did you mean "metadata.labels.app"?`,
	changed(pod, "metadata.name"):                                                  "write events: [Create, Delete]",
	changed(barn, "metadata.lables"):                                               `did you mean "metadata.labels"?`,
	changed(barn, "metadata.ownerReferences.name"):                                 `did you mean "metadata.ownerReferences[*].name"?`,
	when(pod, "has(object.status.phaze)"):                                          `triggers[0].when: "status.phaze" never gives a value in the kind Pod, because "status" has no field "phaze"; did you mean "status.phase"?`,
	when(pod, "object.?spec.containers.image.hasValue()"):                          `"spec.containers" is a list`,
	when(secret, "object.metadata.generation != oldObject.metadata['generation']"): `such as "data"`,
	when(pod, "has(object.metadata.managedFields)"):                                "drop managedFields from watched objects",
	mapped(pod, "referencedBy: {path: 'spec.volumes[*].secret'}"):                  `did you mean "spec.volumes[*].secret.secretName"?`,
	mapped(deployment, "referencedBy: {path: spec.paused}"):                        `leads to a boolean in the kind Deployment, and not to a name or a map with the field "name"`,
	mapped(deployment, "referencedBy: {keys: object.sepc}"):                        `did you mean "spec"?`,
	mapped(deployment, "selectedBy: {path: spec}"):                                 `and not to a label selector; did you mean "spec.selector"?`,
	mapped(deployment, "selectedBy: {path: spec.selector, labelsPath: metadata}"):  `in the kind Pod, and not to a map of labels; did you mean "metadata.labels"?`,
	mapped(deployment, "keys: object.spec.nodename"):                               `did you mean "spec.nodeName"?`,
	"for: {" + pod + "}, groups: {path: spec.os}":                                  `did you mean "spec.os.name"?`,
	"requires: [{" + secret + ", name: a, when: has(object.date)}]":                `did you mean "data"?`,

	changed(pod, "spec.containers[*].resources.limits.cpu"):                                   "",
	changed(pod, "spec.volumes[*][*].secretName"):                                             "",
	changed(pod, "spec.containers[*].livenessProbe.httpGet.port"):                             "",
	changed(pod, "metadata.annotations['example.com/a']"):                                     "",
	changed(pod, "metadata.deletionTimestamp"):                                                "",
	changed(deployment, "metadata.generation"):                                                "",
	changed(secret, "data"):                                                                   "",
	changed("apiVersion: apps/v1, kind: ControllerRevision", "data.spec.anything"):            "",
	changed("apiVersion: none.test/v1, kind: Secret", "spec.a[*].b"):                          "",
	changed("apiVersion: none.test/v1, kind: Secret", "metadata.generation"):                  "",
	when(pod, "object.spec.containers.exists(c, c.image == object.spec.containers[0].image)"): "",
	when(pod, "object.spec.containers.exists(object, object.image == '')"):                    "",
	when(pod, "{'a': true}[object.metadata.name]"):                                            "",
	mapped(pod, "referencedBy: {path: spec.imagePullSecrets}"):                                "",
	mapped(deployment, "selectedBy: {path: spec.selector.matchLabels}"):                       "",
}

func TestWithoutACluster(t *testing.T) {
	for spec, want := range builtInCases {
		expect(t, nil, spec, want)
	}
	// A later Kubernetes may have this field.
	expect(t, nil, changed(pod, "spec.teleporter"), "")
}

// A queue's own goroutine makes the first check, so a long manifest must not hold it up.
func TestAKindsShapeIsBuiltOnceForAllOfItsPaths(t *testing.T) {
	allocations := func(paths int) float64 {
		spec := parseSpec(t, changed(pod, "spec.nodeName"))
		for i := 1; i < paths; i++ {
			spec.For.Triggers[0].Changed = append(spec.For.Triggers[0].Changed, "spec.hostname")
		}
		return testing.AllocsPerRun(1, func() { PathsIn(spec).Warnings(nil) })
	}
	if one, many := allocations(1), allocations(100); many > 10*one {
		t.Errorf("100 paths took %v allocations, and one took %v", many, one)
	}
}
