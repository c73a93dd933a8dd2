package main

import (
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/client-go/dynamic"

	"github.com/reconq/reconq/integration/internal/testenv"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	exampleDir  = "client/examples/website"
	queueName   = "websites"
	workerCount = 2
	// startTimeout bounds the start of the brokers and workers, and stopTimeout the
	// end of each.
	startTimeout = 2 * time.Minute
	stopTimeout  = 30 * time.Second
)

type redisStarter func(ctx context.Context, extraArgs ...string) (*testenv.Redis, error)

// stage is all that the demo runs. Call stop even if start fails.
type stage struct {
	// interrupt is closed when the user ends the demo early.
	interrupt <-chan struct{}

	// root is the repository, and reconq the path of the command-line client.
	root, reconq string
	apiServer    *testenv.Cluster
	cluster      dynamic.Interface

	// The workers begin on the first of the brokers. Questions go to broker, which
	// is the last. Without Redis there is only one.
	brokers []*broker
	broker  *broker
	workers []worker
	killed  *testenv.Process
	stops   []func() error
}

type worker struct {
	name string
	*testenv.Process
}

func (s *stage) start(ctx context.Context, startRedis redisStarter) (err error) {
	if s.root, err = testenv.Root(); err != nil {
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

	if err := s.startCluster(ctx); err != nil {
		return err
	}
	args := []string{"--config", filepath.Join(s.root, exampleDir, "queue.yaml"), "--kubeconfig", s.apiServer.KubeconfigPath}
	brokerCount := 1
	switch redis, err := startRedis(ctx); {
	case errors.Is(err, testenv.ErrNotInstalled):
		say("Redis 7.0 or later is not installed, so one broker will use its memory store.")
		say("That leaves out the second broker, and the last scene, in which the first is killed.")
	case err != nil:
		return err
	default:
		s.stops = append(s.stops, redis.Stop)
		args, brokerCount = append(args, "--redis", redis.URL), 2
		say("Redis is on %s.", redis.Addr)
	}
	if err := s.planBrokers(brokerCount); err != nil {
		return err
	}

	ctx, cancel := context.WithTimeout(ctx, startTimeout)
	defer cancel()
	// The workers start while only the first broker is up, so that its death hits them all.
	if err := s.startBroker(ctx, s.brokers[0], reconqd, args); err != nil {
		return err
	}
	if err := s.startWorkers(ctx, website); err != nil {
		return err
	}
	for _, b := range s.brokers[1:] {
		if err := s.startBroker(ctx, b, reconqd, args); err != nil {
			return err
		}
	}
	return nil
}

func (s *stage) startCluster(ctx context.Context) (err error) {
	say("Starting a throwaway kube-apiserver and etcd.")
	if s.apiServer, err = testenv.StartCluster(ctx); err != nil {
		return err
	}
	s.stops = append(s.stops, s.apiServer.Stop)
	s.cluster, err = dynamic.NewForConfig(s.apiServer.Config)
	return err
}

func (s *stage) startWorkers(ctx context.Context, program string) error {
	var servers []string
	for _, b := range s.brokers {
		servers = append(servers, b.server)
	}
	for i := 1; i <= workerCount; i++ {
		name := fmt.Sprintf("worker-%d", i)
		p, err := s.startProcess(program, "--server", strings.Join(servers, ","), "--kubeconfig", s.apiServer.KubeconfigPath, "--name", name)
		if err != nil {
			return err
		}
		s.workers = append(s.workers, worker{name, p})
		err = p.WaitUntil(ctx, func(ctx context.Context) error {
			resp, err := s.broker.operator.ListWorkers(ctx, &reconqv1.ListWorkersRequest{Queue: queueName})
			if err == nil && len(resp.GetWorkers()) < i {
				return fmt.Errorf("%s has not connected", name)
			}
			return err
		})
		if err != nil {
			return err
		}
	}
	say("%d worker processes are connected to it. They publish each Website as a ConfigMap.", workerCount)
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
		if err := p.Stop(ctx); !s.interrupted() && p != s.killed {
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
	for _, each := range s.brokers {
		fmt.Fprintf(&b, "\nThe log of %s ends:\n%s\n", each.name, each.Log.Tail(lines))
	}
	for _, w := range s.workers {
		fmt.Fprintf(&b, "\nThe log of %s ends:\n%s\n", w.name, w.Log.Tail(lines))
	}
	return b.String()
}
