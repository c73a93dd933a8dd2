package cache

import (
	"errors"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/reconq/reconq/broker/internal/cluster"
)

var (
	errWentBack      = errors.New("the API server's resourceVersion went backwards, as after a restore of etcd")
	errNoSuchVersion = errors.New("the API server does not list at that resourceVersion")
)

// historyLost reports whether only a new list can go on from here.
func historyLost(err error) bool {
	return errors.Is(err, errWentBack) || isCompacted(err)
}

// isCompacted reports whether the server has forgotten the version that was asked for.
func isCompacted(err error) bool { return apierrors.IsResourceExpired(err) || apierrors.IsGone(err) }

// cannotListExactly reports whether a list at a past version will never work,
// though a consistent one may.
func cannotListExactly(err error) bool {
	return errors.Is(err, errNoSuchVersion) || historyLost(err) || apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)
}

func classify(scope Scope, err error) (SubscriptionState, string) {
	var status apierrors.APIStatus
	switch {
	case errors.Is(err, cluster.ErrSilent):
		return Retrying, ReasonSilent
	case apierrors.IsForbidden(err):
		return Refused, ReasonForbidden
	case apierrors.IsNotFound(err), apierrors.IsMethodNotSupported(err):
		return Refused, ReasonNotServed
	case (apierrors.IsBadRequest(err) || apierrors.IsInvalid(err)) && scope.LabelSelector+scope.FieldSelector != "":
		return Refused, ReasonInvalidSelector
	case apierrors.IsUnauthorized(err):
		return Retrying, ReasonUnauthorized
	case apierrors.IsTooManyRequests(err):
		return Retrying, ReasonThrottled
	case errors.As(err, &status), errors.Is(err, errWentBack):
		return Retrying, ReasonServerError
	}
	return Retrying, ReasonUnreachable
}
