package pathcheck

import (
	"encoding/json"
	"maps"
	"reflect"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
)

// compiledIn returns what is known of a kind without a cluster: all of a built-in one, and the metadata of any other.
func compiledIn(kind schema.GroupVersionKind) *Shape {
	object, err := scheme.Scheme.New(kind)
	if err != nil {
		return withMetadata(anything)
	}
	return withMetadata(goShapes{}.of(reflect.TypeOf(object)))
}

// withMetadata returns a kind's shape with the fields that every object has. A CRD's schema need not describe those.
func withMetadata(root *Shape) *Shape {
	metadata := goShapes{}.of(reflect.TypeFor[metav1.ObjectMeta]())
	// Neither the metadata nor the top level of a kind is expected to gain fields.
	metadata.mayHaveNewerFields = false
	whole := &Shape{form: formObject, fields: map[string]*Shape{}, rest: root.rest}
	if root.form != formObject {
		whole.rest = anything
	}
	maps.Copy(whole.fields, root.fields)
	maps.Copy(whole.fields, map[string]*Shape{"apiVersion": {form: formText}, "kind": {form: formText}, "metadata": metadata})
	return whole
}

// goShapes has the structs that have been seen, which ends any cycle.
type goShapes map[reflect.Type]*Shape

// of returns the shape of a Go type's JSON.
func (known goShapes) of(t reflect.Type) *Shape {
	switch {
	case t.Kind() == reflect.Pointer:
		return known.of(t.Elem())
	case reflect.PointerTo(t).Implements(reflect.TypeFor[json.Marshaler]()), t.Kind() == reflect.Interface:
		return anything
	case t.Kind() == reflect.String, t == reflect.TypeFor[[]byte]():
		return &Shape{form: formText}
	case t.Kind() == reflect.Bool:
		return &Shape{form: formBoolean}
	case t.Kind() == reflect.Slice:
		return &Shape{form: formList, rest: known.of(t.Elem())}
	case t.Kind() == reflect.Map:
		return &Shape{form: formObject, rest: known.of(t.Elem())}
	case t.Kind() != reflect.Struct:
		return &Shape{form: formNumber}
	case known[t] != nil:
		return known[t]
	}
	s := &Shape{form: formObject, fields: map[string]*Shape{}, mayHaveNewerFields: true}
	known[t] = s
	for field := range t.Fields() {
		if name, _, _ := strings.Cut(field.Tag.Get("json"), ","); name != "" {
			s.fields[name] = known.of(field.Type)
		} else if field.Anonymous {
			maps.Copy(s.fields, known.of(field.Type).fields)
		}
	}
	return s
}
