//go:build unix

package testenv

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"syscall"
)

const nobody = 65534

func attributes(unprivileged bool) *syscall.SysProcAttr {
	attr := &syscall.SysProcAttr{Setpgid: true}
	if unprivileged && os.Geteuid() == 0 {
		attr.Credential = &syscall.Credential{Uid: nobody, Gid: nobody}
	}
	return attr
}

// grant gives a file to the user that the program runs as.
func (p *Process) grant(path string) error {
	if attributes(p.spec.Unprivileged).Credential == nil {
		return nil
	}
	return os.Chown(path, nobody, nobody)
}

// tie makes child and dir go away when this process does. A shell waits on a
// pipe that only this process holds open; a line on it calls the shell off.
func tie(child *os.Process, dir string) (untie func(), err error) {
	const script = `read -r _ || { kill -9 $(pgrep -P "$1") "$1"; sleep 1; rm -rf "$2"; }`
	watchdog := exec.Command("sh", "-c", script, "watchdog", strconv.Itoa(child.Pid), dir)
	watchdog.SysProcAttr = attributes(false) // out of reach of Ctrl-C
	pipe, err := watchdog.StdinPipe()
	if err != nil {
		return nil, err
	}
	if err := watchdog.Start(); err != nil {
		return nil, err
	}
	return func() {
		_, _ = fmt.Fprintln(pipe)
		_ = watchdog.Wait()
	}, nil
}

// signalChildren finds children by parent rather than by process group,
// because each of Postgres's makes a group of its own.
func signalChildren(parent *os.Process, sig syscall.Signal) error {
	out, err := exec.Command("pgrep", "-P", strconv.Itoa(parent.Pid)).Output()
	if errors.Is(err, exec.ErrNotFound) {
		return err
	}
	for field := range strings.FieldsSeq(string(out)) {
		if pid, err := strconv.Atoi(field); err == nil {
			_ = syscall.Kill(pid, sig) // it may have exited
		}
	}
	return nil
}

func freeze(p *os.Process) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return signalChildren(p, syscall.SIGSTOP)
}

func thaw(p *os.Process) error {
	return errors.Join(signalChildren(p, syscall.SIGCONT), p.Signal(syscall.SIGCONT))
}

// kill first stops the parent, so that it starts no new child.
func kill(p *os.Process) error {
	if err := p.Signal(syscall.SIGSTOP); err != nil {
		return err
	}
	return errors.Join(signalChildren(p, syscall.SIGKILL), p.Kill())
}

func terminate(p *os.Process, sig syscall.Signal) error {
	return errors.Join(thaw(p), p.Signal(sig))
}
