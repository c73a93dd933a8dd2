package cache

import (
	"context"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
)

// Fetch asks the server for the object of a scope that has a name, and starts no watch. It
// returns nil if there is none, and the version of the answer if that has an order. It
// lists, so that the scope's selectors apply and no right is needed but those of a cache.
func (set *Set) Fetch(ctx context.Context, scope Scope, name string) (o *Object, version string, err error) {
	byName := fields.OneTermEqualSelector(metav1.ObjectNameField, name).String()
	scope.FieldSelector = strings.TrimPrefix(scope.FieldSelector+","+byName, ",")
	p := set.holdPool(scope)
	defer set.releasePool(p)
	h, err := p.list(ctx, listRequest{full: true, patience: set.cluster.Patience(), retrying: func(error) {}})
	if err != nil {
		return nil, "", err
	}
	if h.plausible() {
		version = h.head.version
	}
	return h.objects[objectKey{p.scope.Namespace, name}], version, nil
}

// Failure describes the error of a request for the scope as a cache's status would.
func (s Scope) Failure(err error) SubscriptionStatus {
	state, reason := classify(s, err)
	return SubscriptionStatus{State: state, Reason: reason, LastError: err.Error()}
}
