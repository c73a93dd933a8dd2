package rules

import (
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path"
	"strings"
	"sync"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/integration/internal/rig"
)

// front stands before the API server. It notes what is asked of it, and can hold
// back the answers about one resource.
type front struct {
	kubeconfig string

	t        *testing.T
	mu       sync.Mutex
	requests map[string]requests
	held     map[string]chan struct{}
}

// requests counts a resource's lists so far, and its open watches.
type requests struct{ MetadataLists, FullLists, MetadataWatches, FullWatches int }

func startFront(t *testing.T, r *rig.Rig) *front {
	t.Helper()
	f := &front{t: t, requests: map[string]requests{}, held: map[string]chan struct{}{}}
	target, err := url.Parse(r.Cluster.Config.Host)
	rig.Must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.FlushInterval, proxy.ErrorLog = -1, log.New(io.Discard, "", 0)
	proxy.Transport, err = rest.TransportFor(r.Cluster.Config)
	rig.Must(t, err)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		f.count(req, 1)
		if req.URL.Query().Has("watch") {
			defer f.count(req, -1)
		}
		proxy.ServeHTTP(holdingWriter{w, f, path.Base(req.URL.Path)}, req)
	}))
	t.Cleanup(server.Close)
	f.kubeconfig, err = r.Cluster.WriteKubeconfig(&rest.Config{Host: server.URL})
	rig.Must(t, err)
	return f
}

func (f *front) count(req *http.Request, n int) {
	f.mu.Lock()
	defer f.mu.Unlock()
	resource, query := path.Base(req.URL.Path), req.URL.Query()
	counts, metadata := f.requests[resource], strings.Contains(req.Header.Get("Accept"), "as=PartialObjectMetadata")
	switch {
	case query.Get("limit") == "1":
		// This asks only for the current resourceVersion.
	case query.Has("watch") && metadata:
		counts.MetadataWatches += n
	case query.Has("watch"):
		counts.FullWatches += n
	case metadata:
		counts.MetadataLists += n
	default:
		counts.FullLists += n
	}
	f.requests[resource] = counts
}

func (f *front) requestsFor(kind rig.Kind) requests {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.requests[kind.Resource]
}

// hold delays every answer about a kind until release is called.
func (f *front) hold(kind rig.Kind) (release func()) {
	released := make(chan struct{})
	release = sync.OnceFunc(func() { close(released) })
	f.t.Cleanup(release)
	f.mu.Lock()
	defer f.mu.Unlock()
	f.held[kind.Resource] = released
	return release
}

type holdingWriter struct {
	http.ResponseWriter
	front    *front
	resource string
}

// Unwrap lets the proxy flush.
func (w holdingWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }

func (w holdingWriter) Write(p []byte) (int, error) {
	w.front.mu.Lock()
	released := w.front.held[w.resource]
	w.front.mu.Unlock()
	if released != nil {
		<-released
	}
	return w.ResponseWriter.Write(p)
}
