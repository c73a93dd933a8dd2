package client

import (
	"context"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"sync"

	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

var (
	resourcePattern = regexp.MustCompile(`^[a-z0-9.-]{1,317}$`)
	versionPattern  = regexp.MustCompile(`^[1-9][0-9]{0,63}$`)
)

// ReportWrite records that a run wrote to a Kubernetes resource, such as "pods" or "deployments.apps", and
// got this resourceVersion back. Later deliveries include the version in [Delivery.ReadVersions], whatever
// the run's outcome. Pass "" for a write that returned no version, such as a delete: the key's deliveries
// then have [Delivery.ReadLive] set for the queue's leaseTTL.
//
// Only handlers that read from a cache need this. It does nothing unless ctx comes
// from a handler that is still running.
func ReportWrite(ctx context.Context, resource, resourceVersion string) {
	w, ok := ctx.Value(writesKey{}).(*writes)
	if !ok {
		return
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	full := len(w.versions) == maxVersions && w.versions[resource] == ""
	if full || checkVersion(resource, resourceVersion) != nil {
		w.unversioned = true
		return
	}
	w.versions.raise(resource, resourceVersion)
}

type writesKey struct{}

// writes holds the writes that a run has reported. It is also the context through which ReportWrite finds
// it, which saves an allocation for each run.
type writes struct {
	context.Context

	mu          sync.Mutex
	versions    versions
	unversioned bool
}

func (w *writes) Value(key any) any {
	if key == (writesKey{}) {
		return w
	}
	return w.Context.Value(key)
}

func (w *writes) addTo(outcome *reconqv1.Outcome) {
	w.mu.Lock()
	defer w.mu.Unlock()
	outcome.Writes, outcome.UnversionedWrite = w.versions.proto(), w.unversioned
}

// versions holds the highest resourceVersion of each resource.
type versions map[string]string

func (v *versions) raise(resource, version string) {
	if *v == nil {
		*v = versions{}
	}
	if old := (*v)[resource]; len(version) > len(old) || len(version) == len(old) && version > old {
		(*v)[resource] = version
	}
}

func (v versions) proto() (list []*reconqv1.ReadVersion) {
	if len(v) == 0 {
		return nil
	}
	for _, resource := range slices.Sorted(maps.Keys(v)) {
		list = append(list, &reconqv1.ReadVersion{Resource: resource, ResourceVersion: v[resource]})
	}
	return list
}

func checkVersion(resource, version string) error {
	if !resourcePattern.MatchString(resource) {
		return fmt.Errorf("%.80q is not a resource and its group, such as \"deployments.apps\"", resource)
	}
	if !versionPattern.MatchString(version) {
		return fmt.Errorf("the version of %s is %.80q, and must be 1 to 64 digits, the first not zero", resource, version)
	}
	return nil
}
