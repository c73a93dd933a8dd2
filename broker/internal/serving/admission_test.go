package serving

import (
	"context"
	"errors"
	"maps"
	"net"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/util/connrotation"

	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/refusal"
)

// otherKey is a spec whose only key is default.
const otherKey = "for: {apiVersion: v1, kind: Namespace, fieldSelector: metadata.name=default}"

// identityOf reads a cluster's identity from its objects.
func identityOf(t *testing.T, config *rest.Config) cluster.Identity {
	t.Helper()
	uid := func(resource schema.GroupVersionResource, name string) string {
		object, err := metadata.NewForConfigOrDie(config).Resource(resource).Get(t.Context(), name, metav1.GetOptions{})
		must(t, err)
		return string(object.UID)
	}
	return cluster.Identity{
		KubeSystem: uid(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"}, "kube-system"),
		Exempt:     uid(schema.GroupVersionResource{Group: "flowcontrol.apiserver.k8s.io", Version: "v1", Resource: "prioritylevelconfigurations"}, "exempt"),
	}
}

func (s *scene) belongsTo(want cluster.Identity) {
	s.t.Helper()
	await(s.t, "the queue to belong to "+want.Encode(), func() bool {
		inForce, err := s.queue.Spec(s.t.Context())
		return err == nil && inForce.Cluster == want.Encode()
	})
}

func (s *scene) holds(key string) bool {
	s.t.Helper()
	page, err := s.queue.List(s.t.Context(), queue.Ready, queue.Cursor{}, queue.BatchSize)
	must(s.t, err)
	return slices.ContainsFunc(page.Entries, func(e queue.Entry) bool { return e.Key == key })
}

func (s *scene) isServedBy(want ...string) {
	s.t.Helper()
	reports, err := s.queue.Reports(s.t.Context())
	must(s.t, err)
	if got := slices.Sorted(maps.Keys(reports)); !slices.Equal(got, want) {
		s.t.Fatalf("the queue is served by %v, want %v", got, want)
	}
}

func TestAnotherClustersBrokerIsRefused(t *testing.T) {
	t.Parallel()
	for name, config := range map[string]*rest.Config{"with every right": abroad.Config, "with no right": withoutRights(abroad.Config)} {
		t.Run(name, func(t *testing.T) {
			s := newScene(t)
			a := s.in(home.Config).start("A", oneKey)
			b := s.in(config).launch("B", otherKey)
			b.connect().getsNothing(b, "OtherCluster")

			a.agrees()
			s.stored(oneKey)
			s.isServedBy("A")
			if err := b.Enqueue(t.Context(), []queue.Event{{Key: "k"}}, nil); !errors.Is(err, refusal.ErrPrecondition) {
				t.Errorf("Enqueue gave %v, want a refusal", err)
			}
			if s.holds("k") || s.holds("default") || !s.holds("kube-system") {
				t.Error("the queue does not hold just its own cluster's key")
			}
			if status, _ := b.Describe(); !strings.HasSuffix(status.GetMessage(), "--move-from-cluster="+identityOf(t, home.Config).KubeSystem) {
				t.Errorf("got %v, want the flag that moves the queue", status)
			}
		})
	}
}

func TestBrokersOfOneClusterShareAQueueWhateverTheirRights(t *testing.T) {
	s, whole := newScene(t), identityOf(t, home.Config)
	b := s.in(withoutRights(home.Config)).launch("B", first+", "+oneKey)
	s.belongsTo(cluster.Identity{Exempt: whole.Exempt})
	s.in(home.Config).start("A", oneKey)
	b.connect().gets("kube-system")
	b.agrees()
	s.belongsTo(whole)
	s.isServedBy("A", "B")
}

func TestAQueueThatWatchesNothingDoesNotConnect(t *testing.T) {
	s := newScene(t)
	s.cluster = func() (*SharedCluster, error) {
		t.Error("the queue asked for a cluster")
		return nil, errors.New("there is none")
	}
	s.start("A", first).agrees()
	s.belongsTo(cluster.Identity{})
}

func TestARefusedBrokerDoesNotTakeAQueueThatRedisHasLost(t *testing.T) {
	s := newScene(t)
	a := s.in(home.Config).start("A", oneKey)
	b := s.in(abroad.Config).launch("B", otherKey)
	w := b.connect()
	w.isTold("OtherCluster")

	// The broker's own handle would put the queue back in any call, so it has to be gone.
	a.stop()
	must(t, s.admin.FlushAll(t.Context()).Err())
	w.getsNothing(b, "OtherCluster")
	if _, err := s.queue.Spec(t.Context()); !errors.Is(err, queue.ErrNoQueue) {
		t.Fatalf("got %v, want no queue", err)
	}
	s.in(home.Config).start("A", oneKey)
	w.getsNothing(b, "OtherCluster")
}

func TestTheClusterIsPutBackAfterALossOfWrites(t *testing.T) {
	s, own := newScene(t), identityOf(t, home.Config)
	s.in(home.Config).start("A", oneKey)
	must(t, s.admin.FlushAll(t.Context()).Err())
	s.belongsTo(own)

	// This is how a released broker leaves the queue if it is the first to put it back.
	keys, err := s.admin.Keys(t.Context(), "*:spec").Result()
	must(t, err)
	if removed, err := s.admin.HDel(t.Context(), keys[0], "cluster").Result(); removed != 1 {
		t.Fatalf("removed %d fields: %v", removed, err)
	}
	s.belongsTo(own)
}

func TestAQueueMovesToARebuiltClusterWithItsKeys(t *testing.T) {
	s := newScene(t)
	old := s.in(home.Config).start("A", oneKey)
	must(t, old.Enqueue(t.Context(), []queue.Event{{Key: "owed"}}, nil))

	stranger := s.movingTo(abroad.Config, "00000000-0000-0000-0000-000000000000").launch("B", otherKey)
	stranger.connect().isTold("OtherCluster")
	status, _ := stranger.Describe()
	from := regexp.MustCompile(`--move-from-cluster=(\S+)`).FindStringSubmatch(status.GetMessage())[1]

	moved := s.movingTo(abroad.Config, from).start("C", otherKey)
	s.belongsTo(identityOf(t, abroad.Config))
	await(t, "the old cluster's broker to be refused", func() bool { return old.Refused() != nil })
	old.connect().getsNothing(old, "OtherCluster")
	stranger.runsBy(otherKey)
	stranger.stop()
	w := moved.connect()
	w.gets("owed")
	w.gets("default")

	revision := moved.revision()
	if again := s.movingTo(abroad.Config, from).start("D", otherKey); again.revision() != revision {
		t.Error("the same flag moved the queue again")
	}
}

func TestABrokerWhoseAPIServerIsAwayAtStartWaitsWithItsSpec(t *testing.T) {
	t.Parallel()
	start := func(t *testing.T, config *rest.Config) (s *scene, b *broker, mend func()) {
		s = newScene(t)
		s.in(home.Config).start("A", oneKey)
		config, mend = unreachable(config)
		return s, s.in(config).launch("B", otherKey), mend
	}
	t.Run("in the same cluster", func(t *testing.T) {
		s, b, mend := start(t, home.Config)
		w := b.connect()
		w.gets("kube-system")
		b.agrees()
		s.stored(oneKey)
		mend()
		b.runsBy(otherKey)
		w.gets("default")
	})
	t.Run("in another cluster", func(t *testing.T) {
		s, b, mend := start(t, abroad.Config)
		w := b.connect()
		w.getsNothing(b, "Unreachable")
		mend()
		w.getsNothing(b, "OtherCluster")
		s.stored(oneKey)
		s.isServedBy("A")
	})
}

func TestABrokerDeliversNothingWhileItsFirstAnswerIsToCome(t *testing.T) {
	s := newScene(t)
	s.in(home.Config).start("A", oneKey)
	answer := make(chan struct{})
	config := &rest.Config{Host: abroad.Config.Host, BearerToken: abroad.Config.BearerToken, TLSClientConfig: rest.TLSClientConfig{Insecure: true}}
	config.Dial = func(ctx context.Context, network, address string) (net.Conn, error) {
		select {
		case <-answer:
		case <-t.Context().Done():
		}
		return (&net.Dialer{}).DialContext(ctx, network, address)
	}
	b := s.in(config).launch("B", oneKey)
	w := b.connect()
	w.getsNothing(b, "Starting")
	close(answer)
	w.getsNothing(b, "OtherCluster")
}

// switchboard leads one address to either cluster, and counts the requests for /livez.
type switchboard struct {
	*connrotation.Dialer
	to     atomic.Pointer[rest.Config]
	probes atomic.Int64
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func newSwitchboard() (*switchboard, *rest.Config) {
	s := &switchboard{}
	s.to.Store(home.Config)
	s.Dialer = connrotation.NewDialer(func(ctx context.Context, network, _ string) (net.Conn, error) {
		return (&net.Dialer{}).DialContext(ctx, network, strings.TrimPrefix(s.to.Load().Host, "https://"))
	})
	config := &rest.Config{Host: home.Config.Host, Dial: s.DialContext}
	config.CAData = slices.Concat(home.Config.CAData, abroad.Config.CAData)
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.URL.Path == "/livez" {
				s.probes.Add(1)
			}
			r = r.Clone(r.Context())
			r.Header.Set("Authorization", "Bearer "+s.to.Load().BearerToken)
			return next.RoundTrip(r)
		})
	})
	return s, config
}

func (s *switchboard) leadTo(config *rest.Config) {
	s.to.Store(config)
	s.CloseAll()
}

func TestNothingOfAnotherClusterAtTheSameAddressReachesTheQueue(t *testing.T) {
	s := newScene(t)
	board, config := newSwitchboard()
	t.Cleanup(board.CloseAll)
	a := s.in(config).start("A", oneKey)
	w := a.connect()
	w.gets("kube-system")
	c, _ := s.cluster()
	namespaces := metadata.NewForConfigOrDie(c.Config).Resource(schema.GroupVersionResource{Version: "v1", Resource: "namespaces"})
	list := func() error {
		_, err := namespaces.List(t.Context(), metav1.ListOptions{})
		return err
	}

	must(t, list())
	probes := board.probes.Load()
	must(t, list())
	a.agrees()
	if more := board.probes.Load() - probes; more > 0 {
		t.Errorf("the cluster was asked who it is %d times without a new connection", more)
	}
	before, err := s.queue.Stats(t.Context())
	must(t, err)

	board.leadTo(abroad.Config)
	await(t, "a list to be refused", func() bool {
		err := list()
		if err == nil {
			t.Fatal("a list of the other cluster came through")
		}
		return errors.Is(err, cluster.ErrChanged)
	})
	w.isTold("ClusterChanged")
	if after, err := s.queue.Stats(t.Context()); err != nil || after.Totals.Events != before.Totals.Events {
		t.Errorf("got %d events and %v, want %d as before", after.Totals.Events, err, before.Totals.Events)
	}

	board.leadTo(home.Config)
	w.isTold("")
	must(t, list())
	s.belongsTo(identityOf(t, home.Config))
}
