package redistest

import (
	"strconv"
	"strings"
	"testing"
)

const shards, slots = 3, 16384

// Cluster is three primaries, each with a third of the slots.
type Cluster struct {
	// URL lists every node.
	URL   string
	Nodes []*Server
}

// StartCluster runs a Cluster until the test ends, and returns once every slot is served.
func (f Flavor) StartCluster(tb testing.TB, extraArgs ...string) *Cluster {
	tb.Helper()
	c := &Cluster{}
	var addrs []string
	for i := range shards {
		// The default bus port, 10000 higher, may be another test's.
		bus := strconv.Itoa(reservePort(tb))
		node := f.Start(tb, append([]string{"--cluster-enabled", "yes", "--cluster-port", bus}, extraArgs...)...)
		node.Do("cluster", "set-config-epoch", i+1)
		node.Do("cluster", "addslotsrange", i*slots/shards, (i+1)*slots/shards-1)
		for _, other := range c.Nodes {
			other.Do("cluster", "meet", "127.0.0.1", node.Port, bus)
		}
		c.Nodes, addrs = append(c.Nodes, node), append(addrs, node.Addr)
	}
	for _, node := range c.Nodes {
		node.Await("cluster_state:ok", "cluster", "info")
	}
	c.URL = "redis+cluster://" + strings.Join(addrs, ",")
	return c
}

// Home returns a key's slot, and the index of the node that had it at the start.
func (c *Cluster) Home(key string) (slot, node int) {
	first := c.Nodes[0]
	slot, err := strconv.Atoi(first.Do("cluster", "keyslot", key))
	if err != nil {
		first.tb.Fatal(err)
	}
	for slot >= (node+1)*slots/shards {
		node++
	}
	return slot, node
}

// Epoch returns the newest epoch that a Cluster node knows of.
func (s *Server) Epoch() string {
	s.tb.Helper()
	_, rest, _ := strings.Cut(s.Do("cluster", "info"), "cluster_current_epoch:")
	epoch, _, _ := strings.Cut(rest, "\r")
	return epoch
}
