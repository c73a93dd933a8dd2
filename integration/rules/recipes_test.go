package rules

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"

	"sigs.k8s.io/yaml"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// recipes has a test for each heading of docs/recipes.md.
var recipes = map[string]func(*testing.T, recipe){
	"A limit for each cloud account":  limitEachAccount,
	"Interrupting a long run":         interruptALongRun,
	"Throttling a noisy child":        throttleANoisyChild,
	"Waiting for a CRD":               waitForACRD,
	"A large fan-out at low priority": fanOutAtLowPriority,
	"Scaling to zero":                 scaleToZero,
}

// recipe is a broker that serves a recipe's manifest, exactly as the page has it.
type recipe struct {
	*scene
	rig    *rig.Rig
	broker *rig.Broker
	// objects are of the manifest's for kind.
	objects *rig.Objects
	// rest is the YAML that follows the manifest in its block.
	rest string
}

func TestRecipes(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/recipes.md")
	rig.Must(t, err)
	sections := strings.Split(string(page), "\n## ")[1:]
	rig.Equal(t, "recipes", len(sections), len(recipes))
	for _, section := range sections {
		heading, text, _ := strings.Cut(section, "\n")
		t.Run(heading, func(t *testing.T) {
			t.Parallel()
			if recipes[heading] == nil {
				t.Fatal("the recipe has no test")
			}
			_, text, _ = strings.Cut(text, "```yaml\n")
			text, _, _ = strings.Cut(text, "```")
			manifest, rest, _ := strings.Cut(text, "---\n")
			var parsed struct {
				Metadata struct{ Name string }
				Spec     struct {
					For struct{ APIVersion, Kind string }
				}
			}
			rig.Must(t, yaml.Unmarshal([]byte(manifest), &parsed))
			r := rig.New(t)
			objects := installShared(t, r, kindNamed(parsed.Spec.For.APIVersion, parsed.Spec.For.Kind))
			b := r.StartBroker(manifest)
			recipes[heading](t, recipe{&scene{Queue: r.Queue(parsed.Metadata.Name, b), t: t}, r, b, objects, rest})
		})
	}
}

func kindNamed(apiVersion, kind string) rig.Kind {
	return rig.Kind{APIVersion: apiVersion, Kind: kind, Resource: strings.ToLower(kind) + "s", Content: "spec"}
}

func limitEachAccount(t *testing.T, r recipe) {
	r.waitResynced()
	for i, account := range []string{"busy", "busy", "busy", "busy", "busy", "quiet"} {
		create(t, r.objects, fmt.Sprint(account, i), "spec: {account: "+account+"}")
	}
	r.WaitCounts(rig.Counts{Ready: 6})
	handler, release := rig.Hold()
	r.Work(handler, client.Concurrency(10))
	r.WaitState(r.objects.Key("quiet5"), pb.KeyState_KEY_STATE_LEASED)
	r.WaitCounts(rig.Counts{Ready: 3, Leased: 3})
	release()
	r.WaitEmpty()
}

func interruptALongRun(t *testing.T, r recipe) {
	r.waitResynced()
	handler, release := rig.Hold()
	defer release()
	key := r.objects.Create("a")
	r.WaitState(key, pb.KeyState_KEY_STATE_READY)
	r.Work(handler)
	r.WaitStart(key, 1)

	r.objects.Patch("a", `{"status": {"step": 1}}`, "status")
	info := r.WaitKey(key, "with the status write", func(k *pb.KeyInfo) bool { return k.GetEventCount() == 1 })
	rig.Equal(t, "interruption after a status write", info.GetLease().GetInterruption(), pb.Interruption_INTERRUPTION_UNSPECIFIED)

	r.objects.Touch("a")
	rig.Equal(t, "why the first run ended", r.WaitEnd(key, 1).Interrupted, client.ErrSuperseded.Error())
	rig.Equal(t, "attempt of the next run", r.WaitStart(key, 2).Attempt, 1)
}

func throttleANoisyChild(t *testing.T, r recipe) {
	r.waitResynced()
	r.Work(rig.Ack)
	key, deployments := r.objects.Create("a"), r.rig.Objects(deployment)
	r.WaitEnd(key, 1)
	create(t, deployments, "web", workload("web"), ownedBy(r.objects.Kind, "a"))
	r.WaitEnd(key, 2)

	for i := range 5 {
		deployments.Patch("web", fmt.Sprintf(`{"status": {"replicas": %d}}`, i+1), "status")
	}
	info := r.WaitKey(key, "with all five updates", func(k *pb.KeyInfo) bool { return k.GetEventCount() == 5 })
	rig.Equal(t, "what the key waits for", info.GetWaitReason(), pb.WaitReason_WAIT_REASON_THROTTLE)

	deployments.Patch("web", `{"spec": {"replicas": 7}}`)
	rig.Equal(t, "events of the run after an edit", r.WaitEnd(key, 3).Events, 6)
}

func waitForACRD(t *testing.T, r recipe) {
	r.Work(rig.Ack)
	key := r.objects.Create("a")
	r.WaitInfo("pending for Certificates", func(info *pb.Queue) bool {
		return strings.Contains(info.GetStatus().GetMessage(), "does not serve Certificate") && info.GetKeys().GetReady() == 1
	})
	rig.Equal(t, "runs while pending", len(r.Runs()), 0)

	installShared(t, r.rig, kindNamed("cert-manager.io/v1", "Certificate"))
	r.WaitEnd(key, 1)

	monitors := installShared(t, r.rig, kindNamed("monitoring.coreos.com/v1", "ServiceMonitor"))
	r.waitWatch("servicemonitor", "active", func(w *pb.Watch) bool { return w.GetState() == pb.WatchState_WATCH_STATE_ACTIVE })
	create(t, monitors, "m", ownedBy(r.objects.Kind, "other"))
	r.WaitEnd(r.objects.Key("other"), 1)
}

func fanOutAtLowPriority(t *testing.T, r recipe) {
	const routes = 30
	r.waitResynced()
	r.Work(rig.Ack)
	for i := range routes {
		create(t, r.objects, fmt.Sprint("r", i), "spec: {configMap: shared}")
	}
	r.Quiesce(r.objects)
	r.Pause()
	before := len(r.Runs())

	r.rig.Objects(rig.ConfigMap).Create("shared")
	r.WaitCounts(rig.Counts{Ready: routes})
	edited := r.objects.Key("r9")
	r.objects.Touch("r9")
	r.WaitKey(edited, "edited", func(k *pb.KeyInfo) bool { return k.GetEventCount() == 2 })
	r.Resume()
	r.WaitEmpty()

	// The first lease may be the tenth, which goes to the key that has waited longest.
	keys := r.Runs().InLeaseOrder()[before:].Keys()
	if len(keys) != routes || keys[0] != edited && keys[1] != edited {
		t.Errorf("the runs were %q; want %d, with %s ahead of the rest", keys, routes, edited)
	}
}

func scaleToZero(t *testing.T, r recipe) {
	var scaled struct {
		Spec struct {
			Triggers []struct{ Metadata map[string]string }
		}
	}
	rig.Must(t, yaml.Unmarshal([]byte(r.rest), &scaled))
	scaler := r.broker.Scaler(scaled.Spec.Triggers[0].Metadata)
	expect := func(want bool) {
		t.Helper()
		rig.Eventually(t, func(ctx context.Context) error {
			active, err := scaler.IsActive(ctx)
			if err == nil && active != want {
				return fmt.Errorf("the scaler says that a worker is needed: %t", active)
			}
			return err
		})
	}
	r.waitResynced()
	expect(false)
	r.objects.Create("a")
	expect(true)
	r.Work(rig.Ack)
	expect(false)
}
