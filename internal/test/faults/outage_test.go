package faults

import (
	"testing"
	"time"
)

func TestDatabaseOutageMovesNoOffsetAndBlamesNoEvent(t *testing.T) {
	w, server := newMortalWorld(t)
	k := w.onKafka(1)
	m := w.start()
	k.send(0, "A1")
	k.awaitCommitted(1)

	check(t, server.Stop())
	events := append(w.crowd(200), "A2", "A3")
	k.send(0, events...)
	eventually(t, "the outage is reported", true, func() bool { return m.Stats().StoreErr != nil })
	throughout(t, 4*time.Second, "the group's offset", 1, k.committed)

	check(t, server.Start())
	w.unharmed(events...)
	w.applied("A", "1 2 3")
	k.awaitCommitted(int64(1 + len(events)))
	w.want(0, "SELECT count(*) FROM inorder_rejected")
}

func TestRestoredDatabaseCatchesUpFromKafka(t *testing.T) {
	t.Parallel()
	for name, restart := range map[string]bool{"consumer restarted": true, "consumer left running": false} {
		t.Run(name, func(t *testing.T) {
			w, server := newMortalWorld(t)
			k := w.onKafka(1)
			m := w.start()
			k.send(0, "A1", "B2")
			k.awaitCommitted(2)
			snapshot, err := server.Snapshot()
			check(t, err)
			k.send(0, "A2", "B1", "C1")
			k.awaitCommitted(5)
			w.applied("B", "1 2")

			if restart {
				m.stop()
			}
			check(t, server.Restore(snapshot))
			k.send(0, "A3")
			if restart {
				w.start()
			}
			w.applied("A", "1 2 3")
			w.applied("B", "1 2")
			w.applied("C", "1")
			equal(t, "runs of C1, which the restore undid", 2, w.ran("C1"))
		})
	}
}

func TestDatabaseCrashUnderLoadLosesNothing(t *testing.T) {
	w, server := newMortalWorld(t)
	started, unblock := blocks(w, "A1")
	w.start(func(s *setup) { s.HandlerTimeout = *stuck })
	crowd := w.crowd(3000)
	w.journal.send("A1", "A2")
	receive(t, "A1 to start", started)
	w.journal.send(crowd...)
	w.await(1, "SELECT least(count(*), 1) FROM effects")
	check(t, server.Kill())
	unblock()
	check(t, server.Start())
	w.landed(crowd...)
	w.applied("A", "1 2")
	w.want(0, "SELECT count(*) FROM inorder_violations")
}
