package objects

import (
	"context"
	"errors"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/cluster"
)

const (
	// kindTTL is how soon a kind that comes back with another scope or plural is noticed.
	kindTTL = 30 * time.Second
	// discoveryWait is how long a read waits to hear whether a kind is served.
	discoveryWait = time.Second
)

// kinds remembers the resources that reads have named. It keeps nothing of a kind that is
// not served, so no caller can make it grow.
type kinds struct {
	mu    sync.Mutex
	found map[kindName]foundKind
}

type kindName struct {
	cluster *cluster.Cluster
	gvk     schema.GroupVersionKind
}

type foundKind struct {
	resource cluster.Resource
	asked    time.Time
}

func (k *kinds) resolve(ctx context.Context, c *cluster.Cluster, gvk schema.GroupVersionKind) (cluster.Resource, error) {
	name, now := kindName{c, gvk}, time.Now()
	k.mu.Lock()
	last, known := k.found[name]
	fresh := known && now.Sub(last.asked) < kindTTL
	if known && !fresh {
		// Other reads use the old answer while this one refreshes it.
		k.found[name] = foundKind{last.resource, now}
	}
	k.mu.Unlock()
	if fresh {
		return last.resource, nil
	}

	ctx, cancel := context.WithTimeout(ctx, discoveryWait)
	defer cancel()
	resource, err := c.Resolve(ctx, gvk)
	k.mu.Lock()
	defer k.mu.Unlock()
	switch {
	case err == nil:
		k.found[name] = foundKind{resource, now}
	case errors.Is(err, cluster.ErrNotServed):
		delete(k.found, name)
	case known:
		return last.resource, nil
	}
	return resource, err
}
