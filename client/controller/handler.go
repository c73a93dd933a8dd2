package controller

import (
	"context"

	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller/internal/bridge"
)

// Handler turns a reconciler into a handler for [client.Client.Work], for use without a controller. The
// reconciler's results mean the same as in a controller, and its context has a logger that names the queue
// and the request. No controller_runtime metrics are recorded.
//
// Give the reconciler a client without a cache, or the client of a manager from [NewManager]. Any other
// cache may not yet have the change that started the run.
func Handler(r reconcile.Reconciler) client.Handler {
	return bridge.Handler(nil, func(ctx context.Context, d client.Delivery, request reconcile.Request) (reconcile.Result, error) {
		log := ctrllog.FromContext(ctx, "queue", d.Queue, "namespace", request.Namespace, "name", request.Name)
		result, err := r.Reconcile(ctrllog.IntoContext(ctx, log), request)
		if err != nil && !bridge.GaveWay(ctx, err) {
			log.Error(err, "Reconciler error")
		}
		return result, err
	})
}
