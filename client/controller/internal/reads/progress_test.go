package reads

import (
	"context"
	"fmt"
	"runtime"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	kuberuntime "k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/features"
	featuretesting "k8s.io/client-go/features/testing"
	"k8s.io/client-go/rest"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
)

func podAt(name string, version int) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: strconv.Itoa(version)}}
}

// script is a source whose lists and events a test hands over one by one.
type script struct {
	lists  chan corev1.PodList
	events chan watch.Event
	rest   corev1.PodList
	// watcher is the latest watch.
	watcher atomic.Pointer[watch.ProxyWatcher]
}

// list answers in two pages.
func (s *script) list(ctx context.Context, o metav1.ListOptions) (kuberuntime.Object, error) {
	if o.Continue != "" {
		return s.rest.DeepCopy(), nil
	}
	select {
	case first := <-s.lists:
		half := len(first.Items) / 2
		s.rest = corev1.PodList{ListMeta: first.ListMeta, Items: first.Items[half:]}
		first.Items, first.Continue = first.Items[:half], "more"
		return &first, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

func (s *script) watch(context.Context, metav1.ListOptions) (watch.Interface, error) {
	w := watch.NewProxyWatcher(s.events)
	s.watcher.Store(w)
	return w, nil
}

// give hands over a list, in the form that the reflector asks for.
func (s *script) give(streamed bool, version int, pods []corev1.Pod) {
	if !streamed {
		s.lists <- corev1.PodList{ListMeta: metav1.ListMeta{ResourceVersion: strconv.Itoa(version)}, Items: pods}
		return
	}
	for _, pod := range pods {
		s.events <- watch.Event{Type: watch.Added, Object: &pod}
	}
	end := podAt("", version)
	end.Annotations = map[string]string{metav1.InitialEventsAnnotationKey: "true"}
	s.events <- watch.Event{Type: watch.Bookmark, Object: end}
}

// The test looks at the store at the first moment that the position allows. The lists are
// long, so that a position that runs ahead of the store is caught.
func TestThePositionIsNeverAheadOfARealInformersStore(t *testing.T) {
	const size = 2000
	pods := func(prefix string, newest int) (all []corev1.Pod) {
		for i := range size {
			all = append(all, *podAt(fmt.Sprint(prefix, i), newest-i))
		}
		return all
	}
	for _, streamed := range []bool{false, true} {
		t.Run(fmt.Sprint("streamed=", streamed), func(t *testing.T) {
			featuretesting.SetFeatureDuringTest(t, features.WatchListClient, streamed)
			s := &script{lists: make(chan corev1.PodList), events: make(chan watch.Event)}
			v := &localView{progress: &reflectorProgress{}}
			source := tapped(&toolscache.ListWatch{ListWithContextFunc: s.list, WatchFuncWithContext: s.watch}, v.progress)
			v.SharedIndexInformer = toolscache.NewSharedIndexInformer(source, &corev1.Pod{}, 0, nil)
			if err := v.progress.follow(v); err != nil {
				t.Fatal(err)
			}
			var informer sync.WaitGroup
			t.Cleanup(informer.Wait)
			informer.Go(func() { v.SharedIndexInformer.RunWithContext(t.Context()) })

			check := func(what, version string, want int, key string) {
				t.Helper()
				for deadline := time.Now().Add(30 * time.Second); v.position() != version; runtime.Gosched() {
					if time.Now().After(deadline) {
						t.Fatalf("%s: the position is %q, want %s", what, v.position(), version)
					}
				}
				_, found, _ := v.GetStore().GetByKey(key)
				if got := len(v.GetStore().ListKeys()); got != want || !found {
					t.Fatalf("%s: the store has %d objects, want %d; it has %q: %v", what, got, want, key, found)
				}
			}
			s.give(streamed, 10000, pods("a", 10000))
			check("the first list", "10000", size, "a1999")
			s.events <- watch.Event{Type: watch.Deleted, Object: podAt("a0", 10001)}
			check("a delete", "10001", size-1, "a1")
			s.events <- watch.Event{Type: watch.Added, Object: podAt("new", 10002)}
			s.events <- watch.Event{Type: watch.Bookmark, Object: podAt("", 10005)}
			check("a bookmark", "10005", size, "new")
			expiring := s.watcher.Load()
			s.events <- watch.Event{Type: watch.Error, Object: &apierrors.NewResourceExpired("too old").ErrStatus}
			<-expiring.StopChan()
			s.give(streamed, 20000, pods("b", 20000))
			check("a relist", "20000", size, "b1999")
		})
	}
}

func TestAStepWaitsForThoseBeforeIt(t *testing.T) {
	p := &reflectorProgress{store: toolscache.NewStore(toolscache.MetaNamespaceKeyFunc)}
	check := func(what string, err error, want string) {
		t.Helper()
		if got := p.position(); err != nil || got != want {
			t.Fatalf("%s: the position is %q, want %q (error: %v)", what, got, want, err)
		}
	}
	a, b := podAt("a", 9), podAt("b", 5)
	p.expect(listOf([]listed{listedAs(a), listedAs(b)}, "10"))
	p.expect(storeStep{kind: bookmarkStep, version: "11"})
	p.handled(a)
	check("half of a list", p.store.Add(a), "")
	check("a list and a bookmark", p.store.Add(b), "11")

	// The store equals this list already, but is about to hold an object that the list lacks.
	brief := podAt("brief", 12)
	p.expect(storeStep{kind: eventStep, version: "12"})
	p.expect(listOf([]listed{listedAs(a), listedAs(b)}, "20"))
	check("a list behind an event", nil, "11")
	err := p.store.Add(brief)
	p.handled(brief)
	check("a list whose delete is not stored", err, "12")
	check("a list that only deletes", p.store.Delete(brief), "20")

	p.expect(listOf([]listed{{"a", "3"}, listedAs(b)}, "6"))
	check("a list after a restore", p.store.Update(podAt("a", 3)), "6")
}

func TestSafeReadsRefuseAnInformerThatReordersEvents(t *testing.T) {
	gates := features.FeatureGates()
	t.Cleanup(func() { features.ReplaceFeatureGates(gates) })
	features.ReplaceFeatureGates(allOff{})
	if _, err := Guard(cache.New, Safe)(&rest.Config{}, cache.Options{}); err == nil || !strings.Contains(err.Error(), "InOrderInformers") {
		t.Errorf("got the error %v, want one that names the feature", err)
	}
}

type allOff struct{}

func (allOff) Enabled(features.Feature) bool { return false }
