package main

import (
	"context"
	"database/sql"
	"errors"
	"strings"
	"testing"

	"github.com/jmoiron/sqlx"
	"github.com/jmoiron/sqlx/reflectx"
	_ "github.com/lib/pq"
	"gorm.io/driver/mysql"
	"gorm.io/driver/postgres"
	"gorm.io/gorm"
	"gorm.io/gorm/logger"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/consumertest"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
)

type note struct{ Who, What string }

var errDeclined = errors.New("declined")

// uses are ways in which GORM and sqlx end or nest a transaction. Each follows a note
// "a", and leaves these notes. An event that leaves none must have failed.
var uses = map[string]struct {
	do    func(db *gorm.DB, tx *sql.Tx, who string) error
	notes string
}{
	"default transaction": {notes: "a b", do: func(db *gorm.DB, _ *sql.Tx, who string) error { return db.Create(note{who, "b"}).Error }},
	"Transaction": {notes: "a b", do: func(db *gorm.DB, _ *sql.Tx, who string) error {
		return db.Transaction(func(db *gorm.DB) error { return db.Create(note{who, "b"}).Error })
	}},
	"Transaction that fails": {notes: "a c", do: func(db *gorm.DB, _ *sql.Tx, who string) error {
		_ = db.Transaction(func(db *gorm.DB) error {
			return errors.Join(db.Create(note{who, "b"}).Error, db.Exec("SELECT nonsense").Error)
		})
		return db.Create(note{who, "c"}).Error
	}},
	"Commit":   {notes: "a", do: func(db *gorm.DB, _ *sql.Tx, _ string) error { return db.Commit().Error }},
	"Rollback": {do: func(db *gorm.DB, _ *sql.Tx, _ string) error { return db.Rollback().Error }},
	"Commit and fail": {do: func(db *gorm.DB, _ *sql.Tx, _ string) error {
		return errors.Join(db.Commit().Error, errDeclined)
	}},
	"sqlx": {notes: "a", do: func(_ *gorm.DB, tx *sql.Tx, who string) error {
		x := &sqlx.Tx{Tx: tx, Mapper: reflectx.NewMapperFunc("db", strings.ToLower)}
		defer func() { _ = x.Rollback() }()
		var n note
		if err := x.Get(&n, "SELECT * FROM notes WHERE who = '"+who+"'"); err != nil || n.What != "a" {
			return errors.Join(err, errDeclined)
		}
		return x.Commit()
	}},
}

func TestLayersEndOnlyTheirOwnEvent(t *testing.T) {
	callertest.EachSQL(t, func(t *testing.T, s callertest.SQL) {
		// SQLite understands as much of this dialect as is used here, and GORM's own for it needs cgo.
		dialect := postgres.New(postgres.Config{Conn: s.DB})
		if _, isMySQL := s.Store.Store.(*mysqlstore.Store); isMySQL {
			dialect = mysql.New(mysql.Config{Conn: s.DB})
		}
		db, err := gorm.Open(dialect, &gorm.Config{Logger: logger.Discard, PrepareStmt: true})
		testenv.Check(t, err)
		h := consumertest.LoadOn(t, "inorder.yaml", s.Store.Store)
		h.Exec("CREATE TABLE notes (who varchar(50), what varchar(50))")
		h.Handle("order", "create", func(_ context.Context, e consumer.Event, w *consumer.Write) error {
			s.InTx(w, func(ctx context.Context, tx *sql.Tx) error {
				if err := on(ctx, db, tx).Create(note{e.Key, "a"}).Error; err != nil {
					return err
				}
				return uses[e.Key].do(on(ctx, db, tx), tx, e.Key)
			})
			return nil
		})
		var events []consumertest.Event
		for name := range uses {
			events = append(events, consumertest.Events(name, "create")...)
		}
		h.Send(events...)
		for name, use := range uses {
			var notes []string
			testenv.Check(t, db.Model(note{}).Where(note{Who: name}).Order("what").Pluck("what", &notes).Error)
			if got := strings.Join(notes, " "); got != use.notes || (h.State(name) == "created") != (got != "") {
				t.Errorf("%s has the notes %q, is %s and waits for %+v", name, got, h.State(name), h.Wait(name))
			}
		}
	})
}

func TestLibPqIsRefusedWithTheLineToChange(t *testing.T) {
	url := testenv.PostgresURL(t)
	db, err := sql.Open("postgres", url)
	testenv.Check(t, err)
	defer db.Close()
	_, atNew := pgstore.NewSQL(t.Context(), db)

	tx, err := db.BeginTx(t.Context(), nil)
	testenv.Check(t, err)
	defer func() { _ = tx.Rollback() }()
	_, atTransition := callertest.PostgresSQL(t, url).Store.Store.(*pgstore.SQLStore).Transition(t.Context(), tx, orderMachine(t), "a", "create")
	for _, err := range []error{atNew, atTransition} {
		if err == nil || !strings.Contains(err.Error(), `sql.Open("pgx", url)`) {
			t.Errorf("got %v", err)
		}
	}
}
