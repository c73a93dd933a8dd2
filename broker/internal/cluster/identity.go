package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/url"

	flowcontrolv1 "k8s.io/api/flowcontrol/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Identity tells one cluster from another. Both parts are the same on all of a cluster's
// API servers, and survive a restore of etcd. Either is empty if it cannot be read.
type Identity struct {
	// KubeSystem is the UID of that namespace. Reading it needs a right.
	KubeSystem string
	// Exempt is the UID of that priority level, which every cluster has unless priority
	// and fairness is off. A header of the answer to GET /livez gives it to any caller.
	Exempt string
}

// ParseIdentity undoes [Identity.Encode]. It leaves out what it cannot read.
func ParseIdentity(encoded string) Identity {
	parts, _ := url.ParseQuery(encoded)
	return Identity{KubeSystem: parts.Get("kube-system"), Exempt: parts.Get("exempt")}
}

// Encode returns the identity as a store keeps it, which is empty if neither part is known.
func (id Identity) Encode() string {
	parts := url.Values{}
	if id.KubeSystem != "" {
		parts.Set("kube-system", id.KubeSystem)
	}
	if id.Exempt != "" {
		parts.Set("exempt", id.Exempt)
	}
	return parts.Encode()
}

// String returns the one UID by which people name the cluster.
func (id Identity) String() string { return cmp.Or(id.KubeSystem, id.Exempt) }

// IsNamed reports whether uid is one of the identity's parts.
func (id Identity) IsNamed(uid string) bool {
	return uid != "" && (uid == id.KubeSystem || uid == id.Exempt)
}

// Relation is what two identities show about their clusters.
type Relation int

const (
	// Unknown means that no part is known in both.
	Unknown Relation = iota
	// Same means that they are one cluster.
	Same
	// Different means that they are two.
	Different
)

// Compare goes by kube-system where both have it, since that namespace cannot be
// deleted, while the priority level can be, and then comes back with a new UID.
func (id Identity) Compare(other Identity) Relation {
	a, b := id.KubeSystem, other.KubeSystem
	if a == "" || b == "" {
		a, b = id.Exempt, other.Exempt
	}
	switch {
	case a == "" || b == "":
		return Unknown
	case a == b:
		return Same
	}
	return Different
}

// Completed fills the parts that id lacks from another identity of the same cluster.
func (id Identity) Completed(from Identity) Identity {
	return Identity{KubeSystem: cmp.Or(id.KubeSystem, from.KubeSystem), Exempt: cmp.Or(id.Exempt, from.Exempt)}
}

// maxAnswer bounds what is read of an answer, which is at most one object's metadata.
const maxAnswer = 2 << 20

// prober asks an API server who it is.
type prober struct {
	server    *url.URL
	transport http.RoundTripper
	// header has the credentials, if the transport does not add them.
	header http.Header
	// hangUp closes the connection after each request.
	hangUp bool
}

// identityAnswer is what a response says about the cluster.
type identityAnswer struct {
	code int
	// level is the UID of the request's priority level. It is empty, although
	// classified is true, until a starting API server has read the levels.
	level      string
	classified bool
	// uid is that of the object in the body.
	uid string
}

// identify reads as much of the identity as it can. If the server shows itself to be
// the expected cluster, that takes one request. incomplete says that asking again soon
// may give more, as when the server is starting.
func (p prober) identify(ctx context.Context, expected Identity) (id Identity, incomplete bool, err error) {
	live, err := p.get(ctx, "livez")
	if err != nil {
		return id, false, err
	}
	if live.level != "" && live.level == expected.Exempt {
		return expected, false, nil
	}
	namespace, err := p.get(ctx, "api/v1/namespaces/"+metav1.NamespaceSystem)
	if err != nil {
		return id, false, err
	}
	if isOutage(namespace.code) {
		return id, false, fmt.Errorf("the API server answered %d %s", namespace.code, http.StatusText(namespace.code))
	}
	id.KubeSystem = namespace.uid
	// A flow schema puts /livez at the exempt level. In a new cluster's first seconds, or
	// if that schema was changed, /livez is at the level of the caller's other requests.
	// Those are exempt only for an administrator, who can read the namespace.
	if live.code == http.StatusOK && (live.level != namespace.level || namespace.uid != "") {
		id.Exempt = live.level
	}
	return id, id.Exempt == "" && (live.classified || isOutage(live.code)), nil
}

// isOutage reports whether a status code says nothing about the cluster's objects.
func isOutage(code int) bool {
	return code == http.StatusUnauthorized || code == http.StatusTooManyRequests || code >= http.StatusInternalServerError
}

func (p prober) get(ctx context.Context, path string) (identityAnswer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, p.server.JoinPath(path).String(), http.NoBody)
	if err != nil {
		return identityAnswer{}, err
	}
	if p.header != nil {
		request.Header = p.header.Clone()
	}
	request.Header.Set("Accept", "application/json, */*")
	request.Close = p.hangUp
	response, err := p.transport.RoundTrip(request)
	if err != nil {
		return identityAnswer{}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(io.LimitReader(response.Body, maxAnswer))
	if err != nil {
		return identityAnswer{}, err
	}
	var object metav1.PartialObjectMetadata
	_ = json.Unmarshal(body, &object) // Any other body has no UID.
	const header = flowcontrolv1.ResponseHeaderMatchedPriorityLevelConfigurationUID
	return identityAnswer{
		code: response.StatusCode, uid: string(object.UID),
		level: response.Header.Get(header), classified: len(response.Header.Values(header)) > 0,
	}, nil
}
