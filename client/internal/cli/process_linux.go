package cli

import "syscall"

// dieWithParent keeps a command from outliving its lease when reconq is killed.
func dieWithParent(attr *syscall.SysProcAttr) { attr.Pdeathsig = syscall.SIGKILL }
