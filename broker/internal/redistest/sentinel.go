package redistest

import (
	"fmt"
	"testing"
)

// Master is the name under which a Sentinel knows its primary.
const Master = "main"

// StartReplica runs a replica of s, and returns once it has caught up.
func (s *Server) StartReplica() *Server {
	s.tb.Helper()
	s.Do("config", "set", "repl-diskless-sync-delay", 0)
	replica := Start(s.tb, "--replicaof", "127.0.0.1", s.Port)
	replica.Await("master_link_status:up", "info", "replication")
	return replica
}

// StartSentinel runs a Sentinel that watches primary. It fails over when it is told
// to, and never because a busy machine was slow.
func StartSentinel(tb testing.TB, primary *Server, extraArgs ...string) *Server {
	tb.Helper()
	config := fmt.Sprintf("sentinel monitor %[1]s 127.0.0.1 %[2]s 1\nsentinel down-after-milliseconds %[1]s 600000\n", Master, primary.Port)
	return Default.launch(tb, config, append([]string{"--sentinel"}, extraArgs...))
}
