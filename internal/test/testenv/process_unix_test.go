//go:build unix

package testenv

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
)

// The test runs itself as a parent that starts Postgres and then gets SIGKILL.
func TestServerDiesWithItsParent(t *testing.T) {
	if os.Getenv("TESTENV_AS_PARENT") != "" {
		pg := NewPostgres(t)
		Check(t, os.WriteFile("server", []byte(pg.Addr+"\n"+pg.Dir+"\n."), 0o600))
		<-pg.Exited()
		return
	}
	_, err := postgresBin()
	Check(t, err)
	self, err := os.Executable()
	Check(t, err)
	parent, err := StartProcess(Spec{Name: "parent", Path: self, Args: []string{"-test.run=^" + t.Name() + "$"}, Env: []string{"TESTENV_AS_PARENT=1"}})
	Own(t, parent, err)
	var server []string
	Check(t, awaitReady(func(context.Context) error {
		content, _ := os.ReadFile(filepath.Join(parent.Dir, "server"))
		if server = strings.Split(string(content), "\n"); len(server) < 3 {
			return errors.New("no server yet")
		}
		return nil
	}, parent.Exited()))

	Check(t, syscall.Kill(parent.PID(), syscall.SIGKILL))
	Check(t, awaitReady(func(ctx context.Context) error {
		if _, err := os.Stat(server[1]); err == nil || Listening(server[0])(ctx) == nil {
			return errors.New("the server or its directory is still there")
		}
		return nil
	}, nil))
}
