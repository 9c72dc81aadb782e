package faults

import (
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
)

// insertsMany stages a run of one INSERT, which the store may merge.
func insertsMany(sql string, rows int) consumer.Handler {
	return stage(func(w *consumer.Write) {
		for i := range rows {
			w.Exec(sql, int64(i+1))
		}
	})
}

func TestMergedInsertsKeepTheirValuesAndOrder(t *testing.T) {
	w := newWorld(t)
	w.exec("CREATE TABLE items (id serial, n bigint, statement int DEFAULT length(current_query()))")
	w.on("A1", insertsMany("INSERT INTO items (n) VALUES ($1)", 234))
	w.start()
	w.journal.send("A1")
	w.unharmed("A1")
	w.want(234, "SELECT count(*) FROM items WHERE n = id")
	w.want(true, "SELECT count(DISTINCT statement) > 1 FROM items") // they were merged
}

func TestTriggersSeeEachInsertAsAStatement(t *testing.T) {
	w := newWorld(t)
	w.exec(`CREATE TABLE items (n bigint);
		CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO notes VALUES (TG_OP); RETURN NULL; END';
		CREATE TRIGGER note AFTER INSERT ON items FOR EACH STATEMENT EXECUTE FUNCTION note()`)
	w.on("A1", insertsMany("INSERT INTO items VALUES ($1)", 120))
	w.start()
	w.journal.send("A1")
	w.unharmed("A1")
	w.want(120, "SELECT count(*) FROM notes")
}

// A statement described before the change must not have its bytes read as the
// new type after it.
func TestInsertsSurviveAlterTable(t *testing.T) {
	t.Parallel()
	for _, mode := range []pgx.QueryExecMode{pgx.QueryExecModeCacheStatement, pgx.QueryExecModeCacheDescribe} {
		for _, newType := range []string{"double precision", "integer", "numeric"} {
			t.Run(mode.String()+" "+newType, func(t *testing.T) {
				const insert = "INSERT INTO items VALUES ($1)"
				w := newWorld(t)
				w.exec("CREATE TABLE items (n bigint)")
				w.on("A1", insertsMany(insert, 1))
				w.on("A2", insertsMany(insert, 100))
				w.start(func(s *setup) {
					s.pool = func(c *pgxpool.Config) { c.MaxConns, c.ConnConfig.DefaultQueryExecMode = 1, mode }
				})
				w.journal.send("A1")
				w.landed("A1")
				w.exec("ALTER TABLE items ALTER n TYPE " + newType)
				w.journal.send("A2")
				w.applied("A", "1 2")
				w.want(5051, "SELECT sum(n) FROM items")
			})
		}
	}
}

func TestOneBadRowAmongMergedInsertsCostsOnlyItsEvent(t *testing.T) {
	w := newWorld(t)
	w.exec("ALTER TABLE effects ADD CONSTRAINT not_a CHECK (key <> 'A')")
	w.start()
	w.unharmed(w.among("A1")...)
	w.parked("A", "retry", "not_a")
}
