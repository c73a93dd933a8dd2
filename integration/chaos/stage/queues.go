package stage

import (
	_ "embed"
	"strings"
	"time"

	"github.com/reconq/reconq/integration/chaos/check"
)

//go:embed queues.yaml
var manifests []byte

// These repeat the manifests.
const (
	namespace = "default"
	leaseTTL  = 4 * time.Second
	// watchedKinds are Widgets and ConfigMaps.
	watchedKinds = 2
)

// queue is one of the manifests. Both queues follow the same objects.
type queue struct {
	name string
	// stateless says that controllers declare its watches and map their changes.
	stateless bool
	// selector matches every object. It tells the queue's watches from the other's, at a broker's front.
	selector string
	// groups repeats the limits in its manifest.
	groups check.GroupLimits
}

var (
	rulesQueue     = queue{name: "rules", groups: check.GroupLimits{MaxInFlight: 3, Every: time.Second / 10, Burst: 3}}
	statelessQueue = queue{name: "stateless", stateless: true, selector: "!unwatched"}
	queues         = []queue{rulesQueue, statelessQueue}
)

// isForSource reports whether a name is that of the `for` kind's checkpoint, and not of a note beside it.
func isForSource(name string) bool {
	_, notes, _ := strings.Cut(strings.Replace(name, "#json", "", 1), "#")
	return strings.Contains(name, "/Widget/") && notes == ""
}
