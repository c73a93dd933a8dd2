package rig

import (
	_ "embed" // for WidgetCRD
	"fmt"
	"strings"
	"testing"

	"golang.org/x/sync/errgroup"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/dynamic"
)

// WidgetCRD defines [Widget]. The shared cluster has it.
//
//go:embed widget.yaml
var WidgetCRD []byte

// Kind is a namespaced kind whose objects are valid with only a name.
type Kind struct {
	APIVersion, Kind, Resource string
	// Content is the top-level field that Touch changes.
	Content string
}

var (
	// ConfigMap is a built-in kind.
	ConfigMap = Kind{"v1", "ConfigMap", "configmaps", "data"}
	// Widget is a custom kind with a free-form spec and a status subresource.
	Widget = Kind{"test.reconq.dev/v1", "Widget", "widgets", "spec"}
)

// Objects are those of one kind in a rig's namespace.
type Objects struct {
	Kind Kind
	// API is for whatever the methods do not cover.
	API dynamic.ResourceInterface

	t         testing.TB
	namespace string
}

// Objects returns the objects of a kind in the rig's namespace.
func (r *Rig) Objects(kind Kind) *Objects {
	resource := schema.FromAPIVersionAndKind(kind.APIVersion, kind.Kind).GroupVersion().WithResource(kind.Resource)
	return &Objects{Kind: kind, API: r.Dynamic.Resource(resource).Namespace(r.Namespace), t: r.t, namespace: r.Namespace}
}

// Source returns the YAML of a `for` that watches these objects alone. A trigger
// is YAML too, as in "{events: [Update], throttle: 1s}".
func (o *Objects) Source(triggers ...string) string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, namespaces: [%s], triggers: [%s]}",
		o.Kind.APIVersion, o.Kind.Kind, o.namespace, strings.Join(triggers, ", "))
}

// Key returns the key of the object with a name.
func (o *Objects) Key(name string) string { return o.namespace + "/" + name }

// Create creates an empty object and returns its key.
func (o *Objects) Create(name string) string {
	o.t.Helper()
	Must(o.t, o.create(name))
	return o.Key(name)
}

// CreateMany creates objects named stem-0 to stem-(n-1), several at a time, and
// returns their keys.
func (o *Objects) CreateMany(stem string, n int) []string {
	o.t.Helper()
	var g errgroup.Group
	g.SetLimit(16)
	keys := make([]string, n)
	for i := range keys {
		name := fmt.Sprintf("%s-%d", stem, i)
		keys[i] = o.Key(name)
		g.Go(func() error { return o.create(name) })
	}
	Must(o.t, g.Wait())
	return keys
}

func (o *Objects) create(name string) error {
	_, err := o.API.Create(Context(o.t), &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": o.Kind.APIVersion, "kind": o.Kind.Kind, "metadata": map[string]any{"name": name},
	}}, metav1.CreateOptions{})
	return err
}

// Touch changes an object's content, and returns its new resourceVersion.
func (o *Objects) Touch(name string) string {
	o.t.Helper()
	return o.Patch(name, fmt.Sprintf(`{%q: {"touch": %q}}`, o.Kind.Content, unique("touch")))
}

// Patch applies a JSON merge patch to an object or to a subresource, such as
// "status", and returns its new resourceVersion.
func (o *Objects) Patch(name, patch string, subresource ...string) string {
	o.t.Helper()
	object, err := o.API.Patch(Context(o.t), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...)
	Must(o.t, err)
	return object.GetResourceVersion()
}

// Delete deletes an object.
func (o *Objects) Delete(name string) {
	o.t.Helper()
	Must(o.t, o.API.Delete(Context(o.t), name, metav1.DeleteOptions{}))
}
