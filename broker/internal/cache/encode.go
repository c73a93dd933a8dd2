package cache

import (
	"bytes"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// NewObject makes an Object from the JSON of a Kubernetes object.
func NewObject(data []byte) (*Object, error) {
	return objectFromJSON(data, schema.GroupVersionKind{})
}

// objectFromJSON takes the kind from gvk if that is set, since the items of a
// list of a built-in kind do not name theirs.
func objectFromJSON(data []byte, gvk schema.GroupVersionKind) (*Object, error) {
	var fields map[string]json.RawMessage
	if err := json.Unmarshal(data, &fields); err != nil {
		return nil, fmt.Errorf("decode object: %w", err)
	}
	if gvk.Empty() {
		var kind metav1.TypeMeta
		if err := utiljson.Unmarshal(data, &kind); err != nil {
			return nil, fmt.Errorf("decode object's kind: %w", err)
		}
		gvk = kind.GroupVersionKind()
	}
	var meta metav1.ObjectMeta
	if raw, ok := fields["metadata"]; ok {
		if err := utiljson.Unmarshal(raw, &meta); err != nil {
			return nil, fmt.Errorf("decode object's metadata: %w", err)
		}
	}
	o, err := objectFromMetadata(meta, gvk)
	if err != nil {
		return nil, err
	}

	delete(fields, "apiVersion")
	delete(fields, "kind")
	delete(fields, "metadata")
	if len(fields) == 0 {
		return o, nil
	}
	w := objectWriter{buf: make([]byte, 0, len(data))}
	for _, name := range slices.Sorted(maps.Keys(fields)) {
		w.raw(name, fields[name])
	}
	o.rest = bytes.Clone(w.close())
	return o, nil
}

// identify makes an Object that has its exported fields and nothing else.
func identify(meta *metav1.ObjectMeta, gvk schema.GroupVersionKind) *Object {
	o := &Object{
		Namespace:   meta.Namespace,
		Name:        meta.Name,
		UID:         string(meta.UID),
		Version:     meta.ResourceVersion,
		Generation:  meta.Generation,
		Deleting:    meta.DeletionTimestamp != nil,
		managers:    managersOf(meta.ManagedFields),
		hidesWrites: hidesWrites(gvk, meta.ManagedFields),
	}
	if ref := metav1.GetControllerOfNoCopy(meta); ref != nil {
		o.Controller = &Owner{APIVersion: ref.APIVersion, Kind: ref.Kind, Name: ref.Name, UID: string(ref.UID)}
	}
	return o
}

// objectFromMetadata makes an Object that has nothing but metadata.
func objectFromMetadata(meta metav1.ObjectMeta, gvk schema.GroupVersionKind) (*Object, error) {
	o := identify(&meta, gvk)
	labels, annotations := meta.Labels, meta.Annotations
	meta.Labels, meta.Annotations, meta.ManagedFields = nil, nil, nil
	head, err := json.Marshal(struct {
		APIVersion string             `json:"apiVersion"`
		Kind       string             `json:"kind"`
		Metadata   *metav1.ObjectMeta `json:"metadata"`
	}{gvk.GroupVersion().String(), gvk.Kind, &meta})
	if err != nil {
		return nil, fmt.Errorf("encode metadata of %s: %w", o.Key(), err)
	}
	// Reopen the metadata to append the two maps at known offsets.
	w := objectWriter{buf: head[:len(head)-len("}}")]}
	o.labels = w.stringMap("labels", labels)
	o.annotations = w.stringMap("annotations", annotations)
	o.head = bytes.Clone(append(w.close(), '}'))
	return o, nil
}

// objectWriter appends fields to an open JSON object.
type objectWriter struct{ buf []byte }

func (w *objectWriter) raw(name string, value []byte) span {
	switch {
	case len(w.buf) == 0:
		w.buf = append(w.buf, '{')
	case w.buf[len(w.buf)-1] != '{':
		w.buf = append(w.buf, ',')
	}
	quoted, _ := json.Marshal(name) // a string always encodes
	w.buf = append(append(w.buf, quoted...), ':')
	start := len(w.buf)
	w.buf = append(w.buf, value...)
	return span{uint32(start), uint32(len(w.buf))}
}

func (w *objectWriter) stringMap(name string, m map[string]string) span {
	if len(m) == 0 {
		return span{}
	}
	value, _ := json.Marshal(m) // a map of strings always encodes
	return w.raw(name, value)
}

func (w *objectWriter) close() []byte { return append(w.buf, '}') }
