package main

import (
	"os"
	"testing"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestAnyCommandThatUpgradesAFileSaysSoOnce(t *testing.T) {
	old, err := os.ReadFile("../../internal/test/fixtures/testdata/001.db")
	testenv.Check(t, err)
	s := newShell(t, "", orders)
	for _, command := range []string{"migrate", "check"} {
		url := "sqlite:" + write(t, "old.db", string(old))
		s.has(s.start(nil, command, "--store", url).exits(exitDone).stderr.String(), "Upgrading the store to format 2")
		s.equal(s.start(nil, command, "--store", url).exits(exitDone).stderr.String(), "")
	}
	s.equal(describeUpgrade(store.Progress{Doing: "Converting entities", Done: 1, Total: 4}), "upgrading: converting entities (25%)")
}
