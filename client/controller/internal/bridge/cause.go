package bridge

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/cache"
	kube "sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/reconq/reconq/client"
)

// causes tracks the event that a source is handling, so that the keys it adds can carry that cause.
type causes struct {
	kind string
	// handling is held during a handler. A cache of several namespaces calls it from several goroutines.
	handling sync.Mutex
	// event computes the cause lazily, at the first add, because predicates drop many events.
	event atomic.Pointer[func() client.EventCause]
}

// current returns the cause of the event being handled. After the handler has returned, it has only the kind.
func (c *causes) current() client.EventCause {
	if event := c.event.Load(); event != nil {
		return (*event)()
	}
	return client.EventCause{Kind: c.kind}
}

func (c *causes) during(event string, old, object any, handle func()) {
	cause := sync.OnceValue(func() client.EventCause { return causeOf(c.kind, event, old, object) })
	c.handling.Lock()
	defer c.handling.Unlock()
	c.event.Store(&cause)
	defer c.event.Store(nil)
	handle()
}

// causeOf describes an informer's event. old is nil, except for an update.
//
// It gives no version or writer for a list, a resync, or a delete that the watch missed. Those carry the
// version of an earlier change. If a run made that change, the broker would mistake the event for the
// key's own write.
func causeOf(kind, event string, old, object any) client.EventCause {
	key, _ := toolscache.DeletionHandlingMetaNamespaceKeyFunc(object) // An object without one stays unnamed.
	cause := client.EventCause{Kind: kind, Object: key, Event: event}
	before, updated := old.(metav1.Object)
	after, known := object.(metav1.Object)
	if !known || event == "List" || updated && before.GetResourceVersion() == after.GetResourceVersion() {
		return cause
	}
	cause.ResourceVersion = after.GetResourceVersion()
	if updated {
		cause.Writer, cause.OverwrittenWriter = writersOf(before, after, time.Now())
	} else if event == "Create" {
		cause.Writer = creatorOf(after)
	}
	return cause
}

// causeCache and causeInformer wrap a source's event handler, so that causes learns of each event.
type causeCache struct {
	cache.Cache
	causes *causes
}

func (c causeCache) GetInformer(ctx context.Context, object kube.Object, opts ...cache.InformerGetOption) (cache.Informer, error) {
	informer, err := c.Cache.GetInformer(ctx, object, opts...)
	return causeInformer{informer, c.causes}, err
}

type causeInformer struct {
	cache.Informer
	causes *causes
}

func (i causeInformer) AddEventHandlerWithOptions(h toolscache.ResourceEventHandler, o toolscache.HandlerOptions) (toolscache.ResourceEventHandlerRegistration, error) {
	return i.Informer.AddEventHandlerWithOptions(toolscache.ResourceEventHandlerDetailedFuncs{
		AddFunc: func(object any, listed bool) {
			event := "Create"
			if listed {
				event = "List"
			}
			i.causes.during(event, nil, object, func() { h.OnAdd(object, listed) })
		},
		UpdateFunc: func(old, object any) { i.causes.during("Update", old, object, func() { h.OnUpdate(old, object) }) },
		DeleteFunc: func(object any) { i.causes.during("Delete", nil, object, func() { h.OnDelete(object) }) },
	}, o)
}
