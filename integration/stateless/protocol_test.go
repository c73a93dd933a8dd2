package stateless

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/testenv"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var sharingManifest = rig.Manifest("q", "shareObjects: true")

// protocolScene is a queue whose one declared watch has nothing left to do.
type protocolScene struct {
	*rig.Rig
	widgets *rig.Objects
	broker  *rig.Broker
	queue   *rig.Queue
	mapper  *rawMapper
}

func newProtocolScene(t *testing.T, flags ...string) *protocolScene {
	t.Helper()
	r := rig.New(t)
	s := &protocolScene{Rig: r, widgets: r.Objects(rig.Widget), broker: r.StartBroker(sharingManifest, flags...)}
	s.queue, s.mapper = r.Queue("q", s.broker), openMapper(t, s.broker, "first", widgetScope(r))
	s.waitWatch("settled", func(w *pb.DeclaredWatch) bool { return w.GetMapper() == "first" && !w.GetResyncing() })
	return s
}

func (s *protocolScene) waitWatch(want string, ok func(*pb.DeclaredWatch) bool) *pb.DeclaredWatch {
	return s.queue.WaitInfo("a watch that is "+want, func(q *pb.Queue) bool {
		return slices.ContainsFunc(q.GetDeclaredWatches(), ok)
	}).GetDeclaredWatches()[0]
}

func TestAChangeComesWithItsStatesAndItsReadVersion(t *testing.T) {
	t.Parallel()
	for name, flags := range map[string][]string{"Redis": nil, "memory": {"--redis", ""}} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newProtocolScene(t, flags...)
			key := s.widgets.Create("a")
			s.mapper.answer(s.mapper.next())
			s.queue.WaitState(key, pb.KeyState_KEY_STATE_READY)

			version := s.widgets.Touch("a")
			batch := s.mapper.next()
			change := batch.GetChanges()[0]
			was, now := metadataOf(change.GetOld()), metadataOf(change.GetNew())
			if was.Name != "a" || was.ResourceVersion == version || now.ResourceVersion != version || change.GetListed() {
				t.Errorf("the change is %v, want a watched update to version %s", change, version)
			}
			rig.Equal(t, "the read version", batch.GetReadVersions()[0].GetResourceVersion(), version)
			s.mapper.answer(batch)
			info := s.queue.WaitKey(key, "two events", func(k *pb.KeyInfo) bool { return k.GetEventCount() == 2 })
			rig.Equal(t, "the cause", info.GetCause().GetWatch()+" "+info.GetCause().GetEvent(), "Widget Update")

			s.mapper.leave()
			if err := s.mapper.end(); !errors.Is(err, io.EOF) {
				t.Errorf("the stream ended with %v, want OK", err)
			}
			if _, ok := s.mapper.stored.Load(batch.GetId()); !ok {
				t.Error("the stream ended without the last batch's receipt")
			}
		})
	}
}

func TestAnotherBrokersWorkerTakesOverInMidBatch(t *testing.T) {
	t.Parallel()
	for name, fault := range map[string]func(*protocolScene){
		"the stream breaks":    func(s *protocolScene) { s.mapper.cancel() },
		"the mapper freezes":   func(s *protocolScene) { s.mapper.frozen.Store(true) },
		"its broker is killed": func(s *protocolScene) { s.broker.Kill() },
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newProtocolScene(t)
			other := s.StartBroker(sharingManifest)
			s.queue = s.Queue("q", other)
			second := openMapper(t, other, "second", widgetScope(s.Rig))
			s.waitWatch("declared twice", func(w *pb.DeclaredWatch) bool {
				return w.GetDeclarers() == 2 && w.GetState() == pb.WatchState_WATCH_STATE_ACTIVE
			})

			key := s.widgets.Create("a")
			s.mapper.next()
			fault(s)
			batch := second.next()
			if change := batch.GetChanges()[0]; keyOfChange(change) != key || change.GetListed() {
				t.Errorf("the second mapper got %v, want the create of %s", change, key)
			}
			second.answer(batch)
			s.queue.WaitState(key, pb.KeyState_KEY_STATE_READY)
			rig.Eventually(t, func(context.Context) error {
				if _, ok := second.stored.Load(batch.GetId()); !ok {
					return errors.New("the batch has no receipt")
				}
				return nil
			})
		})
	}
}

func TestAChangeThatGetsNoResultIsSetAside(t *testing.T) {
	t.Parallel()
	s := newProtocolScene(t)
	stuck := s.widgets.Create("stuck")
	s.mapper.next()
	fine := s.widgets.Create("fine")
	rig.Mentions(t, "the stream's end", s.mapper.end().Error(), "Unavailable", "no result for 5s")

	m := openMapper(t, s.broker, "second", widgetScope(s.Rig))
	w := s.waitWatch("failing", func(w *pb.DeclaredWatch) bool { return w.GetSetAside() == 1 })
	rig.Mentions(t, "the watch's error", w.GetLastError(), stuck, "no result")
	m.serve()
	s.queue.WaitState(fine, pb.KeyState_KEY_STATE_READY)
	s.queue.WaitState(stuck, pb.KeyState_KEY_STATE_READY)
	s.waitWatch("well again", func(w *pb.DeclaredWatch) bool { return w.GetSetAside() == 0 })
}

func TestABadKeyFailsItsChangeAndTheOtherKeysAreStored(t *testing.T) {
	t.Parallel()
	s := newProtocolScene(t)
	s.widgets.Create("a")
	for range 3 {
		batch := s.mapper.next()
		s.mapper.send(&pb.MapRequest{Results: []*pb.MapResult{
			{Batch: batch.GetId(), Keys: []*pb.MappedKey{{Key: "a\nb"}}, More: true},
			{Batch: batch.GetId(), Keys: []*pb.MappedKey{{Key: "good", Priority: 1000}}},
		}})
	}
	rig.Equal(t, "the priority", s.queue.WaitState("good", pb.KeyState_KEY_STATE_READY).GetPriority(), 100)
	w := s.waitWatch("failing", func(w *pb.DeclaredWatch) bool { return w.GetSetAside() == 1 })
	rig.Mentions(t, "the watch's error", w.GetLastError(), "control character")
}

func TestBadMapRequestsAreRefused(t *testing.T) {
	t.Parallel()
	s := newProtocolScene(t)
	var many []*pb.ObjectScope
	for i := range 257 {
		many = append(many, &pb.ObjectScope{ApiVersion: "v1", Kind: "Pod", Namespace: fmt.Sprint("n", i)})
	}
	for want, watches := range map[string][]*pb.ObjectScope{
		"the limit is 256":            many,
		"is not an API version":       {{ApiVersion: "a/b/c", Kind: "Pod"}},
		"is not a kind":               {{ApiVersion: "v1", Kind: "../pods"}},
		"not the name of a namespace": {{ApiVersion: "v1", Kind: "Pod", Namespace: "a/../b"}},
		"label_selector":              {{ApiVersion: "v1", Kind: "Pod", LabelSelector: "a in"}},
		"longer than 4096":            {{ApiVersion: "v1", Kind: "Pod", FieldSelector: strings.Repeat("a", 5000)}},
		"Node#json is declared twice": {{ApiVersion: "v1", Kind: "Node", Namespace: "a"}, {ApiVersion: "v1", Kind: "Node"}},
	} {
		rig.Mentions(t, "the refusal", openMapper(t, s.broker, "bad", watches...).end().Error(), "InvalidArgument", want)
	}
	s.widgets.Create("a")
	s.mapper.send(&pb.MapRequest{Results: []*pb.MapResult{{Batch: s.mapper.next().GetId(), Change: 1}}})
	rig.Mentions(t, "the refusal", s.mapper.end().Error(), "InvalidArgument", "0 is next")
	rig.Equal(t, "the declared watches", len(s.queue.Info().GetDeclaredWatches()), 1)
}

func TestABrokerWithoutItsAPIServerSendsItsMappersAway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	kubeconfig, err := os.ReadFile(r.Cluster.KubeconfigPath)
	rig.Must(t, err)
	nobody, err := testenv.FreeAddr()
	rig.Must(t, err)
	path := filepath.Join(t.TempDir(), "kubeconfig")
	rig.Must(t, os.WriteFile(path, bytes.ReplaceAll(kubeconfig, []byte(r.Cluster.Config.Host), []byte("https://"+nobody)), 0o600))

	m := openMapper(t, r.StartBroker(sharingManifest, "--kubeconfig", path), "first", widgetScope(r))
	if err := m.end(); !m.moved.Load() {
		t.Errorf("the mapper was not asked to reconnect; its stream ended with %v", err)
	}
}

func TestAStoppingBrokerSendsItsMappersAway(t *testing.T) {
	t.Parallel()
	s := newProtocolScene(t)
	s.broker.Stop()
	if !s.mapper.moved.Load() {
		t.Error("the mapper was not asked to reconnect")
	}
}

func TestAMapperThatFailsOnEverythingIsReplaced(t *testing.T) {
	t.Parallel()
	for name, elsewhere := range map[string]bool{"by a worker on its broker": false, "by one on another": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newProtocolScene(t)
			broker := s.broker
			if elsewhere {
				broker = s.StartBroker(sharingManifest)
			}
			healthy := openMapper(t, broker, "healthy", widgetScope(s.Rig))
			healthy.serve()
			s.waitWatch("declared twice", func(w *pb.DeclaredWatch) bool { return w.GetDeclarers() == 2 && w.GetMapper() == "first" })
			s.mapper.failing.Store(true)
			s.mapper.serve()
			keys := []string{s.widgets.Create("a"), s.widgets.Create("b"), s.widgets.Create("c")}
			sentAway := []*rawMapper{s.mapper}
			if elsewhere {
				// The first broker then asks for the other worker.
				sentAway = append(sentAway, healthy)
			}
			for _, m := range sentAway {
				if err := m.end(); !m.moved.Load() {
					t.Fatalf("a worker was not asked to reconnect; its stream ended with %v", err)
				}
			}
			if elsewhere {
				openMapper(t, s.broker, "healthy", widgetScope(s.Rig)).serve()
			}
			for _, key := range keys {
				s.queue.WaitState(key, pb.KeyState_KEY_STATE_READY)
			}
			s.waitWatch("mapped by the healthy worker", func(w *pb.DeclaredWatch) bool { return w.GetMapper() == "healthy" })
		})
	}
}

func TestGetKeySaysThatAChangeWaitsToBeMapped(t *testing.T) {
	t.Parallel()
	s := newProtocolScene(t)
	s.mapper.leave()
	request := &pb.GetKeyRequest{Queue: "q", Key: s.widgets.Create("a")}
	operator := pb.NewOperatorServiceClient(s.broker.Dial())
	waitForDelay := func(want bool) {
		rig.Eventually(t, func(ctx context.Context) error {
			response, err := operator.GetKey(ctx, request)
			if delay := response.GetMappingDelay(); err == nil && strings.Contains(delay, "changes of Widget") != want {
				err = fmt.Errorf("the mapping delay is %q", delay)
			}
			return err
		})
	}
	waitForDelay(true)
	openMapper(t, s.broker, "second", widgetScope(s.Rig)).serve()
	waitForDelay(false)
}

func TestDescribeShowsAWorkerThatIsTurnedAway(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	broker := r.StartBroker(rig.Manifest("q"))
	rig.Mentions(t, "the refusal", openMapper(t, broker, "early", widgetScope(r)).end().Error(), "shareObjects")
	rig.Mentions(t, "why the queue needs a worker", r.Queue("q", broker).Info().GetNeedsWorker(), `"early"`, "set spec.shareObjects")
}
