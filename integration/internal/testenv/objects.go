package testenv

import (
	"context"
	"fmt"
	"slices"

	rbacv1 "k8s.io/api/rbac/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/yaml"
)

var (
	crds            = schema.GroupVersionResource{Group: "apiextensions.k8s.io", Version: "v1", Resource: "customresourcedefinitions"}
	serviceAccounts = schema.GroupVersionResource{Version: "v1", Resource: "serviceaccounts"}
)

// InstallCRD creates or updates the one CustomResourceDefinition in manifest, and
// returns once discovery shows each version that it serves and each can be listed.
func (c *Cluster) InstallCRD(ctx context.Context, manifest []byte) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	var crd struct {
		Spec struct {
			Group    string
			Names    struct{ Plural string }
			Versions []struct {
				Name   string
				Served bool
			}
		}
	}
	object := &unstructured.Unstructured{}
	for _, into := range []any{&crd, object} {
		if err := yaml.Unmarshal(manifest, into); err != nil {
			return fmt.Errorf("read the CRD: %w", err)
		}
	}
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	options := metav1.ApplyOptions{FieldManager: "testenv", Force: true}
	if _, err := client.Resource(crds).Apply(ctx, object.GetName(), object, options); err != nil {
		return fmt.Errorf("install CRD %q: %w", object.GetName(), err)
	}
	for _, version := range crd.Spec.Versions {
		if !version.Served {
			continue
		}
		resource := schema.GroupVersionResource{Group: crd.Spec.Group, Version: version.Name, Resource: crd.Spec.Names.Plural}
		if err := c.waitServed(ctx, client, resource); err != nil {
			return fmt.Errorf("wait for CRD %q: %w", object.GetName(), err)
		}
	}
	return nil
}

func (c *Cluster) waitServed(ctx context.Context, client dynamic.Interface, resource schema.GroupVersionResource) error {
	finder, err := discovery.NewDiscoveryClientForConfig(c.Config)
	if err != nil {
		return err
	}
	return Eventually(ctx, func(ctx context.Context) error {
		_, lists, err := finder.ServerGroupsAndResources()
		// A test may have broken another group on purpose.
		if err != nil && !discovery.IsGroupDiscoveryFailedError(err) {
			return err
		}
		if !slices.ContainsFunc(lists, func(list *metav1.APIResourceList) bool {
			return list.GroupVersion == resource.GroupVersion().String() &&
				slices.ContainsFunc(list.APIResources, func(r metav1.APIResource) bool { return r.Name == resource.Resource })
		}) {
			return fmt.Errorf("discovery does not show %v", resource)
		}
		_, err = client.Resource(resource).List(ctx, metav1.ListOptions{Limit: 1})
		return err
	})
}

// RemoveCRD deletes a CustomResourceDefinition and its objects, and returns once it is gone.
func (c *Cluster) RemoveCRD(ctx context.Context, name string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return err
	}
	if err := client.Resource(crds).Delete(ctx, name, metav1.DeleteOptions{}); err != nil {
		return fmt.Errorf("remove CRD %q: %w", name, err)
	}
	return Eventually(ctx, func(ctx context.Context) error {
		switch _, err := client.Resource(crds).Get(ctx, name, metav1.GetOptions{}); {
		case apierrors.IsNotFound(err):
			return nil
		case err != nil:
			return err
		}
		return fmt.Errorf("CRD %q is still there", name)
	})
}

// User is a ServiceAccount that has only the rights that are bound to it.
type User struct {
	Config         *rest.Config
	KubeconfigPath string
	// Subject names the user in a RoleBinding or ClusterRoleBinding.
	Subject rbacv1.Subject
}

// NewUser returns a token, good for a day, for a ServiceAccount. It creates the
// account if need be, but not the namespace.
func (c *Cluster) NewUser(ctx context.Context, namespace, name string) (*User, error) {
	client, err := dynamic.NewForConfig(c.Config)
	if err != nil {
		return nil, err
	}
	accounts := client.Resource(serviceAccounts).Namespace(namespace)
	metadata := map[string]any{"name": name}
	account := &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "v1", "kind": "ServiceAccount", "metadata": metadata,
	}}
	if _, err := accounts.Create(ctx, account, metav1.CreateOptions{}); err != nil && !apierrors.IsAlreadyExists(err) {
		return nil, fmt.Errorf("create ServiceAccount %s/%s: %w", namespace, name, err)
	}
	issued, err := accounts.Create(ctx, &unstructured.Unstructured{Object: map[string]any{
		"apiVersion": "authentication.k8s.io/v1", "kind": "TokenRequest", "metadata": metadata,
		"spec": map[string]any{"expirationSeconds": int64(24 * 60 * 60)},
	}}, metav1.CreateOptions{}, "token")
	if err != nil {
		return nil, fmt.Errorf("get a token for %s/%s: %w", namespace, name, err)
	}

	user := &User{
		Config:  rest.CopyConfig(c.Config),
		Subject: rbacv1.Subject{Kind: rbacv1.ServiceAccountKind, Namespace: namespace, Name: name},
	}
	if user.Config.BearerToken, _, err = unstructured.NestedString(issued.Object, "status", "token"); err != nil {
		return nil, err
	}
	if user.KubeconfigPath, err = c.WriteKubeconfig(user.Config); err != nil {
		return nil, err
	}
	return user, nil
}
