package feed

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/reconq/reconq/broker/internal/activation"
	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/queue"
)

// liveCluster is a real cluster, which wakes a feed when it has news.
type liveCluster struct {
	caches *cache.Set
	wake   chan<- struct{}
	// ctx and running belong to the feed, which uses them to stop the probes and wait for them.
	ctx     context.Context
	running *sync.WaitGroup
}

func (c *liveCluster) Discover(gvk schema.GroupVersionKind) activation.KindSearch {
	return c.caches.Cluster().Discover(gvk, c.wake)
}

func (c *liveCluster) Subscribe(scope cache.Scope, o cache.SubscribeOptions) cache.Reader {
	o.Wake = c.wake
	return c.caches.Subscribe(scope, o)
}

func (c *liveCluster) Probe(scope cache.Scope) <-chan string {
	answer := make(chan string, 1)
	c.running.Go(func() {
		// The scope's own watch reports an outage.
		version, err := c.caches.CurrentVersion(c.ctx, scope)
		if err != nil || !queue.Ordered(version) {
			version = ""
		}
		answer <- version
		poke(c.wake)
	})
	return answer
}
