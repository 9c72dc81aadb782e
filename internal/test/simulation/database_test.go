package simulation

import (
	"context"
	"database/sql"
	"fmt"

	"github.com/inorder/inorder/consumer/sqlitestore"
)

// database is a store that serves one seed after another, and the model's view of it.
// It has a single connection, so a task that waited while in a transaction would hang.
type database struct {
	*sqlitestore.Store
	tables   []string
	prepared map[string]*sql.Stmt
}

func must[T any](v T, err error) T {
	check(err)
	return v
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func openDatabase() *database {
	db := &database{Store: must(sqlitestore.Open(context.Background(), sqlitestore.Memory)), prepared: map[string]*sql.Stmt{}}
	db.each("CREATE TABLE effects (id integer PRIMARY KEY, key blob NOT NULL, version integer NOT NULL, what text NOT NULL)", nil, nil)
	var name string
	db.each("SELECT name FROM sqlite_schema WHERE type = 'table'", []any{&name}, func() { db.tables = append(db.tables, name) })
	for _, table := range db.tables {
		must(db.DB().Exec(fmt.Sprintf("CREATE TABLE blank_%[1]s AS SELECT * FROM %[1]s; CREATE TABLE backup_%[1]s AS SELECT * FROM %[1]s", table)))
	}
	return db
}

// copy replaces the tables that have one prefix by those that have another.
func (db *database) copy(from, to string) {
	for _, table := range db.tables {
		db.each("DELETE FROM "+to+table, nil, nil)
		db.each("INSERT INTO "+to+table+" SELECT * FROM "+from+table, nil, nil)
	}
}

// each scans a query's rows into dest, and calls fn after each.
func (db *database) each(query string, dest []any, fn func(), args ...any) {
	if db.prepared[query] == nil {
		db.prepared[query] = must(db.DB().Prepare(query))
	}
	rows := must(db.prepared[query].Query(args...))
	defer func() { check(rows.Close()) }()
	for rows.Next() {
		check(rows.Scan(dest...))
		fn()
	}
	check(rows.Err())
}

func (db *database) count(from string, args ...any) (n int) {
	db.each("SELECT count(*) FROM "+from, []any{&n}, func() {}, args...)
	return n
}
