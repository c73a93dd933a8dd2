// Package e2e tests reconq as it is run: real brokers, a real API server, real
// Redis, and workers over gRPC.
package e2e

import (
	"testing"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

const (
	absent  = pb.KeyState_KEY_STATE_ABSENT
	waiting = pb.KeyState_KEY_STATE_WAITING
	ready   = pb.KeyState_KEY_STATE_READY
	leased  = pb.KeyState_KEY_STATE_LEASED
	parked  = pb.KeyState_KEY_STATE_PARKED

	// No test outlasts this backoff, so a second run proves that it was not waited for.
	longBackoff = "retry: {initialDelay: 1h, maxDelay: 100h}"
	// No stall outlasts this lease.
	longLease = "leaseTTL: 10m"

	everyChange = "{events: [Create, Update, Delete]}"
	everyCreate = "{events: [Create]}"
)

func TestMain(m *testing.M) { rig.Main(m) }

// forEachKind runs a test on a built-in kind and on a custom one.
func forEachKind(t *testing.T, test func(t *testing.T, r *rig.Rig, objects *rig.Objects)) {
	t.Parallel()
	for _, kind := range []rig.Kind{rig.ConfigMap, rig.Widget} {
		t.Run(kind.Kind, func(t *testing.T) {
			t.Parallel()
			r := rig.New(t)
			test(t, r, r.Objects(kind))
		})
	}
}

// startQueue starts a broker with one queue.
func startQueue(r *rig.Rig, spec ...string) (*rig.Queue, *rig.Broker) {
	b := r.StartBroker(rig.Manifest("q", spec...))
	return r.Queue("q", b), b
}

func refused(t *testing.T, what string, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("%s: got the error %v, want the code %v", what, err, code)
		return
	}
	rig.Mentions(t, "the refusal of "+what, err.Error(), parts...)
}
