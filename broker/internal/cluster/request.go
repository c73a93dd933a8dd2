package cluster

import (
	"cmp"
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"time"

	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/rest"
)

// ErrSilent is the failure of a request that ran out of patience.
var ErrSilent = errors.New("the API server stopped answering")

// Request is a GET, usually of an API group's version or of something in it.
type Request struct {
	GroupVersion schema.GroupVersion
	// Namespace, Resource and Name are the rest of the path. Each may be empty.
	Namespace, Resource, Name string
	// Path, if set, is the whole path, and the fields above are not used.
	Path string

	Query url.Values
	// Accept lists the media types that the caller can read. The default is JSON.
	Accept string
	// Patience, if set, is asked before each wait for the server how long that
	// wait may last.
	Patience func() time.Duration
}

// Response is a successful answer.
type Response struct {
	Header http.Header
	Body   io.Reader
}

// Get sends a request once, and passes a successful response to read. Time that
// read spends on anything but the body does not count against the patience. A
// refusal is an error of k8s.io/apimachinery/pkg/api/errors.
func (c *Cluster) Get(ctx context.Context, r Request, read func(Response) error) (err error) {
	patience := r.Patience
	if patience == nil {
		patience = c.Patience
	}
	l, err := c.transport.acquire()
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer func() {
		cause := context.Cause(ctx)
		if err != nil && cause != nil {
			err = cause
		}
		cancel(nil)
		c.transport.release(l, errors.Is(cause, ErrSilent))
	}()

	var header http.Header
	alarm := time.AfterFunc(patience(), func() { cancel(ErrSilent) })
	body, err := r.build(l.rest).Stream(context.WithValue(ctx, headerKey{}, &header))
	alarm.Stop()
	if err != nil {
		return withRetryAfter(err, header)
	}
	defer func() { _ = body.Close() }()
	return read(Response{Header: header, Body: &timedReader{body: body, alarm: alarm, patience: patience}})
}

// APIPath returns where a server has a group's version, without the first slash: "api/v1" or "apis/apps/v1".
func APIPath(gv schema.GroupVersion) string {
	if gv.Group == "" {
		return "api/" + gv.Version
	}
	return "apis/" + gv.String()
}

func (r Request) build(client *rest.RESTClient) *rest.Request {
	request := client.Get().MaxRetries(0).
		AbsPath(cmp.Or(r.Path, "/"+APIPath(r.GroupVersion))).
		NamespaceIfScoped(r.Namespace, r.Namespace != "").
		Resource(r.Resource).
		SetHeader("Accept", cmp.Or(r.Accept, runtime.ContentTypeJSON))
	if r.Name != "" {
		request.Name(r.Name)
	}
	for name, values := range r.Query {
		for _, value := range values {
			request.Param(name, value)
		}
	}
	return request
}

// headerKey is the key under which a request's context holds a *http.Header.
type headerKey struct{}

// headerRecorder stores each response's header where the request's context says,
// because client-go returns only the body of a stream.
type headerRecorder struct{ next http.RoundTripper }

func (h headerRecorder) RoundTrip(r *http.Request) (*http.Response, error) {
	response, err := h.next.RoundTrip(r)
	if header, ok := r.Context().Value(headerKey{}).(*http.Header); ok && err == nil {
		*header = response.Header
	}
	return response, err
}

// WrappedRoundTripper lets client-go reach the transport underneath.
func (h headerRecorder) WrappedRoundTripper() http.RoundTripper { return h.next }

// timedReader arms an alarm for the length of each read.
type timedReader struct {
	body     io.Reader
	alarm    *time.Timer
	patience func() time.Duration
}

func (r *timedReader) Read(p []byte) (int, error) {
	r.alarm.Reset(r.patience())
	defer r.alarm.Stop()
	return r.body.Read(p)
}
