package main

import (
	"context"
	"encoding/json"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
)

const namespace = "default"

var (
	websites   = schema.GroupVersionResource{Group: "example.com", Version: "v1", Resource: "websites"}
	configMaps = schema.GroupVersionResource{Version: "v1", Resource: "configmaps"}
)

// site is a Website, as a user would write it.
type site struct{ name, title, theme string }

func (w site) key() string { return namespace + "/" + w.name }

// write creates or edits a Website.
func (s *stage) write(ctx context.Context, w site) error {
	body, err := json.Marshal(map[string]any{
		"apiVersion": websites.GroupVersion().String(), "kind": "Website",
		"metadata": map[string]any{"name": w.name},
		"spec":     map[string]any{"title": w.title, "theme": w.theme},
	})
	if err != nil {
		return err
	}
	_, err = s.cluster.Resource(websites).Namespace(namespace).
		Patch(ctx, w.name, types.ApplyPatchType, body, metav1.PatchOptions{FieldManager: "demo"})
	return err
}

// published returns a site's page, or an error unless the page and the status
// both answer to the latest spec.
func (s *stage) published(ctx context.Context, w site) (string, error) {
	object, err := s.cluster.Resource(websites).Namespace(namespace).Get(ctx, w.name, metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	status, _ := object.Object["status"].(map[string]any)
	if status["observedGeneration"] != object.GetGeneration() || status["error"] != nil {
		return "", fmt.Errorf("%s is at generation %d, and its status is %v", w.key(), object.GetGeneration(), status)
	}
	configMap, err := s.cluster.Resource(configMaps).Namespace(namespace).Get(ctx, w.name+"-page", metav1.GetOptions{})
	if err != nil {
		return "", err
	}
	page, _, _ := unstructured.NestedString(configMap.Object, "data", "index.html")
	if !strings.Contains(page, ">"+w.title+"<") || !strings.Contains(page, w.theme) {
		return "", fmt.Errorf("the page of %s is %q, and its spec is %+v", w.key(), page, w)
	}
	return page, nil
}
