package reads

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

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
)

// ReportWrites returns a config whose clients report each write that is made with a
// run's context. It does the same to the HTTP client in the options, if they have one.
func ReportWrites(config *rest.Config, o *client.Options) (*rest.Config, error) {
	return spyOnWrites(config, o, nil)
}

func spyOnWrites(config *rest.Config, o *client.Options, floors *floors) (*rest.Config, error) {
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return nil, err
	}
	wrap := func(next http.RoundTripper) http.RoundTripper { return writeSpy{next, server, floors} }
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
	// floors is raised by every write. It is nil except in a stateless worker.
	floors *floors
}

func (t writeSpy) WrappedRoundTripper() http.RoundTripper { return t.next }

// effect is what a request did to its resource.
type effect int

const (
	unchanged effect = iota
	// stored means that the write was stored, at the version in the response if it has one.
	stored
	// deleted means that the object is gone, at a version that the response does not give.
	deleted
	// inDoubt means that the request failed but may still be stored, so no version is known to cover it.
	inDoubt
)

func (t writeSpy) RoundTrip(request *http.Request) (*http.Response, error) {
	ctx := request.Context()
	r := runOf(ctx)
	if r == nil && t.floors == nil {
		return t.next.RoundTrip(request)
	}
	to, writes := t.written(request)
	if !writes {
		return t.next.RoundTrip(request)
	}
	d := deletion{writeTarget: to, transport: t.next, request: request}
	var (
		earlier int
		f       *floor
		began   mark
	)
	if r != nil {
		earlier, d.before = r.deletions.count(), r.positionOf(to.resource)
	}
	if t.floors != nil {
		f = t.floors.of(to.resource)
		began = f.mark()
		d.before = began.version
	}

	response, did, said, err := t.send(request, to)
	// A namespace has finalizers in its spec too, so its answer does not show that it is gone.
	if did == deleted && to.resource != "namespaces" {
		d.uid = said.uid
	}
	// Only a create covers earlier writes. An update that changes nothing returns the object's old version.
	created := did == stored && response.StatusCode == http.StatusCreated && to.subresource == ""
	if f != nil && did != unchanged {
		f.wrote(began, did, said.version, created, &d)
		if r == nil {
			t.floors.strays.add(to.resource, did != stored || !atLeast(said.version, said.version))
		}
	}
	if r == nil {
		return response, err
	}
	if created || d.uid != "" {
		r.deletions.supersede(to.resource, earlier)
	}
	switch did {
	case unchanged:
	case stored:
		reconq.ReportWrite(ctx, to.resource, said.version)
	case deleted:
		r.deletions.add(d)
	case inDoubt:
		reconq.ReportWrite(ctx, to.resource, "")
	}
	return response, err
}

// send makes a write, and works out what it did.
func (t writeSpy) send(request *http.Request, to writeTarget) (response *http.Response, did effect, said writeAnswer, err error) {
	deletes := request.Method == http.MethodDelete || to.subresource == "eviction"
	deletesMany := deletes && to.name == ""
	response, err = t.next.RoundTrip(request)
	if err == nil && response.StatusCode/100 == 2 {
		if said, err = readAnswer(response, deletesMany); err != nil {
			response = nil
		}
	}
	switch {
	case err != nil || response.StatusCode/100 != 2 && response.StatusCode/100 != 4:
		did = inDoubt
	case response.StatusCode/100 == 4 && !deletesMany, said.shows == emptyList:
		did = unchanged // A delete of many, though, can be refused halfway.
	case said.shows == terminating || !deletes && said.shows != finalized:
		did = stored
	default:
		did = deleted
	}
	return response, did, said, err
}

// writeTarget is what a request writes to.
type writeTarget struct {
	resource, name, subresource string
	// collection is the path that lists the resource, in the request's namespace.
	collection string
}

// written returns what a request may change, or false if it stores nothing in this cluster.
func (t writeSpy) written(request *http.Request) (writeTarget, bool) {
	// A copy of the config may lead to another cluster, whose versions mean nothing here.
	path, ours := strings.CutPrefix(request.URL.Path, strings.TrimSuffix(t.server.Path, "/")+"/")
	if !slices.Contains(writeMethods, request.Method) || !ours || request.URL.Host != t.server.Host || request.URL.Query().Has("dryRun") {
		return writeTarget{}, false
	}
	switch parts := strings.Split(path, "/"); {
	case len(parts) > 2 && parts[0] == "api":
		return targetIn(request.URL.Path, "", parts[2:])
	case len(parts) > 3 && parts[0] == "apis" && !slices.Contains(reviewGroups, parts[1]):
		return targetIn(request.URL.Path, parts[1], parts[3:])
	}
	return writeTarget{}, false
}

// targetIn reads the parts that end a path: [namespaces/NAMESPACE/]RESOURCE[/NAME[/SUBRESOURCE]].
func targetIn(path, group string, parts []string) (writeTarget, bool) {
	if len(parts) > 2 && parts[0] == "namespaces" && parts[2] != "status" && parts[2] != "finalize" {
		parts = parts[2:]
	}
	to := writeTarget{resource: schema.GroupResource{Group: group, Resource: parts[0]}.String(), collection: path}
	if len(parts) > 1 {
		to.name, to.collection = parts[1], strings.TrimSuffix(path, "/"+strings.Join(parts[1:], "/"))
	}
	if len(parts) > 2 {
		to.subresource = parts[2]
	}
	return to, !slices.Contains(callSubresources, to.subresource)
}
