package simulation

import (
	"strconv"

	"github.com/reconq/reconq/broker/internal/cache"
)

// object is one state of an object.
type object struct {
	*cache.Object
	name, target int
}

// objects is the state of one kind, and contents that of the cluster.
type (
	objects  [objectsPerKind]*object
	contents [kindCount]objects
)

// revision is the cluster after one write.
type revision struct {
	version int
	contents
	// kind and name say which object was written.
	kind, name int
	// unordered says that the write has a version that was counted for its object alone.
	unordered bool
}

// backupDistance lies between the backup and every later version. It keeps a restored
// cluster from passing an old checkpoint, which no broker could notice.
const backupDistance = 100_000

// etcd is the cluster's true state and its history.
type etcd struct {
	// history starts with the backup. compacted is the oldest version that can still be read.
	history   []revision
	compacted int
	restored  bool
	// unordered has the kinds whose new versions are counted for each object, in counts.
	unordered [kindCount]bool
	counts    [kindCount][objectsPerKind]int
}

// newEtcd starts with two objects of each kind.
func newEtcd() *etcd {
	e := &etcd{history: []revision{{version: 1}}}
	for kind := range kindCount {
		for name := range objectsPerKind - 1 {
			e.write(kind, name, name)
		}
	}
	backup := *e.now()
	backup.kind = kindCount
	later := backup
	later.version += backupDistance
	e.history, e.compacted = []revision{backup, later}, later.version
	return e
}

func (e *etcd) now() *revision { return &e.history[len(e.history)-1] }

func (e *etcd) write(kind, name, target int) {
	o := *templates()[kind][name][target]
	if o.Version = strconv.Itoa(e.now().version + 1); e.unordered[kind] {
		e.counts[kind][name]++
		o.Version = strconv.Itoa(e.counts[kind][name])
	}
	e.set(kind, name, &object{&o, name, target})
}

// set writes an object, or deletes it if o is nil.
func (e *etcd) set(kind, name int, o *object) {
	next := revision{version: e.now().version + 1, contents: e.now().contents, kind: kind, name: name, unordered: e.unordered[kind]}
	next.contents[kind][name] = o
	e.history = append(e.history, next)
}

// restore goes back to the backup. The history is a new slice, so caches keep the old one.
func (e *etcd) restore() {
	e.history, e.compacted, e.restored = []revision{e.history[0]}, e.history[0].version, true
}

// at returns the position in the history of a version, or -1 if it cannot be read.
func (e *etcd) at(version int) int {
	if version < e.compacted || version > e.now().version {
		return -1
	}
	return len(e.history) - 1 - (e.now().version - version)
}
