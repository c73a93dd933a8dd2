// Package controller_test runs controller-runtime controllers on real brokers, Redis
// and an API server.
package controller_test

import (
	"context"
	"fmt"
	"log/slog"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client/controller"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	rig.Main(m)
}

// replica is a manager in this process.
type replica struct {
	manager.Manager
	t   *testing.T
	log *testenv.Log
	// watchLink carries its watches, and nothing else.
	watchLink *testenv.Proxy
	// reads and watches count its requests for objects in the test's namespace, or in all.
	reads, watches atomic.Int64
	stop           func()
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newReplica(t *testing.T, r *rig.Rig, o controller.Options, tune ...func(*manager.Options)) *replica {
	t.Helper()
	p := &replica{t: t, log: &testenv.Log{}, watchLink: r.Proxy(r.Cluster.Addr)}
	cfg := rest.CopyConfig(r.Cluster.Config)
	cfg.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if request.URL.Query().Has("watch") {
				p.watches.Add(1)
				request = request.Clone(request.Context())
				request.URL.Host = p.watchLink.Addr
			} else if request.Method == http.MethodGet && strings.Contains(request.URL.Path, "/namespaces/") {
				p.reads.Add(1)
			}
			return next.RoundTrip(request)
		})
	})
	options := manager.Options{
		Logger:     logr.FromSlogHandler(slog.NewTextHandler(p.log, nil)),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
	}
	for _, f := range tune {
		f(&options)
	}
	var err error
	p.Manager, err = controller.NewManager(cfg, options, o)
	rig.Must(t, err)
	return p
}

// start returns once the informers that exist have synced.
func (p *replica) start() *replica {
	p.t.Helper()
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := p.Start(ctx); err != nil {
			p.t.Errorf("the manager failed: %v", err)
		}
	})
	p.stop = func() { cancel(); running.Wait() }
	p.t.Cleanup(func() {
		p.stop()
		if p.t.Failed() {
			p.t.Logf("the log of a manager ends:\n%s", p.log.Tail(40))
		}
	})
	if !p.GetCache().WaitForCacheSync(rig.Context(p.t)) {
		p.t.Fatal("the cache did not sync")
	}
	return p
}

// control adds the controller "q" of ConfigMaps.
func (p *replica) control(run func(context.Context, kube.Client, reconcile.Request) error) *replica {
	p.t.Helper()
	_, err := p.GetCache().GetInformer(p.t.Context(), &corev1.ConfigMap{})
	rig.Must(p.t, err)
	rig.Must(p.t, builder.ControllerManagedBy(p).Named("q").For(&corev1.ConfigMap{}).Complete(
		reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			return reconcile.Result{}, run(ctx, p.GetClient(), request)
		})))
	return p
}

func (p *replica) waitLog(text string) {
	p.t.Helper()
	until(p.t, "the log has "+text, func() bool { return p.log.Contains(text) })
}

func until(t *testing.T, what string, condition func() bool) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		if !condition() {
			return fmt.Errorf("it is not so that %s", what)
		}
		return nil
	})
}

func named(r *rig.Rig, name string) metav1.ObjectMeta {
	return metav1.ObjectMeta{Namespace: r.Namespace, Name: name}
}

// admin returns a client without a cache.
func admin(t *testing.T, r *rig.Rig) kube.Client {
	t.Helper()
	c, err := kube.New(r.Cluster.Config, kube.Options{})
	rig.Must(t, err)
	return c
}
