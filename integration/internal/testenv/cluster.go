package testenv

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"sync"

	"go.etcd.io/etcd/server/v3/embed"
	"k8s.io/client-go/rest"
)

// Cluster is a kube-apiserver and its etcd, with no controllers and no nodes:
// nothing collects garbage or writes a Pod's status. It enforces RBAC, issues
// ServiceAccount tokens, and admits Pods that have no ServiceAccount.
type Cluster struct {
	// Addr is the API server's host:port. It stays the same across restarts.
	Addr string
	// Config has every right and no client-side rate limit. Copy it before changing it.
	Config *rest.Config
	// KubeconfigPath is Config as a file in the cluster's temporary folder.
	KubeconfigPath string

	dir     string
	etcd    *embed.Etcd
	command Command

	mu        sync.Mutex
	apiServer *Process
	stopped   bool
}

// StartCluster returns once the API server is ready, which takes seconds: share
// one cluster among tests. apiServerArgs add to, or override, the server's flags.
func StartCluster(ctx context.Context, apiServerArgs ...string) (*Cluster, error) {
	program, err := FindTool("kube-apiserver")
	if err != nil {
		return nil, err
	}
	dir, err := os.MkdirTemp("", "reconq-cluster-")
	if err != nil {
		return nil, err
	}
	c := &Cluster{dir: dir}
	if err := c.start(ctx, program, apiServerArgs); err != nil {
		return nil, errors.Join(err, c.Stop())
	}
	return c, nil
}

func (c *Cluster) start(ctx context.Context, program string, extraArgs []string) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()

	port, err := FreePort()
	if err != nil {
		return err
	}
	c.Addr = loopbackAddr(port)
	if c.Config, err = writeCredentials(c.dir, c.Addr); err != nil {
		return err
	}
	if c.KubeconfigPath, err = c.WriteKubeconfig(c.Config); err != nil {
		return err
	}
	if c.etcd, err = startEtcd(ctx, c.dir); err != nil {
		return err
	}
	c.command = Command{Path: program, Args: append([]string{
		"--etcd-servers=" + c.etcd.Config().ListenClientUrls[0].String(),
		"--etcd-compaction-interval=0", // History ends only when a test says so.
		"--bind-address=127.0.0.1",
		"--advertise-address=127.0.0.1",
		"--endpoint-reconciler-type=none",
		"--secure-port=" + strconv.Itoa(port),
		"--tls-cert-file=" + filepath.Join(c.dir, certFile),
		"--tls-private-key-file=" + filepath.Join(c.dir, keyFile),
		"--token-auth-file=" + filepath.Join(c.dir, tokenFile),
		"--authorization-mode=RBAC",
		"--service-account-issuer=https://" + c.Addr,
		"--service-account-key-file=" + filepath.Join(c.dir, keyFile),
		"--service-account-signing-key-file=" + filepath.Join(c.dir, keyFile),
		"--service-cluster-ip-range=10.0.0.0/16",
		"--disable-admission-plugins=ServiceAccount",
	}, extraArgs...)}
	return c.Restart(ctx)
}

// Kill ends the API server, as a crash would. Restart brings it back.
func (c *Cluster) Kill() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.kill()
}

func (c *Cluster) kill() {
	if c.apiServer != nil {
		c.apiServer.Kill()
	}
}

// Restart kills the API server, which ends every watch and empties the watch
// cache, and returns once it is ready again. Objects and credentials survive.
func (c *Cluster) Restart(ctx context.Context) error {
	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return errors.New("restart the API server: the cluster was stopped")
	}
	c.kill()

	client, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	if c.apiServer, err = StartProcess(c.command); err != nil {
		return err
	}
	return c.apiServer.WaitUntil(ctx, func(ctx context.Context) error {
		if err := getOK(ctx, client, c.Config.Host+"/readyz"); err != nil {
			return err
		}
		// The server can be ready before it has made this namespace.
		return getOK(ctx, client, c.Config.Host+"/api/v1/namespaces/default")
	})
}

// Stop ends the cluster and removes its files. It can be repeated.
func (c *Cluster) Stop() error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return nil
	}
	c.stopped = true
	c.kill()
	if c.etcd != nil {
		c.etcd.Close()
	}
	return os.RemoveAll(c.dir)
}

func getOK(ctx context.Context, client *http.Client, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		return err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("GET %s: %s: %s", url, response.Status, body)
	}
	return err
}
