//go:build unix && !linux

package cli

import (
	"os"
	"syscall"
)

func dieWithParent(*syscall.SysProcAttr) {}

func onlyZombies(*os.Process) bool { return false }
