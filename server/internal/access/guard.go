package access

import (
	"context"
	"fmt"
	"log/slog"
	"path"
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
)

const (
	maxQueueName = 253
	// auditedKeys is how many of an action's keys are logged.
	auditedKeys = 10
)

// Guard checks each call against its rule and its caller's limits, and logs administrative actions.
type Guard struct {
	policy Authority
	quotas *quotas
	log    *slog.Logger
	// exposed has the queues that are known to share objects with unchecked callers.
	exposed sync.Map
}

// NewGuard returns a guard that asks policy about callers and their rights.
func NewGuard(policy Authority, limits Limits, log *slog.Logger) *Guard {
	return &Guard{policy: policy, quotas: &quotas{Limits: limits, byCaller: map[account]*quota{}}, log: log}
}

// guardedCall is a call whose caller has been identified and counted, but not yet authorized.
type guardedCall struct {
	rule
	method string
	caller *Principal
	quota  *quota
	// queue is set once the request, or the first of a stream, has been read.
	queue string
}

func (g *Guard) admit(ctx context.Context, method string) (*guardedCall, error) {
	r, covered := rules[method]
	if !covered {
		return nil, status.Errorf(codes.PermissionDenied, "no rule allows %s", method)
	}
	policy := g.policy
	if r.public {
		policy = Open{}
	}
	caller, err := policy.Identify(ctx)
	if err != nil {
		return nil, err
	}
	c := &guardedCall{rule: r, method: method, caller: caller}
	c.quota, err = g.quotas.charge(account{caller.Username, r.traffic})
	return c, err
}

func (g *Guard) authorize(ctx context.Context, c *guardedCall, queue string) error {
	if c.verb == "" || c.lists && queue == everyQueue {
		return nil
	}
	if len(queue) > maxQueueName {
		return status.Errorf(codes.InvalidArgument, "the queue's name is %d bytes long, and the limit is %d", len(queue), maxQueueName)
	}
	allowed, err := g.policy.Allows(ctx, c.caller, c.verb, queue)
	if err == nil && !allowed {
		err = status.Errorf(codes.PermissionDenied, "%q lacks the right %q on queue %q", c.caller.Username, c.verb, queue)
	}
	return err
}

// audit logs an administrative action, even if it was denied or failed.
func (g *Guard) audit(ctx context.Context, c *guardedCall, request any, err error) {
	if c.verb != Administer {
		return
	}
	fields := []any{
		"caller", c.caller.Username, "address", hostOf(ctx), "action", path.Base(c.method),
		"queue", fmt.Sprintf("%.253s", queueOf(request)), "code", status.Code(err).String(),
	}
	if r, ok := request.(interface{ GetKeys() []string }); ok {
		keys := r.GetKeys()
		fields = append(fields, "count", len(keys), "keys", fmt.Sprintf("%.1024q", keys[:min(len(keys), auditedKeys)]))
	}
	if r, ok := request.(interface{ GetGroup() string }); ok {
		fields = append(fields, "group", fmt.Sprintf("%.253s", r.GetGroup()))
	}
	g.log.InfoContext(ctx, "operator action", fields...)
}

// Unary is a grpc.UnaryServerInterceptor.
func (g *Guard) Unary(ctx context.Context, request any, info *grpc.UnaryServerInfo, next grpc.UnaryHandler) (response any, err error) {
	a, admitted := ctx.Value(admissionKey{}).(admission)
	if !admitted {
		a.call, a.err = g.admit(ctx, info.FullMethod)
		ctx = context.WithValue(ctx, admissionKey{}, a)
	}
	c := a.call
	if a.err != nil {
		return nil, a.err
	}
	c.queue = queueOf(request)
	if err = g.authorize(ctx, c, c.queue); err == nil {
		response, err = next(ctx, request)
	}
	g.audit(ctx, c, request, err)
	if err == nil {
		err = g.redact(ctx, c.caller, response)
	}
	if err != nil {
		return nil, err
	}
	return response, nil
}
