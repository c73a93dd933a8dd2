package cli

import (
	"os"
	"syscall"
)

var (
	stopSignals  = []os.Signal{os.Interrupt, syscall.SIGTERM}
	otherSignals []os.Signal
)

func ownGroup() *syscall.SysProcAttr {
	return &syscall.SysProcAttr{CreationFlags: syscall.CREATE_NEW_PROCESS_GROUP}
}

// signalGroup ends p alone: Windows has no signals to pass on. It fails only if p has ended.
func signalGroup(p *os.Process, _ os.Signal) { _ = p.Kill() }

// groupRuns is false, since there is nothing to wait for after signalGroup.
func groupRuns(*os.Process) bool { return false }
