package access

import (
	"context"
	"fmt"

	authorizationv1 "k8s.io/api/authorization/v1"
)

// objectRights remembers who may read which objects. An answer is the verb that the
// caller lacks, and is empty if it lacks none.
type objectRights struct {
	// clusterWide caches the answers about a resource in all namespaces. A yes saves asking about each
	// namespace. A no is cached like a yes, even during an outage, because a caller with rights in only
	// one namespace gets that no on every read. The number of these questions is bounded by the cluster's
	// resources.
	clusterWide *answers[string]
	namespaced  *answers[string]
	// denials is separate from the budget for queues, so that forbidden reads cannot lock a worker out of its queue.
	denials *budgets
}

func newObjectRights() objectRights {
	r := objectRights{newAnswers[string](rightsTTL), newAnswers[string](rightsTTL), newBudgets(denialsPerSecond, denialBurst)}
	// One slow review must not show a list of Secrets to a caller that lost its right long ago.
	r.namespaced.recent, r.clusterWide.recent = rightsTTL, rightsTTL
	return r
}

// MayRead implements Authority. It requires list and watch, which the caller would need for a cache of its own.
func (k *Kubernetes) MayRead(ctx context.Context, caller *Principal, _ string, o Objects) error {
	lacks, err := k.objects.clusterWide.get(ctx, caller.question(o.Group, o.Resource), func(ctx context.Context, _ bool) (string, bool, error) {
		lacks, err := k.missingVerb(ctx, caller, Objects{Group: o.Group, Resource: o.Resource})
		return lacks, true, err
	})
	if err == nil && lacks != "" && o.Namespace != "" {
		lacks, err = k.objects.namespaced.get(ctx, caller.question(o.Group, o.Resource, o.Namespace),
			budgeted(k.objects.denials, caller, func(ctx context.Context) (string, bool, error) {
				lacks, err := k.missingVerb(ctx, caller, o)
				return lacks, lacks == "", err
			}))
	}
	if err != nil || lacks == "" {
		return err
	}
	role := "Role there"
	if o.Namespace == "" {
		role = "ClusterRole"
	}
	return denial(fmt.Sprintf(`%q may not %s %s; bind it to a %s with the rule {apiGroups: [%q], resources: [%q], verbs: ["list", "watch"]}`,
		caller.Username, lacks, o, role, o.Group, o.Resource))
}

func (k *Kubernetes) missingVerb(ctx context.Context, caller *Principal, o Objects) (string, error) {
	for _, verb := range []string{"list", "watch"} {
		allowed, err := k.reviewAction(ctx, caller, authorizationv1.ResourceAttributes{Group: o.Group, Resource: o.Resource, Namespace: o.Namespace, Verb: verb})
		if err != nil || !allowed {
			return verb, err
		}
	}
	return "", nil
}
