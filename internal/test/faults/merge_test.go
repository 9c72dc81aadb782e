package faults

import (
	"context"
	"errors"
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

const insertItem = "INSERT INTO items (n) VALUES ($1)"

func TestMergedInsertsKeepTheirValuesAndOrder(t *testing.T) {
	w := newWorld(t)
	w.exec(`CREATE TYPE size AS ENUM ('small'); CREATE DOMAIN positive AS int DEFAULT 1 CHECK (VALUE > 0);
		CREATE TABLE items (id serial PRIMARY KEY, other int GENERATED ALWAYS AS IDENTITY, n bigint CHECK (n BETWEEN 1 AND 999),
			twice bigint GENERATED ALWAYS AS (2 * n) STORED, token uuid DEFAULT gen_random_uuid() UNIQUE,
			at timestamptz DEFAULT now(), due timestamptz DEFAULT CURRENT_TIMESTAMP + interval '1 day',
			item varchar(20) DEFAULT 'plenty' REFERENCES stock CHECK (item IN ('plenty', 'gone')),
			size size DEFAULT 'small', sizes size[], units positive, more jsonb DEFAULT '{}');
		CREATE INDEX ON items (lower(item)) WHERE n IS NOT NULL;
		CREATE TABLE parts (item int REFERENCES items)`)
	w.on("A1", insertsMany(insertItem, 234))
	w.start()
	w.journal.send("A1")
	w.unharmed("A1")
	w.want(234, "SELECT count(*) FROM items WHERE n = id AND n = other")
	w.want(2+3+4, "SELECT count(DISTINCT cmin::text) FROM items") // statements of 100, 10 and 1
}

func TestInsertsThatCouldTellAreNotMerged(t *testing.T) {
	const (
		functions = `CREATE TABLE items (n bigint); SET check_function_bodies = off;
			CREATE FUNCTION stored() RETURNS bigint LANGUAGE plpgsql STABLE AS 'BEGIN RETURN (SELECT count(*) FROM public.items); END';
			CREATE FUNCTION fixed(bigint) RETURNS bigint LANGUAGE plpgsql IMMUTABLE AS 'BEGIN RETURN stored(); END';
			CREATE FUNCTION within(bigint, bigint) RETURNS boolean LANGUAGE sql STABLE AS 'SELECT stored() < $2';
			CREATE OPERATOR <<< (FUNCTION = within, LEFTARG = bigint, RIGHTARG = bigint);
			CREATE DOMAIN capped AS bigint CHECK (stored() < 50);
			CREATE DOMAIN numbered AS bigint DEFAULT stored();
			CREATE DOMAIN wrapped AS capped;`
		addColumn = "ALTER TABLE items ADD m "
	)
	t.Parallel()
	// With no cause, 100 rows must all differ in m.
	for name, c := range map[string]struct{ schema, cause string }{
		"default":             {addColumn + "bigint DEFAULT stored()", ""},
		"statement_timestamp": {addColumn + "timestamptz DEFAULT statement_timestamp()", ""},
		"domain's default":    {addColumn + "numbered", ""},
		"generated column":    {addColumn + "bigint GENERATED ALWAYS AS (fixed(n)) STORED", ""},
		"check":               {"ALTER TABLE items ADD CHECK (stored() < 50)", "items_check"},
		"operator":            {"ALTER TABLE items ADD CHECK (n <<< 50)", "items_n_check"},
		"domain's check":      {addColumn + "capped DEFAULT 1", "capped_check"},
		"domain of a domain":  {addColumn + "wrapped DEFAULT 1", "capped_check"},
		"cast to a domain":    {"ALTER TABLE items ADD CHECK (n::capped > 0)", "capped_check"},
		"index expression":    {"CREATE INDEX ON items ((1 / (50 - fixed(n))))", "division by zero"},
		"index predicate":     {"CREATE INDEX ON items (n) WHERE 1 / (50 - fixed(n)) > 0", "division by zero"},
		"foreign key to the partition's parent": {`DROP TABLE items;
			CREATE TABLE whole (n bigint PRIMARY KEY, m bigint DEFAULT 2) PARTITION BY RANGE (n);
			CREATE TABLE items PARTITION OF whole DEFAULT;
			ALTER TABLE whole ADD FOREIGN KEY (m) REFERENCES whole`, "whole_m_fkey"},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.exec(functions + c.schema)
			w.on("A1", insertsMany(insertItem, 100))
			w.start()
			w.journal.send("A1")
			if c.cause != "" {
				w.parked("A", "retry", c.cause)
				return
			}
			w.unharmed("A1")
			w.want(100, "SELECT count(DISTINCT m) FROM items")
		})
	}
}

const noteEachStatement = `
	CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql AS 'BEGIN INSERT INTO notes VALUES (TG_OP); RETURN NULL; END';
	CREATE TRIGGER note AFTER INSERT ON items FOR EACH STATEMENT EXECUTE FUNCTION note()`

func TestTriggerIsNoticedAtOnce(t *testing.T) {
	w := newWorld(t)
	w.exec("CREATE TABLE items (n bigint)")
	w.on("A1", insertsMany(insertItem, 100))
	w.on("A2", func(ctx context.Context, e consumer.Event, write *consumer.Write) error {
		_, err := w.db.Exec(ctx, noteEachStatement)
		return errors.Join(err, insertsMany(insertItem, 100)(ctx, e, write))
	})
	w.start()
	w.journal.send("A1", "A2")
	w.unharmed("A1", "A2")
	w.want(100, "SELECT count(*) FROM notes")
}

func TestTriggersSeeEachInsertAsAStatement(t *testing.T) {
	w := newWorld(t)
	w.exec("CREATE TABLE items (n bigint);" + noteEachStatement)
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
