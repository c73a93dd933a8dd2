package versions

import (
	"context"
	"fmt"
	"maps"
	"sync"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	eventPause = 25 * time.Millisecond
	// A key soon has its last event, so that no later one hides a loss.
	eventsPerKey = 4
)

// load keeps a queue busy, and remembers which keys are owed a run.
type load struct {
	ctx     context.Context
	cancel  context.CancelFunc
	senders sync.WaitGroup

	mu sync.Mutex
	// owed has, for each key, when the last of its confirmed events was sent.
	owed map[string]time.Time
}

func newLoad(t *testing.T) *load {
	l := &load{owed: map[string]time.Time{}}
	l.ctx, l.cancel = context.WithCancel(t.Context())
	t.Cleanup(l.stop)
	return l
}

func (l *load) stop() {
	l.cancel()
	l.senders.Wait()
}

// repeat calls send at a steady pace until the load stops. A call fails while its broker is
// down, and its key is then owed nothing more.
func (l *load) repeat(pause time.Duration, send func(n int) (key string, err error)) {
	l.senders.Go(func() {
		for n := 0; l.ctx.Err() == nil; n++ {
			sent := time.Now()
			if key, err := send(n); err == nil {
				l.owe(key, sent)
			}
			time.Sleep(pause)
		}
	})
}

func (l *load) owe(key string, since time.Time) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if since.After(l.owed[key]) {
		l.owed[key] = since
	}
}

// enqueueThrough sends events to one broker. Some interrupt their key's run, and some runs are
// cancelled. A released broker ignores the former, and refuses the latter.
func (l *load) enqueueThrough(b *rig.Broker) {
	conn := b.Dial()
	worker, operator := pb.NewWorkerServiceClient(conn), pb.NewOperatorServiceClient(conn)
	began := time.Now()
	l.repeat(eventPause, func(n int) (string, error) {
		// The senders go by the clock, so that they meet on the same keys.
		i := int(time.Since(began) / (eventsPerKey * eventPause))
		key := fmt.Sprintf("team-%d/app-%d", i%3, i)
		if n%7 == 0 {
			_, _ = operator.CancelRuns(l.ctx, &pb.CancelRunsRequest{Queue: queueName, Keys: []string{key}})
		}
		conn.ResetConnectBackoff()
		_, err := worker.Enqueue(l.ctx, &pb.EnqueueRequest{Queue: queueName, Events: []*pb.Event{{Key: key, Interrupt: n%3 == 0}}})
		return key, err
	})
}

// createAndDelete makes objects come and go. A resync cannot make up for the loss of such an event.
func (l *load) createAndDelete(objects *rig.Objects) {
	l.repeat(4*eventPause, func(n int) (string, error) {
		name := fmt.Sprint("object-", n/2)
		if n%2 == 1 {
			return objects.Key(name), objects.API.Delete(l.ctx, name, metav1.DeleteOptions{})
		}
		_, err := objects.API.Create(l.ctx, &unstructured.Unstructured{Object: map[string]any{
			"apiVersion": objects.Kind.APIVersion, "kind": objects.Kind.Kind, "metadata": map[string]any{"name": name},
		}}, metav1.CreateOptions{})
		return objects.Key(name), err
	})
}

// checkServed returns an error if a key has had no successful run since its last event.
func (l *load) checkServed(runs history.Runs) error {
	l.mu.Lock()
	left := maps.Clone(l.owed)
	l.mu.Unlock()
	for _, run := range runs {
		if run.Ended() && run.Error == "" && run.Start.After(left[run.Key]) {
			delete(left, run.Key)
		}
	}
	for key, since := range left {
		return fmt.Errorf("%d keys are owed a run, such as %s since %s", len(left), key, since.Format(time.StampMilli))
	}
	return nil
}
