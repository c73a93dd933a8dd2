package testenv

import (
	"context"
	"errors"
	"fmt"
	"net/url"
	"path/filepath"

	"go.etcd.io/etcd/api/v3/etcdserverpb"
	"go.etcd.io/etcd/server/v3/embed"
	"go.etcd.io/etcd/server/v3/storage/mvcc"
)

// startEtcd runs one etcd member inside this process, with its files in dir.
func startEtcd(ctx context.Context, dir string) (*embed.Etcd, error) {
	client, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	peer, err := FreeAddr()
	if err != nil {
		return nil, err
	}
	cfg := embed.NewConfig()
	cfg.Dir = filepath.Join(dir, "etcd")
	cfg.LogLevel, cfg.LogOutputs = "error", []string{filepath.Join(dir, "etcd.log")}
	cfg.UnsafeNoFsync = true
	cfg.ListenClientUrls = []url.URL{{Scheme: "http", Host: client}}
	cfg.AdvertiseClientUrls = cfg.ListenClientUrls
	cfg.ListenPeerUrls = []url.URL{{Scheme: "http", Host: peer}}
	cfg.AdvertisePeerUrls = cfg.ListenPeerUrls
	cfg.InitialCluster = cfg.InitialClusterFromName(cfg.Name)

	etcd, err := embed.StartEtcd(cfg)
	if err != nil {
		return nil, fmt.Errorf("start etcd: %w", err)
	}
	select {
	case <-etcd.Server.ReadyNotify():
		return etcd, nil
	case err = <-etcd.Err():
	case <-ctx.Done():
		err = context.Cause(ctx)
	}
	// Close waits for listeners that serve only once the server is ready or stopping.
	etcd.Server.Stop()
	etcd.Close()
	return nil, fmt.Errorf("start etcd: %w", err)
}

// Compact discards etcd's history up to now. The API server goes on serving
// older versions from its watch cache until Restart.
func (c *Cluster) Compact(ctx context.Context) error {
	request := &etcdserverpb.CompactionRequest{Revision: c.etcd.Server.KV().Rev(), Physical: true}
	if _, err := c.etcd.Server.Compact(ctx, request); err != nil && !errors.Is(err, mvcc.ErrCompacted) {
		return fmt.Errorf("compact etcd: %w", err)
	}
	return nil
}
