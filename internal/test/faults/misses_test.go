package faults

import (
	"context"
	"os"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
)

const takeOne = "UPDATE stock SET n = n - 1 WHERE item = $1 AND n > 0"

func TestMissesCauseNoServerError(t *testing.T) {
	w, pg := newPrivateWorld(t)
	w.exec("INSERT INTO stock VALUES ('scarce', 50)")
	w.on("*", stage(func(w *consumer.Write) {
		w.ExecOne(takeOne, "scarce")
		w.Exec(insertNote, "sold")
	}))
	w.start()
	before, err := os.ReadFile(pg.LogPath())
	check(t, err)
	crowd := w.among()
	w.await(len(crowd)-50, "SELECT count(*) FROM inorder_rejected WHERE reason = 'exec_one'")
	w.await(50, "SELECT count(*) FROM effects")
	w.want(50, "SELECT count(*) FROM notes")
	w.want(0, "SELECT n FROM stock WHERE item = 'scarce'")
	log, err := os.ReadFile(pg.LogPath())
	check(t, err)
	for line := range strings.Lines(string(log[len(before):])) {
		// Batches that want the one row at once may wait too long for each other.
		if strings.Contains(line, "ERROR") && !strings.Contains(line, "canceling statement") && !strings.Contains(line, "ran too long") {
			t.Error(line)
		}
	}
}

func TestMissLeavesNothingBehind(t *testing.T) {
	noting := func(ctx context.Context, tx pgx.Tx) error {
		_, err := tx.Exec(ctx, insertNote, "called")
		return err
	}
	misses := func(before, after func(*consumer.Write)) culprit {
		return culprit{ends: "exec_one", handler: stage(func(w *consumer.Write) {
			before(w)
			w.ExecOne(takeOne, "gone")
			after(w)
		})}
	}
	nothing, call := func(*consumer.Write) {}, func(w *consumer.Write) { pgstore.InTx(w, noting) }
	costsOnlyItself(t, `CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN INSERT INTO notes VALUES ('tried'); RETURN NULL; END $$;
		CREATE TRIGGER note AFTER UPDATE ON stock EXECUTE FUNCTION note()`, map[string]culprit{
		"a statement after it fails": misses(nothing, func(w *consumer.Write) { w.Exec(insertNote, "bad") }),
		"InTx before it":             misses(call, nothing),
		"InTx after it":              misses(nothing, call),
	})
}

// A1 writes and then misses. What it wrote, had it stayed, would make B1 miss or fail.
func TestWritesOfAMissDecideNoOtherEvent(t *testing.T) {
	t.Parallel()
	for name, write := range map[string]func(*consumer.Write){
		"miss":    func(w *consumer.Write) { w.ExecOne(takeOne, "last") },
		"failure": func(w *consumer.Write) { w.Exec("INSERT INTO stock VALUES ('new', 1)") },
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.exec("INSERT INTO stock VALUES ('last', 1)")
			w.on("A1", stage(func(w *consumer.Write) {
				write(w)
				w.ExecOne(takeOne, "gone")
			}))
			w.on("B1", stage(write))
			w.start()
			crowd := w.among("A1", "B1")
			w.unharmed(append(crowd, "B1")...)
			// If B1 came first, A1's own statement may fail before it can miss.
			w.await(1, "SELECT (SELECT count(*) FROM inorder_rejected) + (SELECT count(*) FROM inorder_waits)")
			w.want("", effectsOf, "A")
		})
	}
}

func TestInsertsByExecOneAreCountedOneByOne(t *testing.T) {
	w := newWorld(t)
	w.on("*", stage(func(w *consumer.Write) {
		const insert = "INSERT INTO stock VALUES ($1, $2) ON CONFLICT DO NOTHING"
		for range 10 {
			w.ExecOne(insert, "gone", 0)
		}
	}))
	w.start()
	w.journal.send("A1")
	w.await("1 exec_one", rejectedOf, "A")
}
