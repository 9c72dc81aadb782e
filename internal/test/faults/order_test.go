package faults

import (
	"context"
	"errors"
	"sync"
	"testing"

	"github.com/inorder/inorder/consumer"
)

var errDown = errors.New("the service is down")

func fails(context.Context, consumer.Event, *consumer.Write) error { return errDown }

// blocks makes the first run of an event's handler wait, and note that it did.
func blocks(w *world, name string) (started <-chan struct{}, unblock func()) {
	entered, released := make(chan struct{}), make(chan struct{})
	w.on(name, func(_ context.Context, _ consumer.Event, write *consumer.Write) error {
		w.on(name, nil)
		close(entered)
		write.Exec(insertNote, "late")
		return wait(w.t.Context(), released)
	})
	return entered, sync.OnceFunc(func() { close(released) })
}

func TestMoreFailingKeysThanMemoryHoldsDoNotStopOthers(t *testing.T) {
	w := newWorld(t)
	w.on("*", fails)
	w.on("B1", nil)
	failing := w.crowd(500) // the budget holds about 30
	w.journal.send(append(failing, "B1")...)
	w.start(func(s *setup) { s.MaxMemory = 64 << 10 })
	w.unharmed("B1")
	w.await(len(failing), "SELECT count(*) FROM inorder_waits WHERE kind = 'retry' AND cause = $1", errDown.Error())
	w.want(len(failing), "SELECT count(*) FROM inorder_parked")
	w.on("*", nil)
	w.landed(failing...)
}

func TestLaterEventWaitsBehindAFailingOne(t *testing.T) {
	w := newWorld(t)
	w.on("A2", fails)
	w.start()
	w.journal.send("A1", "A2", "A3 cancel")
	eventually(t, "A2 is retried", true, func() bool { return w.ran("A2") >= 3 })
	equal(t, "runs of A3", 0, w.ran("A3"))
	w.on("A2", nil)
	w.applied("A", "1 2 3")
	w.want("cancelled", "SELECT state FROM inorder_entities")
}

func TestEarlyEventIsHandledInItsTurn(t *testing.T) {
	w := newWorld(t)
	m := w.start()
	w.journal.send("A3")
	w.parked("A", "gap", "")
	w.journal.send("A1", "A2", "A4", "A5")
	w.applied("A", "1 2 3 4 5")
	w.unharmed("A1", "A2", "A3", "A4", "A5")
	m.stop()
	equal(t, "gaps", 1, m.counts().Violations["gap"])
}

func TestRepeatIsDroppedAndAConflictKept(t *testing.T) {
	w := newWorld(t)
	m := w.start()
	w.journal.send("A1", "A2", "A3")
	w.applied("A", "1 2 3")
	w.journal.send("A1", "A1 cancel")
	w.await("1 conflict", rejectedOf, "A")
	m.stop()
	w.want(string(record("A1 cancel").Value), "SELECT convert_from(value, 'UTF8') FROM inorder_rejected")
	equal(t, "duplicates", 1, m.counts().Events["duplicate"])
	equal(t, "conflicts", 1, m.counts().Violations["conflict"])
	w.unharmed("A1", "A2", "A3")
}

func TestIllegalEventNeverReachesItsHandler(t *testing.T) {
	w := newWorld(t)
	w.start()
	w.journal.send("A1 cancel", "A2")
	w.await("2 illegal_transition", rejectedOf, "A")
	w.applied("A", "1")
	equal(t, "runs of A2", 0, w.ran("A2"))
	w.want("cancelled", "SELECT state FROM inorder_entities")
}
