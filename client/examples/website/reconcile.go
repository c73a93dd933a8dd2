package main

import (
	"context"
	"errors"
	"fmt"
	"html"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
)

var (
	websites   = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "websites"}
	configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}

	// Both writes are server-side applies, so a run is safe to repeat.
	apply = metav1.ApplyOptions{FieldManager: "website", Force: true}
)

// reconcile reads from the API server, not from a cache, so it never sees a
// Website that is older than the event that asked for the run.
func reconcile(ctx context.Context, cluster dynamic.Interface, namespace, name string) error {
	sites := cluster.Resource(websites).Namespace(namespace)
	site, err := sites.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil // The garbage collector removes its ConfigMap.
	}
	if err != nil {
		return err
	}

	status := map[string]any{"observedGeneration": site.GetGeneration()}
	failure := publish(ctx, cluster, site)
	if failure != nil {
		status["error"] = failure.Error()
	}
	_, err = sites.ApplyStatus(ctx, name, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": site.GetAPIVersion(), "kind": site.GetKind(), "status": status,
	}}, apply)
	return errors.Join(failure, err)
}

// publish writes the site's page into a ConfigMap that the site owns.
func publish(ctx context.Context, cluster dynamic.Interface, site *unstructured.Unstructured) error {
	// The CRD's schema requires both strings.
	title, _, _ := unstructured.NestedString(site.Object, "spec", "title")
	theme, _, _ := unstructured.NestedString(site.Object, "spec", "theme")
	if theme != "light" && theme != "dark" {
		// This is retried with backoff. client.Terminal would park the key instead.
		return fmt.Errorf("unknown theme %q: use light or dark", theme)
	}

	page := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ConfigMap",
		"data": map[string]any{"index.html": fmt.Sprintf("<h1 class=%q>%s</h1>", theme, html.EscapeString(title))},
	}}
	page.SetName(site.GetName() + "-page")
	page.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(site, site.GroupVersionKind())})
	_, err := cluster.Resource(configMaps).Namespace(site.GetNamespace()).Apply(ctx, page.GetName(), page, apply)
	return err
}
