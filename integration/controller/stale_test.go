package controller_test

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client/controller"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// underLag runs a scenario that reports whether it came out right. Unchecked reads must
// get it wrong; their delay is longer only so that a slow machine cannot outlast it.
func underLag(t *testing.T, scenario func(*testing.T, controller.Reads, time.Duration) error) {
	for _, c := range []struct {
		reads controller.Reads
		delay time.Duration
	}{
		{controller.ReadsSafe, 2 * time.Second},
		{controller.ReadsSafe, time.Hour},
		{controller.ReadsLive, time.Hour},
		{controller.ReadsUnchecked, time.Hour},
	} {
		t.Run(fmt.Sprint(c.reads, "/", c.delay), func(t *testing.T) {
			t.Parallel()
			switch err := scenario(t, c.reads, c.delay); {
			case c.reads != controller.ReadsUnchecked:
				rig.Must(t, err)
			case err == nil:
				t.Error("the scenario passes without safe reads, so it shows nothing")
			}
		})
	}
}

func waitAcks(q *rig.Queue, n uint64) {
	q.WaitInfo(fmt.Sprint("empty after ", n, " acks"), func(info *pb.Queue) bool {
		return info.GetTotals().GetAcks() >= n && rig.CountsOf(info) == rig.Counts{}
	})
}

// noting is a reconciler that notes the version of the ConfigMap that it reads.
func noting(seen *atomic.Value) func(context.Context, kube.Client, reconcile.Request) error {
	return func(ctx context.Context, c kube.Client, request reconcile.Request) error {
		var object corev1.ConfigMap
		err := c.Get(ctx, request.NamespacedName, &object)
		seen.Store(object.ResourceVersion)
		return kube.IgnoreNotFound(err)
	}
}

func TestALateWatchLosesNoUpdate(t *testing.T) {
	t.Parallel()
	underLag(t, func(t *testing.T, reads controller.Reads, delay time.Duration) error {
		r := rig.New(t)
		objects := r.Objects(rig.ConfigMap)
		objects.Create("a")
		b := r.StartBroker(rig.Manifest("q", "for: "+objects.Source()))
		q := r.Queue("q", b)
		var seen atomic.Value
		p := newReplica(t, r, controller.Options{Server: b.Addr, Reads: reads}).control(noting(&seen)).start()
		waitAcks(q, 1)

		p.watchLink.Delay(delay)
		version := objects.Touch("a")
		waitAcks(q, 2)
		if seen.Load() != version {
			return fmt.Errorf("the last run saw version %v, and the object is at %s", seen.Load(), version)
		}
		objects.Delete("a")
		waitAcks(q, 3)
		if seen.Load() != "" {
			return fmt.Errorf("the last run saw version %v of a deleted object", seen.Load())
		}
		return nil
	})
}

// The Secret's event gives no key, since nothing refers to it yet.
func TestARunSeesWhatItsObjectRefersTo(t *testing.T) {
	t.Parallel()
	underLag(t, func(t *testing.T, reads controller.Reads, delay time.Duration) error {
		r := rig.New(t)
		objects := r.Objects(rig.ConfigMap)
		b := r.StartBroker(rig.Manifest("q", "for: "+objects.Source(),
			fmt.Sprintf("watches: [{apiVersion: v1, kind: Secret, namespaces: [%s], map: {referencedBy: {path: data.secret}}}]", r.Namespace)))
		q := r.Queue("q", b)
		var found atomic.Bool
		p := newReplica(t, r, controller.Options{Server: b.Addr, Reads: reads})
		rig.Must(t, p.GetFieldIndexer().IndexField(t.Context(), &corev1.Secret{}, "cached", func(kube.Object) []string { return nil }))
		p.control(func(ctx context.Context, c kube.Client, _ reconcile.Request) error {
			found.Store(c.Get(ctx, kube.ObjectKey{Namespace: r.Namespace, Name: "s"}, &corev1.Secret{}) == nil)
			return nil
		}).start()
		q.WaitInfo("served", func(info *pb.Queue) bool { return info.GetWorkers() == 1 })

		p.watchLink.Delay(delay)
		rig.Must(t, admin(t, r).Create(t.Context(), &corev1.Secret{ObjectMeta: named(r, "s")}))
		q.WaitInfo("past the Secret", func(info *pb.Queue) bool { return info.GetWatches()[1].GetDropped() == 1 })
		rig.Must(t, admin(t, r).Create(t.Context(), &corev1.ConfigMap{ObjectMeta: named(r, "a"), Data: map[string]string{"secret": "s"}}))
		waitAcks(q, 1)
		if !found.Load() {
			return errors.New("the run did not find the Secret")
		}
		return nil
	})
}

// No watch of the queue sees the children, so only the report of the write tells of them.
func TestAKeyThatMovesMakesNoSecondChild(t *testing.T) {
	t.Parallel()
	underLag(t, func(t *testing.T, reads controller.Reads, delay time.Duration) error {
		r := rig.New(t)
		objects := r.Objects(rig.ConfigMap)
		key := objects.Create("parent")
		b := r.StartBroker(rig.Manifest("q", "for: "+objects.Source()))
		q := r.Queue("q", b)
		start := func(server string) *replica {
			p := newReplica(t, r, controller.Options{Server: server, Reads: reads})
			rig.Must(t, p.GetFieldIndexer().IndexField(t.Context(), &corev1.Secret{}, "parent", func(o kube.Object) []string {
				return []string{o.GetAnnotations()["parent"]}
			}))
			return p.control(func(ctx context.Context, c kube.Client, request reconcile.Request) error {
				var children corev1.SecretList
				err := c.List(ctx, &children, kube.InNamespace(request.Namespace), kube.MatchingFields{"parent": request.Name})
				if err != nil || len(children.Items) > 0 {
					return err
				}
				return c.Create(ctx, &corev1.Secret{ObjectMeta: metav1.ObjectMeta{
					Namespace: request.Namespace, GenerateName: "child-", Annotations: map[string]string{"parent": request.Name},
				}})
			}).start()
		}

		brokerLink := r.Proxy(b.Addr)
		brokerLink.Cut()
		start(brokerLink.Addr).watchLink.Delay(delay)
		first := start(b.Addr)
		waitAcks(q, 1)
		first.stop()
		brokerLink.Heal()
		q.Enqueue(key)
		waitAcks(q, 2)

		children, err := r.Kube.CoreV1().Secrets(r.Namespace).List(rig.Context(t), metav1.ListOptions{})
		rig.Must(t, err)
		if len(children.Items) != 1 {
			return fmt.Errorf("there are %d children", len(children.Items))
		}
		return nil
	})
}

// The replica that forwards an event is not the one that runs it.
func TestAForwardedEventCarriesItsVersion(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	objects.Create("a")
	b := r.StartBroker(rig.Manifest("q"))
	q := r.Queue("q", b)
	inNamespace := func(o *manager.Options) { o.Cache.DefaultNamespaces = map[string]cache.Config{r.Namespace: {}} }
	options := controller.Options{Server: b.Addr, Mode: controller.ModeForward}
	var seen atomic.Value
	late := newReplica(t, r, options, inNamespace).control(noting(&seen)).start()
	waitAcks(q, 1)
	late.watchLink.BlackHole()

	q.Pause()
	prompt := newReplica(t, r, options, inNamespace).control(noting(&seen)).start()
	before := q.WaitCounts(rig.Counts{Ready: 1}).GetTotals().GetEvents()
	version := objects.Touch("a")
	q.WaitInfo("told of the edit", func(info *pb.Queue) bool { return info.GetTotals().GetEvents() > before })
	prompt.stop()
	q.Resume()
	waitAcks(q, 2)
	if seen.Load() != version {
		t.Errorf("the run saw version %v, want %s", seen.Load(), version)
	}
}

func TestANarrowCacheDoesNotStallRuns(t *testing.T) {
	t.Parallel()
	for name, narrow := range map[string]func(*rig.Rig, *cache.Options){
		"namespace": func(r *rig.Rig, o *cache.Options) { o.DefaultNamespaces = map[string]cache.Config{r.Namespace: {}} },
		"label": func(r *rig.Rig, o *cache.Options) {
			o.DefaultLabelSelector = labels.SelectorFromSet(labels.Set{"test": r.Namespace})
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, other := rig.New(t), rig.New(t)
			objects, unseen := r.Objects(rig.ConfigMap), other.Objects(rig.ConfigMap)
			key := objects.Create("a")
			version := objects.Patch("a", fmt.Sprintf(`{"metadata": {"labels": {"test": %q}}}`, r.Namespace))
			b := r.StartBroker(rig.Manifest("q", "for: "+objects.Source(),
				fmt.Sprintf("watches: [{apiVersion: v1, kind: ConfigMap, namespaces: [%s], map: {all: Cluster}}]", other.Namespace)))
			q := r.Queue("q", b)
			var seen atomic.Value
			p := newReplica(t, r, controller.Options{Server: b.Addr}, func(o *manager.Options) { narrow(r, &o.Cache) })
			p.control(noting(&seen)).start()
			waitAcks(q, 1)

			// This raises the queue's version of ConfigMaps to one that the cache is never sent.
			acks, reads := q.Info().GetTotals().GetAcks(), p.reads.Load()
			unseen.Create("unseen")
			waitAcks(q, acks+1)
			if seen.Load() != version {
				t.Errorf("the run saw version %v, want %s", seen.Load(), version)
			}
			t.Logf("the run made %d live reads", p.reads.Load()-reads)
			until(t, "runs use the cache again", func() bool {
				acks, reads = q.Info().GetTotals().GetAcks(), p.reads.Load()
				q.Enqueue(key)
				waitAcks(q, acks+1)
				return p.reads.Load() == reads
			})
		})
	}
}

func TestAHealthyCacheSparesTheAPIServer(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	objects := r.Objects(rig.ConfigMap)
	b := r.StartBroker(rig.Manifest("q", "for: "+objects.Source()))
	q := r.Queue("q", b)
	// Each object runs twice: when it is made, and after the run's own write.
	p := newReplica(t, r, controller.Options{Server: b.Addr}).control(func(ctx context.Context, c kube.Client, request reconcile.Request) error {
		var object corev1.ConfigMap
		if err := c.Get(ctx, request.NamespacedName, &object); err != nil || object.Data != nil {
			return err
		}
		object.Data = map[string]string{"done": "true"}
		return c.Update(ctx, &object)
	}).start()

	objects.CreateMany("a", 100)
	waitAcks(q, 200)
	totals := q.Info().GetTotals()
	t.Logf("%d API reads in %d runs", p.reads.Load(), totals.GetLeases())
	if p.reads.Load() > 10 || totals.GetNacks() > 0 {
		t.Errorf("want at most 10 reads, and no failed run: %v", totals)
	}
}
