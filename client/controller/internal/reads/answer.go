package reads

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"
)

var protobufPrefix = []byte("k8s\x00")

// writeAnswer is what the API server said to a write that succeeded. It is zero if it cannot be read.
type writeAnswer struct {
	shows   finding
	version string
	uid     types.UID
}

type finding int

const (
	nothingSpecial finding = iota
	// A terminating object stays until its finalizers or its grace period end, so the answer has
	// the version of the write, even if that was a delete.
	terminating
	// A finalized object is gone, as after the removal of its last finalizer.
	finalized
	// An emptyList answers a delete of many that matched nothing.
	emptyList
)

// readAnswer leaves the response's body for its client to read again. toMany says that
// the request was a delete of many.
func readAnswer(response *http.Response, toMany bool) (writeAnswer, error) {
	body, err := io.ReadAll(response.Body)
	if err = errors.Join(err, response.Body.Close()); err != nil {
		return writeAnswer{}, err
	}
	response.Body = io.NopCloser(bytes.NewReader(body))

	kind, decode := decoderOf(body)
	var (
		status metav1.Status
		list   metav1.PartialObjectMetadataList
		object metav1.PartialObjectMetadata
	)
	switch {
	case kind == "Status":
		if !toMany && decode(&status) && status.Details != nil {
			return writeAnswer{uid: status.Details.UID}, nil
		}
	case toMany:
		if strings.HasSuffix(kind, "List") && decode(&list) && len(list.Items) == 0 {
			return writeAnswer{shows: emptyList}, nil
		}
	case decode(&object):
		return writeAnswer{shows: findingOf(&object), version: object.ResourceVersion, uid: object.UID}, nil
	}
	return writeAnswer{}, nil
}

func findingOf(object *metav1.PartialObjectMetadata) finding {
	switch {
	case object.DeletionTimestamp == nil:
		return nothingSpecial
	case len(object.Finalizers) > 0 || ptr.Deref(object.DeletionGracePeriodSeconds, 0) > 0:
		return terminating
	}
	return finalized
}

type message interface{ Unmarshal([]byte) error }

// decoderOf reads JSON or protobuf. In protobuf every object and list has its metadata in
// field 1, and every list its items in field 2, so the partial types can read them all.
func decoderOf(body []byte) (kind string, decode func(message) bool) {
	if wire, isProtobuf := bytes.CutPrefix(body, protobufPrefix); isProtobuf {
		var envelope runtime.Unknown
		err := envelope.Unmarshal(wire)
		return envelope.Kind, func(into message) bool { return err == nil && into.Unmarshal(envelope.Raw) == nil }
	}
	var header metav1.TypeMeta
	err := json.Unmarshal(body, &header)
	return header.Kind, func(into message) bool { return err == nil && json.Unmarshal(body, into) == nil }
}
