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

func TestMigrateSaysWhatItDid(t *testing.T) {
	t.Parallel()
	old, err := os.ReadFile("../../internal/test/fixtures/testdata/001.db")
	testenv.Check(t, err)
	for name, c := range map[string]struct {
		url  func(*testing.T) string
		want string
	}{
		"old":      {func(t *testing.T) string { return "sqlite:" + write(t, "old.db", string(old)) }, "Upgraded"},
		"sqlite":   {sqliteURL, "Created"},
		"postgres": {func(t *testing.T) string { return testenv.PostgresURL(t) }, "Created"},
		"mysql":    {func(t *testing.T) string { return testenv.MySQLURL(t) }, "Created"},
	} {
		t.Run(name, func(t *testing.T) {
			s := newShell(t, "store: "+c.url(t), orders)
			s.has(s.ok("migrate"), c.want)
			s.has(s.ok("migrate"), "up to date")
		})
	}
}
