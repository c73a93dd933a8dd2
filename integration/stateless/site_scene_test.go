package stateless

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	// Every scene has these sites. Only settle changes the marker, and nothing changes the
	// bystander, so each of its runs shows a resync.
	siteMarker, siteBystander = "marker", "bystander"
	// siteGrace is longer than the brokers wait before they resync for a worker that has left.
	siteGrace = 7 * time.Second
)

// siteScene is the site controller's queue, with a record of all that its workers report.
type siteScene struct {
	*rig.Rig
	t                        *testing.T
	sites, configs, children *rig.Objects
	brokers                  []*siteBroker
	queue                    *rig.Queue
	reportTo                 string
	marks                    int

	mu      sync.Mutex
	reports []siteReport
	// since is how many reports came before the last call of forget.
	since int
	holds map[[2]string]*siteHold
}

// siteBroker reaches the API server through a link and a front of its own.
type siteBroker struct {
	*rig.Broker
	link  *testenv.Proxy
	front *testenv.Front
}

// siteHold keeps a worker at a point.
type siteHold struct {
	arrived  chan siteReport
	released chan struct{}
}

func (h *siteHold) release() { close(h.released) }

// newSiteScene starts brokers, and no worker. Each site has a ConfigMap and a child of its own
// name, and all their values are "0".
func newSiteScene(t *testing.T, r *rig.Rig, brokers int, sites []string, spec ...string) *siteScene {
	t.Helper()
	s := &siteScene{
		Rig: r, t: t, sites: r.Objects(rig.Widget), configs: r.Objects(rig.ConfigMap),
		children: r.Objects(rig.Kind{APIVersion: "v1", Kind: "Secret", Resource: "secrets"}), holds: map[[2]string]*siteHold{},
	}
	server := httptest.NewServer(http.HandlerFunc(s.takeReport))
	t.Cleanup(server.Close)
	s.reportTo = server.URL
	for _, name := range append(sites, siteMarker, siteBystander) {
		s.addSite(name)
	}
	var all []*rig.Broker
	for range brokers {
		front, err := r.Cluster.StartFront(func(testenv.SentDelete) {})
		rig.Must(t, err)
		t.Cleanup(front.Stop)
		link := r.Proxy(front.Addr)
		b := r.StartBroker(rig.Manifest("sites", spec...), "--kubeconfig", s.kubeconfigVia(link))
		s.brokers, all = append(s.brokers, &siteBroker{b, link, front}), append(all, b)
	}
	s.queue = r.Queue("sites", all...)
	t.Cleanup(func() {
		if t.Failed() {
			t.Logf("the workers' reports:\n%s", strings.ReplaceAll(fmt.Sprint(s.recent(func(siteReport) bool { return true })), "} {", "}\n{"))
		}
	})
	return s
}

func (s *siteScene) kubeconfigVia(link *testenv.Proxy) string {
	path, err := s.Cluster.WriteKubeconfig(s.Cluster.ConfigVia(link.Addr))
	rig.Must(s.t, err)
	return path
}

func (s *siteScene) addSite(name string) {
	s.t.Helper()
	s.add(s.configs, name, func(*unstructured.Unstructured) {})
	s.add(s.sites, name, func(o *unstructured.Unstructured) { o.Object["spec"] = map[string]any{"config": name} })
	s.addChild(name)
}

func (s *siteScene) addChild(name string) {
	s.t.Helper()
	site, err := s.sites.API.Get(rig.Context(s.t), name, metav1.GetOptions{})
	rig.Must(s.t, err)
	s.add(s.children, name, func(o *unstructured.Unstructured) {
		o.SetOwnerReferences([]metav1.OwnerReference{*metav1.NewControllerRef(site, site.GroupVersionKind())})
	})
}

func (s *siteScene) add(objects *rig.Objects, name string, fill func(*unstructured.Unstructured)) {
	s.t.Helper()
	o := &unstructured.Unstructured{Object: map[string]any{"apiVersion": objects.Kind.APIVersion, "kind": objects.Kind.Kind}}
	o.SetName(name)
	o.SetLabels(map[string]string{"value": "0"})
	fill(o)
	_, err := objects.API.Create(rig.Context(s.t), o, metav1.CreateOptions{})
	rig.Must(s.t, err)
}

// set changes an object's value, which leaves its generation alone, and returns its version.
func (s *siteScene) set(objects *rig.Objects, name, value string) string {
	s.t.Helper()
	return objects.Patch(name, fmt.Sprintf(`{"metadata": {"labels": {"value": %q}}}`, value))
}

func (s *siteScene) refer(site, config string) {
	s.t.Helper()
	s.sites.Patch(site, fmt.Sprintf(`{"spec": {"config": %q}}`, config))
}

// launch starts a worker process that knows the given brokers, and waits for nothing.
func (s *siteScene) launch(brokers []*siteBroker, args ...string) *testenv.Process {
	s.t.Helper()
	var addrs []string
	for _, b := range brokers {
		addrs = append(addrs, b.Addr)
	}
	self, err := os.Executable()
	rig.Must(s.t, err)
	return rig.StartExecutable(s.t, self, append([]string{
		siteCommand, "--server", strings.Join(addrs, ","), "--kubeconfig", s.Cluster.KubeconfigPath, "--namespace", s.Namespace, "--report-to", s.reportTo,
	}, args...)...)
}

// start is launch, and returns once a stateless worker's watches are active.
func (s *siteScene) start(brokers []*siteBroker, args ...string) *testenv.Process {
	s.t.Helper()
	p := s.launch(brokers, args...)
	rig.Must(s.t, p.WaitUntil(rig.Context(s.t), func(context.Context) error {
		if !p.Log.Contains("The declared watches are active") {
			return fmt.Errorf("the watches of worker %d are not active", p.PID())
		}
		return nil
	}))
	return p
}

// startFirst is start, and forgets the first list's runs once they are over.
func (s *siteScene) startFirst(brokers []*siteBroker, args ...string) *testenv.Process {
	s.t.Helper()
	p := s.start(brokers, args...)
	s.waitRead(siteBystander, "0", "0", "0")
	s.settle(s.sites, s.children)
	s.forget()
	return p
}

func (s *siteScene) stop(worker *testenv.Process) {
	s.t.Helper()
	rig.Must(s.t, worker.Stop(rig.Context(s.t)))
}

func (s *siteScene) takeReport(_ http.ResponseWriter, request *http.Request) {
	var r siteReport
	if json.NewDecoder(request.Body).Decode(&r) != nil {
		return // The worker was killed.
	}
	s.mu.Lock()
	h := s.holds[[2]string{r.Point, r.Name}]
	delete(s.holds, [2]string{r.Point, r.Name})
	s.reports = append(s.reports, r)
	s.mu.Unlock()
	if h != nil {
		h.arrived <- r
		select {
		case <-h.released:
		case <-s.t.Context().Done():
		}
	}
}

// hold stops the next worker that comes to a point for a name.
func (s *siteScene) hold(point, name string) *siteHold {
	s.mu.Lock()
	defer s.mu.Unlock()
	h := &siteHold{arrived: make(chan siteReport, 1), released: make(chan struct{})}
	s.holds[[2]string{point, name}] = h
	return h
}

func (s *siteScene) arrival(h *siteHold) siteReport {
	s.t.Helper()
	return receive(s.t, "a worker to come to the point that is held", h.arrived)
}

// occupy uses up the one reconciler of the one worker, which then only maps.
func (s *siteScene) occupy() *siteHold {
	s.t.Helper()
	h := s.hold(runStarts, "occupier")
	s.queue.Enqueue(s.sites.Key("occupier"))
	s.arrival(h)
	return h
}

// forget leaves the reports so far out of all later checks.
func (s *siteScene) forget() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.since = len(s.reports)
}

func (s *siteScene) recent(keep func(siteReport) bool) []siteReport {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.DeleteFunc(slices.Clone(s.reports[s.since:]), func(r siteReport) bool { return !keep(r) })
}

func (s *siteScene) reported(point, name string) []siteReport {
	return s.recent(func(r siteReport) bool { return r.Point == point && r.Name == name })
}

// waitRun waits until a site's last run has succeeded, and is as ok wants.
func (s *siteScene) waitRun(name, want string, ok func(siteState) bool) (last siteReport) {
	s.t.Helper()
	rig.Eventually(s.t, func(context.Context) error {
		runs := s.reported(runEnds, name)
		if len(runs) > 0 {
			if last = runs[len(runs)-1]; last.Error == "" && ok(last.Read) {
				return nil
			}
		}
		return fmt.Errorf("the runs of %s are %+v, and the last should have read %s", name, runs, want)
	})
	return last
}

// waitRead waits until a site's last run has read these values.
func (s *siteScene) waitRead(name, site, config, child string) siteReport {
	s.t.Helper()
	want := siteState{Site: site, Config: config, Child: child}
	return s.waitRun(name, fmt.Sprintf("%+v", want), func(got siteState) bool {
		got.Tally = want.Tally
		return got == want
	})
}

func (s *siteScene) waitGone(name string) { s.t.Helper(); s.waitRead(name, siteAbsent, "", "") }

// settle returns once the earlier changes of some kinds have had their runs, and so has any resync
// that has begun. A watch keeps its order, so it changes the marker's objects and waits for that.
func (s *siteScene) settle(kinds ...*rig.Objects) {
	s.t.Helper()
	for _, objects := range kinds {
		s.marks++
		mark := strconv.Itoa(s.marks)
		if s.set(objects, siteMarker, mark); objects == s.sites {
			s.sites.Touch(siteMarker) // Some releases ignore labels.
		}
		s.waitRun(siteMarker, mark, func(r siteState) bool { return r.Site == mark || r.Config == mark || r.Child == mark })
	}
	s.queue.WaitInfo("settled", func(q *pb.Queue) bool {
		return !q.GetResyncing() && rig.CountsOf(q) == rig.Counts{} && !slices.ContainsFunc(q.GetDeclaredWatches(), (*pb.DeclaredWatch).GetResyncing)
	})
}

func (s *siteScene) settleAll() { s.t.Helper(); s.settle(s.sites, s.configs, s.children) }

// outlastGrace keeps the queue in use until any resync for a worker that has left is over. That
// none comes can only be shown by letting its time pass.
func (s *siteScene) outlastGrace() {
	s.t.Helper()
	for end, ticks := time.Now().Add(siteGrace), time.Tick(time.Second); time.Now().Before(end); <-ticks {
		s.settle(s.sites)
	}
	s.settle(s.sites, s.children)
}

// ran checks how often each site has run, the marker aside.
func (s *siteScene) ran(want map[string]int) {
	s.t.Helper()
	got := map[string]int{}
	for _, r := range s.recent(func(r siteReport) bool { return r.Point == runStarts && r.Name != siteMarker }) {
		got[r.Name]++
	}
	rig.Equal(s.t, "the runs of each site", got, want)
}

// noResync checks that what has run was not a resync's doing, which would hide a lost key.
func (s *siteScene) noResync() {
	s.t.Helper()
	rig.Equal(s.t, "the runs of the site that nothing has changed", len(s.reported(runStarts, siteBystander)), 0)
}

// readsOf returns how many reads of a kind a broker has answered, and how many it could not.
func (s *siteScene) readsOf(b *siteBroker, objects *rig.Objects) (answered, unanswered uint64) {
	s.t.Helper()
	response, err := pb.NewOperatorServiceClient(b.Dial()).GetQueue(rig.Context(s.t), &pb.GetQueueRequest{Queue: "sites"})
	rig.Must(s.t, err)
	for _, held := range response.GetQueue().GetHeldScopes() {
		if held.GetScope().GetKind() == objects.Kind.Kind {
			answered, unanswered = answered+held.GetReads(), unanswered+held.GetUnanswered()
		}
	}
	return answered, unanswered
}

// waitServed runs the marker until a broker answers a read of each kind, so that it has a state that can go stale.
func (s *siteScene) waitServed(b *siteBroker) {
	s.t.Helper()
	// A broker hands a new key straight to an idle worker of its own, so through another broker the marker might never get here.
	throughBroker := rig.NewQueue(s.t, s.queue.Name, b.Broker)
	for _, objects := range []*rig.Objects{s.sites, s.configs, s.children} {
		before, _ := s.readsOf(b, objects)
		rig.Eventually(s.t, func(context.Context) error {
			if now, _ := s.readsOf(b, objects); now > before {
				return nil
			}
			throughBroker.Enqueue(s.sites.Key(siteMarker))
			return fmt.Errorf("the broker answers no read of a %s", objects.Kind.Kind)
		})
	}
}

// wasBehind checks that a broker has turned down more reads than before, and so that the test has met its fault.
func (s *siteScene) wasBehind(b *siteBroker, objects *rig.Objects, before uint64) {
	s.t.Helper()
	if _, now := s.readsOf(b, objects); now <= before {
		s.t.Errorf("the broker that lags has turned down no read of a %s", objects.Kind.Kind)
	}
}

// lag has a broker hear no more of a kind. The result is for wasBehind.
func (s *siteScene) lag(b *siteBroker, objects *rig.Objects) (unanswered uint64) {
	s.t.Helper()
	b.front.Stall(objects.Kind.Resource)
	_, unanswered = s.readsOf(b, objects)
	return unanswered
}
