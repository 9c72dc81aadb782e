package faults

import (
	"bytes"
	"context"
	"fmt"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/store"
)

// sendPadded appends an event whose value has size more bytes, of white space.
func (j *journal) sendPadded(event string, size int) {
	r := record(event)
	r.Value = append(r.Value, bytes.Repeat([]byte(" "), size)...)
	j.mu.Lock()
	r.Partition, r.Offset = j.partition, stream.Offset(len(j.records))
	j.records = append(j.records, r)
	j.mu.Unlock()
	j.send()
}

func TestLargeParkedRecordDoesNotWaitForAnotherKeysHandler(t *testing.T) {
	const memory = 3 << 20 // a third of it is for parked records
	w := newWorld(t)
	w.journal.sendPadded("A2", 5000)
	w.journal.sendPadded("B2", memory/3)
	started, unblock := blocks(w, "A2")
	defer unblock()
	w.start(func(s *setup) { s.MaxMemory = memory })
	w.await(2, "SELECT count(*) FROM inorder_parked")
	w.journal.send("A1")
	receive(t, "A2 to start", started)
	w.journal.send("B1")
	w.applied("B", "1 2")
}

func TestScatteredFailuresInLargeBatchesCostOnlyTheirEvents(t *testing.T) {
	w := newWorld(t)
	failures := []consumer.Handler{
		execs(insertNote, "bad"),
		stage(func(write *consumer.Write) { write.ExecOne("UPDATE stock SET n = 1 WHERE item = 'none'") }),
		stage(func(write *consumer.Write) {
			write.Exec(insertNote, "undone")
			store.StageCall(write, func(context.Context, any) error { return consumer.Reject(errDown) }) // InTx, on any store
		}),
	}
	var sound []string
	all := w.crowd(3000)
	for i, name := range all {
		if i%61 == 0 { // few enough for changes to share savepoints
			w.on(name, failures[i%len(failures)])
		} else {
			sound = append(sound, name)
		}
	}
	w.start()
	w.journal.send(all...)
	w.await(len(all), "SELECT count(*) FROM inorder_entities")
	w.want(fmt.Sprint(len(sound), len(sound)), "SELECT count(*) || ' ' || count(DISTINCT key) FROM effects")
	equal(t, "entities with an event applied", len(sound), len(w.history()))
	w.want(0, "SELECT count(*) FROM notes")
}

func TestFloodBehindAWaitingEventLeavesItsWaitAlone(t *testing.T) {
	t.Parallel()
	const flood = 3500 // more than one commit takes
	for kind, first := range map[string]string{"unknown_event": "A1 odd", "gap_timeout": "A2", "retry": "A1"} {
		t.Run(kind, func(t *testing.T) {
			w := newWorld(t)
			w.machine.Sequence.GapTimeout = time.Millisecond
			w.on("A1", fails)
			m := w.start(func(s *setup) { s.RetryMin, s.RetryMax = time.Hour, time.Hour })
			w.journal.send(first)
			w.await(kind, waitOf, "A")
			const wait = "SELECT concat_ws(' ', kind, since, attempts, wake_at) FROM inorder_waits"
			before := w.value(wait)
			events := make([]string, flood)
			for i := range events {
				events[i] = fmt.Sprint("A", i+3)
			}
			w.journal.send(events...)
			w.await(flood+1, "SELECT count(*) FROM inorder_parked")
			w.await(kind, waitOf, "A")
			m.stop()
			w.want("", "SELECT string_agg(kind || ' ' || n, ', ') FROM (SELECT kind, count(*) AS n FROM inorder_violations GROUP BY kind) AS v WHERE n > 1")
			w.want(before, wait)
		})
	}
}

func TestThousandsOfConflictsUnderOneNumberAreEachKeptOnce(t *testing.T) {
	const conflicts = 8000
	w := newWorld(t)
	var events []string
	for i := range conflicts {
		events = append(events, fmt.Sprint("A1 variant-", i))
	}
	w.journal.send("A1")
	w.journal.send(append(events, events[0], events[conflicts-1], "A2")...)
	w.start()
	w.applied("A", "1 2")
	w.want(conflicts, "SELECT count(*) FROM inorder_rejected")
}
