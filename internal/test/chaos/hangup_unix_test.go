//go:build unix

package main

import (
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/inorder/inorder/internal/test/testenv"
)

func TestHangUpCutsConnections(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testenv.Check(t, err)
	defer listener.Close()
	conn, err := net.Dial("tcp", listener.Addr().String())
	testenv.Check(t, err)
	defer conn.Close()
	hangUpOnRequest([]string{listener.Addr().String()})
	testenv.Check(t, errors.Join(askToHangUp(os.Getpid()), conn.SetDeadline(time.Now().Add(time.Minute))))
	if _, err := conn.Read(make([]byte, 1)); !errors.Is(err, io.EOF) {
		t.Errorf("got %v", err)
	}
}
