package keda_test

import (
	"context"
	"encoding/hex"
	"fmt"
	"sync"
	"testing"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/reconq/reconq/client"
	pb "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/internal/keda/externalscaler"
	"github.com/reconq/reconq/server/servertest"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func start(t *testing.T) (*client.Client, *grpc.ClientConn) {
	s := must(servertest.Start(servertest.Config{
		Queues:    []string{"jobs"},
		Manifests: "{apiVersion: reconq.dev/v1, kind: ReconcileQueue, metadata: {name: capped}, spec: {maxInFlight: 2}}",
	}))
	c, conn := must(client.New(s.Addr)), must(grpc.NewClient(s.Addr, grpc.WithTransportCredentials(insecure.NewCredentials())))
	t.Cleanup(func() { c.Close(); conn.Close(); s.Close() })
	return c, conn
}

func trigger(queue string) *externalscaler.ScaledObjectRef {
	return &externalscaler.ScaledObjectRef{ScalerMetadata: map[string]string{"queue": queue}}
}

func TestDemandFollowsReadyAndRunningWorkDownToZero(t *testing.T) {
	c, conn := start(t)
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	scaler := externalscaler.NewExternalScalerClient(conn)
	pushes := must(scaler.StreamIsActive(ctx, trigger("jobs")))
	expect := func(when, queue string, want int64) {
		t.Helper()
		got := must(scaler.GetMetrics(ctx, &externalscaler.GetMetricsRequest{ScaledObjectRef: trigger(queue)})).GetMetricValues()[0]
		if active := must(scaler.IsActive(ctx, trigger(queue))).GetResult(); got.GetWhole() != want || got.GetAmount() != float64(want) || active != (want > 0) {
			t.Errorf("%s: got %v and active %v, want %d", when, got, active, want)
		}
	}
	expect("at first", "jobs", 0)
	for _, queue := range []string{"jobs", "capped"} {
		if err := c.Enqueue(ctx, queue, client.Event{Key: "a"}, client.Event{Key: "b"}, client.Event{Key: "c"}, client.Event{Key: "later", Delay: time.Hour}); err != nil {
			t.Fatal(err)
		}
	}
	if !must(pushes.Recv()).GetResult() {
		t.Error("the first push says that the queue is idle")
	}
	expect("three ready", "jobs", 3)
	expect("under maxInFlight", "capped", 2)

	started, release := make(chan struct{}, 3), make(chan struct{})
	var worker sync.WaitGroup
	defer worker.Wait()
	defer cancel()
	worker.Go(func() {
		_ = c.Work(ctx, "jobs", func(context.Context, client.Delivery) (client.Result, error) {
			started <- struct{}{}
			<-release
			return client.Result{}, nil
		})
	})
	<-started
	expect("one running", "jobs", 3)
	must(c.Operator().PauseQueue(ctx, &pb.PauseQueueRequest{Queue: "jobs"}))
	expect("paused", "jobs", 1)
	must(c.Operator().ResumeQueue(ctx, &pb.ResumeQueueRequest{Queue: "jobs"}))
	close(release)
	for must(scaler.IsActive(ctx, trigger("jobs"))).GetResult() {
		time.Sleep(time.Millisecond)
	}
	expect("all done", "jobs", 0)

	// With no worker to ask for it, a timer must still wake the queue.
	if err := c.Enqueue(ctx, "capped", client.Event{Key: "soon", Delay: time.Millisecond}); err != nil {
		t.Fatal(err)
	}
	for must(c.Operator().GetKey(ctx, &pb.GetKeyRequest{Queue: "capped", Key: "soon"})).GetKey().GetState() != pb.KeyState_KEY_STATE_READY {
		time.Sleep(time.Millisecond)
	}
}

// The bytes follow KEDA's own field numbers, and not this package's proto file.
func TestTheWireIsKEDAs(t *testing.T) {
	_, conn := start(t)
	field := func(number byte, value string) string { return fmt.Sprintf("%c%c%s", number<<3|2, len(value), value) }
	call := func(method, request string) (string, error) {
		var in, out emptypb.Empty
		in.ProtoReflect().SetUnknown([]byte(request))
		err := conn.Invoke(t.Context(), "/externalscaler.ExternalScaler/"+method, &in, &out)
		return string(out.ProtoReflect().GetUnknown()), err
	}
	ref := func(queue, target string) string {
		return field(1, "workers") + field(2, "shop") + field(3, field(1, "queue")+field(2, queue)) + field(3, field(1, "keysPerReplica")+field(2, target))
	}
	want := field(1, field(1, "reconq-keys")+string(must(hex.DecodeString("1002"+"190000000000000040"))))
	if got := must(call("GetMetricSpec", ref("jobs", "2"))); got != want {
		t.Errorf("GetMetricSpec gave %q, want %q", got, want)
	}
	if got, want := must(call("GetMetrics", field(1, ref("jobs", ""))+field(2, "m"))), field(1, field(1, "m")); got != want {
		t.Errorf("GetMetrics gave %q, want %q", got, want)
	}
	for _, c := range []struct {
		method, request string
		want            codes.Code
	}{{"GetMetricSpec", ref("jobs", "0"), codes.InvalidArgument}, {"IsActive", "", codes.InvalidArgument}, {"IsActive", ref("nope", ""), codes.NotFound}} {
		if _, err := call(c.method, c.request); status.Code(err) != c.want {
			t.Errorf("%s of %q: got %v, want %v", c.method, c.request, err, c.want)
		}
	}
}
