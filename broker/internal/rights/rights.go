// Package rights works out the least RBAC that a broker needs for its manifests.
package rights

import (
	"bytes"
	"cmp"
	"fmt"
	"maps"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/rule"
)

// right is permission to list and watch a resource. An empty namespace or name means all.
type right struct {
	namespace, group, name, resource string
}

// Set is the rights that some queues need.
type Set struct {
	rights map[right]bool
	// notes say what was assumed.
	notes map[string]bool
	// clusterQueues adds the right to write the status of ReconcileQueue resources.
	clusterQueues bool
	// sharesObjects says that workers will ask for more than the manifests name.
	sharesObjects bool
}

// AddClusterQueues adds the rights to follow ReconcileQueue resources and write their status.
func (s *Set) AddClusterQueues() {
	s.clusterQueues = true
	s.rights[right{group: manifest.Group, resource: manifest.Plural}] = true
	s.notes["The kinds that ReconcileQueue resources watch need rights too; export the resources to a file, and give it as --config."] = true
	s.dropNarrower()
}

// Needed returns the rights that the queues need. resolve is asked for each kind;
// where it reports false, the kind's resource is guessed.
func Needed(queues []manifest.ReconcileQueue, resolve func(schema.GroupVersionKind) (cluster.Resource, bool, error)) (*Set, error) {
	s := &Set{rights: map[right]bool{}, notes: map[string]bool{}}
	add := func(gvk schema.GroupVersionKind, namespaces []string, name string) error {
		resource, known, err := resolve(gvk)
		if err != nil {
			return err
		}
		if !known {
			if resource = guess(gvk); resource.Custom {
				s.notes[fmt.Sprintf("The resource of %s is taken to be %q; check that with `kubectl api-resources`.", gvk.GroupKind(), resource.Plural)] = true
			}
		}
		if len(namespaces) == 0 || !resource.Namespaced {
			namespaces = []string{""}
		}
		for _, namespace := range namespaces {
			s.rights[right{namespace, gvk.Group, name, resource.Plural}] = true
		}
		return nil
	}

	for _, q := range queues {
		rules, err := rule.Compile(q.Spec)
		if err != nil {
			return nil, fmt.Errorf("queue %q: %w", q.Name, err)
		}
		for _, in := range rules.Inputs() {
			if err := add(in.GVK, in.Namespaces, ""); err != nil {
				return nil, err
			}
		}
		if of := q.Spec.GroupSource(); of != nil {
			if err := add(of.GroupVersionKind(), of.Namespaces, ""); err != nil {
				return nil, err
			}
		}
		// These are not among the inputs, and only the workers know their namespaces.
		for _, w := range q.Spec.Watches {
			if w.Map.Worker == nil {
				continue
			}
			if err := add(w.GroupVersionKind(), nil, ""); err != nil {
				return nil, err
			}
		}
		if q.Spec.ShareObjects {
			s.notes[fmt.Sprintf("Queue %q shares objects, so the broker also needs list and watch on whatever its workers declare or read; "+
				"`reconq describe %s` prints the rules that are missing.", q.Name, q.Name)] = true
			s.sharesObjects = true
		}
		for _, r := range q.Spec.Requires {
			if err := add(r.GroupVersionKind(), []string{r.Namespace}, r.Name); err != nil {
				return nil, err
			}
		}
	}
	s.dropNarrower()
	return s, nil
}

func (s *Set) dropNarrower() {
	maps.DeleteFunc(s.rights, func(r right, _ bool) bool { return s.hasWider(r) })
}

func (s *Set) hasWider(r right) bool {
	for _, namespace := range []string{"", r.namespace} {
		for _, name := range []string{"", r.name} {
			if wider := (right{namespace, r.group, name, r.resource}); wider != r && s.rights[wider] {
				return true
			}
		}
	}
	return false
}

// YAML returns a ClusterRole and a Role for each namespace, as far as they are
// needed, and their bindings if there is a subject.
func (s *Set) YAML(name string, subject *rbacv1.Subject) ([]byte, error) {
	var out bytes.Buffer
	for _, note := range slices.Sorted(maps.Keys(s.notes)) {
		fmt.Fprintln(&out, "#", note)
	}
	if len(s.rights) == 0 && !s.sharesObjects {
		out.WriteString("# These queues watch nothing, so the broker needs no rights.\n")
	}
	rules := s.rules()
	for _, namespace := range slices.Sorted(maps.Keys(rules)) {
		kind := "Role"
		if namespace == "" {
			kind = "ClusterRole"
		}
		// The namespaced and the cluster-wide types have the same fields.
		meta := metav1.ObjectMeta{Name: name, Namespace: namespace}
		objects := []any{rbacv1.Role{TypeMeta: typeOf(kind), ObjectMeta: meta, Rules: rules[namespace]}}
		if subject != nil {
			objects = append(objects, rbacv1.RoleBinding{
				TypeMeta: typeOf(kind + "Binding"), ObjectMeta: meta, Subjects: []rbacv1.Subject{*subject},
				RoleRef: rbacv1.RoleRef{APIGroup: rbacv1.GroupName, Kind: kind, Name: name},
			})
		}
		for _, object := range objects {
			data, err := yaml.Marshal(object)
			if err != nil {
				return nil, err
			}
			out.WriteString("---\n")
			out.Write(data)
		}
	}
	return out.Bytes(), nil
}

// rules returns one rule for each right, by namespace.
func (s *Set) rules() map[string][]rbacv1.PolicyRule {
	rules := map[string][]rbacv1.PolicyRule{}
	for _, r := range slices.SortedFunc(maps.Keys(s.rights), func(a, b right) int {
		return cmp.Or(cmp.Compare(a.group, b.group), cmp.Compare(a.resource, b.resource), cmp.Compare(a.name, b.name))
	}) {
		p := rbacv1.PolicyRule{APIGroups: []string{r.group}, Resources: []string{r.resource}, Verbs: []string{"list", "watch"}}
		if r.name != "" {
			p.ResourceNames = []string{r.name}
		}
		rules[r.namespace] = append(rules[r.namespace], p)
	}
	if s.clusterQueues {
		rules[""] = append(rules[""], rbacv1.PolicyRule{
			APIGroups: []string{manifest.Group}, Resources: []string{manifest.Plural + "/status"}, Verbs: []string{"update"},
		})
	}
	return rules
}

func typeOf(kind string) metav1.TypeMeta {
	return metav1.TypeMeta{APIVersion: rbacv1.SchemeGroupVersion.String(), Kind: kind}
}
