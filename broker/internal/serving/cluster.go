package serving

import (
	"context"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"log/slog"

	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/pathcheck"
)

// The reasons for which a broker is refused a queue.
const (
	reasonOtherCluster   = "OtherCluster"
	reasonClusterChanged = "ClusterChanged"
)

// SharedCluster is a broker's cluster, which all its queues share.
type SharedCluster struct {
	// Config and Caches give answers only from the cluster that answered first.
	Config *rest.Config
	Caches *cache.Set

	schemas  *pathcheck.Catalog
	verifier *cluster.Verifier
	// barred stands in for Caches until a queue is known to be this cluster's. It lists
	// nothing, and fails in the way that the API server does.
	barred *cache.Set
	// moveFrom names a cluster whose queues this one takes over.
	moveFrom string
	// authority is a digest of the CAs that vouch for the API server, if any are configured.
	authority string
}

// Connect starts to identify a cluster, and does not wait for it. Queues that belong to
// the cluster with the UID moveFrom are taken over. Close must follow.
func Connect(config *rest.Config, moveFrom string, log *slog.Logger) (*SharedCluster, error) {
	loaded := rest.CopyConfig(config)
	if err := rest.LoadTLSFiles(loaded); err != nil {
		return nil, fmt.Errorf("make a Kubernetes client: %w", err)
	}
	verifier, err := cluster.NewVerifier(config, log)
	if err != nil {
		return nil, err
	}
	c := &SharedCluster{Config: verifier.Guard(config), verifier: verifier, moveFrom: moveFrom}
	if len(loaded.CAData) > 0 {
		digest := sha256.Sum256(loaded.CAData)
		c.authority = hex.EncodeToString(digest[:8])
	}
	if c.Caches, err = newCaches(c.Config, log); err == nil {
		c.schemas = pathcheck.NewCatalog(c.Caches.Cluster())
		c.barred, err = newCaches(verifier.Bar(config), log)
	}
	if err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}

func newCaches(config *rest.Config, log *slog.Logger) (*cache.Set, error) {
	c, err := cluster.New(config, cluster.Options{})
	if err != nil {
		return nil, err
	}
	return cache.NewSet(c, cache.Options{Logger: log}), nil
}

// Close ends all requests to the cluster.
func (c *SharedCluster) Close() {
	for _, caches := range []*cache.Set{c.Caches, c.barred} {
		if caches != nil {
			caches.Close()
			caches.Cluster().Close()
		}
	}
	c.verifier.Close()
}

// Foreign reports whether a queue belongs to another cluster, given the Cluster that its
// store has. If so, refusal is its status, or Active if it is about to be taken over.
func (c *SharedCluster) Foreign(ctx context.Context, stored string) (foreign bool, refusal activation.Status) {
	own, _ := c.verifier.Identity(ctx)
	owner := cluster.ParseIdentity(stored)
	if own.Compare(owner) != cluster.Different {
		return false, activation.Active
	}
	if owner.IsNamed(c.moveFrom) {
		return true, activation.Active
	}
	return true, activation.Status{Reason: reasonOtherCluster, Message: fmt.Sprintf("the queue belongs to cluster %s, and this broker is in cluster %s. "+
		"Give each cluster its own Redis or --redis-prefix. If this cluster replaces that one, stop that one's brokers, "+
		"and start this one's with --move-from-cluster=%[1]s", owner, own)}
}
