package cache

import (
	"cmp"
	"context"
	"net/url"
	"strconv"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/reconq/reconq/broker/internal/cluster"
)

const (
	pageSize = 500

	acceptJSON     = "application/json"
	acceptProtobuf = "application/vnd.kubernetes.protobuf,application/json"
	// The last choice is for aggregated APIs that cannot convert to metadata.
	acceptMetadata = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadata;g=meta.k8s.io;v=v1," +
		"application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1,application/json"
	acceptMetadataList = "application/vnd.kubernetes.protobuf;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1," +
		"application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json"
)

// listRequest says which list to make of a scope.
type listRequest struct {
	full bool
	// exactly is the version to list at. It is empty for a consistent list.
	exactly string
	// patience is how long a page may go without progress.
	patience time.Duration
	// retrying hears of each failure after which a page is asked for again.
	retrying func(error)
}

// list reads the scope in pages. It and stream decode the responses themselves,
// because client-go's dynamic and metadata clients decode every object into maps,
// retry out of sight, and report a broken watch as one that ended.
func (p *pool) list(ctx context.Context, l listRequest) (*changeLog, error) {
	accept := p.scope.accept(l.full, acceptMetadataList)
	p.mu.Lock()
	restores := p.restores
	p.mu.Unlock()

	objects := map[objectKey]*Object{}
	var (
		page    metav1.ListMeta
		version string
	)
	for {
		request := p.scope.request(accept)
		request.Patience = func() time.Duration { return l.patience }
		request.Query.Set("limit", strconv.Itoa(pageSize))
		switch {
		case page.Continue != "":
			request.Query.Set("continue", page.Continue)
		case l.exactly != "":
			request.Query.Set("resourceVersion", l.exactly)
			request.Query.Set("resourceVersionMatch", string(metav1.ResourceVersionMatchExact))
		}
		err := p.set.cluster.GetWithRetries(ctx, request, func(r cluster.Response) (err error) {
			page, err = decodePage(r, p.scope, func(o *Object) { objects[o.key()] = o })
			return err
		}, l.retrying)
		if err != nil {
			return nil, err
		}
		version = cmp.Or(version, page.ResourceVersion)
		if page.Continue == "" {
			return newChangeLog(objects, position{version: version}, restores), nil
		}
	}
}

// listExactly lists at l.exactly. If [cannotListExactly] is true of the error, that
// will never work.
func (p *pool) listExactly(ctx context.Context, l listRequest) (*changeLog, error) {
	// Asked for a version that it does not have yet, the server waits for seconds.
	current, err := p.probe(ctx, l.retrying)
	if err != nil {
		return nil, err
	}
	if before(current, l.exactly) || !ordered(current) {
		return nil, errNoSuchVersion
	}
	h, err := p.list(ctx, l)
	if err == nil && (h.head.version != l.exactly || !h.plausible()) {
		return nil, errNoSuchVersion
	}
	return h, err
}

// stream makes one watch request for the events after a version. It returns nil
// when the server ends the watch.
func (p *pool) stream(ctx context.Context, w watchRequest, after string) error {
	accept := p.scope.accept(w.full, acceptMetadata)
	end := time.Now().Add(w.length)
	request := p.scope.request(accept)
	request.Patience = func() time.Duration { return max(time.Until(end), 0) + p.set.grace() }
	request.Query.Set("watch", "true")
	request.Query.Set("allowWatchBookmarks", "true")
	request.Query.Set("resourceVersion", after)
	request.Query.Set("timeoutSeconds", strconv.Itoa(int(w.length/time.Second)))
	return p.set.cluster.Get(ctx, request, func(r cluster.Response) error {
		if err := w.opened(); err != nil {
			return err
		}
		return decodeEvents(r, p.scope, w.handle)
	})
}

// accept chooses the media types to ask for, given those that mean metadata alone.
func (s Scope) accept(full bool, metadata string) string {
	switch {
	case !full, s.Form == AsMetadata:
		return metadata
	case s.Form == AsProtobuf:
		return acceptProtobuf
	}
	return acceptJSON
}

// request starts a request for the objects in the scope.
func (s Scope) request(accept string) cluster.Request {
	query := url.Values{}
	if s.LabelSelector != "" {
		query.Set("labelSelector", s.LabelSelector)
	}
	if s.FieldSelector != "" {
		query.Set("fieldSelector", s.FieldSelector)
	}
	return cluster.Request{
		GroupVersion: s.Resource.GVK.GroupVersion(), Namespace: s.pathNamespace(), Resource: s.Resource.Plural,
		Query: query, Accept: accept,
	}
}
