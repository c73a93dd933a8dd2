package reads

import (
	"context"
	"io"
	"net/http"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/client/apiutil"

	reconq "github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
)

// These tests are for faults that real servers do not make on request, and for time.

var podKey = client.ObjectKey{Namespace: "n", Name: "p"}

// scriptedBroker answers GetObject with a function, and sends nothing for a list.
type scriptedBroker struct {
	reconqv1.ObjectServiceClient
	get func(context.Context, *reconqv1.GetObjectRequest) (*reconqv1.GetObjectResponse, error)
}

func (b scriptedBroker) GetObject(ctx context.Context, r *reconqv1.GetObjectRequest, _ ...grpc.CallOption) (*reconqv1.GetObjectResponse, error) {
	return b.get(ctx, r)
}

func (scriptedBroker) ListObjects(ctx context.Context, _ *reconqv1.ListObjectsRequest, _ ...grpc.CallOption) (grpc.ServerStreamingClient[reconqv1.ListObjectsResponse], error) {
	<-ctx.Done()
	return nil, status.FromContextError(ctx.Err()).Err()
}

// emptyCluster is an API server that has no Pods, and counts the requests for them.
type emptyCluster struct {
	requests atomic.Int64
	// lacksKind makes it answer as one that does not serve Pods.
	lacksKind bool
}

func (c *emptyCluster) RoundTrip(request *http.Request) (*http.Response, error) {
	if c.requests.Add(1); c.lacksKind {
		return &http.Response{StatusCode: http.StatusNotFound, Request: request, Body: http.NoBody}, nil
	}
	return &http.Response{
		StatusCode: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}}, Request: request,
		Body: io.NopCloser(strings.NewReader(`{"apiVersion": "v1", "kind": "PodList", "metadata": {"resourceVersion": "7"}}`)),
	}, nil
}

func startRemote(tb testing.TB, broker scriptedBroker) (*Remote, cache.Cache, *emptyCluster) {
	tb.Helper()
	mapper, cluster := meta.NewDefaultRESTMapper(nil), &emptyCluster{}
	mapper.Add(corev1.SchemeGroupVersion.WithKind("Pod"), meta.RESTScopeNamespace)
	r := NewRemote(RemoteOptions{Objects: broker})
	r.UseQueue("q")
	c, err := r.Guard(cache.New)(&rest.Config{Host: "127.0.0.1:1", QPS: -1},
		cache.Options{Scheme: scheme.Scheme, Mapper: mapper, HTTPClient: &http.Client{Transport: cluster}})
	if err != nil {
		tb.Fatal(err)
	}
	var running sync.WaitGroup
	running.Go(func() { _ = c.Start(tb.Context()) })
	tb.Cleanup(running.Wait)
	c.WaitForCacheSync(tb.Context())
	if _, err := r.Watches(tb.Context(), &corev1.Pod{}); err != nil {
		tb.Fatal(err)
	}
	c.WaitForCacheSync(tb.Context())
	return r, c, cluster
}

func answerWith(data string) *reconqv1.GetObjectResponse {
	return &reconqv1.GetObjectResponse{Object: &reconqv1.Object{Data: []byte(data)}}
}

func TestAFrozenBrokerSlowsOneRead(t *testing.T) {
	for name, read := range map[string]func(context.Context, cache.Cache) error{
		"get": func(ctx context.Context, c cache.Cache) error {
			return client.IgnoreNotFound(c.Get(ctx, podKey, &corev1.Pod{}))
		},
		"list": func(ctx context.Context, c cache.Cache) error { return c.List(ctx, &corev1.PodList{}) },
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				thawed := make(chan struct{})
				_, c, cluster := startRemote(t, scriptedBroker{get: func(ctx context.Context, _ *reconqv1.GetObjectRequest) (*reconqv1.GetObjectResponse, error) {
					select {
					case <-thawed:
						return answerWith("{}"), nil
					case <-ctx.Done():
						return nil, status.FromContextError(ctx.Err()).Err()
					}
				}})
				var waited time.Duration
				for range 20 {
					start := time.Now()
					if err := read(t.Context(), c); err != nil {
						t.Fatal(err)
					}
					waited += time.Since(start)
					time.Sleep(time.Second)
				}
				if waited != brokerPatience || cluster.requests.Load() != 20 {
					t.Errorf("20 reads took %v, and %d went to the API server", waited, cluster.requests.Load())
				}
				close(thawed)
				time.Sleep(brokerProbePause)
				synctest.Wait()
				if err := c.Get(t.Context(), podKey, &corev1.Pod{}); err != nil {
					t.Errorf("the broker is back, and is not used: %v", err)
				}
			})
		})
	}
}

func TestReadsLeaveAQueueThatRefusesThem(t *testing.T) {
	r, c, cluster := startRemote(t, scriptedBroker{get: func(_ context.Context, request *reconqv1.GetObjectRequest) (*reconqv1.GetObjectResponse, error) {
		if request.GetQueue() != "sharing" {
			return nil, status.Error(codes.FailedPrecondition, "no shareObjects")
		}
		return answerWith("{}"), nil
	}})
	r.UseQueue("sharing")
	for range 5 {
		_ = c.Get(t.Context(), podKey, &corev1.Pod{})
	}
	if n := cluster.requests.Load(); n != 1 {
		t.Errorf("%d reads went to the API server, want the first only", n)
	}
}

func TestFailuresAreThoseOutsideARunAndQuoteNothing(t *testing.T) {
	r, c, _ := startRemote(t, scriptedBroker{get: func(context.Context, *reconqv1.GetObjectRequest) (*reconqv1.GetObjectResponse, error) {
		return answerWith(`{"metadata": {"creationTimestamp": "hunter2"}}`), nil
	}})
	inRun, finish := ForRun(t.Context(), reconq.Delivery{})
	defer finish()
	for _, ctx := range []context.Context{inRun, t.Context()} {
		if err := c.Get(ctx, podKey, &corev1.Pod{}); err == nil || !strings.Contains(err.Error(), "hunter2") {
			t.Fatalf("the read gave %v", err)
		}
	}
	// A stock cache fails here too.
	if c.List(t.Context(), &corev1.PodList{}, client.MatchingFields{"unknown": "index"}) == nil {
		t.Error("a list by an unknown index did not fail")
	}
	if count, last := r.Failures(); count != 1 || strings.Contains(last.Error(), "hunter2") {
		t.Errorf("there are %d failures, and the last is %v", count, last)
	}
}

func TestAnAPIServerThatLacksTheKindFailsARead(t *testing.T) {
	r, c, cluster := startRemote(t, scriptedBroker{get: func(context.Context, *reconqv1.GetObjectRequest) (*reconqv1.GetObjectResponse, error) {
		return &reconqv1.GetObjectResponse{Outcome: &reconqv1.ReadOutcome{Unanswered: "Starting"}}, nil
	}})
	for want, lacksKind := range []bool{false, true} {
		cluster.lacksKind = lacksKind
		err := c.Get(t.Context(), podKey, &corev1.Pod{})
		if count, _ := r.Failures(); !apierrors.IsNotFound(err) || count != uint64(want) {
			t.Errorf("the read gave %v, and %d reads count as failed, want %d", err, count, want)
		}
	}
}

func TestAHandlerReadsAKindThatItsControllerDoesNotWatchLive(t *testing.T) {
	r, c, cluster := startRemote(t, scriptedBroker{get: func(context.Context, *reconqv1.GetObjectRequest) (*reconqv1.GetObjectResponse, error) {
		return answerWith("{}"), nil
	}})
	ofPods, ofSecrets := r.NewHandlers(), r.NewHandlers()
	podsCtx, secretsCtx := ofPods.Watch(t.Context(), schema.GroupKind{Kind: "Pod"}), ofSecrets.Watch(t.Context(), schema.GroupKind{Kind: "Secret"})
	inRun, finish := ForRun(t.Context(), reconq.Delivery{})
	defer finish()
	expect := func(ctx context.Context, want int64, reader string) {
		t.Helper()
		_ = c.Get(ctx, podKey, &corev1.Pod{})
		if got := cluster.requests.Swap(0); got != want {
			t.Errorf("a read by %s made %d requests to the API server, want %d", reader, got, want)
		}
	}
	defer ofPods.BeginCall()()
	expect(t.Context(), 0, "a handler that watches Pods and drops its context")
	end := ofSecrets.BeginCall()
	expect(podsCtx, 0, "a handler that watches Pods")
	expect(inRun, 0, "a run")
	expect(secretsCtx, 1, "a handler that does not watch Pods")
	expect(t.Context(), 1, "either handler")
	end()
	expect(t.Context(), 0, "anyone after the call")
}

// discovery is an API server that gives every request the same status, or with zero no answer.
type discovery int

func (d discovery) RoundTrip(request *http.Request) (*http.Response, error) {
	if d == 0 {
		return nil, syscall.ECONNREFUSED
	}
	return &http.Response{StatusCode: int(d), Request: request, Body: http.NoBody}, nil
}

func TestAFailedDiscoveryIsAFailedRead(t *testing.T) {
	for answer, want := range map[discovery]uint64{0: 2, http.StatusServiceUnavailable: 2, http.StatusNotFound: 0} {
		config, httpClient := &rest.Config{Host: "127.0.0.1:1", QPS: -1}, &http.Client{Transport: answer}
		mapper, err := apiutil.NewDynamicRESTMapper(config, httpClient)
		if err != nil {
			t.Fatal(err)
		}
		r := NewRemote(RemoteOptions{})
		c, err := r.Guard(cache.New)(config, cache.Options{Scheme: scheme.Scheme, Mapper: mapper, HTTPClient: httpClient})
		if err != nil {
			t.Fatal(err)
		}
		getErr, listErr := c.Get(t.Context(), podKey, &corev1.Pod{}), c.List(t.Context(), &corev1.PodList{})
		if count, _ := r.Failures(); getErr == nil || listErr == nil || count != want {
			t.Errorf("with the status %d, %d reads count as failed, want %d; they gave %v, and %v", answer, count, want, getErr, listErr)
		}
	}
}

// BenchmarkRemoteGet shows what a Get costs beside its gRPC call, and how much of that is decoding.
func BenchmarkRemoteGet(b *testing.B) {
	pod := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: "p"}, Spec: corev1.PodSpec{Containers: make([]corev1.Container, 3)}}
	data, err := pod.Marshal()
	if err != nil {
		b.Fatal(err)
	}
	response := &reconqv1.GetObjectResponse{Object: &reconqv1.Object{Data: data, Protobuf: true}}
	_, c, _ := startRemote(b, scriptedBroker{get: func(context.Context, *reconqv1.GetObjectRequest) (*reconqv1.GetObjectResponse, error) {
		return response, nil
	}})
	for name, do := range map[string]func() error{
		"decode": func() error { return new(corev1.Pod).Unmarshal(data) },
		"get":    func() error { return c.Get(b.Context(), podKey, pod) },
	} {
		b.Run(name, func(b *testing.B) {
			b.ReportAllocs()
			for b.Loop() {
				if err := do(); err != nil {
					b.Fatal(err)
				}
			}
		})
	}
}
