package feed

import (
	"flag"
	"fmt"
	"os"
	"testing"
	"time"

	"go.uber.org/goleak"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/clustertest"
)

// patience bounds every wait. Only a failing test uses it up.
const patience = 45 * time.Second

// All tests share one API server, each in a namespace of its own.
var (
	config *rest.Config
	api    *dynamic.DynamicClient
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so run more of them than there are cores.
	if err := flag.Set("test.parallel", "16"); err != nil {
		panic(err)
	}
	cluster, err := clustertest.Start()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	config, api = cluster.Config, dynamic.NewForConfigOrDie(cluster.Config)
	code := m.Run()
	cluster.Stop()
	if err := goleak.Find(); err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// poll reports whether a condition came true in time.
func poll(done func() bool) bool {
	for deadline := time.Now().Add(patience); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

func await(t *testing.T, what string, done func() bool) {
	t.Helper()
	if !poll(done) {
		t.Fatalf("timed out waiting for %s", what)
	}
}
