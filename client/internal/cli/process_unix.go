//go:build unix

package cli

import (
	"os"
	"syscall"
)

var (
	// stopSignals stop the worker. They and otherSignals are passed on to its commands.
	stopSignals  = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP, syscall.SIGQUIT}
	otherSignals = []os.Signal{syscall.SIGUSR1, syscall.SIGUSR2}
)

func ownGroup() *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	dieWithParent(attr)
	return attr
}

// signalGroup signals the process group that p leads. It fails only if no
// process is left that we may signal, and then there is nothing more to do.
func signalGroup(p *os.Process, sig os.Signal) {
	_ = syscall.Kill(-p.Pid, sig.(syscall.Signal))
}

// groupRuns reports whether any process of the group that p leads has yet to exit.
func groupRuns(p *os.Process) bool {
	return syscall.Kill(-p.Pid, 0) == nil && !onlyZombies(p)
}
