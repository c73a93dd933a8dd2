package testenv_test

import (
	"errors"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/testenv"
)

func TestRedisRestartKeepsOnlyWhatIsOnDisk(t *testing.T) {
	t.Parallel()
	for name, tc := range map[string]struct {
		args []string
		want string
	}{
		"by default":              {want: ":0\r\n"},
		"with an append-only log": {args: []string{"--appendonly", "yes", "--appendfsync", "always"}, want: ":1\r\n"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			ctx := testContext(t)
			redis, err := testenv.StartRedis(ctx, tc.args...)
			must(t, err)
			t.Cleanup(func() { must(t, redis.Stop()) })
			conn := dial(t, redis.Addr)
			send(t, conn, "SET a 1\r\n")
			expect(t, conn, "+OK\r\n")

			redis.Kill()
			if conn, err := net.Dial("tcp", redis.Addr); err == nil {
				conn.Close()
				t.Fatal("a killed server took a connection")
			}
			must(t, redis.Restart(ctx))
			conn = dial(t, redis.Addr)
			send(t, conn, "EXISTS a\r\n")
			expect(t, conn, tc.want)

			must(t, redis.Stop())
			if _, err := os.Stat(redis.Dir); !errors.Is(err, fs.ErrNotExist) {
				t.Errorf("the folder is left after Stop: %v", err)
			}
		})
	}
}

func TestRedisQuotesWhyItDidNotStart(t *testing.T) {
	t.Parallel()
	_, err := testenv.StartRedis(testContext(t), "--no-such-option", "1")
	if err == nil || !strings.Contains(err.Error(), "no-such-option") {
		t.Fatalf("got %v, want the server's complaint", err)
	}
}

func TestRedisMissingOrOldIsNotInstalled(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("PATH", dir)
	if _, err := testenv.StartRedis(testContext(t)); !errors.Is(err, testenv.ErrNotInstalled) {
		t.Errorf("with no server: got %v, want ErrNotInstalled", err)
	}
	must(t, os.WriteFile(filepath.Join(dir, "redis-server"), []byte("#!/bin/sh\necho Redis server v=6.2.14\n"), 0o755))
	if _, err := testenv.StartRedis(testContext(t)); !errors.Is(err, testenv.ErrNotInstalled) || !strings.Contains(err.Error(), "7.0") {
		t.Errorf("with Redis 6: got %v, want ErrNotInstalled and the version needed", err)
	}
}
