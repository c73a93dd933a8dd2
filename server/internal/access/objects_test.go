package access

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	authenticationv1 "k8s.io/api/authentication/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/reconq/reconq/broker"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// reviewer stands in for an API server, to count reviews and to be slow.
type reviewer struct {
	// namespaces are where everything is allowed. The empty one is all of them.
	namespaces []string
	delay      time.Duration
	asked      atomic.Int64
}

func (r *reviewer) Create(ctx context.Context, review *authorizationv1.SubjectAccessReview, _ metav1.CreateOptions) (*authorizationv1.SubjectAccessReview, error) {
	r.asked.Add(1)
	review.Status.Allowed = slices.Contains(r.namespaces, "") || slices.Contains(r.namespaces, review.Spec.ResourceAttributes.Namespace)
	select {
	case <-time.After(r.delay):
		return review, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// reviewedBy returns a policy, and a way to ask it about one caller's right to the Secrets of a namespace.
func reviewedBy(t testing.TB, r *reviewer) (k *Kubernetes, mayRead func(namespace string) error) {
	k, err := NewKubernetes(&rest.Config{}, nil, nil, slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	k.rightReviews = r
	caller := newPrincipal(authenticationv1.UserInfo{Username: "worker"})
	return k, func(namespace string) error {
		return k.MayRead(t.Context(), caller, "q", Objects{Resource: "secrets", Namespace: namespace})
	}
}

func TestReadsCostFewReviews(t *testing.T) {
	for _, c := range []struct {
		name, allowed string
		namespace     func(i int) string
		reviews       int64
	}{
		{"a cluster-wide right, in many namespaces", "", func(i int) string { return fmt.Sprint("n", i) }, 2},
		{"a right in one namespace", "ours", func(int) string { return "ours" }, 3},
	} {
		synctest.Test(t, func(t *testing.T) {
			r := &reviewer{namespaces: []string{c.allowed}}
			_, mayRead := reviewedBy(t, r)
			for i := range 100 {
				if err := mayRead(c.namespace(i)); err != nil {
					t.Fatal(err)
				}
				time.Sleep(rightsTTL / 100)
			}
			if got := r.asked.Load(); got != c.reviews {
				t.Errorf("%s: %d reviews, want %d", c.name, got, c.reviews)
			}
			r.namespaces = nil
			if err := mayRead(c.namespace(0)); !errors.Is(err, broker.ErrDenied) {
				t.Errorf("%s: once it is withdrawn, got %v", c.name, err)
			}
		})
	}
}

func TestForbiddenReadsAreBoundedAndLeaveOtherRightsAlone(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &reviewer{namespaces: []string{"ours"}}
		k, mayRead := reviewedBy(t, r)
		err := mayRead("ours")
		for i := range denialBurst + 1 {
			err = mayRead(fmt.Sprint("n", i))
		}
		if status.Code(err) != codes.ResourceExhausted || r.asked.Load() != 3+denialBurst {
			t.Errorf("after %d reviews, got %v", r.asked.Load(), err)
		}
		_, err = k.Allows(t.Context(), newPrincipal(authenticationv1.UserInfo{Username: "worker"}), Work, "q")
		if err = errors.Join(err, mayRead("ours")); err != nil {
			t.Error(err)
		}
	})
}

func TestANamespacedReaderOutlastsTheAPIServer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &reviewer{namespaces: []string{"ours"}}
		_, mayRead := reviewedBy(t, r)
		for range 3 {
			// The broker asks about the whole cluster first, and goes on only after a definite no.
			if all, ours := mayRead(""), mayRead("ours"); !errors.Is(all, broker.ErrDenied) || ours != nil {
				t.Errorf("got %v and %v", all, ours)
			}
			r.delay = time.Hour
			time.Sleep(time.Minute)
			synctest.Wait()
		}
	})
}

func TestOnlyARecentRightToReadOutrunsASlowReview(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &reviewer{namespaces: []string{""}, delay: time.Second}
		_, mayRead := reviewedBy(t, r)
		err := mayRead("ours")
		time.Sleep(rightsTTL)
		start := time.Now()
		for range 100 {
			err = errors.Join(err, mayRead("ours"))
		}
		if took := time.Since(start); err != nil || took != briefWait {
			t.Errorf("100 reads waited %v, want %v: %v", took, briefWait, err)
		}
		time.Sleep(time.Minute)
		synctest.Wait()
		r.namespaces = nil
		if err := mayRead("ours"); !errors.Is(err, broker.ErrDenied) {
			t.Errorf("a caller that comes back without its right got %v", err)
		}
	})
}

func TestReadsHaveLimitsOfTheirOwn(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		g, start := NewGuard(Open{}, Limits{Streams: 1, Requests: 1, Reads: 20}, slog.New(slog.DiscardHandler)), time.Now()
		during := func(method string, body func() error) error {
			return g.Stream(nil, &endless{ctx: t.Context()}, &grpc.StreamServerInfo{FullMethod: method}, func(_ any, s grpc.ServerStream) error {
				return errors.Join(s.RecvMsg(nil), body())
			})
		}
		list := func() error { return during(pb.ObjectService_ListObjects_FullMethodName, func() error { return nil }) }
		var err error
		for range 19 {
			err = errors.Join(err, list())
		}
		// The last read is still open when a worker connects.
		err = errors.Join(err, during(pb.ObjectService_ListObjects_FullMethodName, func() error {
			return during(pb.WorkerService_Work_FullMethodName, func() error { return nil })
		}))
		if err != nil || time.Since(start) > 0 {
			t.Errorf("after %v, got %v", time.Since(start), err)
		}
		if err := list(); status.Code(err) != codes.ResourceExhausted || !strings.Contains(err.Error(), "20 reads a second") {
			t.Errorf("one read too many got %v", err)
		}
	})
}

func TestSharingWithAnybodyIsWarnedOfOnce(t *testing.T) {
	var log strings.Builder
	g := NewGuard(Open{}, Limits{Reads: 2}, slog.New(slog.NewTextHandler(&log, nil)))
	for range 2 {
		if err := getSecret(t.Context(), g); err != nil {
			t.Fatal(err)
		}
	}
	if strings.Count(log.String(), "anyone who can connect") != 1 || !strings.Contains(log.String(), "queue=q") {
		t.Errorf("the log is %q", &log)
	}
}

func getSecret(ctx context.Context, g *Guard) error {
	info := &grpc.UnaryServerInfo{FullMethod: pb.ObjectService_GetObject_FullMethodName}
	_, err := g.Unary(ctx, &pb.GetObjectRequest{Queue: "q"}, info, func(ctx context.Context, _ any) (any, error) {
		return &pb.GetObjectResponse{}, g.CallerOf(ctx).MayRead(ctx, "", "secrets", "ours")
	})
	return err
}

type tokenReviewer struct{}

func (tokenReviewer) Create(_ context.Context, review *authenticationv1.TokenReview, _ metav1.CreateOptions) (*authenticationv1.TokenReview, error) {
	review.Status = authenticationv1.TokenReviewStatus{Authenticated: true, Audiences: review.Spec.Audiences}
	return review, nil
}

// BenchmarkGuardingAWarmRead covers the token, the quota, the right to the queue and that to the objects.
func BenchmarkGuardingAWarmRead(b *testing.B) {
	k, _ := reviewedBy(b, &reviewer{namespaces: []string{""}})
	k.tokenReviews, k.audiences = tokenReviewer{}, audiences{"reconq"}
	g := NewGuard(k, Limits{Reads: 1 << 30}, k.log)
	ctx := metadata.NewIncomingContext(b.Context(), metadata.Pairs("authorization", "Bearer "+strings.Repeat("t", 1200)))
	b.ReportAllocs()
	for b.Loop() {
		if err := getSecret(ctx, g); err != nil {
			b.Fatal(err)
		}
	}
}
