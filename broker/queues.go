package broker

import (
	"cmp"
	"context"
	"maps"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/serving"
)

// sweepInterval is how often the store is searched for abandoned queues.
const sweepInterval = 30 * time.Second

var errStarting = refusal.New(ErrUnavailable, "the broker is starting")

func (b *Broker) serveFiles(manifests []manifest.ReconcileQueue) {
	b.serveMu.Lock()
	defer b.serveMu.Unlock()
	b.fromFiles = manifests
	b.hasFiles.Store(len(manifests) > 0)
	b.serve()
}

func (b *Broker) serveResources(manifests map[string]serving.Manifest) {
	b.serveMu.Lock()
	defer b.serveMu.Unlock()
	b.fromResources = manifests
	b.serve()
}

// serve makes the queues of the files and resources the ones that are served. Those whose
// spec is unchanged are not disturbed, and those that are gone keep their keys.
func (b *Broker) serve() {
	manifests := map[string]serving.Manifest{}
	maps.Copy(manifests, b.fromResources)
	for _, m := range b.fromFiles {
		manifests[m.Name] = serving.Manifest{Spec: m.Spec}
	}

	b.mu.Lock()
	removed := b.queues
	b.queues = map[string]*serving.Instance{}
	for name, m := range manifests {
		q := removed[name]
		delete(removed, name)
		if q == nil {
			q = serving.Start(serving.Options{
				Name: name, Broker: b.name, Store: b.store, Cluster: b.connect, Current: b.resources.Current,
				MaxStreamAge: b.config.MaxStreamAge, Logger: b.log.With("queue", name), Telemetry: b.telemetry.Queue(name),
			}, m)
		} else {
			q.Offer(m)
		}
		if b.draining {
			q.Dispatcher.Drain()
		}
		b.queues[name] = q
	}
	b.mu.Unlock()

	for name, q := range removed {
		b.log.Info("the queue's manifest was removed; its keys stay", "queue", name)
		b.tails.End(name, refusal.NoQueue(name))
		q.Stop(refusal.NoQueue(name))
	}
}

// reload serves edited manifests or, if they have a mistake, reports it.
func (b *Broker) reload(manifests []manifest.ReconcileQueue, err error) {
	mistakes := ""
	if err != nil {
		mistakes = strings.ToValidUTF8(err.Error(), "\uFFFD")
		b.log.Error("the manifests were edited and have mistakes; keeping the last good ones", "error", err)
	} else {
		b.serveFiles(manifests)
		b.log.Info("reloaded the manifests", "queues", len(manifests))
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.manifestError = mistakes
}

func (b *Broker) lastManifestError() string {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return b.manifestError
}

// lookup returns the queue with a name, or nil if that has no manifest here.
func (b *Broker) lookup(name string) (*serving.Instance, error) {
	b.mu.RLock()
	q, started := b.queues[name], b.queues != nil
	b.mu.RUnlock()
	switch {
	case q != nil:
		return q, q.Usable()
	case name == "":
		return nil, refusal.New(ErrInvalid, "the request names no queue")
	case len(validation.IsDNS1123Subdomain(name)) > 0:
		return nil, refusal.New(ErrInvalid, "%.80q cannot be a queue's name, which is a DNS subdomain: at most 253 lower-case letters, digits, '-' and '.'", name)
	case !started:
		return nil, errStarting
	}
	return nil, nil
}

// lookupServed is lookup for a request that needs the queue's manifest.
func (b *Broker) lookupServed(name string) (*serving.Instance, error) {
	// In this order, a queue that the first list brings is not taken for missing.
	unknown := b.resourcesUnknown()
	q, err := b.lookup(name)
	if q == nil && err == nil {
		err = cmp.Or(unknown, refusal.NoQueue(name))
	}
	return q, err
}

// resourcesUnknown says why the broker cannot tell yet which queues there are.
func (b *Broker) resourcesUnknown() error {
	if b.resources == nil {
		return nil
	}
	if err := b.resources.Unknown(); err != nil {
		return refusal.New(ErrUnavailable, "the broker has yet to list the ReconcileQueue resources: %v", err)
	}
	return nil
}

// sweep removes the queues that no broker has served for their parkedTTL, and for an hour.
func (b *Broker) sweep(ctx context.Context) {
	ticker := time.NewTicker(sweepInterval)
	defer ticker.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-ticker.C:
		}
		if b.resourcesUnknown() != nil {
			continue
		}
		// A store that cannot be reached is reported by the queues that need it.
		names, _ := b.store.Names(ctx)
		for _, name := range names {
			if q, err := b.lookup(name); q != nil || err != nil {
				continue
			}
			if gone, _ := b.store.Queue(name).Remove(ctx, false); gone {
				b.log.Info("removed a queue that no broker has served for its parkedTTL", "queue", name)
			}
		}
	}
}
