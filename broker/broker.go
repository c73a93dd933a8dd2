// Package broker is reconq without a transport: it watches the cluster, keeps the
// queues in a store, and hands their keys to workers. Package server puts it on
// gRPC.
//
// Its methods take and return the messages of package reconqv1, which describes
// them. Their errors wrap one of this package's, or that of a context.
package broker

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"go.opentelemetry.io/otel/trace"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/clusterqueue"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/objects"
	"github.com/reconq/reconq/broker/internal/refusal"
	"github.com/reconq/reconq/broker/internal/serving"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
	"github.com/reconq/reconq/broker/internal/store/redisstore"
	"github.com/reconq/reconq/broker/internal/tail"
	"github.com/reconq/reconq/broker/internal/telemetry"
)

// The reasons for which a request is refused.
var (
	// ErrInvalid means that a field is past its limit. Nothing was changed.
	ErrInvalid = refusal.ErrInvalid
	// ErrNotFound means that there is no such queue.
	ErrNotFound = refusal.ErrNotFound
	// ErrExhausted means that the queue or the store is full.
	ErrExhausted = refusal.ErrExhausted
	// ErrPrecondition means that the queue is in no state to do what was asked.
	ErrPrecondition = refusal.ErrPrecondition
	// ErrDenied means that the caller may not read the objects that it asks for.
	ErrDenied = refusal.ErrDenied
	// ErrUnavailable means that the broker is starting or stopping, or cannot
	// reach its store. The request may have been carried out.
	ErrUnavailable = refusal.ErrUnavailable
)

var errStopping = refusal.New(ErrUnavailable, "the broker is stopping")

var uid = regexp.MustCompile(`^[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}$`)

const defaultMaxStreamAge = 30 * time.Minute

// Config is what a broker needs to know.
type Config struct {
	// Manifests is a file, or a directory of files, of ReconcileQueue manifests. They
	// are loaded again whenever they change.
	Manifests string
	// ClusterQueues also serves the cluster's ReconcileQueue resources, and writes their
	// status. A manifest in a file wins over a resource of the same name.
	ClusterQueues bool
	// Redis says where the queues are kept. Without a URL they are kept in memory,
	// are not shared with other brokers, and end with this one.
	Redis RedisConfig
	// Cluster returns the way to the API server. Without ClusterQueues it is not
	// called until a queue watches or requires something.
	Cluster func() (*rest.Config, error)
	// MoveFromCluster is the UID of a cluster that this broker's replaces. A queue that
	// belongs to that cluster is taken over, with its keys. One that belongs to any other
	// is refused, and the refusal gives the UID.
	MoveFromCluster string
	// MaxStreamAge is about how long a worker stays before it is asked to
	// reconnect. The default is 30 minutes.
	MaxStreamAge time.Duration
	// TracerProvider, if set, gets the spans of events and of their waits.
	TracerProvider trace.TracerProvider
	// Logger defaults to slog.Default.
	Logger *slog.Logger
}

// RedisConfig says how to reach Redis.
type RedisConfig struct {
	// URL is the server's address, as docs/redis.md describes.
	URL string
	// Prefix starts the name of every Redis key. The default is "reconq".
	Prefix string
	// PasswordFile holds the password of the servers, and SentinelPasswordFile that of
	// the Sentinels, in place of one in the URL. A trailing newline is not part of it.
	// Like the files below, they are read for each new connection.
	PasswordFile, SentinelPasswordFile string
	// CAFile holds the PEM certificates that a rediss URL trusts. The default is the system's.
	CAFile string
	// CertFile and KeyFile hold a PEM client certificate and its key.
	CertFile, KeyFile string
}

func (c RedisConfig) options(log *slog.Logger, t *telemetry.Telemetry) redisstore.Options {
	return redisstore.Options{
		URL: c.URL, Prefix: c.Prefix, Logger: log, Telemetry: t,
		PasswordFile: c.PasswordFile, SentinelPasswordFile: c.SentinelPasswordFile,
		CAFile: c.CAFile, CertFile: c.CertFile, KeyFile: c.KeyFile,
	}
}

// Broker serves queues. It is safe for concurrent use.
type Broker struct {
	config Config
	log    *slog.Logger
	// name tells this broker from others, also on the same host.
	name      string
	store     store.Store
	telemetry *telemetry.Telemetry
	tails     tail.Subscriptions
	reads     *objects.Service
	// wasReady says that Ready has returned nil.
	wasReady atomic.Bool

	clusterMu sync.Mutex
	cluster   *serving.SharedCluster
	// resources is nil without ClusterQueues.
	resources *clusterqueue.Follower

	// serveMu guards the manifests, and is held while they are put into service.
	serveMu       sync.Mutex
	fromFiles     []manifest.ReconcileQueue
	fromResources map[string]serving.Manifest
	// hasFiles says that fromFiles is not empty.
	hasFiles atomic.Bool

	mu        sync.RWMutex
	queues    map[string]*serving.Instance
	draining  bool
	manifests *manifest.Watcher
	// manifestError is why the latest edit of the manifests was refused.
	manifestError string
}

// New checks the configuration and reads the manifests. Neither Redis nor the API
// server has to be up. Run must follow, and frees what New has taken.
func New(c Config) (_ *Broker, err error) {
	host, _ := os.Hostname()
	c.MaxStreamAge = cmp.Or(c.MaxStreamAge, defaultMaxStreamAge)
	b := &Broker{
		config: c, log: cmp.Or(c.Logger, slog.Default()), telemetry: telemetry.New(c.TracerProvider),
		name: cmp.Or(host, "broker") + "-" + strings.ToLower(rand.Text()[:5]), reads: objects.New(),
	}
	if c.MaxStreamAge < 0 {
		return nil, errors.New("the maximum stream age must not be negative")
	}
	if c.MoveFromCluster != "" && !uid.MatchString(c.MoveFromCluster) {
		return nil, fmt.Errorf("the cluster to move from, %.80q, is not a UID; copy it from the message that refuses the queue", c.MoveFromCluster)
	}
	defer func() {
		if err != nil && b.cluster != nil {
			b.cluster.Close()
		}
	}()
	if c.Manifests != "" {
		if b.manifests, b.fromFiles, err = manifest.NewWatcher(c.Manifests); err != nil {
			return nil, err
		}
	}
	for _, q := range b.fromFiles {
		if !q.Spec.NeedsCluster() {
			continue
		}
		if _, err := b.connect(); err != nil {
			return nil, fmt.Errorf("queue %q needs a cluster: %w", q.Name, err)
		}
	}
	if c.ClusterQueues {
		if b.resources, err = b.newFollower(); err != nil {
			return nil, fmt.Errorf("ReconcileQueue resources need a cluster: %w", err)
		}
	}
	if c.Redis.URL == "" {
		b.log.Warn("using the memory store: keys are not shared with other brokers, and are lost when this one stops")
		// A clock that steps would end live leases, or strand waiting keys.
		start := time.Now()
		b.store = memstore.New(func() time.Time { return start.Add(time.Since(start)) })
	} else if b.store, err = redisstore.Open(c.Redis.options(b.log, b.telemetry)); err != nil {
		return nil, err
	}
	return b, nil
}

// connect returns the cluster that all queues share.
func (b *Broker) connect() (*serving.SharedCluster, error) {
	b.clusterMu.Lock()
	defer b.clusterMu.Unlock()
	if b.cluster != nil {
		return b.cluster, nil
	}
	if b.config.Cluster == nil {
		return nil, errors.New("none is configured")
	}
	config, err := b.config.Cluster()
	if err != nil {
		return nil, err
	}
	b.cluster, err = serving.Connect(config, b.config.MoveFromCluster, b.log)
	return b.cluster, err
}

func (b *Broker) newFollower() (*clusterqueue.Follower, error) {
	cluster, err := b.connect()
	if err != nil {
		return nil, err
	}
	return clusterqueue.New(cluster, b.log)
}

// Run serves the queues until ctx ends, and can be called once. To stop without
// ending any stream by force, call Drain first and wait for the streams.
func (b *Broker) Run(ctx context.Context) error {
	b.serveFiles(b.fromFiles)
	var background sync.WaitGroup
	background.Go(func() { b.sweep(ctx) })
	background.Go(func() { b.reads.Run(ctx, b.sharedBy) })
	if b.manifests != nil {
		background.Go(func() { b.manifests.Run(ctx, b.reload) })
	}
	if b.resources != nil {
		background.Go(func() { b.resources.Run(ctx, b.store, b.serveResources) })
	}
	background.Wait()

	b.Drain()
	b.tails.Wait()
	for _, q := range b.served() {
		q.Stop(errStopping)
	}
	if b.cluster != nil {
		b.cluster.Close()
	}
	return b.store.Close()
}

// Drain makes the broker not ready, turns new streams away, ends its tails, and asks its
// workers to reconnect elsewhere. No run is interrupted, and other calls still work.
func (b *Broker) Drain() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.draining = true
	b.tails.EndAll(errStopping)
	for _, q := range b.queues {
		q.Dispatcher.Drain()
		q.Mappers.Drain()
	}
}

// Ready says why the broker should not be sent work: it is starting or stopping,
// or can reach none of its queues in the store. A pending queue is no such reason, nor is one that
// starts after the broker was ready. It does no I/O.
func (b *Broker) Ready() error {
	b.mu.RLock()
	started, draining := b.queues != nil, b.draining
	b.mu.RUnlock()
	if draining {
		return errStopping
	}
	if !started {
		return errStarting
	}
	// Queues from files are served whatever keeps the resources from being read.
	if err := b.resourcesUnknown(); err != nil && (!b.hasFiles.Load() || b.resources.Starting()) && !b.wasReady.Load() {
		return err
	}
	// What befalls one queue, such as an edit, a new CRD or the loss of its shard,
	// does so on all brokers at once, and the other queues must stay in service.
	queues := b.served()
	if len(queues) > 0 && !slices.ContainsFunc(queues, func(q *serving.Instance) bool { return q.Reachable() == nil }) {
		return queues[0].Reachable()
	}
	for _, q := range queues {
		if err := q.Started(); err != nil && q.Reachable() == nil && !b.wasReady.Load() {
			return err
		}
	}
	b.wasReady.Store(true)
	return nil
}

// served returns the queues that have a manifest, by name.
func (b *Broker) served() []*serving.Instance {
	b.mu.RLock()
	defer b.mu.RUnlock()
	return slices.SortedFunc(maps.Values(b.queues), func(x, y *serving.Instance) int { return strings.Compare(x.Name, y.Name) })
}
