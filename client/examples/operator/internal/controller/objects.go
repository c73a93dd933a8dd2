package controller

import (
	"context"
	"crypto/sha256"
	"fmt"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	ctrl "sigs.k8s.io/controller-runtime"

	examplev1 "github.com/reconq/reconq/client/examples/operator/api/v1"
)

// deploy returns how many of the App's Pods are ready.
func (r *AppReconciler) deploy(ctx context.Context, app *examplev1.App, config *corev1.ConfigMap) (int32, error) {
	name := metav1.ObjectMeta{Namespace: app.Namespace, Name: app.Name}
	labels := map[string]string{"example.com/app": app.Name}

	deployment := &appsv1.Deployment{ObjectMeta: name}
	if _, err := ctrl.CreateOrUpdate(ctx, r.Client, deployment, func() error {
		deployment.Spec.Replicas, deployment.Spec.Selector = &app.Spec.Replicas, &metav1.LabelSelector{MatchLabels: labels}
		pod := &deployment.Spec.Template
		pod.Labels = labels
		metav1.SetMetaDataAnnotation(&pod.ObjectMeta, "example.com/config", fmt.Sprintf("%x", sha256.Sum256(fmt.Appendf(nil, "%q", config.Data))))
		if len(pod.Spec.Containers) == 0 {
			pod.Spec.Containers = []corev1.Container{{Name: "app"}}
		}
		pod.Spec.Containers[0].Image = app.Spec.Image
		pod.Spec.Containers[0].EnvFrom = []corev1.EnvFromSource{{
			ConfigMapRef: &corev1.ConfigMapEnvSource{LocalObjectReference: corev1.LocalObjectReference{Name: config.Name}},
		}}
		return ctrl.SetControllerReference(app, deployment, r.Scheme())
	}); err != nil {
		return 0, err
	}

	service := &corev1.Service{ObjectMeta: name}
	if _, err := ctrl.CreateOrUpdate(ctx, r.Client, service, func() error {
		service.Spec.Selector = labels
		if len(service.Spec.Ports) == 0 {
			service.Spec.Ports = []corev1.ServicePort{{Port: 8080}}
		}
		return ctrl.SetControllerReference(app, service, r.Scheme())
	}); err != nil {
		return 0, err
	}
	return deployment.Status.ReadyReplicas, r.editDirectory(ctx, app, func(entries map[string]string) { entries[app.Name] = app.Spec.Image })
}

// editDirectory changes a ConfigMap that all of a namespace's Apps share. No App owns
// it, which is why they need a finalizer.
func (r *AppReconciler) editDirectory(ctx context.Context, app *examplev1.App, edit func(map[string]string)) error {
	directory := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: app.Namespace, Name: "app-directory"}}
	_, err := ctrl.CreateOrUpdate(ctx, r.Client, directory, func() error {
		if directory.Data == nil {
			directory.Data = map[string]string{}
		}
		edit(directory.Data)
		return nil
	})
	return err
}
