package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/testenv"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	exampleDir  = "client/examples/website"
	queueName   = "websites"
	workerCount = 2
	// startTimeout bounds the start of the broker and workers, and stopTimeout the
	// end of each.
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

var serving = regexp.MustCompile(`msg=serving grpc=(\S+) http=(\S+)`)

type redisStarter func(ctx context.Context, extraArgs ...string) (*testenv.Redis, error)

// stage is all that the demo runs. Call stop even if start fails.
type stage struct {
	// interrupt is closed when the user ends the demo early.
	interrupt <-chan struct{}

	cluster  dynamic.Interface
	operator reconqv1.OperatorServiceClient
	// reconq is the path of the command-line client, and server the broker's address.
	reconq, server string

	broker  *testenv.Process
	workers []worker
	stops   []func() error
}

type worker struct {
	name string
	*testenv.Process
}

func (s *stage) start(ctx context.Context, startRedis redisStarter) error {
	root, err := testenv.Root()
	if err != nil {
		return err
	}
	say("Building reconqd, reconq and %s.", exampleDir)
	reconqd, err := testenv.Reconqd(ctx)
	if err != nil {
		return err
	}
	if s.reconq, err = testenv.Reconq(ctx); err != nil {
		return err
	}
	website, err := testenv.Build(ctx, exampleDir)
	if err != nil {
		return err
	}

	kubeconfig, err := s.startCluster(ctx, filepath.Join(root, exampleDir, "crd.yaml"))
	if err != nil {
		return err
	}
	args := []string{
		"--config", filepath.Join(root, exampleDir, "queue.yaml"), "--kubeconfig", kubeconfig,
		"--listen", "127.0.0.1:0", "--http", "127.0.0.1:0",
	}
	switch redis, err := startRedis(ctx); {
	case errors.Is(err, testenv.ErrNotInstalled):
		say("Redis 7.0 or later is not installed, so the broker will use its memory store.")
	case err != nil:
		return err
	default:
		s.stops = append(s.stops, redis.Stop)
		args = append(args, "--redis", redis.URL)
		say("Redis is on %s.", redis.Addr)
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	if err := s.startBroker(ctx, reconqd, args); err != nil {
		return err
	}
	return s.startWorkers(ctx, website, kubeconfig)
}

// startCluster returns the path of the cluster's kubeconfig.
func (s *stage) startCluster(ctx context.Context, crdPath string) (string, error) {
	crd, err := os.ReadFile(crdPath)
	if err != nil {
		return "", err
	}
	say("Starting a throwaway kube-apiserver and etcd.")
	cluster, err := testenv.StartCluster(ctx)
	if err != nil {
		return "", err
	}
	s.stops = append(s.stops, cluster.Stop)
	if s.cluster, err = dynamic.NewForConfig(cluster.Config); err != nil {
		return "", err
	}
	return cluster.KubeconfigPath, cluster.InstallCRD(ctx, crd)
}

func (s *stage) startBroker(ctx context.Context, program string, args []string) (err error) {
	if s.broker, err = s.startProcess(program, args...); err != nil {
		return err
	}
	addrs, err := s.broker.WaitForLog(ctx, serving)
	if err != nil {
		return err
	}
	s.server = addrs[1]
	if err := s.broker.WaitUntil(ctx, func(ctx context.Context) error { return ready(ctx, addrs[2]) }); err != nil {
		return err
	}
	c, err := client.New(s.server)
	if err != nil {
		return err
	}
	s.operator, s.stops = c.Operator(), append(s.stops, c.Close)
	say("The broker is on %s, and watches Websites.", s.server)
	return nil
}

func ready(ctx context.Context, addr string) error {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+addr+"/readyz", nil)
	if err != nil {
		return err
	}
	resp, err := http.DefaultClient.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	if resp.StatusCode != http.StatusOK {
		return fmt.Errorf("/readyz answers %s", resp.Status)
	}
	return nil
}

func (s *stage) startWorkers(ctx context.Context, program, kubeconfig string) error {
	for i := 1; i <= workerCount; i++ {
		name := fmt.Sprintf("worker-%d", i)
		p, err := s.startProcess(program, "--server", s.server, "--kubeconfig", kubeconfig, "--name", name)
		if err != nil {
			return err
		}
		s.workers = append(s.workers, worker{name, p})
		err = p.WaitUntil(ctx, func(ctx context.Context) error {
			resp, err := s.operator.ListWorkers(ctx, &reconqv1.ListWorkersRequest{Queue: queueName})
			if err == nil && len(resp.GetWorkers()) < i {
				return fmt.Errorf("%s has not connected", name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	say("%d worker processes are connected. They publish each Website as a ConfigMap.", workerCount)
	return nil
}

func (s *stage) startProcess(program string, args ...string) (*testenv.Process, error) {
	p, err := testenv.StartProcess(testenv.Command{Path: program, Args: args})
	if err != nil {
		return nil, err
	}
	s.stops = append(s.stops, func() error {
		ctx, cancel := context.WithTimeout(context.Background(), stopTimeout)
		defer cancel()
		// Ctrl-C reaches the program too, perhaps before it can exit cleanly.
		if err := p.Stop(ctx); !s.interrupted() {
			return err
		}
		return nil
	})
	return p, nil
}

func (s *stage) interrupted() bool {
	select {
	case <-s.interrupt:
		return true
	default:
		return false
	}
}

// stop ends what was started, the latest first. A program that does not exit
// cleanly is an error.
func (s *stage) stop() error {
	var err error
	for _, stop := range slices.Backward(s.stops) {
		err = errors.Join(err, stop())
	}
	return err
}

// logs returns the end of each program's log, to explain a failure.
func (s *stage) logs() string {
	const lines = 10
	var b strings.Builder
	fmt.Fprintf(&b, "\nThe broker's log ends:\n%s\n", s.broker.Log.Tail(lines))
	for _, w := range s.workers {
		fmt.Fprintf(&b, "\nThe log of %s ends:\n%s\n", w.name, w.Log.Tail(lines))
	}
	return b.String()
}
