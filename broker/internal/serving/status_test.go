package serving

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/queue"
	"github.com/reconq/reconq/broker/internal/store"
	"github.com/reconq/reconq/broker/internal/store/memstore"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestABlindBrokerDeliversWhileAnotherIsActive(t *testing.T) {
	t.Parallel()
	empty := httptest.NewServer(http.NotFoundHandler())
	t.Cleanup(empty.Close)
	cut, _ := unreachable(home.Config)
	for reason, config := range map[string]*rest.Config{"Forbidden": withoutRights(home.Config), "NotServed": {Host: empty.URL}, "Unreachable": cut} {
		t.Run(reason, func(t *testing.T) {
			s := newScene(t)
			blind, other := s.in(config).launch("B", oneKey), s.in(config).launch("C", oneKey)
			w := blind.connect()
			w.getsNothing(blind, reason)

			active := s.in(home.Config).start("A", oneKey)
			w.gets("kube-system")
			w.isTold("")
			status, watches := blind.Describe()
			if status.GetState() != pb.QueueState_QUEUE_STATE_PENDING || status.GetReason() != reason || !strings.Contains(status.GetMessage(), "delivers keys") ||
				len(watches) != 1 || watches[0].GetReason() != reason {
				t.Errorf("got %v and %v; want both to show the trouble", status, watches)
			}

			// Two brokers that both deliver do not keep each other going.
			second := other.connect()
			second.isTold("")
			active.stop()
			w.isTold(reason)
			second.isTold(reason)
		})
	}
}

func TestOnlyALiveReportByTheSameSpecLetsABlindBrokerDeliver(t *testing.T) {
	t.Parallel()
	// Redis's clock cannot be moved.
	var ahead atomic.Int64
	memory := memstore.New(func() time.Time { return time.Now().Add(time.Duration(ahead.Load())) })
	s := &scene{t: t, open: func() store.Store { return memory }, queue: memory.Queue("q")}
	blind := s.in(withoutRights(home.Config)).launch("B", oneKey)
	w := blind.connect()
	w.isTold("Forbidden")
	must(t, s.queue.Enqueue(t.Context(), []queue.Event{{Key: "k"}}, nil))
	report := func(revision int64) {
		_, err := s.queue.Report(t.Context(), "A", packReport(nil, BrokerState{Revision: revision}))
		must(t, err)
	}

	report(blind.revision() - 1)
	w.getsNothing(blind, "Forbidden")
	report(blind.revision())
	w.gets("k")
	ahead.Store(int64(store.ReportTTL))
	w.isTold("Forbidden")
}

func TestAnUnmetRequirementStopsABrokerWhateverOthersReport(t *testing.T) {
	s := newScene(t)
	b := s.in(home.Config).launch("B", oneKey+", requires: [{apiVersion: v1, kind: Namespace, name: absent}]")
	w := b.connect()
	w.isTold("RequirementUnmet")
	_, err := s.queue.Report(t.Context(), "A", packReport(nil, BrokerState{Revision: b.revision()}))
	must(t, err)
	w.getsNothing(b, "RequirementUnmet")
}
