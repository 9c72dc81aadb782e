package testenv

import (
	"errors"
	"os"
	"syscall"
	"unsafe"

	"golang.org/x/sys/windows"
)

func attributes(bool) *syscall.SysProcAttr { return nil }

func (p *Process) grant(string) error { return nil }

// tie puts child in a job, which Windows ends when its last handle closes.
func tie(child *os.Process, _ string) (untie func(), err error) {
	job, err := windows.CreateJobObject(nil, nil)
	if err != nil {
		return nil, err
	}
	var limits windows.JOBOBJECT_EXTENDED_LIMIT_INFORMATION
	limits.BasicLimitInformation.LimitFlags = windows.JOB_OBJECT_LIMIT_KILL_ON_JOB_CLOSE
	_, limitErr := windows.SetInformationJobObject(job, windows.JobObjectExtendedLimitInformation,
		uintptr(unsafe.Pointer(&limits)), uint32(unsafe.Sizeof(limits)))
	var assignErr error
	handleErr := child.WithHandle(func(handle uintptr) {
		assignErr = windows.AssignProcessToJobObject(job, windows.Handle(handle))
	})
	untie = func() { _ = windows.CloseHandle(job) }
	if err := errors.Join(limitErr, handleErr, assignErr); err != nil {
		untie()
		return nil, err
	}
	return untie, nil
}

func freeze(*os.Process) error { return errors.ErrUnsupported }

func thaw(*os.Process) error { return errors.ErrUnsupported }

func kill(p *os.Process) error { return p.Kill() }

// terminate kills, because Windows has no signal that asks.
func terminate(p *os.Process, _ syscall.Signal) error { return p.Kill() }
