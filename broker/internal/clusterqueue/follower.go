// Package clusterqueue follows the cluster's ReconcileQueue resources: it says which
// queues they ask for, and writes their status.
package clusterqueue

import (
	"context"
	"errors"
	"log/slog"
	"maps"
	"sync"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/serving"
	"github.com/reconq/reconq/broker/internal/store"
)

const (
	// interval is how often the store is read for what the watch does not tell.
	interval = 500 * time.Millisecond
	// callTimeout bounds a call to the store or the API server.
	callTimeout = 5 * time.Second
)

var (
	kind       = schema.FromAPIVersionAndKind(manifest.APIVersion, manifest.Kind)
	errListing = errors.New("the first list is under way")
)

// Follower follows the resources for one broker.
type Follower struct {
	cluster *serving.SharedCluster
	api     dynamic.ResourceInterface
	log     *slog.Logger

	mu sync.Mutex
	// resources is replaced, never changed.
	resources map[string]resource
	unknown   error
}

// New returns a follower. It does not call the server.
func New(cluster *serving.SharedCluster, log *slog.Logger) (*Follower, error) {
	config := rest.CopyConfig(cluster.Config)
	config.QPS = -1
	client, err := dynamic.NewForConfig(config)
	if err != nil {
		return nil, err
	}
	api := client.Resource(kind.GroupVersion().WithResource(manifest.Plural))
	return &Follower{cluster: cluster, api: api, log: log, unknown: errListing}, nil
}

// Unknown says why the resources have never been listed. It is nil once they have,
// and while the cluster says that it has no such kind.
func (f *Follower) Unknown() error {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.unknown
}

// AnyInvalid reports whether some resource has mistakes. A nil Follower has none.
func (f *Follower) AnyInvalid() bool {
	if f == nil {
		return false
	}
	for _, r := range f.snapshot() {
		if r.invalid != nil {
			return true
		}
	}
	return false
}

// Starting reports whether the first list has neither ended nor failed.
func (f *Follower) Starting() bool { return errors.Is(f.Unknown(), errListing) }

// Current asks the API server for the state of a resource now. It is zero if there is none.
func (f *Follower) Current(ctx context.Context, name string) (queue.Origin, error) {
	// A list, because the broker has that right already.
	list, err := f.api.List(ctx, metav1.ListOptions{FieldSelector: fields.OneTermEqualSelector("metadata.name", name).String()})
	if err != nil || len(list.Items) == 0 {
		return queue.Origin{}, err
	}
	return queue.Origin{UID: string(list.Items[0].GetUID()), Generation: list.Items[0].GetGeneration()}, nil
}

// Run passes the queues to serve whenever they change, and keeps the status of
// their resources, until ctx ends. Only a list or a deletion removes a queue.
func (f *Follower) Run(ctx context.Context, store store.Store, serve func(map[string]serving.Manifest)) {
	var writing sync.WaitGroup
	defer writing.Wait()
	writing.Go(func() { f.keepStatus(ctx, store) })

	wake := make(chan struct{}, 1)
	scope := cache.Scope{Resource: cluster.Resource{GVK: kind, Plural: manifest.Plural, Custom: true, HasStatus: true}}
	sub := f.cluster.Caches.Subscribe(scope, cache.SubscribeOptions{Full: true, Wake: wake})
	defer sub.Close()

	var served map[string]serving.Manifest
	for listed := false; ; {
		resources := map[string]resource{}
		maps.Copy(resources, f.snapshot())
		for u, ok := sub.Next(queue.BatchSize); ok; u, ok = sub.Next(queue.BatchSize) {
			listed = listed || u.Listed
			f.apply(resources, u)
		}
		recall(ctx, store, resources)
		wanted := manifestsOf(resources)
		if !maps.EqualFunc(wanted, served, func(a, b serving.Manifest) bool { return a.Origin == b.Origin }) {
			served = wanted
			serve(wanted)
		}
		f.publish(resources, listed, sub.Status())

		select {
		case <-ctx.Done():
			return
		case <-wake:
		case <-time.After(interval):
		}
	}
}

func (f *Follower) apply(resources map[string]resource, u cache.Update) {
	if u.Listed {
		before := maps.Clone(resources)
		clear(resources)
		for _, o := range u.Objects {
			resources[o.Name] = before[o.Name].next(o, f.log)
		}
		return
	}
	for _, c := range u.Changes {
		if c.New == nil {
			delete(resources, c.Old.Name)
		} else {
			resources[c.New.Name] = resources[c.New.Name].next(c.New, f.log)
		}
	}
}

func (f *Follower) publish(resources map[string]resource, listed bool, status cache.SubscriptionStatus) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.resources = resources
	switch {
	case listed:
		f.unknown = nil
	case status.Reason == cache.ReasonNotServed:
		if f.unknown != nil {
			f.log.Warn("waiting for the ReconcileQueue CRD to be installed")
		}
		f.unknown = nil
	case status.Reason != "":
		f.unknown = errors.New(status.LastError)
	}
}

func (f *Follower) snapshot() map[string]resource {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.resources
}
