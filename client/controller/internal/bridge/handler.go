package bridge

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"reflect"
	"strings"
	"unicode"
	"unicode/utf8"

	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller/internal/reads"
)

const maxKeyBytes = 1024

var errRequeue = errors.New("the reconciler returned Requeue")

// Handler translates between a delivery and a request, and between a reconciler's
// result and an outcome. remote is nil unless the reads go through the brokers.
func Handler(remote *reads.Remote, run func(context.Context, client.Delivery, reconcile.Request) (reconcile.Result, error)) client.Handler {
	forRun := reads.ForRun
	if remote != nil {
		forRun = remote.ForRun
	}
	return func(ctx context.Context, d client.Delivery) (client.Result, error) {
		var request reconcile.Request
		request.Namespace, request.Name = d.Namespace(), d.Name()
		// Accept only one spelling of each key. Otherwise "a" and "/a" could run the same request at once.
		if key, _ := keyOf(request); key != d.Key {
			return client.Result{}, client.Terminal(fmt.Errorf("write this key as %q", key))
		}
		runCtx, finish := forRun(ctx, d)
		defer finish()
		result, err := run(runCtx, d, request)

		// In controller-runtime a requeue, too, keeps the priority of its run.
		outcome := client.Result{Priority: cmp.Or(priorityOf(result), &d.Priority)}
		switch {
		case err == nil && ctx.Err() != nil:
			// Many reconcilers return nil when they are cancelled. That is safe in a stock controller,
			// which runs everything again when it next starts. Here an ack would lose the work, so return
			// an error: the key is then released, or retried after a runTimeout or an administrator's
			// cancellation.
			err = context.Cause(ctx)
		case errors.Is(err, reconcile.TerminalError(nil)):
			err = client.Terminal(err)
		case err != nil:
		case result.RequeueAfter > 0:
			outcome.RequeueAfter = result.RequeueAfter
		case asksForBackoff(result):
			err = errRequeue
		}
		return outcome, err
	}
}

// GaveWay reports whether a reconciler's error only says that it stopped for a newer event,
// which is nothing to log. ctx is the context of its run.
func GaveWay(ctx context.Context, err error) bool {
	stopped := errors.Is(err, context.Canceled) || errors.Is(err, client.ErrSuperseded)
	return stopped && errors.Is(context.Cause(ctx), client.ErrSuperseded) && !errors.Is(err, reconcile.TerminalError(nil))
}

// priorityOf uses reflection, because a Result has no Priority in controller-runtime v0.22.0.
func priorityOf(result reconcile.Result) (priority *int) {
	if f := reflect.ValueOf(result).FieldByName("Priority"); f.IsValid() {
		priority, _ = reflect.TypeAssert[*int](f)
	}
	return priority
}

func asksForBackoff(result reconcile.Result) bool {
	return result.Requeue //nolint:staticcheck // It is deprecated, and still honoured.
}

// keyOf returns the key of a request. Some controllers make up requests with an empty
// name, or a slash in it; such a key starts with a slash if it has no namespace.
func keyOf(request reconcile.Request) (string, error) {
	key := request.Namespace + "/" + request.Name
	if request.Namespace == "" && request.Name != "" && !strings.Contains(request.Name, "/") {
		key = request.Name
	}
	switch {
	case strings.Contains(request.Namespace, "/"):
		return "", errors.New("its namespace has a slash")
	case len(key) > maxKeyBytes:
		return "", errors.New("it is longer than 1,024 bytes")
	case !utf8.ValidString(key) || strings.ContainsFunc(key, unicode.IsControl):
		return "", errors.New("it is not UTF-8 without control characters")
	}
	return key, nil
}
