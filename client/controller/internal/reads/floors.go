package reads

import (
	"context"
	"sync"
	"time"
)

// doubtPeriod is how long a write with an unknown outcome, such as one that timed out, may still take effect.
const doubtPeriod = 15 * time.Second

// floors has the floor of each resource. The zero value is ready.
type floors struct {
	// byResource maps a resource to its *floor.
	byResource sync.Map
	strays     strays
}

func (all *floors) of(resource string) *floor {
	f, ok := all.byResource.Load(resource)
	if !ok {
		f, _ = all.byResource.LoadOrStore(resource, &floor{})
	}
	return f.(*floor)
}

// versions returns the floor of each resource. If there are more than maxVersions, it leaves out the oldest.
func (all *floors) versions() map[string]string {
	versions := map[string]string{}
	for resource, f := range all.byResource.Range {
		if version := f.(*floor).mark().version; version != "" {
			versions[resource.(string)] = version
		}
	}
	for len(versions) > maxVersions {
		oldest := ""
		for resource, version := range versions {
			if oldest == "" || atLeast(versions[oldest], version) {
				oldest = resource
			}
		}
		delete(versions, oldest)
	}
	return versions
}

// floor is the oldest version of one resource that a read in this process may return. For example, once
// the process has written a Pod at version 100, no read of Pods may show a state from before 100.
type floor struct {
	mu      sync.Mutex
	version string
	// written is the latest version that is known to be, or to cover, a write of this process.
	written string
	// unversioned counts the writes that returned no version. covered counts those, from the first on,
	// that are known to be at or before version. While covered is lower, reads must go to the API server.
	unversioned, covered int
	// doubtEnds is when the last write with an unknown outcome can no longer take effect. A request that
	// begins earlier does not cover that write.
	doubtEnds time.Time
	// lastDelete, if set, is a delete whose watch event has a version that covers all the unversioned writes.
	lastDelete *deletion
	// unlistable is a version at which the API server could not list.
	unlistable string
}

// mark is a floor as it was when a request began.
type mark struct {
	version, written string
	// complete says that version covers every write.
	complete bool
	// covers counts the unversioned writes that are certain to be stored before the request is.
	covers int
	// listable says that a list at exactly this version is worth trying.
	listable bool
}

func (f *floor) mark() mark {
	f.mu.Lock()
	defer f.mu.Unlock()
	m := mark{
		version: f.version, written: f.written, complete: f.covered == f.unversioned,
		covers: f.unversioned, listable: f.version != "" && f.version != f.unlistable,
	}
	if !m.complete && time.Now().Before(f.doubtEnds) {
		m.covers = f.covered
	}
	return m
}

// settled is like mark, but first tries to learn the version of the last delete.
func (f *floor) settled(ctx context.Context) mark {
	f.mu.Lock()
	d := f.lastDelete
	f.lastDelete = nil
	f.mu.Unlock()
	if d != nil {
		ctx, cancel := context.WithTimeout(ctx, watchPatience)
		defer cancel()
		d.exactVersion(ctx) // It calls cover.
	}
	return f.mark()
}

func (f *floor) raise(version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.version = later(f.version, version)
}

// cover records that version is at or after the first count unversioned writes.
func (f *floor) cover(count int, version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.coverLocked(count, version)
}

func (f *floor) coverLocked(count int, version string) {
	if !atLeast(version, version) {
		return
	}
	f.version, f.written, f.covered = later(f.version, version), later(f.written, version), max(f.covered, count)
	if f.covered == f.unversioned {
		f.lastDelete = nil
	}
}

// wrote takes note of a write that changed something, or may have. For a delete it sets d.found.
func (f *floor) wrote(began mark, did effect, version string, created bool, d *deletion) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if did == stored && atLeast(version, version) {
		if !created {
			began.covers = 0
		}
		f.coverLocked(began.covers, version)
		return
	}
	f.unversioned++
	f.lastDelete = nil
	switch count := f.unversioned; {
	case did == inDoubt:
		f.doubtEnds = time.Now().Add(doubtPeriod)
	case did == deleted && began.covers == count-1:
		d.found = func(version string) { f.cover(count, version) }
		f.lastDelete = new(*d)
	}
}

// listed raises the floor after a consistent list at version. It reports whether the list is older than
// the floor, which means that etcd was restored. sameSince is the oldest version known to give the same
// answer. It is the better floor, because the list has etcd's newest version, which the watch of a quiet
// resource is slow to reach.
func (f *floor) listed(began mark, version, sameSince string) (restored bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case atLeast(began.version, version) && began.version != version:
		// Versions seen during this list were below the old floor, and were lost. Force one more live read.
		f.version, f.written, f.lastDelete = version, "", nil
		f.unversioned++
		return true
	case began.covers > f.covered:
		f.coverLocked(began.covers, version)
	default:
		f.version = later(f.version, sameSince)
	}
	return false
}

func (f *floor) cannotListAt(version string) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.unlistable = version
}
