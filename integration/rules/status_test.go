package rules

import (
	"context"
	"errors"
	"fmt"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAWorkerThatWritesItsErrorToStatusStillBacksOff(t *testing.T) {
	t.Parallel()
	for name, subresource := range map[string][]string{"with the subresource": {"status"}, "without it": nil} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			objects := install(t, r, customKind(r, "Report"), definition{noStatus: subresource == nil})
			q := r.Queue("q", r.StartBroker(rig.Manifest("q", "for: "+objects.Source(), "retry: {initialDelay: 1h, maxDelay: 100h}")))
			q.Work(func(ctx context.Context, d client.Delivery) (client.Result, error) {
				patch := fmt.Appendf(nil, `{"status": {"error": "run %d failed"}}`, d.Token)
				_, err := objects.API.Patch(ctx, d.Name(), types.MergePatchType, patch, metav1.PatchOptions{}, subresource...)
				return client.Result{}, errors.Join(rig.ErrFail, err)
			})
			q.Quiesce(objects)

			key := objects.Create("a")
			backsOff := func(step string, attempts ...int) {
				t.Helper()
				rig.Equal(t, "error of the run after "+step, q.WaitEnd(key, len(attempts)).Error, rig.ErrFail.Error())
				q.Quiesce(objects)
				rig.Equal(t, "attempts after "+step, q.Runs().Attempts(), attempts)
				info := q.Key(key)
				rig.Equal(t, "wait after "+step, info.GetWaitReason(), pb.WaitReason_WAIT_REASON_BACKOFF)
				rig.Equal(t, "failures after "+step, int(info.GetFailures()), attempts[len(attempts)-1])
				rig.Equal(t, "status writes that wait for the retry after "+step, info.GetEventCount(), 1)
			}
			backsOff("the create", 1)
			objects.Patch("a", `{"metadata": {"labels": {"color": "red"}}}`)
			backsOff("a new label", 1, 2)
			objects.Touch("a")
			backsOff("a new spec", 1, 2, 1)
		})
	}
}
