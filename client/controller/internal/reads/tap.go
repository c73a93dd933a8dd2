package reads

import (
	"context"
	"sync"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// tap wraps an informer's source, and reports every list and event to a reflectorProgress.
type tap struct {
	source   toolscache.ListerWatcherWithContext
	progress *reflectorProgress

	mu sync.Mutex
	// pages holds the objects of a list whose last page has not come.
	pages []listed
}

// tapped returns a source that reports to p.
func tapped(source toolscache.ListerWatcherWithContext, p *reflectorProgress) toolscache.ListerWatcher {
	t := &tap{source: source, progress: p}
	return &toolscache.ListWatch{ListWithContextFunc: t.list, WatchFuncWithContext: t.watch}
}

func (t *tap) list(ctx context.Context, o metav1.ListOptions) (runtime.Object, error) {
	page, err := t.source.ListWithContext(ctx, o)
	if err != nil {
		return nil, err
	}
	header, err := meta.ListAccessor(page)
	if err != nil {
		return nil, err
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	if o.Continue == "" {
		t.pages = nil
	}
	if err := meta.EachListItem(page, func(object runtime.Object) error {
		t.pages = append(t.pages, listedAs(object))
		return nil
	}); err != nil {
		return nil, err
	}
	if header.GetContinue() == "" {
		t.progress.expect(listOf(t.pages, header.GetResourceVersion()))
		t.pages = nil
	}
	return page, nil
}

func (t *tap) watch(ctx context.Context, o metav1.ListOptions) (watch.Interface, error) {
	in, err := t.source.WatchWithContext(ctx, o)
	if err != nil {
		return nil, err
	}
	events := make(chan watch.Event)
	out := watch.NewProxyWatcher(events)
	// This ends when the reflector stops the watch. watch.Filter would be left waiting to send.
	go func() {
		defer close(events)
		defer in.Stop()
		s := eventTap{progress: t.progress, listing: ptr.Deref(o.SendInitialEvents, false)}
		for {
			select {
			case event, open := <-in.ResultChan():
				if !open {
					return
				}
				s.note(event)
				select {
				case events <- event:
				case <-out.StopChan():
					return
				}
			case <-out.StopChan():
				return
			}
		}
	}()
	return out, nil
}

// eventTap turns the events of one watch into steps.
type eventTap struct {
	progress *reflectorProgress
	// listing is true while the events are those of a streamed list, which objects collects.
	listing bool
	objects []listed
}

func (s *eventTap) note(event watch.Event) {
	switch {
	case event.Type == watch.Error:
	case !s.listing && event.Type == watch.Bookmark:
		s.progress.expect(storeStep{kind: bookmarkStep, version: versionOf(event.Object)})
	case !s.listing:
		s.progress.expect(storeStep{kind: eventStep, version: versionOf(event.Object)})
	case event.Type != watch.Bookmark:
		s.objects = append(s.objects, listedAs(event.Object))
	case endsList(event.Object):
		s.progress.expect(listOf(s.objects, versionOf(event.Object)))
		s.listing, s.objects = false, nil
	}
}

func endsList(bookmark runtime.Object) bool {
	object, err := meta.Accessor(bookmark)
	return err == nil && object.GetAnnotations()[metav1.InitialEventsAnnotationKey] == "true"
}

func listedAs(object runtime.Object) listed {
	key, _ := toolscache.MetaNamespaceKeyFunc(object) // An object without a key is never found in the store.
	return listed{key, versionOf(object)}
}

func listOf(objects []listed, version string) storeStep {
	return storeStep{kind: listStep, version: version, size: len(objects), unseen: objects}
}
