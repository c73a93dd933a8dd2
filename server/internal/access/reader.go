package access

import (
	"context"
	"fmt"

	"github.com/reconq/reconq/broker"
)

// Objects are the Kubernetes objects of one resource in a namespace, or in all if that is empty.
type Objects struct{ Group, Resource, Namespace string }

func (o Objects) String() string {
	resource := o.Resource
	if o.Group != "" {
		resource += "." + o.Group
	}
	if o.Namespace == "" {
		return resource + " across the cluster"
	}
	return fmt.Sprintf("%s in the namespace %q", resource, o.Namespace)
}

// denial is a definite no to reading objects.
type denial string

func (d denial) Error() string { return string(d) }
func (denial) Unwrap() error   { return broker.ErrDenied }

// objectCaller is a call's caller as the broker sees it.
type objectCaller struct {
	*Guard
	call *guardedCall
}

// CallerOf returns who is making the call that ctx belongs to. The call must have passed the guard.
func (g *Guard) CallerOf(ctx context.Context) broker.Caller {
	return objectCaller{g, ctx.Value(admissionKey{}).(admission).call}
}

// Name implements broker.Caller. Callers that are not checked count as one, so that
// replicas at different addresses share their index values.
func (r objectCaller) Name() string {
	if _, open := r.policy.(Open); open {
		return "anonymous"
	}
	return r.call.caller.Username
}

// MayRead implements broker.Caller.
func (r objectCaller) MayRead(ctx context.Context, group, resource, namespace string) error {
	if _, open := r.policy.(Open); open {
		if _, warned := r.exposed.LoadOrStore(r.call.queue, true); !warned {
			r.log.WarnContext(ctx, "without --auth, this queue shows anyone who can connect every object that the broker may watch", "queue", r.call.queue)
		}
	}
	return r.policy.MayRead(ctx, r.call.caller, r.call.queue, Objects{group, resource, namespace})
}
