// Package limits tests order and flow control, across real brokers.
package limits

import (
	"os/exec"
	"strings"
	"testing"
	"time"

	"github.com/reconq/reconq/integration/internal/rig"
	"github.com/reconq/reconq/integration/internal/rig/history"
	"github.com/reconq/reconq/integration/internal/testenv"
)

func TestMain(m *testing.M) { rig.Main(m) }

// start returns a queue on so many brokers.
func start(r *rig.Rig, n int, spec ...string) (*rig.Queue, []*rig.Broker) {
	var brokers []*rig.Broker
	for range n {
		brokers = append(brokers, r.StartBroker(rig.Manifest("q", spec...)))
	}
	return r.Queue("q", brokers...), brokers
}

// leasedAt returns when a run's lease was granted. A token is Redis's clock in
// microseconds, or a batch's worth ahead of it, so no delay in this process shows.
func leasedAt(run history.Run) time.Time { return time.UnixMicro(int64(run.Token)) }

const tokenSlack = time.Millisecond

// expectSaid waits until the real reconq command prints a text.
func expectSaid(t *testing.T, b *rig.Broker, want string, args ...string) {
	t.Helper()
	reconq, err := testenv.Reconq(t.Context())
	rig.Must(t, err)
	ctx := rig.Context(t)
	for {
		out, err := exec.CommandContext(ctx, reconq, append([]string{"--server", b.Addr}, args...)...).CombinedOutput()
		if strings.Contains(strings.Join(strings.Fields(string(out)), " "), want) {
			return
		}
		if err != nil {
			t.Fatalf("reconq %q never said %q: %v\n%s", args, want, err, out)
		}
	}
}
