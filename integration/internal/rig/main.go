package rig

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// setupTimeout allows for building the programs with an empty cache.
const setupTimeout = 8 * time.Minute

// shared is set by Main before any test runs.
var shared struct {
	cluster             *testenv.Cluster
	redis               *testenv.Redis
	reconqd, testworker string
}

// Main is the body of a TestMain. It builds the programs, and runs the tests while
// the shared servers are up.
func Main(m *testing.M) {
	if err := run(m); err != nil {
		fmt.Fprintln(os.Stderr, "rig:", err)
		os.Exit(1)
	}
}

func run(m *testing.M) (err error) {
	// These tests mostly wait, so more can run at once than there are cores. The
	// command line is parsed later, and wins.
	if err := flag.Set("test.parallel", strconv.Itoa(max(4, runtime.GOMAXPROCS(0)))); err != nil {
		return err
	}
	defer func() {
		if shared.cluster != nil {
			err = errors.Join(err, shared.cluster.Stop())
		}
		if shared.redis != nil {
			err = errors.Join(err, shared.redis.Stop())
		}
	}()
	if err := setUp(); err != nil {
		return err
	}
	m.Run()
	return nil
}

func setUp() error {
	ctx, cancel := context.WithTimeout(context.Background(), setupTimeout)
	defer cancel()
	g, ctx := errgroup.WithContext(ctx)
	g.Go(func() (err error) {
		if shared.cluster, err = testenv.StartCluster(ctx); err != nil {
			return err
		}
		return shared.cluster.InstallCRD(ctx, WidgetCRD)
	})
	g.Go(func() (err error) {
		shared.redis, err = testenv.StartRedis(ctx)
		return err
	})
	g.Go(func() (err error) {
		if shared.reconqd, err = testenv.Reconqd(ctx); err != nil {
			return err
		}
		shared.testworker, err = testenv.Build(ctx, "integration/cmd/testworker")
		return err
	})
	return g.Wait()
}
