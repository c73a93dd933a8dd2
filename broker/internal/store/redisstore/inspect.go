package redisstore

import (
	"context"
	"errors"
	"fmt"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
)

const (
	oldestMajorVersion = 7
	inspectRetry       = time.Second
	// inspectPeriod is how often the eviction policy is read again, since it or the primary may have changed.
	inspectPeriod = time.Minute
)

// checkServer refuses a connection to a server that cannot hold queues. It asks with
// HELLO, which no ACL forbids.
func checkServer(m mode, protocol int) func(context.Context, *redis.Conn) error {
	return func(ctx context.Context, conn *redis.Conn) error {
		hello, err := conn.Hello(ctx, protocol, "", "", "").Result()
		switch {
		case redis.HasErrorPrefix(err, "unknown command"):
			return errors.New("the server does not know HELLO; reconq needs Redis 7.0 or later, or Valkey")
		case redis.HasErrorPrefix(err, "NOAUTH"):
			return errors.New("NOAUTH the server wants a password; give it in the URL or in a password file")
		case err != nil:
			return err
		}
		return checkHello(m, hello)
	}
}

func checkHello(m mode, hello map[string]any) error {
	version := fmt.Sprint(hello["version"])
	major, _, _ := strings.Cut(version, ".")
	switch n, err := strconv.Atoi(major); {
	case err == nil && n < oldestMajorVersion:
		return fmt.Errorf("the server has version %q; reconq needs Redis 7.0 or later, or Valkey", version)
	case hello["mode"] == "sentinel":
		return errors.New("the server is a Sentinel; write the URL as redis+sentinel://host:port/MASTER")
	case m == cluster:
		return nil // Any node will do to ask for the slots.
	case hello["mode"] == "cluster":
		return errors.New("the server is a Cluster node; write the URL as redis+cluster://host:port")
	case hello["role"] == "replica":
		return errors.New("the server is a read-only replica; reconq needs the primary")
	}
	return nil
}

// watchEviction warns once of each primary whose policy could evict our keys.
func (s *Store) watchEviction(ctx context.Context) {
	var warned sync.Map
	inspect := func(ctx context.Context, server *redis.Client) error {
		// Managed servers often block CONFIG.
		info, err := server.InfoMap(ctx, "memory").Result()
		if err != nil && !redis.HasErrorPrefix(err, "NOPERM") && !redis.HasErrorPrefix(err, "unknown command") {
			return err
		}
		addr, policy := server.Options().Addr, info["Memory"]["maxmemory_policy"]
		if last, _ := warned.Swap(addr, policy); last != policy && policy != "noeviction" {
			s.log.Warn(evictionWarning(policy), "server", addr, "policy", policy)
		}
		return nil
	}
	for {
		var err error
		switch client := s.client.(type) {
		case *redis.ClusterClient:
			err = client.ForEachMaster(ctx, inspect)
		case *redis.Client:
			err = inspect(ctx, client)
		}
		wait := inspectPeriod
		if err != nil {
			wait = inspectRetry
		}
		if !sleep(ctx, wait) {
			return
		}
	}
}

func evictionWarning(policy string) string {
	switch {
	case policy == "":
		return "Redis does not tell its eviction policy; allow INFO, or make sure that maxmemory-policy is noeviction"
	case strings.HasPrefix(policy, "volatile-"):
		return "Redis may evict the keys that make a repeated call safe; set maxmemory-policy to noeviction"
	default:
		return "Redis may evict queues, and their work would be lost; set maxmemory-policy to noeviction"
	}
}
