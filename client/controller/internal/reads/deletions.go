package reads

import (
	"cmp"
	"context"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/watch"

	reconq "github.com/reconq/reconq/client"
)

const (
	// watchPatience bounds all the watches at the end of one run, and listPatience each list.
	watchPatience = time.Second
	listPatience  = 2 * time.Second
)

// deletions are the deletes of one run that have been answered, and whose versions are not
// known: the answer to a delete has the version before it, or none.
type deletions struct {
	mu      sync.Mutex
	added   int
	pending []deletion
}

type deletion struct {
	writeTarget
	// uid is that of the one object that is gone, if the answer named it.
	uid types.UID
	// before is a version of the resource from before the delete, or "".
	before string
	// transport and request supply the server and credentials for the requests that look up the version.
	transport http.RoundTripper
	request   *http.Request
	// index counts the run's deletions that were answered before this one.
	index int
	// found, if set, is told the version of the delete's own event.
	found func(version string)
}

// count returns how many deletes have been answered so far.
func (all *deletions) count() int {
	all.mu.Lock()
	defer all.mu.Unlock()
	return all.added
}

func (all *deletions) add(d deletion) {
	all.mu.Lock()
	defer all.mu.Unlock()
	d.index = all.added
	all.added++
	all.pending = append(all.pending, d)
}

// supersede forgets the deletes of a resource whose index is below count. They had been answered before a
// later write to the resource began, so that write's version covers them.
func (all *deletions) supersede(resource string, count int) {
	all.mu.Lock()
	defer all.mu.Unlock()
	all.pending = slices.DeleteFunc(all.pending, func(d deletion) bool { return d.resource == resource && d.index < count })
}

// report reports a version at or after each delete. Where it learns none it reports "",
// and the key's next runs read live.
func (all *deletions) report(ctx context.Context) {
	all.mu.Lock()
	pending := all.pending
	all.pending = nil
	all.mu.Unlock()
	if len(pending) == 0 {
		return
	}
	watchCtx, cancel := context.WithTimeout(ctx, watchPatience)
	defer cancel()
	listed := map[string]bool{}
	for _, d := range pending {
		if listed[d.resource] {
			continue
		}
		version := d.exactVersion(watchCtx)
		if version == "" {
			version, listed[d.resource] = d.currentVersion(ctx), true
		}
		reconq.ReportWrite(ctx, d.resource, version)
	}
}

// exactVersion returns the version of the delete's own watch event, or "". That is the best version to
// report, because a cache reaches it as soon as it gets the event. It opens a watch instead of using the
// replica's cache, because to a cache with a selector, a change of labels looks like a delete.
func (d deletion) exactVersion(ctx context.Context) string {
	if d.uid == "" || d.before == "" {
		return ""
	}
	response, err := d.get(ctx, "PartialObjectMetadata", url.Values{"watch": {"true"}, "resourceVersion": {d.before}})
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	for events := json.NewDecoder(response.Body); response.StatusCode == http.StatusOK; {
		var event struct {
			Type   watch.EventType              `json:"type"`
			Object metav1.PartialObjectMetadata `json:"object"`
		}
		if events.Decode(&event) != nil {
			break
		}
		if event.Type == watch.Deleted && event.Object.UID == d.uid {
			if d.found != nil {
				d.found(event.Object.ResourceVersion)
			}
			return event.Object.ResourceVersion
		}
	}
	return ""
}

// currentVersion returns the version of a consistent list, or "". That is at or after every
// write that has been answered, but a cache may reach it only by a bookmark or a probe.
func (d deletion) currentVersion(ctx context.Context) string {
	ctx, cancel := context.WithTimeout(ctx, listPatience)
	defer cancel()
	response, err := d.get(ctx, "PartialObjectMetadataList", url.Values{})
	if err != nil {
		return ""
	}
	defer func() { _ = response.Body.Close() }()
	var list metav1.PartialObjectMetadataList
	if response.StatusCode != http.StatusOK || json.NewDecoder(response.Body).Decode(&list) != nil {
		return ""
	}
	return list.ResourceVersion
}

// get lists or watches the metadata of a single name, so that the API server reads only one etcd key. A
// delete of many objects has no name, so an arbitrary one is used.
func (d deletion) get(ctx context.Context, as string, query url.Values) (*http.Response, error) {
	query.Set("fieldSelector", fields.OneTermEqualSelector("metadata.name", cmp.Or(d.name, "any")).String())
	address := url.URL{Scheme: d.request.URL.Scheme, Host: d.request.URL.Host, Path: d.collection, RawQuery: query.Encode()}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address.String(), http.NoBody)
	if err != nil {
		return nil, err
	}
	request.Header = d.request.Header.Clone()
	request.Header.Set("Accept", "application/json;as="+as+";g=meta.k8s.io;v=v1,application/json")
	return d.transport.RoundTrip(request)
}
