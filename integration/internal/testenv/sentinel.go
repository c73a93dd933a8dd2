package testenv

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// SentinelMaster is the name under which a Sentinel knows its primary.
const SentinelMaster = "reconq"

// Sentinel is a Redis primary, its replica, and one Sentinel. Both servers keep an
// append-only file, so a kill loses nothing. The Sentinel fails over only when
// told to, so a busy machine causes no loss that a test does not know of.
//
// Its methods are for one goroutine at a time.
type Sentinel struct {
	// Addr is the Sentinel's host:port.
	Addr string
	// URL reaches the primary through the Sentinel.
	URL string
	// Primary and Replica change places in Failover.
	Primary, Replica *Redis

	watcher *Redis
}

var sentinelServerArgs = []string{"--appendonly", "yes", "--appendfsync", "no", "--repl-diskless-sync-delay", "0"}

// StartSentinel returns once the replica has caught up.
func StartSentinel(ctx context.Context) (*Sentinel, error) {
	s := &Sentinel{}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Stop())
	}
	return s, nil
}

func (s *Sentinel) start(ctx context.Context) (err error) {
	if s.Primary, err = StartRedis(ctx, sentinelServerArgs...); err != nil {
		return err
	}
	if s.Replica, err = StartRedis(ctx, slices.Concat(sentinelServerArgs, replicaOf(s.Primary))...); err != nil {
		return err
	}
	if err := s.WaitSynced(ctx); err != nil {
		return err
	}
	if s.Addr, err = FreeAddr(); err != nil {
		return err
	}
	s.URL = "redis+sentinel://" + s.Addr + "/" + SentinelMaster
	dir, err := os.MkdirTemp("", "reconq-sentinel-")
	if err != nil {
		return err
	}
	path := filepath.Join(dir, "sentinel.conf")
	s.watcher = &Redis{Addr: s.Addr, Dir: dir, command: Command{Path: s.Primary.command.Path, Args: []string{path, "--sentinel"}}}
	config := fmt.Sprintf("bind 127.0.0.1\nport %s\ndir %q\nsentinel monitor %[3]s 127.0.0.1 %s 1\nsentinel down-after-milliseconds %[3]s 3600000\n",
		portOf(s.Addr), dir, SentinelMaster, portOf(s.Primary.Addr))
	if err := os.WriteFile(path, []byte(config), 0o600); err != nil {
		return err
	}
	return s.watcher.Restart(ctx)
}

func portOf(addr string) string {
	_, port, _ := net.SplitHostPort(addr) // FreeAddr made it.
	return port
}

func replicaOf(primary *Redis) []string {
	return []string{"--replicaof", "127.0.0.1", portOf(primary.Addr)}
}

// Process returns the Sentinel's own process.
func (s *Sentinel) Process() *Process { return s.watcher.Process() }

// WaitSynced waits until the replica has, and would keep through a kill, all that
// the primary had at the call.
func (s *Sentinel) WaitSynced(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	return Eventually(ctx, func(ctx context.Context) error {
		info, err := ask(ctx, s.Replica.Addr, "INFO", "replication", "persistence").Text()
		if err != nil {
			return err
		}
		for _, want := range []string{"master_link_status:up", "aof_enabled:1", "aof_rewrite_in_progress:0", "aof_rewrite_scheduled:0"} {
			if !strings.Contains(info, want) {
				return fmt.Errorf("the replica does not report %s", want)
			}
		}
		primary := redis.NewClient(&redis.Options{Addr: s.Primary.Addr, PoolSize: 1})
		defer primary.Close()
		// WAIT covers what its own connection has sent down the replication stream.
		if err := primary.Publish(ctx, "testenv:sync", "").Err(); err != nil {
			return err
		}
		if n, err := primary.Do(ctx, "WAIT", 1, 1000).Int(); err != nil || n == 0 {
			return errors.Join(errors.New("the replica has not caught up"), err)
		}
		return nil
	})
}

// StopReplication leaves the replica behind, from now until Failover.
func (s *Sentinel) StopReplication(ctx context.Context) error {
	// The primary has no such user, so the replica cannot connect again.
	if err := ask(ctx, s.Replica.Addr, "CONFIG", "SET", "masteruser", "nobody", "masterauth", "none").Err(); err != nil {
		return err
	}
	return ask(ctx, s.Primary.Addr, "CLIENT", "KILL", "TYPE", "replica").Err()
}

// Failover kills the primary and returns once the Sentinel names the replica in
// its place. The old primary stays down until Replica.Restart.
func (s *Sentinel) Failover(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	s.Primary.Kill()
	s.Primary, s.Replica = s.Replica, s.Primary
	s.Primary.follow(nil)
	s.Replica.follow(replicaOf(s.Primary))
	return Eventually(ctx, func(ctx context.Context) error {
		named, err := ask(ctx, s.Addr, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", SentinelMaster).StringSlice()
		if err != nil || slices.Contains(named, portOf(s.Primary.Addr)) {
			return err
		}
		// This is refused while a failover is under way, or the replica is not known yet.
		err = ask(ctx, s.Addr, "SENTINEL", "FAILOVER", SentinelMaster).Err()
		return errors.Join(errors.New("the Sentinel still names the old primary"), err)
	})
}

// follow sets the --replicaof arguments of the server's next start.
func (r *Redis) follow(args []string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if i := slices.Index(r.command.Args, "--replicaof"); i >= 0 {
		r.command.Args = r.command.Args[:i]
	}
	r.command.Args = slices.Concat(r.command.Args, args)
}

// Stop ends the three processes and removes their files. It can be repeated.
func (s *Sentinel) Stop() error {
	var errs []error
	for _, r := range []*Redis{s.watcher, s.Replica, s.Primary} {
		if r != nil {
			errs = append(errs, r.Stop())
		}
	}
	return errors.Join(errs...)
}

// ask sends one command on a connection of its own, since these servers come and go.
func ask(ctx context.Context, addr string, args ...any) *redis.Cmd {
	c := redis.NewClient(&redis.Options{Addr: addr, Protocol: 2, ReadTimeout: startTimeout, ContextTimeoutEnabled: true})
	defer c.Close()
	return c.Do(ctx, args...)
}
