package cache

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"unique"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
)

// Kubernetes gives these protobuf fields the same numbers in every kind.
const (
	metadataField protowire.Number = 1 // of an object or a list
	itemsField    protowire.Number = 2 // of a list
	contentField  protowire.Number = 2 // of the envelope
)

// rawObject is an object as the API server sent it.
type rawObject struct {
	data     []byte
	protobuf bool
	gvk      unique.Handle[schema.GroupVersionKind]
	labels   packedLabels
}

// objectFromRaw makes an Object that keeps a copy of data. It decodes the metadata alone.
func objectFromRaw(data []byte, protobuf bool, gvk schema.GroupVersionKind) (*Object, error) {
	raw := &rawObject{data: bytes.Clone(data), protobuf: protobuf, gvk: unique.Make(gvk)}
	meta, err := raw.metadata()
	if err != nil {
		return nil, fmt.Errorf("decode object's metadata: %w", err)
	}
	raw.labels = packLabels(meta.Labels)
	o := identify(&meta, gvk)
	o.raw = raw
	return o, nil
}

func (r *rawObject) metadata() (meta metav1.ObjectMeta, err error) {
	if r.protobuf {
		err = eachField(r.data, metadataField, meta.Unmarshal)
		return meta, err
	}
	err = utiljson.Unmarshal(r.data, &struct {
		Metadata *metav1.ObjectMeta `json:"metadata"`
	}{&meta})
	return meta, err
}

// body is [Object.Body]. It ignores errors, because the metadata has been decoded before.
func (r *rawObject) body() map[string]any {
	gvk := r.gvk.Value()
	body := map[string]any{}
	if r.protobuf {
		meta, _ := r.metadata()
		if o, err := objectFromMetadata(meta, gvk); err == nil {
			return o.Body()
		}
		return body
	}
	_ = utiljson.Unmarshal(r.data, &body)
	body["apiVersion"], body["kind"] = gvk.ToAPIVersionAndKind()
	if meta, ok := body["metadata"].(map[string]any); ok {
		delete(meta, "managedFields")
	}
	return body
}

// decodeBuiltIn decodes protobuf. It returns nil for a kind that this build of client-go lacks.
func (r *rawObject) decodeBuiltIn() map[string]any {
	gvk := r.gvk.Value()
	typed, _ := scheme.Scheme.New(gvk) // For such a kind that is nil.
	message, ok := typed.(interface{ Unmarshal(data []byte) error })
	if !ok || message.Unmarshal(r.data) != nil {
		return nil
	}
	typed.GetObjectKind().SetGroupVersionKind(gvk)
	if meta, ok := typed.(metav1.Object); ok {
		meta.SetManagedFields(nil)
	}
	fields, _ := runtime.DefaultUnstructuredConverter.ToUnstructured(typed) // Every built-in kind converts.
	return fields
}

// opening matches the start of a JSON object. That of a built-in kind names the
// kind in a watch event, but not in a list.
var opening = regexp.MustCompile(`^\{("kind":"[^"]*","apiVersion":"[^"]*",)?`)

// content is the part of the data that is the same in a list and in a watch event.
func (r *rawObject) content() []byte {
	switch {
	case r == nil:
		return nil
	case r.protobuf:
		return r.data
	}
	return r.data[len(opening.Find(r.data)):]
}

// unwrap returns the message in a protobuf envelope. The two share their bytes.
func unwrap(data []byte) (message []byte, err error) {
	envelope, ok := bytes.CutPrefix(data, []byte("k8s\x00"))
	if !ok {
		return nil, errors.New("the answer is not Kubernetes' protobuf")
	}
	err = eachField(envelope, contentField, func(content []byte) error {
		message = content
		return nil
	})
	return message, err
}

// cutProtobufList passes each item of a protobuf list to add, without decoding it.
func cutProtobufList(data []byte, add func(item []byte) error) (meta metav1.ListMeta, err error) {
	list, err := unwrap(data)
	if err != nil {
		return meta, err
	}
	found := false
	err = eachField(list, metadataField, func(field []byte) error {
		found = true
		return meta.Unmarshal(field)
	})
	switch {
	case err != nil:
		return meta, err
	case !found:
		return meta, errNotAList
	}
	return meta, eachField(list, itemsField, add)
}

// eachField visits the values of one length-delimited field of a protobuf message.
func eachField(message []byte, wanted protowire.Number, visit func([]byte) error) error {
	for len(message) > 0 {
		number, kind, length := protowire.ConsumeField(message)
		if length < 0 {
			return protowire.ParseError(length)
		}
		if number == wanted && kind == protowire.BytesType {
			_, _, tagLength := protowire.ConsumeTag(message)
			value, _ := protowire.ConsumeBytes(message[tagLength:])
			if err := visit(value); err != nil {
				return err
			}
		}
		message = message[length:]
	}
	return nil
}
