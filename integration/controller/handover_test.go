package controller_test

import (
	"context"
	"fmt"
	"net/http"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coordinationclient "k8s.io/client-go/kubernetes/typed/coordination/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	kube "sigs.k8s.io/controller-runtime/pkg/client"
	stock "sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/reconq/reconq/client/controller"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// electing turns leader election on. The holder keeps the Lease for the given time, or releases it at its end.
func electing(r *rig.Rig, lease time.Duration, release bool) func(*manager.Options) {
	return func(o *manager.Options) {
		o.LeaderElection, o.LeaderElectionID, o.LeaderElectionNamespace = true, "leader", r.Namespace
		o.LeaseDuration, o.RenewDeadline, o.RetryPeriod = &lease, new(lease*4/5), new(250*time.Millisecond)
		o.LeaderElectionReleaseOnCancel = release
		// With a LeaderElectionConfig, manager.New writes to the scheme, so it cannot be the shared one.
		o.Scheme = runtime.NewScheme()
		utilruntime.Must(corev1.AddToScheme(o.Scheme))
	}
}

// refusing returns a config whose requests fail if refuse says so.
func refusing(r *rig.Rig, refuse func(*http.Request) bool) *rest.Config {
	config := rest.CopyConfig(r.Cluster.Config)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(request *http.Request) (*http.Response, error) {
			if refuse(request) {
				return &http.Response{StatusCode: http.StatusForbidden, Body: http.NoBody, Request: request}, nil
			}
			return next.RoundTrip(request)
		})
	})
	return config
}

// createSteadily creates ConfigMaps until finish is called, which returns their names.
func createSteadily(t *testing.T, r *rig.Rig, stem string) (finish func() []string) {
	api := admin(t, r)
	ctx, cancel := context.WithCancel(t.Context())
	var names []string
	var writer sync.WaitGroup
	writer.Go(func() {
		for ticks := time.Tick(50 * time.Millisecond); ctx.Err() == nil; <-ticks {
			name := fmt.Sprint(stem, len(names))
			if err := api.Create(ctx, &corev1.ConfigMap{ObjectMeta: named(r, name)}); err == nil {
				names = append(names, name)
			} else if ctx.Err() == nil {
				t.Error(err)
				return
			}
		}
	})
	t.Cleanup(writer.Wait)
	return func() []string { cancel(); writer.Wait(); return names }
}

func TestARollingUpdateMovesInAndBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		mode      controller.Mode
		watchable bool
	}{
		"the default lock":                {controller.ModeStateless, true},
		"the user's lock without a watch": {controller.ModeRules, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r, watchable := rig.New(t), c.watchable
			spec := "shareObjects: true"
			if c.mode == controller.ModeRules {
				spec = "for: " + r.Objects(rig.ConfigMap).Source()
			}
			b := r.StartBroker(rig.Manifest("q", spec))
			q := r.Queue("q", b)
			var ran sync.Map
			start := func(mode controller.Mode, tune ...func(*manager.Options)) (*replica, *atomic.Int64) {
				var runs atomic.Int64
				return newReplica(t, r, controller.Options{Server: b.Addr, Mode: mode}, tune...).
					control(func(_ context.Context, _ kube.Client, request reconcile.Request) error {
						if request.Namespace == r.Namespace {
							ran.Store(request.Name, true)
							runs.Add(1)
						}
						return nil
					}).start(), &runs
			}
			waitRun := func(who string, runs *atomic.Int64) {
				t.Helper()
				before := runs.Load()
				until(t, who+" runs", func() bool { return runs.Load() > before })
			}
			finish := createSteadily(t, r, "in-")
			leader, leaderRuns := start(controller.ModeOff, electing(r, time.Hour, true))
			waitRun("the stock leader", leaderRuns)

			// The test decides each election, by refusing the writes of those who are to lose.
			var mayWin, readsFail atomic.Bool
			first, firstRuns := start(c.mode, electing(r, time.Hour, true), func(o *manager.Options) {
				o.LeaderElectionConfig = refusing(r, func(request *http.Request) bool { return request.Method != http.MethodGet && !mayWin.Load() })
			})
			second, secondRuns := start(c.mode, electing(r, time.Hour, true), func(o *manager.Options) {
				o.LeaderElectionConfig = refusing(r, func(request *http.Request) bool {
					if request.URL.Query().Has("watch") {
						return !watchable
					}
					return request.Method != http.MethodGet || readsFail.Load()
				})
				if !watchable {
					o.LeaderElectionResourceLockInterface = &resourcelock.LeaseLock{
						LeaseMeta: named(r, "leader"), Client: coordinationclient.NewForConfigOrDie(o.LeaderElectionConfig),
						LockConfig: resourcelock.ResourceLockConfig{Identity: "second"},
					}
				}
			})
			first.waitLog("a stock manager holds the Lease")
			second.waitLog("a stock manager holds the Lease")
			if !watchable {
				second.waitLog("may not be watched")
			}

			// The leader releases the Lease, and a stock standby wins it and then lets it expire.
			leader.stop()
			first.waitLog("nobody holds the Lease")
			standby, standbyRuns := start(controller.ModeOff, electing(r, 5*time.Second, false))
			waitRun("the stock standby", standbyRuns)
			mayWin.Store(true)
			waitRun("the stock standby", standbyRuns)
			standby.stop()
			stopped := time.Now()
			rig.Equal(t, "the runs beside a stock manager", firstRuns.Load()+secondRuns.Load(), 0)
			waitRun("the first replica", firstRuns)
			waitRun("the second replica", secondRuns)
			t.Logf("both replicas ran %v after the standby stopped", time.Since(stopped))

			// This is checked before the way back, because a stock manager's first list would hide a lost event.
			waitAll := func(names []string) {
				for _, name := range names {
					until(t, name+" has run", func() bool { _, ok := ran.Load(name); return ok })
				}
			}
			waitAll(finish())
			finish = createSteadily(t, r, "back-")

			// On the way back, a replica that has a watch must not need its reads.
			back, backRuns := start(controller.ModeOff, electing(r, time.Hour, true))
			readsFail.Store(watchable)
			first.stop()
			waitRun("the new stock manager", backRuns)
			elected := time.Now()
			q.WaitInfo("without workers", func(info *pb.Queue) bool { return info.GetWorkers() == 0 })
			t.Logf("the last replica had stopped %v after the stock manager was seen to run", time.Since(elected))
			waitRun("the new stock manager", backRuns)
			waitAll(finish())

			// A replica that has stopped starts again if the stock manager leaves.
			readsFail.Store(false)
			back.stop()
			start(controller.ModeRules, electing(r, time.Hour, true))
			q.WaitInfo("served by both", func(info *pb.Queue) bool { return info.GetWorkers() == 2 })
		})
	}
}

func TestTheLeaseGatesNothingAmongReplicas(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("q"))
	q, link := r.Queue("q", b), r.Proxy(r.Cluster.Addr)
	replica := func(lease time.Duration) *replica {
		p := newReplica(t, r, controller.Options{Server: b.Addr}, electing(r, lease, false),
			func(o *manager.Options) { o.LeaderElectionConfig = r.Cluster.ConfigVia(link.Addr) })
		p.add("q", stock.Options{}, succeed)
		return p
	}
	workers := func(n int) {
		t.Helper()
		q.WaitInfo(fmt.Sprint("served by ", n), func(info *pb.Queue) bool { return int(info.GetWorkers()) == n })
	}

	// An outage ends the holder, as it does a stock one, and the other replica works on.
	holder, ended := replica(5*time.Second), make(chan error, 1)
	go func() { ended <- holder.Start(rig.Context(t)) }()
	workers(1)
	other := replica(time.Hour).start()
	workers(2)
	link.Cut()
	rig.Mentions(t, "the holder's end", fmt.Sprint(<-ended), "leader election lost")
	workers(1)
	q.Enqueue("during-the-outage")
	waitAcks(q, 1)
	link.Heal()

	// The next holder leaves without a release, as if killed, so the Lease stays its own for an hour.
	select {
	case <-other.Elected():
	case <-rig.Context(t).Done():
		t.Fatal("the other replica was not elected")
	}
	replica(time.Hour).start()
	workers(2)
	other.stop()
	workers(1)
	q.Enqueue("after-the-kill")
	waitAcks(q, 2)
	replica(time.Hour).start()
	workers(2)
}
