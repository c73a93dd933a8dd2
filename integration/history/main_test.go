// Package history_test checks what a queue's history says of real controllers, with an API server and Redis.
package history_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"sync"
	"testing"

	"github.com/go-logr/logr"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/builder"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	ctrllog "sigs.k8s.io/controller-runtime/pkg/log"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	metricsserver "sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client/controller"
	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestMain(m *testing.M) {
	ctrllog.SetLogger(logr.Discard())
	rig.Main(m)
}

const (
	queueName = "q"
	// operator is the field manager of the controllers' writes.
	operator = "operator"
)

// mode is one way for changes to reach a queue.
type mode struct {
	name    string
	adapter controller.Mode
	// trigger is the YAML of the trigger under `for`, in the mode rules.
	trigger string
	// hasBodies says that the brokers see whole objects, and so can name any changed field.
	hasBodies bool
}

var (
	metadataRules = mode{name: "rules on metadata", adapter: "rules"}
	modes         = []mode{
		metadataRules,
		// This trigger matches every change, but reads more than metadata.
		{name: "rules on bodies", adapter: "rules", trigger: `{when: "!has(object.absent)"}`, hasBodies: true},
		{name: "forward", adapter: "forward"},
		{name: "stateless", adapter: "stateless", hasBodies: true},
	}
)

func inEachMode(t *testing.T, test func(*testing.T, mode)) {
	t.Helper()
	for _, m := range modes {
		t.Run(m.name, func(t *testing.T) {
			t.Parallel()
			test(t, m)
		})
	}
}

// scene is a broker with one queue, whose keys are those of one kind's objects.
type scene struct {
	mode
	t       *testing.T
	objects *rig.Objects
	rig     *rig.Rig
	broker  *rig.Broker
	queue   *rig.Queue
}

func newScene(t *testing.T, r *rig.Rig, m mode, kind rig.Kind) *scene {
	t.Helper()
	s := &scene{mode: m, t: t, objects: r.Objects(kind), rig: r}
	var spec []string
	switch m.adapter {
	case "rules":
		spec = append(spec, "for: "+s.objects.Source(m.trigger))
	case "stateless":
		spec = append(spec, "shareObjects: true")
	}
	s.broker = r.StartBroker(rig.Manifest(queueName, spec...))
	s.queue = r.Queue(queueName, s.broker)
	s.queue.WaitInfo("active", func(info *pb.Queue) bool { return info.GetStatus().GetState() == pb.QueueState_QUEUE_STATE_ACTIVE })
	return s
}

// reconciler is given its key's object, if that exists.
type reconciler func(context.Context, kube.Client, kube.Object) (reconcile.Result, error)

func doNothing(context.Context, kube.Client, kube.Object) (reconcile.Result, error) {
	return reconcile.Result{}, nil
}

func emptyWidget() kube.Object {
	return &unstructured.Unstructured{Object: map[string]any{"apiVersion": rig.Widget.APIVersion, "kind": rig.Widget.Kind}}
}

// widgetSpec gives a new widget a field. The API server keeps no managedFields for an object that is created empty.
func widgetSpec() map[string]any { return map[string]any{"spec": map[string]any{"size": "small"}} }

// control starts a controller of a kind in the scene's mode, and returns once later changes reach it as events.
func (s *scene) control(kind kube.Object, run reconciler) {
	s.t.Helper()
	log := &testenv.Log{}
	mgr, err := controller.NewManager(s.rig.Cluster.Config, manager.Options{
		Logger:     logr.FromSlogHandler(slog.NewTextHandler(log, nil)),
		Metrics:    metricsserver.Options{BindAddress: "0"},
		Controller: config.Controller{SkipNameValidation: new(true)},
		Cache:      cache.Options{DefaultNamespaces: map[string]cache.Config{s.rig.Namespace: {}}},
		Client:     kube.Options{Cache: &kube.CacheOptions{Unstructured: true}},
	}, controller.Options{Server: s.broker.Addr, Mode: s.adapter})
	rig.Must(s.t, err)
	api := kube.WithFieldOwner(mgr.GetClient(), operator)
	rig.Must(s.t, builder.ControllerManagedBy(mgr).Named(queueName).For(kind).Complete(
		reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
			object := kind.DeepCopyObject().(kube.Object)
			if err := api.Get(ctx, request.NamespacedName, object); err != nil {
				return reconcile.Result{}, kube.IgnoreNotFound(err)
			}
			return run(ctx, api, object)
		})))

	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		if err := mgr.Start(ctx); err != nil {
			s.t.Errorf("the manager failed: %v", err)
		}
	})
	s.t.Cleanup(func() {
		cancel()
		running.Wait()
		if s.t.Failed() {
			s.t.Logf("the log of the manager ends:\n%s", log.Tail(20))
		}
	})
	s.queue.WaitInfo("served", func(info *pb.Queue) bool {
		return info.GetWorkers() == 1 && !info.GetResyncing() && !slices.ContainsFunc(info.GetDeclaredWatches(), (*pb.DeclaredWatch).GetResyncing)
	})
}

// patchAs applies a JSON merge patch under a field manager, and returns the object's new version.
func (s *scene) patchAs(writer, name, patch string, subresource ...string) string {
	s.t.Helper()
	object, err := s.objects.API.Patch(rig.Context(s.t), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{FieldManager: writer}, subresource...)
	rig.Must(s.t, err)
	return object.GetResourceVersion()
}

// createAs creates an object with some fields beside its type and name, and returns its version.
func (s *scene) createAs(writer, name string, fields map[string]any) string {
	s.t.Helper()
	object := &unstructured.Unstructured{Object: fields}
	object.SetAPIVersion(s.objects.Kind.APIVersion)
	object.SetKind(s.objects.Kind.Kind)
	object.SetName(name)
	created, err := s.objects.API.Create(rig.Context(s.t), object, metav1.CreateOptions{FieldManager: writer})
	rig.Must(s.t, err)
	return created.GetResourceVersion()
}

// waitHistory waits until the history of an object's key is as ok wants, and want says.
func (s *scene) waitHistory(name, want string, ok func(*pb.GetKeyHistoryResponse) bool) (h *pb.GetKeyHistoryResponse) {
	s.t.Helper()
	rig.Eventually(s.t, func(ctx context.Context) (err error) {
		if h, err = s.queue.Operator.GetKeyHistory(ctx, &pb.GetKeyHistoryRequest{Queue: queueName, Key: s.objects.Key(name)}); err == nil && !ok(h) {
			err = fmt.Errorf("the history of %s does not show %s: %v", name, want, h)
		}
		return err
	})
	return h
}

// waitCause waits until a key has finished a run with a cause that ok wants, and returns that cause.
func (s *scene) waitCause(name, want string, ok func(*pb.Cause) bool) (cause *pb.Cause) {
	s.t.Helper()
	s.waitHistory(name, want, func(h *pb.GetKeyHistoryResponse) bool {
		return slices.ContainsFunc(h.GetRuns(), func(run *pb.Run) bool {
			cause = run.GetCause()
			return run.GetResult() == pb.RunResult_RUN_RESULT_ACK && ok(cause)
		})
	})
	return cause
}

// causeAt is waitCause for the change that gave an object a version.
func (s *scene) causeAt(name, version string) *pb.Cause {
	s.t.Helper()
	return s.waitCause(name, "version "+version, func(c *pb.Cause) bool { return c.GetResourceVersion() == version })
}

func (s *scene) busyKeys() []*pb.KeyActivity {
	s.t.Helper()
	resp, err := s.queue.Operator.ListBusyKeys(rig.Context(s.t), &pb.ListBusyKeysRequest{Queue: queueName})
	rig.Must(s.t, err)
	return resp.GetKeys()
}
