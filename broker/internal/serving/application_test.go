package serving

import (
	"maps"
	"slices"
	"testing"
	"time"

	pb "github.com/reconq/reconq/proto/reconq/v1"
)

func TestAnApplicationKeepsItsPlaceForTheGraceAndNoLonger(t *testing.T) {
	start := time.Unix(1_000_000, 0)
	lines := map[string]line{"A": {}, "B": {}}
	workers := map[string][]string{"A": {"shop"}, "B": {"blog"}}
	reports := map[string][]byte{}
	// B's clock is behind, which must not put its application first.
	skew := map[string]time.Duration{"B": -5 * time.Second}
	elapsed := time.Duration(0)
	run := func(d time.Duration, want string) {
		t.Helper()
		for end := elapsed + d; elapsed < end; elapsed += reportInterval {
			for _, name := range slices.Sorted(maps.Keys(lines)) {
				l, now := lines[name], start.Add(elapsed+skew[name])
				l.merge(reports, now)
				l.join(workers[name], now)
				var open []*pb.Worker
				for _, application := range workers[name] {
					open = append(open, &pb.Worker{Application: application})
				}
				reports[name] = packReport(open, BrokerState{}, l.claims()...)
				if want != "" && l.first() != want {
					t.Fatalf("after %v, broker %s chooses %q, want %q", elapsed, name, l.first(), want)
				}
			}
		}
	}
	run(time.Minute, "shop")

	// Its broker stops, and its worker comes back late through a new one. That one has
	// only B's word for when it was last seen, so B's clock shortens the grace.
	delete(lines, "A")
	delete(reports, "A")
	run(claimGrace+skew["B"]-2*reportInterval, "shop")
	lines["C"], workers["C"] = line{}, []string{"shop"}
	run(time.Minute, "shop")

	workers["C"] = nil
	run(claimGrace-2*reportInterval, "shop")
	run(10*time.Second, "")
	run(reportInterval, "blog")
	workers["C"] = []string{"shop"}
	run(time.Minute, "blog")
}

func TestTheWatchedKindsAreTheForKindAndTheWatches(t *testing.T) {
	spec := (&scene{t: t}).spec(`for: {apiVersion: apps/v1, kind: Deployment}, watches: [{apiVersion: v1, kind: Pod, map: {owner: {}}}]`)
	if got, want := watchedKinds(spec), map[string]bool{"Deployment.apps": true, "Pod": true}; !maps.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
}
