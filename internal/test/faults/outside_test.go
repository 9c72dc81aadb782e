package faults

import (
	"context"
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/test/callertest"
)

func (w *world) operator() *admin.Admin {
	a, err := admin.New(w.store(), w.machine)
	check(w.t, err)
	return a
}

func TestImportWithNoNumberStartsAtTheFirstParked(t *testing.T) {
	w := newWorld(t)
	other, reads := reading(1)
	w.start(reads, func(s *setup) { s.NoTimers = true })
	other.send("A5", "A6", "A7")
	w.await(3, "SELECT count(*) FROM inorder_parked")
	a := w.operator()
	_, err := a.Import(t.Context(), func(yield func(admin.ImportRow, error) bool) {
		yield(admin.ImportRow{Key: "A", State: "open"}, nil)
	})
	check(t, err)

	started, release := make(chan struct{}), make(chan struct{})
	w.on("A5", func(ctx context.Context, _ consumer.Event, _ *consumer.Write) error {
		w.on("A5", nil)
		close(started)
		return errors.Join(errDown, wait(ctx, release))
	})
	w.start()
	receive(t, "A5 to start", started)
	other.send("A8")
	w.await(8, "SELECT coalesce(high, seq) FROM inorder_entities")
	close(release)
	w.applied("A", "5 6 7 8")
}

func TestPrunesAndTransitionsUnderTrafficRepeatNothing(t *testing.T) {
	w := newWorld(t)
	a, open := w.operator(), callertest.OnPostgres
	if w.mysql != nil {
		open = callertest.MySQL
	}
	service := open(t, w.url)
	machine, err := w.machine.Compile()
	check(t, err)
	m := w.start()
	var sent []string
	for round := range 30 {
		for seq := 5*round + 5; seq > 5*round; seq-- {
			sent = append(sent, "A"+strconv.Itoa(seq), "B"+strconv.Itoa(seq))
		}
		w.journal.send(sent[max(0, len(sent)-30):]...)
		_, err := a.Prune(t.Context(), admin.PruneOptions{OlderThan: time.Microsecond})
		check(t, err)
		check(t, service.Do(func(tx *callertest.Tx) error {
			_, err := tx.Transition(machine, "A", "change")
			return err
		}))
	}
	w.await(len(sent), "SELECT count(DISTINCT (key, seq)) FROM effects")
	m.stop()
	w.want(0, "SELECT count(*) FROM (SELECT seq, row_number() OVER (PARTITION BY key ORDER BY id) AS n FROM effects) AS e WHERE seq <> n")
	w.want(0, "SELECT count(*) FROM inorder_rejected")
}

func TestRejectionDoesNotOutliveTheWriteThatCausedIt(t *testing.T) {
	w := newWorld(t)
	w.exec(`INSERT INTO stock VALUES ('last', 1);
		CREATE TABLE labels (item text REFERENCES stock DEFERRABLE INITIALLY DEFERRED)`)
	take := func(ctx context.Context, tx pgx.Tx) error {
		tag, err := tx.Exec(ctx, "UPDATE stock SET n = n - 1 WHERE item = 'last' AND n > 0")
		if err == nil && tag.RowsAffected() == 0 {
			return consumer.Reject(errors.New("sold out"))
		}
		return err
	}
	w.on("A1", stage(func(write *consumer.Write) {
		pgstore.InTx(write, take)
		write.Exec("INSERT INTO labels VALUES ('no such item')")
	}))
	w.on("B1", inTx(take))
	w.start()
	w.landed(w.among()...) // batches start small
	w.among("A1", "B1")
	w.applied("B", "1")
}
