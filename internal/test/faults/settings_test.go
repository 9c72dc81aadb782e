package faults

import (
	"context"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/consumer"
)

func TestSettingReachesOnlyItsEvent(t *testing.T) {
	const (
		setLocal = "SET LOCAL app.tenant = 'mine'"
		schema   = `CREATE TABLE seen (key text, tenant text DEFAULT current_setting('app.tenant', true), role text DEFAULT current_user);
			GRANT ALL ON seen TO PUBLIC;
			CREATE FUNCTION enter(text) RETURNS text LANGUAGE sql AS $$ SELECT set_config('app.tenant', $1, true) $$;
			CREATE PROCEDURE enter_mine() LANGUAGE plpgsql AS $$ BEGIN PERFORM enter('mine'); END $$;
			CREATE FUNCTION on_login() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN SET app.tenant = 'mine'; RETURN NULL; END $$;
			CREATE TABLE logins (n int);
			CREATE TRIGGER enters AFTER INSERT ON logins FOR EACH ROW EXECUTE FUNCTION on_login();
			CREATE TABLE by_default (n int, tenant text DEFAULT enter('mine'));
			CREATE TABLE by_check (n int CHECK (set_config('app.tenant', 'mine', true) <> ''));
			CREATE VIEW by_view AS SELECT n FROM logins;
			CREATE TABLE parents (n int PRIMARY KEY);
			CREATE TABLE children (n int REFERENCES parents ON UPDATE CASCADE);
			INSERT INTO parents VALUES (0);
			INSERT INTO children VALUES (0);
			CREATE TRIGGER enters AFTER UPDATE ON children FOR EACH ROW EXECUTE FUNCTION on_login()`
	)
	t.Parallel()
	for name, sets := range map[string]consumer.Handler{
		"SET LOCAL":          execs(setLocal),
		"SET":                execs("SET app.tenant = 'mine'"),
		"SET ROLE":           execs("SET ROLE pg_monitor"),
		"local set_config":   execs("SELECT set_config('app.tenant', $1, true)", "mine"),
		"session set_config": execs("SELECT pg_catalog.set_config('app.tenant', $1, $2)", "mine", false),
		"DO":                 execs("DO $$ BEGIN " + setLocal + "; END $$"),
		"procedure":          execs("CALL enter_mine()"),
		"trigger":            execs("INSERT INTO logins VALUES (1)"),
		"default":            execs("INSERT INTO by_default VALUES (1)"),
		"check":              execs("INSERT INTO by_check VALUES (1)"),
		"view":               execs("INSERT INTO by_view VALUES (1)"),
		"cascade":            execs("UPDATE parents SET n = n + 1"),
		"script in InTx":     inTx(runs("SELECT 1; " + setLocal)),
		"Conn in InTx": inTx(func(ctx context.Context, tx pgx.Tx) error {
			_, err := tx.Conn().Exec(ctx, "SET app.tenant = 'mine'")
			return err
		}),
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t)
			w.exec(schema)
			sees := func(_ context.Context, e consumer.Event, w *consumer.Write) error {
				w.Exec("INSERT INTO seen (key) VALUES ($1)", e.Key)
				return nil
			}
			w.on("*", sees)
			for _, event := range []string{"A1", "B1"} {
				w.on(event, func(ctx context.Context, e consumer.Event, w *consumer.Write) error {
					_ = sets(ctx, e, w) // it only stages
					return sees(ctx, e, w)
				})
			}
			w.on("F1", execs(insertNote, "bad"))
			w.start(withOneConnection)
			w.unharmed(append(w.among("A1"), "A1")...)
			w.unharmed(append(w.among("F1", "B1"), "B1")...) // now in savepoints
			w.unharmed(w.among()...)
			w.want("A B", "SELECT string_agg(key, ' ' ORDER BY key) FROM seen WHERE tenant = 'mine' OR role = 'pg_monitor'")
		})
	}
}

func TestSetConstraintsReachesOnlyItsEvent(t *testing.T) {
	w := newWorld(t)
	w.exec("CREATE TABLE lines (item text REFERENCES stock DEFERRABLE INITIALLY IMMEDIATE)")
	lineFirst := func(_ context.Context, e consumer.Event, w *consumer.Write) error {
		if e.Key == "A" {
			w.Exec("SET CONSTRAINTS ALL DEFERRED")
		}
		w.Exec("INSERT INTO lines VALUES ($1)", e.Key)
		w.Exec("INSERT INTO stock VALUES ($1, 0)", e.Key)
		return nil
	}
	w.on("A1", lineFirst)
	w.on("B1", lineFirst)
	w.start()
	w.unharmed(append(w.among("A1", "B1"), "A1")...)
	w.parked("B", "retry", "lines_item_fkey")
}
