// Package controller reconciles Apps. It knows nothing of reconq.
package controller

import (
	"context"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
	"sigs.k8s.io/controller-runtime/pkg/handler"

	examplev1 "github.com/reconq/reconq/client/examples/operator/api/v1"
)

const (
	finalizer      = "example.com/directory"
	configMapField = "spec.configMap"
)

// AppReconciler deploys each App, and lists it in its namespace's directory.
type AppReconciler struct {
	client.Client
}

// SetupWithManager adds the controller "app".
func (r *AppReconciler) SetupWithManager(ctx context.Context, mgr ctrl.Manager) error {
	err := mgr.GetFieldIndexer().IndexField(ctx, &examplev1.App{}, configMapField, func(o client.Object) []string {
		return []string{o.(*examplev1.App).Spec.ConfigMap}
	})
	if err != nil {
		return err
	}
	return ctrl.NewControllerManagedBy(mgr).
		For(&examplev1.App{}).
		Owns(&appsv1.Deployment{}).
		Owns(&corev1.Service{}).
		Watches(&corev1.ConfigMap{}, handler.EnqueueRequestsFromMapFunc(r.appsUsing)).
		WithOptions(controller.Options{MaxConcurrentReconciles: 4}).
		Complete(r)
}

func (r *AppReconciler) appsUsing(ctx context.Context, config client.Object) (requests []ctrl.Request) {
	var apps examplev1.AppList
	if err := r.List(ctx, &apps, client.InNamespace(config.GetNamespace()), client.MatchingFields{configMapField: config.GetName()}); err != nil {
		ctrl.LoggerFrom(ctx).Error(err, "Cannot list the Apps of a ConfigMap")
	}
	for _, app := range apps.Items {
		requests = append(requests, ctrl.Request{NamespacedName: client.ObjectKeyFromObject(&app)})
	}
	return requests
}

// Reconcile brings one App's objects in line with its spec.
func (r *AppReconciler) Reconcile(ctx context.Context, request ctrl.Request) (ctrl.Result, error) {
	app := &examplev1.App{}
	if err := r.Get(ctx, request.NamespacedName, app); err != nil {
		return ctrl.Result{}, client.IgnoreNotFound(err)
	}
	if !app.DeletionTimestamp.IsZero() {
		return ctrl.Result{}, r.finalize(ctx, app)
	}
	if controllerutil.AddFinalizer(app, finalizer) {
		if err := r.Update(ctx, app); err != nil {
			return ctrl.Result{}, err
		}
	}

	status := examplev1.AppStatus{ObservedGeneration: app.Generation}
	var config corev1.ConfigMap
	err := r.Get(ctx, client.ObjectKey{Namespace: app.Namespace, Name: app.Spec.ConfigMap}, &config)
	if apierrors.IsNotFound(err) {
		status.Message, err = "there is no ConfigMap "+app.Spec.ConfigMap, nil
	} else if err == nil {
		status.ReadyReplicas, err = r.deploy(ctx, app, &config)
	}
	if err != nil || status == app.Status {
		return ctrl.Result{}, err
	}
	app.Status = status
	return ctrl.Result{}, r.Status().Update(ctx, app)
}

func (r *AppReconciler) finalize(ctx context.Context, app *examplev1.App) error {
	if !controllerutil.RemoveFinalizer(app, finalizer) {
		return nil
	}
	if err := r.editDirectory(ctx, app, func(entries map[string]string) { delete(entries, app.Name) }); err != nil {
		return err
	}
	return r.Update(ctx, app)
}
