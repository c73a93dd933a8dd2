// Package rig gives a test real brokers and workers, on an API server and a Redis
// that the whole test binary shares. Each test has its own namespace and Redis
// prefix, so tests can run in parallel.
//
//	func TestMain(m *testing.M) { rig.Main(m) }
//
//	func TestCreate(t *testing.T) {
//		r := rig.New(t)
//		widgets := r.Objects(rig.Widget)
//		b := r.StartBroker(rig.Manifest("q", "for: "+widgets.Source()))
//		q := r.Queue("q", b)
//		q.Work(rig.Ack)
//
//		widgets.Create("a")
//		q.Quiesce(widgets)
//		// q.Runs() now holds every run that the create caused.
//	}
//
// Whatever goes wrong fails the test, so call these from the test's goroutine.
// Whatever is started is stopped when the test ends.
package rig

import (
	"context"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"

	"github.com/reconq/reconq/integration/internal/testenv"
)

// Patience bounds each wait. It allows for a heavily loaded machine.
const Patience = time.Minute

// Rig is one test's share of the servers.
type Rig struct {
	Cluster *testenv.Cluster
	Redis   *testenv.Redis
	Kube    kubernetes.Interface
	Dynamic dynamic.Interface
	// Namespace exists, and is this test's alone.
	Namespace string
	// Prefix starts the name of each Redis key of this test's brokers.
	Prefix string

	t testing.TB
}

var serial atomic.Int64

func unique(stem string) string { return fmt.Sprintf("%s-%d", stem, serial.Add(1)) }

// New returns a rig on the shared servers, which a test must not break: put a
// [Rig.Proxy] before them, or use [NewOn].
func New(t testing.TB) *Rig {
	t.Helper()
	if shared.cluster == nil {
		t.Fatal("the package's TestMain must call rig.Main")
	}
	return NewOn(t, shared.cluster, shared.redis)
}

// NewOn returns a rig on the given servers. [Widget] needs [WidgetCRD] there.
func NewOn(t testing.TB, cluster *testenv.Cluster, redis *testenv.Redis) *Rig {
	t.Helper()
	name := unique("test")
	r := &Rig{
		Cluster: cluster, Redis: redis, Namespace: name, Prefix: name, t: t,
		Kube: kubernetes.NewForConfigOrDie(cluster.Config), Dynamic: dynamic.NewForConfigOrDie(cluster.Config),
	}
	namespace := &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: name}}
	_, err := r.Kube.CoreV1().Namespaces().Create(Context(t), namespace, metav1.CreateOptions{})
	Must(t, err)
	return r
}

// Proxy returns a link to a server's address, for the test to break.
func (r *Rig) Proxy(addr string) *testenv.Proxy {
	r.t.Helper()
	proxy, err := testenv.StartProxy(addr)
	Must(r.t, err)
	r.t.Cleanup(proxy.Stop)
	return proxy
}

// RedisKeys returns the Redis keys that hold a queue, by the last part of their
// names, such as "records".
func (r *Rig) RedisKeys(queue string) []string {
	r.t.Helper()
	c := redis.NewClient(&redis.Options{Addr: r.Redis.Addr, ReadTimeout: Patience})
	defer c.Close()
	base := r.Prefix + ":{" + queue + "}:"
	keys, err := c.Keys(Context(r.t), base+"*").Result()
	Must(r.t, err)
	for i, key := range keys {
		keys[i] = strings.TrimPrefix(key, base)
	}
	return keys
}

// Manifest returns a ReconcileQueue with the given lines of spec. Manifests can be
// joined with +.
func Manifest(name string, spec ...string) string {
	text := "---\napiVersion: reconq.dev/v1\nkind: ReconcileQueue\nmetadata: {name: " + name + "}\n"
	if len(spec) > 0 {
		text += "spec:\n  " + strings.Join(spec, "\n  ") + "\n"
	}
	return text
}

// Context returns a context that ends after [Patience], or with the test.
func Context(t testing.TB) context.Context {
	ctx, cancel := context.WithTimeout(t.Context(), Patience)
	t.Cleanup(cancel)
	return ctx
}

// Must ends the test on an error.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Eventually waits until check returns nil.
func Eventually(t testing.TB, check func(context.Context) error) {
	t.Helper()
	Must(t, testenv.Eventually(Context(t), check))
}
