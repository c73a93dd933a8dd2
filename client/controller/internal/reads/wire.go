package reads

import (
	"fmt"
	"reflect"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/json"
	"sigs.k8s.io/controller-runtime/pkg/client"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// wire translates between one view and the brokers' messages.
type wire struct {
	kind   kind
	view   *localView
	scheme *runtime.Scheme
}

func (w wire) scope() *reconqv1.ObjectScope {
	return &reconqv1.ObjectScope{
		ApiVersion: w.kind.GroupVersion().String(), Kind: w.kind.Kind, Form: w.form(),
		Namespace: w.view.scope.namespace, LabelSelector: w.view.scope.labels, FieldSelector: w.view.scope.fields,
	}
}

func (w wire) form() reconqv1.ObjectForm {
	if w.kind.form == metadataOnly {
		return reconqv1.ObjectForm_OBJECT_FORM_METADATA
	}
	// Only Kubernetes' own types are trusted with protobuf. Another can have an
	// Unmarshal that it inherits from ObjectMeta, and that would decode the wrong message.
	if t, known := w.scheme.AllKnownTypes()[w.kind.GroupVersionKind]; known && w.kind.form == typed && strings.HasPrefix(t.PkgPath(), "k8s.io/") {
		if reflect.PointerTo(t).Implements(reflect.TypeFor[message]()) {
			return reconqv1.ObjectForm_OBJECT_FORM_PROTOBUF
		}
	}
	return reconqv1.ObjectForm_OBJECT_FORM_JSON
}

// indexName keeps the indexes of a kind's Go forms apart, since two forms can share a scope.
func (w wire) indexName(field string) string {
	return [...]string{typed: "typed/", generic: "unstructured/", metadataOnly: "metadata/"}[w.kind.form] + field
}

// decode returns an object as the view's informer would hold it.
func (w wire) decode(encoded *reconqv1.Object) (client.Object, error) {
	object, err := w.unmarshal(encoded)
	if err != nil {
		return nil, err
	}
	return w.view.asStored(object)
}

// unmarshal returns an object as the view's transform would be given it.
func (w wire) unmarshal(encoded *reconqv1.Object) (client.Object, error) {
	object, err := w.kind.newObject(w.scheme)
	if err != nil {
		return nil, err
	}
	asMessage, isMessage := object.(message)
	switch u, isUnstructured := object.(*unstructured.Unstructured); {
	case encoded.GetProtobuf() && isMessage:
		err = asMessage.Unmarshal(encoded.GetData())
	case encoded.GetProtobuf():
		err = fmt.Errorf("a %T cannot be read from protobuf", object)
	case isUnstructured:
		err = json.Unmarshal(encoded.GetData(), &u.Object) // Its own decoder needs a kind, which the data may lack.
	default:
		err = json.Unmarshal(encoded.GetData(), object)
	}
	if err != nil {
		return nil, fmt.Errorf("decoding a %s: %w", w.kind.Kind, err)
	}
	gvk := w.kind.GroupVersionKind
	if w.kind.form == typed {
		gvk = schema.GroupVersionKind{}
	}
	object.GetObjectKind().SetGroupVersionKind(gvk)
	return object, nil
}
