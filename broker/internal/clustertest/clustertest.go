// Package clustertest gives a test a real kube-apiserver. It drives the
// testcluster program, which keeps etcd out of this module's dependencies.
package clustertest

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"

	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
)

// Cluster is an API server and its etcd, with no controllers and no nodes. It
// enforces RBAC, issues ServiceAccount tokens, and admits Pods that have no
// ServiceAccount.
type Cluster struct {
	// Config has every right and no client-side rate limit. Copy it before changing it.
	Config *rest.Config

	mu      sync.Mutex
	cmd     *exec.Cmd
	stdin   io.WriteCloser
	answers *bufio.Reader
	stopped bool
}

// Start returns once the API server is ready, which takes seconds: share one
// cluster among a package's tests, from TestMain. The cluster ends with Stop or
// with this process.
func Start() (*Cluster, error) {
	program, err := findProgram()
	if err != nil {
		return nil, err
	}
	c := &Cluster{cmd: exec.Command(program)}
	c.cmd.Stderr = os.Stderr
	if c.stdin, err = c.cmd.StdinPipe(); err != nil {
		return nil, err
	}
	stdout, err := c.cmd.StdoutPipe()
	if err != nil {
		return nil, err
	}
	c.answers = bufio.NewReader(stdout)
	if err := c.cmd.Start(); err != nil {
		return nil, err
	}

	kubeconfig, err := c.answer()
	if err == nil {
		c.Config, err = clientcmd.BuildConfigFromFlags("", kubeconfig)
	}
	if err != nil {
		c.Stop()
		return nil, fmt.Errorf("start the test cluster: %w", err)
	}
	c.Config.QPS = -1
	return c, nil
}

// Compact discards etcd's history up to now. The API server goes on serving
// older versions from its watch cache until Restart.
func (c *Cluster) Compact() error { return c.command("compact") }

// Restart kills the API server, which ends every watch and empties the watch
// cache, and returns once it is ready again. Config stays valid.
func (c *Cluster) Restart() error { return c.command("restart") }

// Stop ends the cluster and removes its files. It can be repeated.
func (c *Cluster) Stop() {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return
	}
	c.stopped = true
	c.stdin.Close()
	_ = c.cmd.Wait() // The program reports its own failures on standard error.
}

func (c *Cluster) command(name string) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.stopped {
		return fmt.Errorf("%s the test cluster: it was stopped", name)
	}
	_, err := fmt.Fprintln(c.stdin, name)
	if err == nil {
		_, err = c.answer()
	}
	if err != nil {
		return fmt.Errorf("%s the test cluster: %w", name, err)
	}
	return nil
}

// answer reads one line, "ok [TEXT]" or "error TEXT".
func (c *Cluster) answer() (string, error) {
	line, err := c.answers.ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("testcluster ended without an answer: %w", err)
	}
	status, text, _ := strings.Cut(strings.TrimSuffix(line, "\n"), " ")
	if status != "ok" {
		return "", errors.New(text)
	}
	return text, nil
}

// findProgram looks in .tools/bin, in the working directory or one above it.
func findProgram() (string, error) {
	dir, err := os.Getwd()
	if err != nil {
		return "", err
	}
	for ; dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
		if path, err := exec.LookPath(filepath.Join(dir, ".tools", "bin", "testcluster")); err == nil {
			return path, nil
		}
	}
	return "", errors.New("testcluster is not in .tools/bin: run `make servers`")
}
