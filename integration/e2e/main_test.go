// Package e2e tests reconq as it is run: real brokers, a real API server, real
// Redis, and workers over gRPC.
package e2e

import (
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/testing/protocmp"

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

func equal[T any](t *testing.T, what string, got, want T) {
	t.Helper()
	if diff := cmp.Diff(want, got, protocmp.Transform()); diff != "" {
		t.Errorf("%s (-want +got):\n%s", what, diff)
	}
}

func mentions(t *testing.T, what, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("%s does not mention %q: %.2000s", what, part, text)
		}
	}
}

func refused(t *testing.T, what string, err error, code codes.Code, parts ...string) {
	t.Helper()
	if status.Code(err) != code {
		t.Errorf("%s: got the error %v, want the code %v", what, err, code)
		return
	}
	mentions(t, "the refusal of "+what, err.Error(), parts...)
}
