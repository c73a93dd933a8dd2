package objects

import (
	"context"
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"go.uber.org/goleak"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker/internal/cache"
	"github.com/reconq/reconq/broker/internal/cluster"
	"github.com/reconq/reconq/broker/internal/clustertest"
	"github.com/reconq/reconq/broker/internal/refusal"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

var (
	apiServer  *clustertest.Cluster
	namespaces atomic.Int64
)

func TestMain(m *testing.M) {
	// These tests mostly wait, so run more of them than there are cores.
	err := flag.Set("test.parallel", "16")
	if err == nil {
		apiServer, err = clustertest.Start()
	}
	code := 1
	if err == nil {
		code = m.Run()
		apiServer.Stop()
		err = goleak.Find()
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		code = 1
	}
	os.Exit(code)
}

// caller may read the namespaces for which may is true, or all if may is nil.
type caller struct {
	name string
	may  func(namespace string) bool
}

func (c caller) Name() string { return c.name }

func (c caller) MayRead(_ context.Context, _, resource, namespace string) error {
	if c.may != nil && !c.may(namespace) {
		return refusal.New(refusal.ErrDenied, "%s may not list %s in %q", c.name, resource, namespace)
	}
	return nil
}

// scene is a service, and one caller that reads the ConfigMaps of one namespace.
type scene struct {
	t testing.TB
	*Service
	queue     SharedQueue
	caller    caller
	revision  string
	scope     *pb.ObjectScope
	namespace string
	core      *coreclient.CoreV1Client
}

// newScene reads from a server, which need not be the real one.
func newScene(t testing.TB, config *rest.Config) scene {
	c, err := cluster.New(config, cluster.Options{})
	check(t, err)
	// No watch ends by itself during a test, so none brings a bookmark unasked.
	caches := cache.NewSet(c, cache.Options{WatchTimeout: 24 * time.Hour})
	s := scene{
		t: t, Service: New(), queue: SharedQueue{Name: "q", Caches: caches}, caller: caller{name: "first"}, revision: "r1",
		scope: &pb.ObjectScope{ApiVersion: "v1", Kind: "ConfigMap", Form: pb.ObjectForm_OBJECT_FORM_PROTOBUF}, namespace: "default",
	}
	var running sync.WaitGroup
	running.Go(func() { s.Run(t.Context(), s.sharedBy) })
	t.Cleanup(func() {
		running.Wait()
		caches.Close()
		c.Close()
	})
	return s
}

func (s scene) sharedBy(string) *cache.Set { return s.queue.Caches }

func newRealScene(t *testing.T) scene {
	t.Parallel()
	s := newScene(t, apiServer.Config)
	s.core = coreclient.NewForConfigOrDie(apiServer.Config)
	s = s.inNewNamespace()
	s.scope.Namespace = s.namespace
	return s
}

func (s scene) inNewNamespace() scene {
	s.namespace = fmt.Sprint("n", namespaces.Add(1))
	_, err := s.core.Namespaces().Create(s.t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: s.namespace}}, metav1.CreateOptions{})
	check(s.t, err)
	return s
}

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	for deadline := time.Now().Add(40 * time.Second); !condition(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("timed out waiting until %s", what)
		}
	}
}

// put writes a ConfigMap with the label "color", and returns its version.
func (s scene) put(name, color string) string {
	s.t.Helper()
	o := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{"color": color}}}
	client := s.core.ConfigMaps(s.namespace)
	written, err := client.Update(s.t.Context(), o, metav1.UpdateOptions{})
	if err != nil {
		written, err = client.Create(s.t.Context(), o, metav1.CreateOptions{})
	}
	check(s.t, err)
	return written.ResourceVersion
}

func (s scene) read(floor string) *pb.ObjectRead {
	read := &pb.ObjectRead{Scope: s.scope, Namespace: s.namespace, ReadVersions: []*pb.ReadVersion{{Resource: "pods", ResourceVersion: "99999999"}}}
	if floor != "" {
		read.ReadVersions = append(read.ReadVersions, &pb.ReadVersion{Resource: "configmaps", ResourceVersion: floor})
	}
	return read
}

func (s scene) tryGet(name, floor string, fallback pb.Fallback) (*pb.GetObjectResponse, error) {
	return s.Get(s.t.Context(), s.queue, s.caller, &pb.GetObjectRequest{Read: s.read(floor), Name: name, Fallback: fallback})
}

// getUntil repeats a read until it is unanswered for a reason, or is answered if that is empty.
func (s scene) getUntil(reason, name, floor string) (response *pb.GetObjectResponse) {
	s.t.Helper()
	eventually(s.t, fmt.Sprintf("a read of %s has the reason %q", name, reason), func() bool {
		var err error
		response, err = s.tryGet(name, floor, pb.Fallback_FALLBACK_UNSPECIFIED)
		check(s.t, err)
		return response.GetOutcome().GetUnanswered() == reason
	})
	return response
}

func (s scene) get(name, floor string) *pb.GetObjectResponse {
	s.t.Helper()
	return s.getUntil("", name, floor)
}

// tryList joins the parts of a list. Terms are written "index=value".
func (s scene) tryList(req *pb.ListObjectsRequest, terms ...string) (*pb.ListObjectsResponse, error) {
	req.Read, req.Revision = s.read(""), s.revision
	for _, term := range terms {
		index, value, _ := strings.Cut(term, "=")
		req.Terms = append(req.Terms, &pb.IndexTerm{Index: index, Value: []byte(value)})
	}
	var all *pb.ListObjectsResponse
	err := s.List(s.t.Context(), s.queue, s.caller, req, func(part *pb.ListObjectsResponse) error {
		if all == nil {
			all = part
		} else {
			all.Matches, all.Unindexed = append(all.Matches, part.GetMatches()...), append(all.Unindexed, part.GetUnindexed()...)
		}
		return nil
	})
	return all, err
}

// expectList checks a list's names. Those of unindexed objects come last, each after a "?".
func (s scene) expectList(want string, req *pb.ListObjectsRequest, terms ...string) *pb.ListObjectsResponse {
	s.t.Helper()
	if req == nil {
		req = &pb.ListObjectsRequest{}
	}
	list, err := s.tryList(req, terms...)
	check(s.t, err)
	var names []string
	for i, o := range slices.Concat(list.GetMatches(), list.GetUnindexed()) {
		if names = append(names, s.decode(o).Name); i >= len(list.GetMatches()) {
			names[i] = "?" + names[i]
		}
	}
	if got := strings.Join(names, " "); got != want || list.GetOutcome().GetUnanswered() != "" {
		s.t.Fatalf("the list by %v is %q with outcome %v, want %q", terms, got, list.GetOutcome(), want)
	}
	return list
}

func (s scene) decode(o *pb.Object) *corev1.ConfigMap {
	s.t.Helper()
	var decoded corev1.ConfigMap
	if o.GetProtobuf() {
		check(s.t, decoded.Unmarshal(o.GetData()))
	} else {
		check(s.t, json.Unmarshal(o.GetData(), &decoded))
	}
	return &decoded
}

// remember runs an index function on a list's unindexed objects, as a worker would.
func (s scene) remember(index string, list *pb.ListObjectsResponse, function func(*corev1.ConfigMap) string) error {
	req := &pb.RememberIndexValuesRequest{Scope: s.scope, Revision: s.revision, Index: index}
	for _, encoded := range list.GetUnindexed() {
		o := s.decode(encoded)
		result := &pb.IndexedObject{Namespace: o.Namespace, Name: o.Name, ResourceVersion: o.ResourceVersion}
		for value := range strings.FieldsSeq(function(o)) {
			result.Values = append(result.Values, []byte(value))
		}
		req.Objects = append(req.Objects, result)
	}
	return s.Remember(s.t.Context(), s.queue, s.caller, req)
}

func byColor(o *corev1.ConfigMap) string { return o.Labels["color"] }
