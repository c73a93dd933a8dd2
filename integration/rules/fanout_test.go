package rules

import (
	"fmt"
	"strings"
	"testing"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestOneConfigMapRunsEachOfTenThousandKeysOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	configs := r.Objects(rig.ConfigMap)
	keys := make([]string, 10_000)
	for i := range keys {
		keys[i] = fmt.Sprint("tenant-", i)
	}
	create(t, configs, "shared", "data: {tenants: '"+strings.Join(keys, ",")+"'}")
	fansOut(t, r, keys, watches(source(rig.ConfigMap, r), `map: {keys: "object.?data.tenants.orValue('').split(',')"}`))
}

func TestOneConfigMapRunsEachOfItsReferrersOnce(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	r.Objects(rig.ConfigMap).Create("shared")
	// These are more than two of the store's batches.
	keys := widgets.CreateMany("w", 600)
	fansOut(t, r, keys, "for: "+widgets.Source(), watches(source(rig.ConfigMap, r), `map: {referencedBy: {keys: "'shared'"}}`))
}

// fansOut updates the ConfigMap "shared". Two brokers see that, and each maps both
// the old and the new object, yet every key must get one event and one run.
func fansOut(t *testing.T, r *rig.Rig, keys []string, spec ...string) {
	t.Helper()
	manifest, configs := rig.Manifest("q", spec...), r.Objects(rig.ConfigMap)
	first := r.Queue("q", r.StartBroker(manifest))
	first.Work(rig.Ack, client.Concurrency(256))
	s := follow(t, first)
	s.markWith(configs)
	second := &scene{Queue: r.Queue("q", r.StartBroker(manifest)), t: t}
	second.waitResynced()
	s.skip()

	before := s.Info().GetTotals().GetAcks()
	version := configs.Touch("shared")
	s.WaitInfo("done with every key", func(info *pb.Queue) bool { return info.GetTotals().GetAcks() >= before+uint64(len(keys)) })
	second.waitWatch("configmap", "with the update", func(w *pb.Watch) bool { return w.GetEvents() >= 2 })
	for _, run := range s.expect("one update", keys...) {
		if run.Events != 1 || run.Cause.ResourceVersion != version {
			t.Fatalf("a run is not that of the one update at version %s: %v", version, run)
		}
	}
}
