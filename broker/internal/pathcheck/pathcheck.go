// Package pathcheck warns of the paths in a manifest that can never give a value. Such a path
// is no error when a rule runs, so without a warning the rule would do nothing in silence.
//
// A path is followed through the shape of its kind, which comes from the cluster's OpenAPI schema or
// else from the Go types that are compiled in. Where the shape is not known, there is no warning.
package pathcheck

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/expr"
)

// Shapes has the kinds whose schemas a cluster has given.
type Shapes map[schema.GroupVersionKind]*Shape

// KindsToLookUp returns the kinds of which the paths read more than the metadata, which is the same for all.
func (p Paths) KindsToLookUp() (kinds []schema.GroupVersionKind) {
	for _, u := range p {
		if u.steps[0] != "metadata" && !slices.Contains(kinds, u.kind) {
			kinds = append(kinds, u.kind)
		}
	}
	return kinds
}

// Warnings returns one line for each path that can never give a value. Shapes may be nil.
func (p Paths) Warnings(shapes Shapes) (warnings []string) {
	roots := Shapes{}
	maps.Copy(roots, shapes)
	for _, u := range p {
		if roots[u.kind] == nil {
			roots[u.kind] = compiledIn(u.kind)
		}
		if problem := u.problem(roots[u.kind]); problem != "" {
			warnings = append(warnings, u.field+": "+problem)
		}
	}
	return warnings
}

// problem says why a path is of no use, and how to fix it if that can be guessed.
func (u use) problem(root *Shape) string {
	found, stuckAt := follow(root, u.steps)
	if stuckAt == len(u.steps) {
		if never := u.knownToGiveNothing(root); never != "" {
			return quote(u.steps) + " " + never
		}
		if slices.ContainsFunc(found, u.accepts) {
			return ""
		}
	}
	fix := u.repair(root, u.steps, maxRepairs)
	var problem string
	switch {
	case stuckAt == len(u.steps):
		problem = fmt.Sprintf("%s leads to %s in the kind %s, and not to %s", quote(u.steps), found[0].form, u.kind.Kind, u.purpose.wants())
	case found[0].mayHaveNewerFields && fix == nil:
		return ""
	default:
		problem = fmt.Sprintf("%s never gives a value in the kind %s, because %s", quote(u.steps), u.kind.Kind, obstacle(found[0], u.steps, stuckAt))
	}
	// CEL has no [*].
	if fix != nil && (u.purpose != inExpression || !slices.Contains(fix, expr.Every)) {
		problem += "; did you mean " + quote(fix) + "?"
	}
	return problem
}

// obstacle says why a step cannot be taken from a shape.
func obstacle(from *Shape, steps []string, i int) string {
	switch {
	case i == 0:
		return fmt.Sprintf("it has no field %.80q", steps[i])
	case from.form == formObject:
		return fmt.Sprintf("%s has no field %.80q", quote(steps[:i]), steps[i])
	}
	return fmt.Sprintf("%s is %s", quote(steps[:i]), from.form)
}

func quote(steps []string) string { return fmt.Sprintf("%.200q", expr.FormatPath(steps)) }

// withoutGeneration has the built-in kinds whose metadata.generation the API server leaves unset,
// though their schema has it. Kinds that have gained one in some version, such as Pod, are left out.
var withoutGeneration = map[string][]string{
	"": {
		"ConfigMap", "Endpoints", "Event", "LimitRange", "Namespace", "Node", "PersistentVolume", "PersistentVolumeClaim",
		"ResourceQuota", "Secret", "Service", "ServiceAccount",
	},
	"coordination.k8s.io":       {"Lease"},
	"events.k8s.io":             {"Event"},
	"node.k8s.io":               {"RuntimeClass"},
	"rbac.authorization.k8s.io": {"ClusterRole", "ClusterRoleBinding", "Role", "RoleBinding"},
	"storage.k8s.io":            {"CSINode", "StorageClass", "VolumeAttachment"},
}

// neverChange has the paths that are fixed for an object's life. A new UID makes a delete and a create.
var neverChange = []string{"apiVersion", "kind", "metadata.name", "metadata.namespace", "metadata.uid", "metadata.creationTimestamp"}

// knownToGiveNothing covers what a schema does not tell.
func (u use) knownToGiveNothing(root *Shape) string {
	switch path := strings.Join(u.steps, "."); {
	case path == "metadata.generation" && slices.Contains(withoutGeneration[u.kind.Group], u.kind.Kind):
		return fmt.Sprintf("never gives a value, because the kind %s has no generation; name the fields that matter%s", u.kind.Kind, contentOf(root))
	case u.kind.GroupKind() == schema.GroupKind{Kind: "Secret"} && u.steps[0] == "stringData":
		return `never gives a value, because the API server moves it to "data"; read that`
	case strings.HasPrefix(path+".", "metadata.managedFields."):
		return "never gives a value, because brokers drop managedFields from watched objects"
	case u.purpose == toCompare && slices.Contains(neverChange, path):
		return "never changes in an update; to match new and deleted objects, write events: [Create, Delete]"
	}
	return ""
}

// contentOf suggests the field that holds what a generation would have counted.
func contentOf(root *Shape) string {
	for _, field := range []string{"spec", "data", "rules", "subjects"} {
		if root.fields[field] != nil {
			return fmt.Sprintf(", such as %q", field)
		}
	}
	return ""
}
