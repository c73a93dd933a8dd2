package broker

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	rbacv1 "k8s.io/api/rbac/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/pathcheck"
	"github.com/reconq/reconq/broker/internal/rights"
)

// Check reads a file or directory of manifests, and returns the names of its
// queues. The error lists every mistake, one a line.
func Check(manifests string) (queues []string, err error) {
	loaded, err := manifest.Load(manifests)
	return queueNames(loaded), err
}

// CheckWithWarnings is [Check], and also returns a warning for each path that can never give a value. With a
// cluster it goes by that cluster's schemas. With nil it knows only metadata, and Kubernetes' own kinds.
// It reads the manifests once, so they can come from a pipe.
func CheckWithWarnings(ctx context.Context, manifests string, config *rest.Config) (queues, warnings []string, err error) {
	loaded, err := manifest.Load(manifests)
	if err != nil {
		return nil, nil, err
	}
	warnings, err = checkPaths(ctx, loaded, config)
	return queueNames(loaded), warnings, err
}

func queueNames(queues []manifest.ReconcileQueue) (names []string) {
	for _, q := range queues {
		names = append(names, q.Name)
	}
	return names
}

func checkPaths(ctx context.Context, queues []manifest.ReconcileQueue, config *rest.Config) (warnings []string, err error) {
	var catalog *pathcheck.Catalog
	if config != nil {
		api, err := cluster.New(config, cluster.Options{})
		if err != nil {
			return nil, err
		}
		defer api.Close()
		catalog = pathcheck.NewCatalog(api)
	}
	for _, q := range queues {
		paths := pathcheck.PathsIn(q.Spec)
		var shapes pathcheck.Shapes
		if catalog != nil {
			kinds := paths.KindsToLookUp()
			if shapes, err = catalog.Shapes(ctx, kinds, time.Minute); err != nil {
				return nil, err
			}
			for _, kind := range kinds {
				if shapes[kind] == nil {
					warnings = append(warnings, fmt.Sprintf("queue %s: the cluster does not serve %s in %s, or has no schema for it, so its paths were not checked there",
						q.Name, kind.Kind, kind.GroupVersion()))
				}
			}
		}
		for _, warning := range paths.Warnings(shapes) {
			warnings = append(warnings, "queue "+q.Name+": "+warning)
		}
	}
	return warnings, nil
}

// RBACConfig says what to write roles for.
type RBACConfig struct {
	// Manifests is a file or directory of manifests. With ClusterQueues it may be empty.
	Manifests string
	// ClusterQueues adds the rights that Config.ClusterQueues needs, but not those for
	// what the resources watch.
	ClusterQueues bool
	// Name is that of the roles and bindings. The default is "reconqd".
	Name string
	// ServiceAccount, as "namespace/name", is bound to the roles. Without it there
	// are no bindings.
	ServiceAccount string
	// Cluster is asked for each kind's resource. Without it, and for a kind that it
	// does not serve, the resource is guessed, and a comment says so.
	Cluster *rest.Config
}

// RBAC returns, as YAML, the least rights that a broker needs for some manifests.
func RBAC(ctx context.Context, c RBACConfig) ([]byte, error) {
	name := cmp.Or(c.Name, "reconqd")
	if len(validation.IsDNS1123Subdomain(name)) > 0 {
		return nil, fmt.Errorf("the name %q must be lower-case letters, digits, '-' and '.'", name)
	}
	var subject *rbacv1.Subject
	if c.ServiceAccount != "" {
		subject = &rbacv1.Subject{Kind: rbacv1.ServiceAccountKind}
		subject.Namespace, subject.Name, _ = strings.Cut(c.ServiceAccount, "/")
		if len(validation.IsDNS1123Label(subject.Namespace))+len(validation.IsDNS1123Subdomain(subject.Name)) > 0 {
			return nil, fmt.Errorf("the service account %q must be written as namespace/name", c.ServiceAccount)
		}
	}
	var (
		queues []manifest.ReconcileQueue
		err    error
	)
	if c.Manifests != "" || !c.ClusterQueues {
		if queues, err = manifest.Load(c.Manifests); err != nil {
			return nil, err
		}
	}

	var api *cluster.Cluster
	if c.Cluster != nil {
		if api, err = cluster.New(c.Cluster, cluster.Options{}); err != nil {
			return nil, err
		}
		defer api.Close()
	}
	needed, err := rights.Needed(queues, func(gvk schema.GroupVersionKind) (cluster.Resource, bool, error) {
		if api == nil {
			return cluster.Resource{}, false, nil
		}
		resource, err := api.Resolve(ctx, gvk)
		if errors.Is(err, cluster.ErrNotServed) {
			return resource, false, nil
		}
		return resource, true, err
	})
	if err != nil {
		return nil, err
	}
	if c.ClusterQueues {
		needed.AddClusterQueues()
	}
	return needed.YAML(name, subject)
}
