package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
)

// dieWithParent keeps a command from outliving its lease when reconq is killed.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }

// onlyZombies reports whether all that is left of a process group has exited, and has not been
// collected. In a container without an init, nobody ever collects an orphan.
func onlyZombies(leader *os.Process) bool {
	if leader.Signal(syscall.Signal(0)) == nil {
		return false // The leader is still there, which spares the search.
	}
	files, _ := filepath.Glob("/proc/[0-9]*/stat") // It fails only for a bad pattern.
	group, found := strconv.Itoa(leader.Pid), false
	for _, file := range files {
		stat, _ := os.ReadFile(file) // A process that has gone has no fields.
		// The state, the parent and the group follow the name, which is in parentheses.
		fields := strings.Fields(string(stat[bytes.LastIndexByte(stat, ')')+1:]))
		if len(fields) > 2 && fields[2] == group {
			if fields[0] != "Z" {
				return false
			}
			found = true
		}
	}
	return found
}
