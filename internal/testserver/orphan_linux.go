package testserver

import (
	"os/exec"
	"syscall"
)

// DieWithTest has a command killed if the test binary ends without running its
// cleanups, as it does on a time-out. Call it before the command starts.
func DieWithTest(command *exec.Cmd) {
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
}
