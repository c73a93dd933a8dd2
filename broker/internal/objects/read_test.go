package objects

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/manifest"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func versionOf(o *pb.ReadOutcome) string { return o.GetVersion().GetResourceVersion() }

func expectRefusal(t testing.TB, err, kind error, text string) {
	t.Helper()
	if !errors.Is(err, kind) || !strings.Contains(err.Error(), text) {
		t.Errorf("got %v, want %q with %q", err, kind, text)
	}
}

func TestAnswersHaveTheLeastSafeVersion(t *testing.T) {
	s := newRealScene(t)
	first := s.put("a", "red")
	s.put("b", "red")
	s.get("a", "")
	check(t, s.core.ConfigMaps(s.namespace).Delete(t.Context(), "b", metav1.DeleteOptions{}))
	last := s.put("c", "blue")

	if got := s.get("a", last); versionOf(got.GetOutcome()) != first || len(s.decode(got.GetObject()).ManagedFields) == 0 {
		t.Errorf("a was written at %s, and the answer is %v", first, got)
	}
	gone := s.get("b", last)
	if version := versionOf(gone.GetOutcome()); gone.GetObject() != nil || reached(first, version) || reached(version, last) {
		t.Errorf("b was deleted between %s and %s, and the answer is %v", first, last, gone)
	}

	// Nothing in the scope has this version, so only catching up can reach it.
	elsewhere := s.inNewNamespace().put("d", "red")
	s.getUntil(reasonBehind, "a", elsewhere)
	s.get("a", elsewhere)
	if got := versionOf(s.expectList("a c", nil).GetOutcome()); got != last {
		t.Errorf("the list has version %s, and its last change %s", got, last)
	}
	s.expectList("c", &pb.ListObjectsRequest{LabelSelector: "color notin (red)"})
	s.expectList("a", &pb.ListObjectsRequest{Limit: 1})

	counts, held := s.Counts(), s.Held("q")
	if len(held) != 1 || held[0].GetState() != pb.WatchState_WATCH_STATE_ACTIVE || held[0].GetObjects() != 2 || held[0].GetReads() != 7 ||
		counts[ReadOutcome{"q", "answered"}] != 7 || counts[ReadOutcome{"q", reasonBehind}] == 0 || held[0].GetUnanswered() == 0 || len(s.Held("other")) != 0 {
		t.Errorf("held %v, counted %v", held, counts)
	}
}

func TestACallerMakesTheBrokerWatchOnlyWhatItMayList(t *testing.T) {
	s := newRealScene(t)
	other := s.inNewNamespace()
	s.put("mine", "red")
	other.put("theirs", "red")
	s.scope.Namespace = ""
	s.caller.may = func(namespace string) bool { return namespace == s.namespace }
	other.caller = s.caller

	for _, namespace := range []string{other.namespace, ""} {
		other.namespace = namespace
		for fallback := range pb.Fallback_name {
			_, err := other.tryGet("theirs", "", pb.Fallback(fallback))
			expectRefusal(t, err, refusal.ErrDenied, "may not list")
		}
		_, err := other.tryList(&pb.ListObjectsRequest{})
		expectRefusal(t, err, refusal.ErrDenied, "may not list")
	}
	if held := s.Held("q"); len(held) != 0 {
		t.Errorf("denied reads left %v", held)
	}

	s.get("mine", "")
	check(t, s.remember("color", s.expectList("?mine", nil, "color=red"), byColor))
	s.expectList("mine", nil, "color=red")
	if held := s.Held("q"); len(held) != 1 || held[0].GetScope().GetNamespace() != s.namespace {
		t.Errorf("the broker holds %v", held)
	}
}

func TestFallbackAndTheForObjects(t *testing.T) {
	s := newRealScene(t)
	outside := s.inNewNamespace()
	version := s.put("a", "red")
	s.put("b", "blue")
	outside.put("a", "red")
	s.scope, outside.scope = nil, nil
	_, err := s.tryGet("a", "", pb.Fallback_FALLBACK_ALWAYS)
	expectRefusal(t, err, refusal.ErrPrecondition, "no spec.for")

	s.queue.For = &manifest.For{Source: manifest.Source{
		Resource: manifest.Resource{APIVersion: "v1", Kind: "ConfigMap"}, Namespaces: []string{"default", s.namespace},
		LabelSelector: &metav1.LabelSelector{MatchLabels: map[string]string{"color": "red"}},
	}}
	outside.queue = s.queue
	for _, fallback := range []pb.Fallback{pb.Fallback_FALLBACK_ALWAYS, pb.Fallback_FALLBACK_IF_NEEDED} {
		if held := s.Held("q"); len(held) != 0 {
			t.Errorf("a live read left %v", held)
		}
		got, err := s.tryGet("a", "99999999", fallback)
		if err != nil || got.GetObject().GetProtobuf() || s.decode(got.GetObject()).Name != "a" || versionOf(got.GetOutcome()) != version {
			t.Errorf("%v: got %v, %v", fallback, got, err)
		}
		for name, from := range map[string]scene{"b": s, "a,metadata.name!=x": s, "": s, "a": outside} {
			if got, err := from.tryGet(name, "99999999", fallback); err != nil || got.GetObject() != nil || got.GetOutcome().GetUnanswered() != "" {
				t.Errorf("%v: %q is no for object, but got %v, %v", fallback, name, got, err)
			}
		}
	}
	s.get("a", "")
	s.expectList("a", nil)
	s.namespace = ""
	_, err = s.tryList(&pb.ListObjectsRequest{})
	expectRefusal(t, err, refusal.ErrInvalid, "one at a time")
}

func TestWhatTheBrokerCannotWatchIsUnanswered(t *testing.T) {
	t.Parallel()
	config := rest.CopyConfig(apiServer.Config)
	config.Impersonate.UserName = "nobody"
	s := newScene(t, config)
	if got := s.getUntil(cache.ReasonForbidden, "a", ""); !strings.Contains(got.GetOutcome().GetMessage(), `resources: ["configmaps"]`) {
		t.Errorf("the message gives no rule: %v", got)
	}
	if got, err := s.tryGet("a", "", pb.Fallback_FALLBACK_IF_NEEDED); err != nil || got.GetOutcome().GetUnanswered() != cache.ReasonForbidden {
		t.Errorf("the fallback gives %v, %v", got, err)
	}
	if held := s.Held("q"); len(held) != 1 || held[0].GetState() != pb.WatchState_WATCH_STATE_PENDING || held[0].GetReason() != cache.ReasonForbidden {
		t.Errorf("the broker holds %v", held)
	}
	s.scope.Kind = "Missing"
	s.getUntil(cache.ReasonNotServed, "a", "")
}

func TestALargeListComesInPartsFromOneState(t *testing.T) {
	s := newRealScene(t)
	var last string
	for i, size := range []int{400_000, 400_000, 1 << 20, 400_000} {
		o := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("big", i)}, Data: map[string]string{"x": strings.Repeat("x", size)}}
		o, err := s.core.ConfigMaps(s.namespace).Create(t.Context(), o, metav1.CreateOptions{})
		check(t, err)
		last = o.ResourceVersion
	}
	s.get("big0", last)
	s.limits.sendingBytes = 3 << 20
	other := s
	other.caller.name = "second"
	var parts []int
	check(t, s.List(t.Context(), s.queue, s.caller, &pb.ListObjectsRequest{Read: s.read("")}, func(part *pb.ListObjectsResponse) error {
		if parts = append(parts, len(part.GetMatches())); len(parts) == 1 {
			_, err := s.tryList(&pb.ListObjectsRequest{})
			expectRefusal(t, err, refusal.ErrExhausted, "other lists")
			other.expectList("big0 big1 big2 big3", nil)
			s.get("big3", s.put("big3", "small"))
		} else if o := s.decode(part.GetMatches()[0]); len(o.Data) == 0 || part.GetOutcome() != nil {
			t.Errorf("part %d has %s at version %s, and outcome %v", len(parts), o.Name, o.ResourceVersion, part.GetOutcome())
		}
		return nil
	}))
	if fmt.Sprint(parts) != "[2 1 1]" {
		t.Errorf("the parts have %v objects", parts)
	}

	sent := 0
	s.caller.may = func(string) bool { return sent == 0 }
	err := s.List(t.Context(), s.queue, s.caller, &pb.ListObjectsRequest{Read: s.read("")}, func(*pb.ListObjectsResponse) error {
		sent++
		return nil
	})
	if expectRefusal(t, err, refusal.ErrDenied, "may not list"); sent != 1 {
		t.Errorf("%d parts were sent, and the right ended with the first", sent)
	}

	s.limits.listBytes = 1 << 20
	_, err = other.tryList(&pb.ListObjectsRequest{})
	expectRefusal(t, err, refusal.ErrExhausted, "narrow it")
}

func TestScopesAreLimitedAndDropped(t *testing.T) {
	s := newRealScene(t)
	s.limits.scopes = 1
	s.get("a", "")
	second := s
	second.scope = &pb.ObjectScope{ApiVersion: "v1", Kind: "Namespace"}
	_, err := second.tryGet("default", "", pb.Fallback_FALLBACK_UNSPECIFIED)
	expectRefusal(t, err, refusal.ErrExhausted, "holds 1 scopes for first")
	other := second
	other.caller.name = "second"
	if other.get("default", "").GetObject() == nil {
		t.Error("a kind without namespaces did not ignore the read's")
	}

	if s.sweep(time.Now(), s.sharedBy); len(s.Held("q")) != 2 {
		t.Errorf("of two scopes in use, the broker holds %v", s.Held("q"))
	}
	if s.sweep(time.Now().Add(unusedFor), s.sharedBy); len(s.Held("q")) != 0 {
		t.Errorf("unused, the broker holds %v", s.Held("q"))
	}
	second.get("default", "")
	if s.sweep(time.Now(), func(string) *cache.Set { return nil }); len(s.Held("q"))+len(s.Counts()) != 0 {
		t.Errorf("for a queue that shares no more, the broker holds %v and counts %v", s.Held("q"), s.Counts())
	}
}

func TestBadRequestsAreRefused(t *testing.T) {
	s := newRealScene(t)
	list := func(s scene, selector string, terms ...string) error {
		_, err := s.tryList(&pb.ListObjectsRequest{LabelSelector: selector}, terms...)
		return err
	}
	unnamed, noKind := s, s
	unnamed.revision, noKind.scope = "", &pb.ObjectScope{ApiVersion: "v1"}
	_, badVersion := s.tryGet("a", "07", pb.Fallback_FALLBACK_UNSPECIFIED)
	_, badFallback := s.tryGet("a", "", 9)
	tooMany := &pb.RememberIndexValuesRequest{Revision: "r", Index: "i", Objects: make([]*pb.IndexedObject, maxIndexedObjects+1)}
	for text, err := range map[string]error{
		"read_versions": badVersion, "fallback 9": badFallback, "is not a kind": list(noKind, ""), "label_selector": list(s, "a in"),
		"revision": list(unnamed, "", "a=b"), "name of an index": list(s, "", "=b"), "17 terms": list(s, "", make([]string, maxTerms+1)...),
		"10001 objects": s.Remember(t.Context(), s.queue, s.caller, tooMany),
	} {
		expectRefusal(t, err, refusal.ErrInvalid, text)
	}
	if held := s.Held("q"); len(held) != 0 {
		t.Errorf("bad requests left %v", held)
	}
}
