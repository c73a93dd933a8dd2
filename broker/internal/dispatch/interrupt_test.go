package dispatch

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/reconq/reconq/broker/internal/queue"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAnInterruptReachesItsHolderOnEachStream(t *testing.T) {
	run(t, queue.DefaultPolicy(), func(f *fixture) {
		connect := func(name string, credits uint32) *worker {
			return f.open(&pb.WorkRequest{Credits: credits, Hello: &pb.Hello{Worker: name}})
		}
		holder, other := connect("holder", 1), connect("other", 0)
		f.enqueue(1)
		d := holder.listen().GetDeliveries()[0]
		if _, err := f.q.Cancel(t.Context(), []string{d.GetKey()}); err != nil {
			t.Fatal(err)
		}
		// A hint gives no exchange while no worker has a credit, but a poll follows it.
		time.Sleep(pollInterval)

		want := []*pb.Interrupt{{Key: d.GetKey(), Token: d.GetToken(), Reason: pb.Interruption_INTERRUPTION_CANCELLED}}
		if diff := cmp.Diff(want, holder.listen().GetInterrupts(), protocmp.Transform()); diff != "" {
			t.Errorf("the holder's interrupts (-want +got):\n%s", diff)
		}
		next := connect("holder", 0)
		time.Sleep(pollInterval)
		if diff := cmp.Diff(want, next.listen().GetInterrupts(), protocmp.Transform()); diff != "" {
			t.Errorf("those on its next stream (-want +got):\n%s", diff)
		}
		if got := other.listen().GetInterrupts(); len(got) > 0 {
			t.Errorf("another worker got %v", got)
		}
	})
}
