package redisstore

import (
	"strings"
	"testing"

	"github.com/reconq/reconq/broker/internal/redistest"
)

func TestWrongKindOfServer(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t)
	watcher := redistest.StartSentinel(t, server)
	for want, url := range map[string]string{
		"redis+cluster://":         redistest.Start(t, "--cluster-enabled", "yes", "--cluster-port", redistest.FreePort(t)).URL,
		"redis+sentinel://":        watcher.URL,
		"read-only replica":        server.StartReplica().URL,
		"cluster support disabled": "redis+cluster://" + server.Addr,
		"No such master":           "redis+sentinel://" + watcher.Addr + "/other",
		"wants a password":         redistest.Start(t, "--requirepass", password).URL,
		"7.0 or later":             "redis://:" + password + "@" + redistest.Start(t, "--requirepass", password, "--rename-command", "HELLO", "").Addr,
	} {
		s := open(t, url, "")
		eventually(t, want, func() bool {
			_, err := s.Queue("q").Stats(t.Context())
			expectError(t, err, "")
			return err == nil || strings.Contains(err.Error(), want)
		})
	}
}

func TestOldestVersion(t *testing.T) {
	t.Parallel()
	expectError(t, checkHello(standalone, map[string]any{"version": "6.2.14"}), `"6.2.14"; reconq needs Redis 7.0`)
	expectError(t, checkHello(cluster, map[string]any{"version": "6.0.0", "mode": "cluster"}), "needs Redis 7.0")
	check(t, checkHello(standalone, map[string]any{"version": "10.0.0"}))
}

func TestEvictionIsReportedOnceRedisIsUp(t *testing.T) {
	t.Parallel()
	server := redistest.Start(t, "--maxmemory-policy", "allkeys-lru", "--rename-command", "CONFIG", "")
	server.Stop()
	s, log := openWith(t, Options{URL: server.URL})
	expectError(t, s.Ping(t.Context()), "refused")
	server.Restart()
	eventually(t, "the warning", func() bool { return log.count("server="+server.Addr+" policy=allkeys-lru") == 1 })
}

func TestEvictionIsReportedForEachPrimary(t *testing.T) {
	t.Parallel()
	c := redistest.Default.StartCluster(t)
	c.Nodes[1].Do("config", "set", "maxmemory-policy", "volatile-ttl")
	c.Nodes[2].Do("config", "set", "maxmemory-policy", "allkeys-lfu")
	s, log := openWith(t, Options{URL: "redis+cluster://" + c.Nodes[0].Addr})
	eventually(t, "both warnings", func() bool {
		return log.count(`repeated call safe; set maxmemory-policy to noeviction" server=`+c.Nodes[1].Addr) == 1 &&
			log.count(`would be lost; set maxmemory-policy to noeviction" server=`+c.Nodes[2].Addr) == 1
	})
	c.Nodes[0].Await("cmdstat_info", "info", "commandstats")
	check(t, s.Close())
	if n := log.count("WARN"); n != 2 {
		t.Errorf("%d warnings, want none for the safe primary", n)
	}
}
