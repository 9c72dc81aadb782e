package main

import (
	"io"
	"testing"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
)

func TestNewerStoreIsRefused(t *testing.T) {
	onEachStore(t, func(t *testing.T, url string) {
		a := newApp(nil, io.Discard, io.Discard)
		newer, err := a.openStore(t.Context(), &config.File{Store: url}, refuse)
		testenv.Check(t, err)
		_, err = store.DriverOf(newer).Exec(t.Context(), "INSERT INTO inorder_migrations VALUES (999)")
		testenv.Check(t, err)
		testenv.Check(t, a.cleanUp())

		s := newShell(t, broker(t), orders)
		for _, args := range [][]string{
			{"migrate"}, {"migrate", "--rebind"}, {"check"}, {"run"}, {"relay"}, {"replay", eventsFile(t)},
			{"import", write(t, "rows.csv", "key,state\na,paid\n")}, {"status"}, {"explain", "a"}, {"export", "entities"},
			{"skip", "a"}, {"retry", "a"}, {"reset", "a"}, {"prune", "--older-than", "1d"},
		} {
			s.has(s.fails(exitFailed, append(args, "--store", url)...), "version 999", "upgrade inorder")
		}
	})
}
