package reads

import (
	"context"
	"fmt"
	"strconv"
	"sync"
	"time"

	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	toolscache "k8s.io/client-go/tools/cache"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

const (
	// narrowPatience is how long a read waits for a view that holds only part of a resource. It is short
	// because the wanted version may belong to an event outside that part, which never arrives.
	narrowPatience   = 25 * time.Millisecond
	minPoll, maxPoll = 200 * time.Microsecond, 10 * time.Millisecond
	// The API server sends a watch a bookmark two seconds before it ends.
	probeSeconds = 3
	// probePause keeps probes that fail at once from following each other closely.
	probePause = 500 * time.Millisecond
)

// localView is an informer that knows which version its store has reached, and which part of the resource it holds.
type localView struct {
	toolscache.SharedIndexInformer
	source   toolscache.ListerWatcherWithContext
	progress *reflectorProgress
	resource string
	scope    scope
	// clusterScoped says that the kind has no namespaces.
	clusterScoped bool
	// probes asks for a probe.
	probes chan struct{}
	// filling is full while a list from a broker works out the index values of many objects.
	filling chan struct{}

	mu        sync.Mutex
	transform toolscache.TransformFunc
	// newest is the highest version of an object that has come in.
	newest string
	// missed is a version that a run gave up waiting for.
	missed string
	// The last probe found no event for this view after quietFrom, up to quietTo. That is valid only while
	// the number of lists is still quietLists, because a restored etcd reuses versions.
	quietFrom, quietTo string
	quietLists         int
}

func newView(informer toolscache.SharedIndexInformer, source toolscache.ListerWatcherWithContext, p *reflectorProgress, mapping *meta.RESTMapping) *localView {
	return &localView{
		SharedIndexInformer: informer, source: source, progress: p, probes: make(chan struct{}, 1), filling: make(chan struct{}, 1),
		resource: mapping.Resource.GroupResource().String(), scope: scopeOf(source),
		clusterScoped: mapping.Scope.Name() == meta.RESTScopeNameRoot,
	}
}

// SetTransform is called once by the cache, also with nil. A transform sees each object
// before any handler does, which makes it the place to note the version.
func (v *localView) SetTransform(transform toolscache.TransformFunc) error {
	v.mu.Lock()
	v.transform = transform
	v.mu.Unlock()
	return v.SharedIndexInformer.SetTransform(func(object any) (any, error) {
		v.saw(versionOf(object))
		return v.transformed(object)
	})
}

func (v *localView) transformer() toolscache.TransformFunc {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.transform
}

func (v *localView) transformed(object any) (any, error) {
	if transform := v.transformer(); transform != nil {
		return transform(object)
	}
	return object, nil
}

// asStored returns an object as the informer would hold it.
func (v *localView) asStored(object runtime.Object) (client.Object, error) {
	transformed, err := v.transformed(object)
	if err != nil {
		return nil, err
	}
	stored, ok := transformed.(client.Object)
	if !ok {
		return nil, fmt.Errorf("the cache's transform returned %T, which is no object", transformed)
	}
	return stored, nil
}

func (v *localView) saw(version string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.newest = later(v.newest, version)
}

func (v *localView) newestSeen() string {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.newest
}

// position is the version up to which the store holds every event.
func (v *localView) position() string {
	position := v.progress.position()
	v.mu.Lock()
	defer v.mu.Unlock()
	if atLeast(position, v.quietFrom) && v.quietLists == v.progress.listCount() {
		return later(position, v.quietTo)
	}
	return position
}

// await waits for the view to reach a version, and reports whether it has. It does not
// wait while the view is known to be behind, so that runs go on at full speed.
func (v *localView) await(ctx context.Context, version string, patience time.Duration) bool {
	if version == "" {
		return true
	}
	if v.scope.narrow() {
		patience = min(patience, narrowPatience)
	}
	deadline := time.Now().Add(patience)
	// Neither a bookmark nor the end of a list calls a handler, so this polls.
	for pause := minPoll; ; pause = min(2*pause, maxPoll) {
		position := v.position()
		if atLeast(position, version) {
			return true
		}
		if v.giveUp(position, version, !time.Now().Before(deadline)) {
			return false
		}
		select {
		case <-time.After(pause):
		case <-ctx.Done():
			return false
		}
	}
}

func (v *localView) giveUp(position, version string, late bool) bool {
	v.mu.Lock()
	defer v.mu.Unlock()
	// A version can go down after etcd is restored, and the old one may never come.
	behind := v.missed != "" && !atLeast(position, v.missed) && atLeast(version, v.missed)
	if !behind && !late {
		return false
	}
	if !behind {
		v.missed = version
	}
	select {
	case v.probes <- struct{}{}:
	default:
	}
	return true
}

// RunWithContext also runs the probes.
func (v *localView) RunWithContext(ctx context.Context) {
	var informer sync.WaitGroup
	defer informer.Wait()
	informer.Go(func() { v.SharedIndexInformer.RunWithContext(ctx) })
	for {
		select {
		case <-v.probes:
			v.probe(ctx)
		case <-ctx.Done():
			return
		}
		select {
		case <-time.After(probePause):
		case <-ctx.Done():
		}
	}
}

// probe opens a short watch to find out whether a view that seems behind is really missing any event. It
// may not be: the wanted version may belong to an event outside its scope, or to a list. The informer's
// own watch would show that with a bookmark, but only once a minute.
func (v *localView) probe(ctx context.Context) {
	lists := v.progress.listCount()
	from := v.position()
	if from == "" {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, 3*probeSeconds*time.Second)
	defer cancel()
	w, err := v.source.WatchWithContext(ctx, metav1.ListOptions{ResourceVersion: from, TimeoutSeconds: new(int64(probeSeconds))})
	if err != nil {
		return // Runs read live meanwhile, and ask again.
	}
	defer w.Stop()
	// After any other event, the store has something to catch up on, and moves by itself.
	if event := <-w.ResultChan(); event.Type == watch.Bookmark {
		v.quiet(lists, from, versionOf(event.Object))
	}
}

func (v *localView) quiet(lists int, from, to string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if from != v.quietTo || lists != v.quietLists {
		v.quietFrom = from
	}
	v.quietTo, v.quietLists = to, lists
}

// atLeast reports whether version is at or after other. It is false if either is not a valid version, so
// atLeast(v, v) tests whether v is valid.
func atLeast(version, other string) bool {
	a, errA := strconv.ParseUint(version, 10, 64)
	b, errB := strconv.ParseUint(other, 10, 64)
	return errA == nil && errB == nil && b > 0 && a >= b
}

// later returns the later of two versions. The first is a valid one or "".
func later(version, other string) string {
	if atLeast(other, other) && !atLeast(version, other) {
		return other
	}
	return version
}
