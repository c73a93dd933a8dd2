package monitoring

import (
	"context"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"

	"github.com/reconq/reconq/client"
	"github.com/reconq/reconq/integration/internal/rig"
	pb "github.com/reconq/reconq/proto/reconq/v1"
)

// controllerSeries is the one series in an alert that a controller exports, and not a broker.
const controllerSeries = `reconq_controller_live_reads_total{resource="pods"} 0`

// waitMetrics returns the broker's /metrics once they hold each of the lines.
func waitMetrics(t *testing.T, b *rig.Broker, lines ...string) (page string) {
	t.Helper()
	rig.Eventually(t, func(context.Context) error {
		page = b.WaitStatus("/metrics", http.StatusOK)
		for _, line := range lines {
			if !strings.Contains(page, "\n"+line+"\n") {
				return fmt.Errorf("/metrics has no line %s", line)
			}
		}
		return nil
	})
	return page
}

func TestRealMetrics(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	widgets := r.Objects(rig.Widget)
	b := r.StartBroker(rig.Manifest("sites", "for: "+widgets.Source(), "shareObjects: true", "groups: {path: spec.account}"))
	q := r.Queue("sites", b)
	q.Work(rig.Ack)
	q.Map("mapper", nil, widgets.Scope())
	widgets.Create("a")
	q.WaitMapping()
	q.Quiesce(widgets)
	rig.Eventually(t, func(ctx context.Context) error {
		read, err := q.Client.Objects().GetObject(ctx, &pb.GetObjectRequest{Queue: q.Name, Name: "a", Read: &pb.ObjectRead{Namespace: r.Namespace}})
		if err == nil && read.GetObject() == nil {
			err = fmt.Errorf("the read is not answered: %v", read)
		}
		return err
	})
	page := waitMetrics(t, b, `reconq_queue_workers{queue="sites"} 1`, `reconq_queue_keys{queue="sites",state="leased"} 0`)
	s := parse(t, page+controllerSeries)

	t.Run("promtool accepts them", func(t *testing.T) {
		promtool(t, page, "check", "metrics")
	})
	t.Run("every name in a query exists", func(t *testing.T) {
		queries := dashboardQueries(t)
		for _, a := range alerts(t) {
			queries = append(queries, query{a.Alert, a.Expr, a.Annotations["summary"] + a.Annotations["description"]})
		}
		for _, q := range queries {
			if names := s.missing(q); len(names) > 0 {
				t.Errorf("%s names what the broker does not export: %q", q.owner, names)
			}
		}
	})
	t.Run("every dashboard query gives data, and no alert fires", func(t *testing.T) {
		variables := strings.NewReplacer("$namespace", "platform", "$job", "reconq", "$queue", "sites", "$__rate_interval", "5m")
		want := map[string][]string{"ALERTS": nil}
		for _, q := range dashboardQueries(t) {
			want["group("+variables.Replace(q.expr)+")"] = []string{"{}"}
		}
		s.expect(t, want)
	})
}

func TestRealTroubleFires(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	b := r.StartBroker(rig.Manifest("parks") + rig.Manifest("waits", "for: {apiVersion: absent.example.com/v1, kind: Absent}") +
		rig.Manifest("maps", "shareObjects: true") + rig.Manifest("loses") +
		rig.Manifest("groups", "groups: {path: spec.account, of: {apiVersion: absent.example.com/v1, kind: Absent}}"))
	groups := r.Queue("groups", b)
	_, err := groups.Operator.HoldGroup(rig.Context(t), &pb.HoldGroupRequest{Queue: groups.Name})
	rig.Must(t, err)
	groups.Enqueue("a")
	// A pause keeps the key from raising other alerts.
	loses := r.Queue("loses", b)
	loses.Pause()
	loses.Enqueue("a")
	store := redis.NewClient(&redis.Options{Addr: r.Redis.Addr, ReadTimeout: rig.Patience})
	defer store.Close()
	rig.Must(t, store.Del(rig.Context(t), r.Prefix+":{loses}:ready").Err())
	widgets, maps := r.Objects(rig.Widget), r.Queue("maps", b)
	maps.Map("panics", map[string]string{"bad": "panic"}, widgets.Scope())
	maps.Map("early", nil, &pb.ObjectScope{ApiVersion: "absent.example.com/v1", Kind: "Absent"})
	watch := maps.WaitMapping().GetName()
	widgets.Create("bad")
	q := r.Queue("parks", b)
	q.Work(func(context.Context, client.Delivery) (client.Result, error) {
		return client.Result{}, client.Terminal(rig.ErrFail)
	})
	q.Enqueue("a", "b")
	rig.Must(t, os.WriteFile(b.ConfigPath, []byte(rig.Manifest("parks", "noSuchField: 1")), 0o600))
	page := waitMetrics(t, b, `reconq_queue_keys{queue="parks",state="parked"} 2`, `reconq_manifests_valid 0`,
		`reconq_queue_groups_unknown{queue="groups"} 1`, `reconq_queue_recent_loss{queue="loses"} 1`, `reconq_queue_reindexing{queue="loses"} 0`,
		`reconq_mapping_refused{queue="maps"} 1`, `reconq_mapping_set_aside_changes{queue="maps",watch="`+watch+`"} 1`,
		`reconq_watch_state{queue="maps",state="active",watch="`+watch+`"} 1`)

	parse(t, page).expect(t, map[string][]string{`count by (alertname, queue) (ALERTS{alertstate="firing"})`: {
		`{alertname="ReconqManifestInvalid"}`,
		`{alertname="ReconqQueuePending", queue="waits"}`,
		`{alertname="ReconqKeysParked", queue="parks"}`,
		`{alertname="ReconqWatchRefused", queue="maps"}`,
		`{alertname="ReconqChangesSetAside", queue="maps"}`,
		`{alertname="ReconqGroupHeld", queue="groups"}`,
		`{alertname="ReconqGroupsUnknown", queue="groups"}`,
		`{alertname="ReconqDataLost", queue="loses"}`,
		// The replay repeats the two failures every minute.
		`{alertname="ReconqRunsFailing", queue="parks"}`,
	}})
}
