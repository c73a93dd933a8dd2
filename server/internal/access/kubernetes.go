package access

import (
	"context"
	"crypto/sha256"
	"fmt"
	"log/slog"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	authenticationclient "k8s.io/client-go/kubernetes/typed/authentication/v1"
	authorizationclient "k8s.io/client-go/kubernetes/typed/authorization/v1"
	"k8s.io/client-go/rest"
)

const (
	// certificatePrefix keeps whoever holds the client CA from posing as a user of the cluster.
	certificatePrefix = "reconq:cert:"
	maxTokenBytes     = 16 << 10
	// One address may cost the API server this many reviews of bad tokens.
	badTokensPerSecond, badTokenBurst = 5, 50
	// One caller may cost the API server this many denied reviews. Listing queues costs one for each hidden queue.
	denialsPerSecond, denialBurst = 100, 2000
)

// Kubernetes asks the API server who holds a token, and what a caller may do.
type Kubernetes struct {
	audiences audiences
	// certificates, if set, identifies the callers that bring no token.
	certificates *Certificates
	tokenReviews authenticationclient.TokenReviewInterface
	rightReviews authorizationclient.SubjectAccessReviewInterface
	log          *slog.Logger

	holders            *answers[*Principal]
	rights             *answers[bool]
	objects            objectRights
	badTokens, denials *budgets
	logging            rate.Sometimes
}

// audiences are what a token may have been issued for.
type audiences []string

func (a audiences) has(audience string) bool { return slices.Contains(a, audience) }

func (a audiences) String() string {
	quoted := make([]string, len(a))
	for i, audience := range a {
		quoted[i] = strconv.Quote(audience)
	}
	return strings.Join(quoted, " or ")
}

// NewKubernetes accepts the tokens that were issued for any of the audiences. It does no I/O.
func NewKubernetes(config *rest.Config, audiences []string, certificates *Certificates, log *slog.Logger) (*Kubernetes, error) {
	config = rest.CopyConfig(config)
	config.QPS = -1
	authentication, err := authenticationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	authorization, err := authorizationclient.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	return &Kubernetes{
		audiences: audiences, certificates: certificates, log: log,
		tokenReviews: authentication.TokenReviews(), rightReviews: authorization.SubjectAccessReviews(),
		holders: newAnswers[*Principal](tokenTTL), rights: newAnswers[bool](rightsTTL), objects: newObjectRights(),
		badTokens: newBudgets(badTokensPerSecond, badTokenBurst), denials: newBudgets(denialsPerSecond, denialBurst),
		logging: rate.Sometimes{Interval: 30 * time.Second},
	}, nil
}

// Identify implements Authority.
func (k *Kubernetes) Identify(ctx context.Context) (*Principal, error) {
	token := tokenOf(ctx)
	switch {
	case token == "" && k.certificates != nil && len(chainOf(ctx)) > 0:
		caller, err := k.certificates.Identify(ctx)
		if err != nil {
			return nil, err
		}
		return newPrincipal(authenticationv1.UserInfo{Username: certificatePrefix + caller.Username}), nil
	case token == "":
		return nil, status.Errorf(codes.Unauthenticated, "the call has no token; send a ServiceAccount's, for the audience %s", k.audiences)
	case len(token) > maxTokenBytes:
		return nil, status.Error(codes.Unauthenticated, "the token is longer than the limit of 16 KiB")
	}
	id := sha256.Sum256([]byte(token))
	caller, err := k.holders.get(ctx, string(id[:]), func(ctx context.Context, granted bool) (*Principal, bool, error) {
		// Always review a token that was valid before, even if its address is over budget. Otherwise a
		// revoked token would keep working.
		host := hostOf(ctx)
		if !granted && !k.badTokens.pay(host) {
			return nil, false, tooFast("%s has sent more than %d bad tokens a second", host, badTokensPerSecond)
		}
		caller, err := k.reviewToken(ctx, token)
		if !granted && caller != nil {
			k.badTokens.refund(host)
		}
		return caller, caller != nil, err
	})
	if err == nil && caller == nil {
		// The API server's reason is left out, since it can quote the token.
		err = status.Errorf(codes.Unauthenticated, "the token is not valid, has expired, or is not for the audience %s", k.audiences)
	}
	return caller, err
}

// reviewToken returns no caller for a bad token.
func (k *Kubernetes) reviewToken(ctx context.Context, token string) (*Principal, error) {
	review, err := k.tokenReviews.Create(ctx, &authenticationv1.TokenReview{
		Spec: authenticationv1.TokenReviewSpec{Token: token, Audiences: k.audiences},
	}, metav1.CreateOptions{})
	if err != nil {
		return nil, k.unavailable("a TokenReview", err)
	}
	// An authenticator that does not support audiences accepts the token, but returns no audience.
	if !review.Status.Authenticated || !slices.ContainsFunc(review.Status.Audiences, k.audiences.has) {
		return nil, nil
	}
	return newPrincipal(review.Status.User), nil
}

// Allows implements Authority.
func (k *Kubernetes) Allows(ctx context.Context, caller *Principal, verb Verb, queue string) (bool, error) {
	return k.rights.get(ctx, caller.question(string(verb), queue), budgeted(k.denials, caller, func(ctx context.Context) (bool, bool, error) {
		allowed, err := k.reviewAction(ctx, caller,
			authorizationv1.ResourceAttributes{Group: "reconq.dev", Resource: "reconcilequeues", Verb: string(verb), Name: queue})
		return allowed, allowed, err
	}))
}

// budgeted wraps ask so that each denied or failed review is charged to the caller's budget. Rechecking a
// right that was granted before is free.
func budgeted[T any](denials *budgets, caller *Principal, ask func(context.Context) (T, bool, error)) authority[T] {
	return func(ctx context.Context, granted bool) (value T, yes bool, err error) {
		if !granted && !denials.pay(caller.Username) {
			return value, false, tooFast("%q has been refused more than %d times a second", caller.Username, denialsPerSecond)
		}
		if value, yes, err = ask(ctx); !granted && yes {
			denials.refund(caller.Username)
		}
		return value, yes, err
	}
}

func (k *Kubernetes) reviewAction(ctx context.Context, caller *Principal, action authorizationv1.ResourceAttributes) (bool, error) {
	spec := authorizationv1.SubjectAccessReviewSpec{
		User: caller.Username, UID: caller.UID, Groups: caller.Groups, Extra: map[string]authorizationv1.ExtraValue{},
		ResourceAttributes: &action,
	}
	for name, values := range caller.Extra {
		spec.Extra[name] = authorizationv1.ExtraValue(values)
	}
	review, err := k.rightReviews.Create(ctx, &authorizationv1.SubjectAccessReview{Spec: spec}, metav1.CreateOptions{})
	if err != nil {
		return false, k.unavailable("a SubjectAccessReview", err)
	}
	return review.Status.Allowed, nil
}

// unavailable logs why a review failed, and returns an error without the cause, because the caller may be anybody.
func (k *Kubernetes) unavailable(review string, err error) error {
	k.logging.Do(func() { k.log.Error("cannot check callers", "error", fmt.Errorf("create %s: %w", review, err)) })
	return status.Errorf(codes.Unavailable, "the broker cannot check the caller, since %s failed", review)
}
