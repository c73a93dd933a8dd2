package reads

import (
	"context"
	"io"
	"net/http"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
)

// scope is the part of a resource that an informer holds. The zero scope is all of it.
type scope struct {
	namespace, labels, fields string
}

func (s scope) narrow() bool { return s != scope{} }

type scopeKey struct{}

// scopeOf finds an informer's scope by making its source build a list request, which scopeSpy inspects and
// does not send. A cache does not tell an informer its scope, and deriving it from the cache's options
// would mean repeating all of their defaulting.
func scopeOf(source toolscache.ListerWatcherWithContext) scope {
	var s scope
	_, _ = source.ListWithContext(context.WithValue(context.Background(), scopeKey{}, &s), metav1.ListOptions{Limit: 1})
	return s
}

type scopeSpy struct{ next http.RoundTripper }

func (t scopeSpy) WrappedRoundTripper() http.RoundTripper { return t.next }

func (t scopeSpy) RoundTrip(request *http.Request) (*http.Response, error) {
	s, asked := request.Context().Value(scopeKey{}).(*scope)
	if !asked {
		return t.next.RoundTrip(request)
	}
	query := request.URL.Query()
	s.labels, s.fields = query.Get("labelSelector"), query.Get("fieldSelector")
	// The path of a list ends with the resource.
	if parts := strings.Split(request.URL.Path, "/"); len(parts) > 3 && parts[len(parts)-3] == "namespaces" {
		s.namespace = parts[len(parts)-2]
	}
	// Return an empty success, because an error would be counted in client-go's metrics.
	return &http.Response{StatusCode: http.StatusOK, Header: http.Header{}, Body: io.NopCloser(strings.NewReader("{}")), Request: request}, nil
}

func wrapClient(c *http.Client, wrap func(http.RoundTripper) http.RoundTripper) *http.Client {
	wrapped := *c
	if wrapped.Transport == nil {
		wrapped.Transport = http.DefaultTransport
	}
	wrapped.Transport = wrap(wrapped.Transport)
	return &wrapped
}
