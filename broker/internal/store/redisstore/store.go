// Package redisstore keeps queues in Redis, where many brokers can share them.
//
// A queue is a fixed set of Redis keys under one hash tag, and every change to it is one Lua script over a
// bounded batch, on Redis's clock. The scripts repeat the state machine of package queue;
// docs/internals/stored-format.md describes what they store.
package redisstore

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/hints"
	"github.com/reconq/reconq/broker/internal/telemetry"
)

// DefaultPrefix starts the name of every Redis key, unless Options says otherwise.
const DefaultPrefix = "reconq"

// Options says where the queues are.
type Options struct {
	// URL is the server's address; see docs/redis.md.
	URL string
	// These files are read for each new connection, and a changed password renews the
	// open ones. All are optional.
	PasswordFile, SentinelPasswordFile string
	CAFile, CertFile, KeyFile          string
	// Prefix defaults to DefaultPrefix.
	Prefix string
	// Logger defaults to slog.Default.
	Logger *slog.Logger
	// Telemetry, if set, is told how long calls take.
	Telemetry *telemetry.Telemetry
}

// Store implements store.Store.
type Store struct {
	client    redis.UniversalClient
	scripts   *scripts
	prefix    string
	log       *slog.Logger
	telemetry *telemetry.Telemetry
	// patience is how long the server may take to answer.
	patience time.Duration
	// tailTerm is how long, on the clock of the scripts, they publish for a listener.
	tailTerm time.Duration
	// followsSteps lets the queues' time follow the server's clock wherever that goes. Only tests set it.
	followsSteps bool
	fullness     fullness
	historyRoom  historyRoom
	// id tells this process's call slots and hints from those of others.
	id        string
	callSlots atomic.Int64
	hints     hints.Broadcaster

	stop  context.CancelFunc
	tasks sync.WaitGroup
}

// Open checks the options and returns a store. The server need not be up.
func Open(o Options) (*Store, error) {
	if o.Prefix == "" {
		o.Prefix = DefaultPrefix
	}
	if o.Logger == nil {
		o.Logger = slog.Default()
	}
	if strings.ContainsAny(o.Prefix, "{}") {
		return nil, fmt.Errorf("redis prefix %q must not contain braces, which would put every queue on one shard", o.Prefix)
	}
	ctx, stop := context.WithCancel(context.Background())
	s := &Store{
		scripts: loadScripts(nil), prefix: o.Prefix, log: o.Logger, telemetry: o.Telemetry,
		tailTerm: defaultTailTerm, id: rand.Text()[:12], stop: stop,
	}
	if err := s.connect(ctx, &o); err != nil {
		stop()
		return nil, err
	}
	s.tasks.Go(func() { s.listen(ctx) })
	s.tasks.Go(func() { s.watchEviction(ctx) })
	return s, nil
}

func (s *Store) namesKey() string { return s.prefix + ":queues" }

// base starts the names of a queue's Redis keys.
func (s *Store) base(name string) string { return s.prefix + ":{" + name + "}:" }

// keySuffixes name the Redis keys of a queue, in the order of lua/keys.lua.
var keySuffixes = []string{
	"meta", "records", "ready", "waiting", "leased", "parked", "timers", "turns", "versions", "checkpoints", "reports", "spec",
	"backlog", "groups", "group_timers", "group_states", "interrupts",
}

// Queue implements store.Store.
func (s *Store) Queue(name string) store.Queue {
	q := &handle{store: s, name: name, hint: s.id + " " + name, base: s.base(name)}
	for _, suffix := range keySuffixes {
		q.keys = append(q.keys, q.base+suffix)
	}
	return q
}

// Names implements store.Store.
func (s *Store) Names(ctx context.Context) ([]string, error) {
	names, err := s.client.SMembers(ctx, s.namesKey()).Result()
	slices.Sort(names)
	return names, explain(err)
}

// register adds a queue to the list of names. A full Redis refuses that, and must
// still be drained; a later report tries again.
func (s *Store) register(ctx context.Context, name string) error {
	if err := explain(s.client.SAdd(ctx, s.namesKey(), name).Err()); !errors.Is(err, queue.ErrOutOfMemory) {
		return err
	}
	return nil
}

// Ping implements store.Store.
func (s *Store) Ping(ctx context.Context) error { return explain(s.client.Ping(ctx).Err()) }

// Close implements store.Store.
func (s *Store) Close() error {
	s.stop()
	_ = s.client.Close() // It can only complain of the connections that stop has cut.
	s.tasks.Wait()
	return nil
}

// explain turns the errors of Redis and of the scripts into those of package queue.
func explain(err error) error {
	if err == nil {
		return nil
	}
	if _, ok := errors.AsType[redis.Error](err); ok {
		switch code, detail, _ := strings.Cut(err.Error(), " "); code {
		case "NOQUEUE":
			return queue.ErrNoQueue
		case "SPECCHANGED":
			return queue.ErrSpecChanged
		case "OTHERCLUSTER":
			return queue.ErrOtherCluster
		case "NOGROUPS":
			return queue.ErrNoGroups
		case "FULL":
			return fmt.Errorf("%w: maxKeys is %s", queue.ErrFull, detail)
		case "NEWERFORMAT":
			return fmt.Errorf("%w (version %s); upgrade this broker", queue.ErrNewerFormat, detail)
		case "OOM":
			return fmt.Errorf("%w: Redis has reached its maxmemory; raise it, or let the queues drain", queue.ErrOutOfMemory)
		}
	}
	return fmt.Errorf("redis: %w", err)
}
