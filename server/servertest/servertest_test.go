package servertest_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/reconq/reconq/client"
	reconqv1 "github.com/reconq/reconq/proto/reconq/v1"
	"github.com/reconq/reconq/server/servertest"
)

// A handler is tried against the queue's real manifest.
func Example() {
	broker, err := servertest.Start(servertest.Config{Manifests: `
apiVersion: reconq.dev/v1
kind: ReconcileQueue
metadata: {name: websites}
spec: {retry: {maxAttempts: 1}}`})
	if err != nil {
		panic(err)
	}
	defer broker.Close()
	c, err := client.New(broker.Addr)
	if err != nil {
		panic(err)
	}
	defer c.Close()

	ctx, stopWork := context.WithCancel(context.Background())
	defer stopWork()
	if err := c.Enqueue(ctx, "websites", client.Event{Key: "shop/web"}); err != nil {
		panic(err)
	}
	// Work returns once the broker has the outcome.
	_ = c.Work(ctx, "websites", func(_ context.Context, d client.Delivery) (client.Result, error) {
		stopWork()
		return client.Result{}, fmt.Errorf("%s has no theme", d.Name())
	})

	answer, err := c.Operator().GetKey(context.Background(), &reconqv1.GetKeyRequest{Queue: "websites", Key: "shop/web"})
	if err != nil {
		panic(err)
	}
	fmt.Println(answer.GetKey().GetState(), answer.GetKey().GetLastError())
	// Output: KEY_STATE_PARKED web has no theme
}

func TestMistakesAreReported(t *testing.T) {
	for want, c := range map[string]servertest.Config{
		"metadata.name":   {Queues: []string{"Not: a name"}},
		"needs a cluster": {Manifests: "{apiVersion: reconq.dev/v1, kind: ReconcileQueue, metadata: {name: a}, spec: {for: {apiVersion: v1, kind: Pod}}}"},
	} {
		if _, err := servertest.Start(c); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error with %q", err, want)
		}
	}
}
