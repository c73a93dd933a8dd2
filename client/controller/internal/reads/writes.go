package reads

import (
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/client"

	reconq "github.com/reconq/reconq/client"
)

var (
	writeMethods = []string{http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete}
	// Requests to these groups and subresources store nothing.
	reviewGroups     = []string{"authentication.k8s.io", "authorization.k8s.io"}
	callSubresources = []string{"attach", "exec", "portforward", "proxy", "token"}
	protobufPrefix   = []byte("k8s\x00")
)

// ReportWrites returns a config whose clients report each write that is made with a
// run's context. It does the same to the HTTP client in the options, if they have one.
func ReportWrites(config *rest.Config, o *client.Options) (*rest.Config, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	wrap := func(next http.RoundTripper) http.RoundTripper { return writeSpy{next, server} }
	if o.HTTPClient != nil {
		o.HTTPClient = wrapClient(o.HTTPClient, wrap)
	}
	config = rest.CopyConfig(config)
	config.Wrap(wrap)
	return config, nil
}

type writeSpy struct {
	next   http.RoundTripper
	server *url.URL
}

func (t writeSpy) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t writeSpy) RoundTrip(request *http.Request) (*http.Response, error) {
	resource := t.written(request)
	response, err := t.next.RoundTrip(request)
	if resource == "" || err == nil && response.StatusCode/100 == 4 {
		return response, err
	}
	// A write that failed in any other way may have been stored, at an unknown version.
	// A delete answers with the version before it, or with none.
	version := ""
	if err == nil && response.StatusCode/100 == 2 && request.Method != http.MethodDelete {
		var body []byte
		body, err = io.ReadAll(response.Body)
		if err = errors.Join(err, response.Body.Close()); err != nil {
			response = nil
		} else {
			response.Body, version = io.NopCloser(bytes.NewReader(body)), storedVersion(body)
		}
	}
	reconq.ReportWrite(request.Context(), resource, version)
	return response, err
}

// written returns the resource that a run's request may change, or "".
func (t writeSpy) written(request *http.Request) string {
	if !slices.Contains(writeMethods, request.Method) || request.Context().Value(runKey{}) == nil {
		return ""
	}
	// A copy of the config may lead to another cluster, whose versions mean nothing here.
	path, ours := strings.CutPrefix(request.URL.Path, strings.TrimSuffix(t.server.Path, "/")+"/")
	if !ours || request.URL.Host != t.server.Host || request.URL.Query().Has("dryRun") {
		return ""
	}
	switch parts := strings.Split(path, "/"); {
	case len(parts) > 2 && parts[0] == "api":
		return resourceIn("", parts[2:])
	case len(parts) > 3 && parts[0] == "apis" && !slices.Contains(reviewGroups, parts[1]):
		return resourceIn(parts[1], parts[3:])
	}
	return ""
}

// resourceIn reads [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
func resourceIn(group string, parts []string) string {
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		parts = parts[2:]
	}
	if len(parts) > 2 && slices.Contains(callSubresources, parts[2]) {
		return ""
	}
	return schema.GroupResource{Group: group, Resource: parts[0]}.String()
}

// storedVersion returns the version of the write that the API server gave this answer
// to, or "" if it does not tell.
func storedVersion(body []byte) string {
	var object metav1.PartialObjectMetadata
	if wire, isProtobuf := bytes.CutPrefix(body, protobufPrefix); isProtobuf {
		// Every object has its metadata in field 1, and the other fields are skipped.
		var envelope runtime.Unknown
		if envelope.Unmarshal(wire) != nil || envelope.Kind == "Status" || object.Unmarshal(envelope.Raw) != nil {
			return ""
		}
	} else if json.Unmarshal(body, &object) != nil {
		return ""
	}
	// To take off the last finalizer is to delete.
	if object.DeletionTimestamp != nil && len(object.Finalizers) == 0 {
		return ""
	}
	return object.ResourceVersion
}
