package controller

import (
	"context"

	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/client/controller/internal/bridge"
)

// Handler makes a reconciler into a handler for [client.Client.Work], without a
// controller. Its results mean what they do in one, and its context has a logger
// with the queue and the request. There are no controller_runtime metrics.
//
// Give the reconciler a client without a cache, or that of a manager from
// [NewManager]. Any other cache can be behind the run's trigger.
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
