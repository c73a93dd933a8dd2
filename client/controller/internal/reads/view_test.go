package reads

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"

	reconq "github.com/reconq/reconq/client"
)

// at returns a view whose store is at a version, and whose probes get the given events.
func at(version, resource string, s scope, events ...watch.Event) *localView {
	source := &toolscache.ListWatch{WatchFuncWithContext: func(context.Context, metav1.ListOptions) (watch.Interface, error) {
		result := make(chan watch.Event, len(events))
		for _, e := range events {
			result <- e
		}
		close(result)
		return watch.NewProxyWatcher(result), nil
	}}
	return &localView{source: source, progress: &reflectorProgress{reached: version}, resource: resource, scope: s, probes: make(chan struct{}, 1)}
}

func bookmark(v *localView, version string) {
	v.progress.expect(storeStep{kind: bookmarkStep, version: version})
}

func newRun(t *testing.T, versions map[string]string) *runNeeds {
	ctx, _ := ForRun(t.Context(), reconq.Delivery{ReadVersions: versions})
	return ctx.Value(runKey{}).(*runNeeds)
}

// expect takes its time from synctest's clock.
func expect(t *testing.T, r *runNeeds, want bool, wait time.Duration, views ...*localView) {
	t.Helper()
	start := time.Now()
	got := r.caughtUp(t.Context(), views)
	if took := time.Since(start); got != want || took < wait || took > wait+2*maxPoll {
		t.Errorf("caught up is %v after %v, want %v after %v", got, took, want, wait)
	}
}

func TestARunWaitsOnceAndNoLongerThanItMust(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		pods, nodes, secrets := at("9", "pods", scope{}), at("9", "nodes", scope{}), at("9", "secrets", scope{})
		versions := map[string]string{"pods": "10", "nodes": "10"}
		r := newRun(t, versions)
		expect(t, r, true, 0, secrets)
		time.AfterFunc(300*time.Millisecond, func() { bookmark(pods, "10") })
		expect(t, r, true, 300*time.Millisecond, pods)
		expect(t, r, false, 690*time.Millisecond, nodes) // what is left of the second
		expect(t, newRun(t, versions), false, 0, nodes)

		bookmark(nodes, "10")
		expect(t, r, false, 0, nodes) // It has read live, and may have seen later state.
		expect(t, newRun(t, versions), true, 0, nodes)
		expect(t, newRun(t, map[string]string{"nodes": "11"}), false, patience, nodes)
	})
}

func TestANarrowViewIsHardlyWaitedFor(t *testing.T) {
	pod := func(version string) *corev1.Pod {
		return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{ResourceVersion: version}}
	}
	for name, c := range map[string]struct {
		events []watch.Event
		want   bool
	}{
		"quiet":          {[]watch.Event{{Type: watch.Bookmark, Object: pod("20")}}, true},
		"quiet so far":   {[]watch.Event{{Type: watch.Bookmark, Object: pod("19")}}, false},
		"an event waits": {[]watch.Event{{Type: watch.Added, Object: pod("12")}, {Type: watch.Bookmark, Object: pod("20")}}, false},
		"no bookmark":    {nil, false},
	} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				v, versions := at("9", "pods", scope{namespace: "shop"}, c.events...), map[string]string{"pods": "20"}
				expect(t, newRun(t, versions), false, narrowPatience, v)
				<-v.probes
				v.probe(t.Context())
				expect(t, newRun(t, versions), c.want, 0, v)
			})
		})
	}
}

func TestWhatAProbeFoundEndsWithTheNextList(t *testing.T) {
	v := &localView{progress: &reflectorProgress{store: toolscache.NewStore(toolscache.MetaNamespaceKeyFunc)}}
	v.progress.expect(storeStep{kind: listStep, version: "500"})
	v.quiet(v.progress.listCount(), "500", "900")
	if got := v.position(); got != "900" {
		t.Fatalf("the position after a probe is %s, want 900", got)
	}
	// A restored etcd can have other events between 500 and 900.
	v.progress.expect(storeStep{kind: listStep, version: "600"})
	if got := v.position(); got != "600" {
		t.Errorf("the position after another list is %s, want 600", got)
	}
}
