package cache

import (
	"bytes"
	"encoding/json"
	"maps"
	"strconv"

	"k8s.io/apimachinery/pkg/labels"
	utiljson "k8s.io/apimachinery/pkg/util/json"
)

// Object is one state of a Kubernetes object. It is shared and must not be
// changed. The body is kept encoded, which is far smaller than any decoded form.
type Object struct {
	Namespace, Name, UID, Version string

	Generation int64
	// Deleting is set once the object has a deletionTimestamp.
	Deleting bool
	// hidesWrites says that a write by anyone may leave its managedFields as they were.
	hidesWrites bool
	// Controller is the controlling owner, or nil.
	Controller *Owner
	managers   []manager

	// head is a JSON object with apiVersion, kind and metadata; labels and
	// annotations point into it. rest is a JSON object with all other fields, or nil.
	head, rest          []byte
	labels, annotations span

	// raw takes the place of those in every form but ForRules.
	raw *rawObject
}

// Owner is the object that an owner reference names.
type Owner struct {
	APIVersion, Kind, Name, UID string
}

// span is a range of an Object's head.
type span struct{ start, end uint32 }

// Key returns "namespace/name", or "name" for a cluster-scoped object.
func (o *Object) Key() string {
	if o.Namespace == "" {
		return o.Name
	}
	return o.Namespace + "/" + o.Name
}

// Raw returns the object as the API server sent it, as JSON or as protobuf without an
// envelope. It is empty in the form ForRules.
func (o *Object) Raw() (data []byte, protobuf bool) {
	if o.raw == nil {
		return nil, false
	}
	return o.raw.data, o.raw.protobuf
}

// Body decodes a copy of the object, with whole numbers as int64 and without
// managedFields. It is whole for a Full subscription and in the form AsJSON.
// Otherwise it may have only apiVersion, kind and metadata.
func (o *Object) Body() map[string]any {
	if o.raw != nil {
		return o.raw.body()
	}
	body := map[string]any{}
	for _, part := range [][]byte{o.head, o.rest} {
		// Both parts are valid JSON. A number too large for a float64 is the one
		// possible error, and the decoder carries on past it.
		_ = utiljson.Unmarshal(part, &body)
	}
	return body
}

// AllFields is Body, but also decodes the rest of an object that is held as protobuf. It is nil for
// one of over limit bytes.
func (o *Object) AllFields(limit int) map[string]any {
	if o.size() > limit {
		return nil
	}
	if o.raw != nil && o.raw.protobuf {
		if fields := o.raw.decodeBuiltIn(); fields != nil {
			return fields
		}
	}
	return o.Body()
}

// OnlyVersionDiffers reports whether the cached parts of two objects are equal, apart from resourceVersion and
// generation. It compares bytes without decoding, so it may return false for equal objects. In a watch of
// metadata alone, it is true of most changes.
func (o *Object) OnlyVersionDiffers(other *Object) bool {
	return o.raw == nil && other.raw == nil && bytes.Equal(o.rest, other.rest) && bytes.Equal(o.headWithoutVersion(), other.headWithoutVersion())
}

func (o *Object) headWithoutVersion() []byte {
	version := `"resourceVersion":"` + o.Version + `"`
	if o.Generation != 0 {
		version += `,"generation":` + strconv.FormatInt(o.Generation, 10)
	}
	return bytes.Replace(o.head, []byte(version), nil, 1)
}

// Labels decodes a copy of the labels alone. It is nil when there are none.
func (o *Object) Labels() map[string]string {
	if o.raw != nil && o.raw.labels != "" {
		return maps.Collect(o.raw.labels.all())
	}
	return o.stringMap(o.labels)
}

// Matches reports whether a selector matches the labels. Only in the form ForRules
// does it have to decode them.
func (o *Object) Matches(selector labels.Selector) bool {
	if o.raw != nil {
		return selector.Matches(&o.raw.labels)
	}
	return selector.Matches(labels.Set(o.Labels()))
}

// Annotations decodes a copy of the annotations alone. It is nil when there are none.
func (o *Object) Annotations() map[string]string {
	if o.raw != nil {
		meta, _ := o.raw.metadata() // It has been decoded before.
		return meta.Annotations
	}
	return o.stringMap(o.annotations)
}

func (o *Object) stringMap(s span) map[string]string {
	var m map[string]string
	if s.start == s.end || json.Unmarshal(o.head[s.start:s.end], &m) != nil {
		return nil
	}
	return m
}

// metadataOnly returns the object as a metadata watch would have given it, so
// that what a subscriber sees does not depend on who else is subscribed.
func (o *Object) metadataOnly() *Object {
	if o == nil || o.rest == nil {
		return o
	}
	view := *o
	view.rest = nil
	return &view
}

// size estimates the memory that the object holds.
func (o *Object) size() int {
	const overhead = 400 // the struct, its strings and its managers
	if o == nil {
		return 0
	}
	if o.raw != nil {
		return overhead + cap(o.raw.data) + len(o.raw.labels)
	}
	return overhead + len(o.head) + len(o.rest)
}

type objectKey struct{ namespace, name string }

func (o *Object) key() objectKey { return objectKey{o.Namespace, o.Name} }
