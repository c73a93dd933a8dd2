package bridge

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"

	"github.com/reconq/reconq/client"
)

type entries = []metav1.ManagedFieldsEntry

var testTime = time.Unix(1_800_000_000, 0)

// entry says that a manager, which last wrote some seconds before testTime, owns some labels.
func entry(manager string, secondsAgo int, labels ...string) metav1.ManagedFieldsEntry {
	fields := `{"f:metadata":{"f:labels":{`
	for i, label := range labels {
		if i > 0 {
			fields += ","
		}
		fields += `"f:` + label + `":{}`
	}
	e := metav1.ManagedFieldsEntry{Manager: manager, FieldsV1: &metav1.FieldsV1{}}
	e.Time = new(metav1.NewTime(testTime.Add(-time.Duration(secondsAgo) * time.Second)))
	if err := e.FieldsV1.UnmarshalJSON([]byte(fields + "}}}")); err != nil {
		panic(err)
	}
	return e
}

func pod(version string, managed ...metav1.ManagedFieldsEntry) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "p", ResourceVersion: version, ManagedFields: managed}}
}

func TestWritersOf(t *testing.T) {
	alone := entries{entry("a", 0, "x")}
	for name, c := range map[string]struct {
		before, after       entries
		edit                func(*corev1.Pod)
		writer, overwritten string
	}{
		"a newer time": {
			before: entries{entry("a", 9, "x"), entry("b", 0, "y")}, after: entries{entry("a", 0, "x"), entry("b", 0, "y")}, writer: "a",
		},
		"a field taken within the second": {
			before: entries{entry("a", 0, "x", "y"), entry("b", 0, "z")}, after: entries{entry("a", 0, "x"), entry("b", 0, "y", "z")},
			writer: "b", overwritten: "a",
		},
		"the last field taken":       {before: alone, after: entries{entry("b", 0, "x")}, writer: "b", overwritten: "a"},
		"a field added beside":       {before: alone, after: entries{entry("a", 0, "x"), entry("b", 0, "y")}, writer: "b"},
		"the writer's own field":     {before: alone, after: entries{entry("a", 0, "y")}, writer: "a"},
		"a second entry of a writer": {before: alone, after: entries{entry("a", 0, "x"), entry("a", 0, "y")}, writer: "a"},
		"fields taken from two": {
			before: entries{entry("a", 0, "x"), entry("b", 0, "y")}, after: entries{entry("c", 0, "x", "y")}, writer: "c",
		},
		"a second write within the second": {
			before: entries{entry("a", 1, "x"), entry("b", 0, "y")}, after: entries{entry("a", 1, "x"), entry("b", 0, "y")}, writer: "b",
		},
		"the same, when two have written in it": {
			before: entries{entry("a", 0, "x"), entry("b", 0, "y")}, after: entries{entry("a", 0, "x"), entry("b", 0, "y")},
		},
		"a change long after the newest entry": {before: entries{entry("a", 60, "x")}, after: entries{entry("a", 60, "x")}},
		"a field removed":                      {before: entries{entry("a", 0, "x", "y")}, after: alone},
		"two updates in one": {
			before: entries{entry("a", 9, "x"), entry("b", 9, "y")}, after: entries{entry("a", 1, "x"), entry("b", 0, "y")},
		},
		"stripped":             {},
		"an entry of bad JSON": {before: alone, after: entries{entry("b", 0, `"`)}},
		"a deletion's start":   {before: alone, after: alone, edit: func(p *corev1.Pod) { p.DeletionTimestamp = new(metav1.NewTime(testTime)) }},
		"a binding":            {before: alone, after: alone, edit: func(p *corev1.Pod) { p.Spec.NodeName = "n" }},
		"another object":       {before: alone, after: entries{entry("b", 0, "x")}, edit: func(p *corev1.Pod) { p.UID = "new" }},
	} {
		object := pod("2", c.after...)
		if c.edit != nil {
			c.edit(object)
		}
		if writer, overwritten := writersOf(pod("1", c.before...), object, testTime); writer != c.writer || overwritten != c.overwritten {
			t.Errorf("%s: got %q over %q, want %q over %q", name, writer, overwritten, c.writer, c.overwritten)
		}
	}
}

func TestCauseOf(t *testing.T) {
	first, second := pod("1", entry("a", 0, "x")), pod("2", entry("b", 0, "x"))
	for name, c := range map[string]struct {
		event       string
		old, object any
		want        client.EventCause
	}{
		"a create":             {"Create", nil, first, client.EventCause{ResourceVersion: "1", Writer: "a"}},
		"a create, seen late":  {"Create", nil, pod("2", entry("a", 1, "x"), entry("b", 0, "y")), client.EventCause{ResourceVersion: "2"}},
		"an update":            {"Update", first, second, client.EventCause{ResourceVersion: "2", Writer: "b", OverwrittenWriter: "a"}},
		"a delete":             {"Delete", nil, second, client.EventCause{ResourceVersion: "2"}},
		"a delete, seen late":  {"Delete", nil, toolscache.DeletedFinalStateUnknown{Key: "ns/p", Obj: first}, client.EventCause{}},
		"a list":               {"List", nil, first, client.EventCause{}},
		"an informer's resync": {"Update", first, first, client.EventCause{}},
	} {
		c.want.Kind, c.want.Object, c.want.Event = "Pod", "ns/p", c.event
		if diff := cmp.Diff(c.want, causeOf("Pod", c.event, c.old, c.object)); diff != "" {
			t.Errorf("%s (-want +got):\n%s", name, diff)
		}
	}
}

func TestAnAddThatIsSentAgainKeepsTheLatestCause(t *testing.T) {
	f := newForwarder(Options{}, nil, nil)
	f.addKey("a", 5, 0, client.EventCause{ResourceVersion: "1"})
	unsent := f.take(1)
	f.addKey("a", 0, 0, client.EventCause{ResourceVersion: "2"})
	f.putBack(unsent)
	if got := f.take(1)[slot{key: "a"}]; got.cause.ResourceVersion != "2" || got.priority != 5 {
		t.Errorf("got %+v, want version 2 at priority 5", got)
	}
}
