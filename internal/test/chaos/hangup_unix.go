//go:build unix

package main

import (
	"os"
	"os/signal"
	"slices"
	"syscall"

	"github.com/inorder/inorder/internal/test/testenv"
)

// Clients go to whatever address a broker advertises, so no proxy stands between
// them. A member cuts its own connections instead, on a signal that does nothing
// to a process that is not yet listening.
const (
	hangUpSignal = syscall.SIGWINCH
	maxFiles     = 1024
)

func askToHangUp(pid int) error { return syscall.Kill(pid, hangUpSignal) }

func hangUpOnRequest(addrs []string) {
	requests := make(chan os.Signal, 1)
	signal.Notify(requests, hangUpSignal)
	go func() {
		for range requests {
			for fd := range maxFiles {
				peer, _ := syscall.Getpeername(fd) // most are no socket
				if tcp, ok := peer.(*syscall.SockaddrInet4); ok && slices.Contains(addrs, testenv.Addr(tcp.Port)) {
					_ = syscall.Shutdown(fd, syscall.SHUT_RDWR) // it may just have been closed
				}
			}
		}
	}()
}
