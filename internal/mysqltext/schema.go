package mysqltext

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"github.com/inorder/inorder/internal/store"
)

// Format is the one that MySQL's tables start at.
const Format = 2

// additions are how the outbox gets by without transaction ids; see package outgoing.
const additions = `
	ALTER TABLE inorder_outbox ADD COLUMN xid bigint NOT NULL DEFAULT 0;
	CREATE INDEX inorder_outbox_xid ON inorder_outbox (xid, id);
	CREATE TABLE inorder_outbox_xids (id integer PRIMARY KEY, latest bigint NOT NULL);`

// unused are the tables that only stop format 1, or follow Postgres's standbys.
var unused = []string{"inorder_machines", "inorder_checkpoints", "inorder_outbox_standbys"}

// sizes has the columns that hold names, by their most bytes. Any other that is in an
// index is one too, of nameSize. Text is stored as bytes, so no collation confuses two.
var sizes = map[string]int{
	"key": 1024, "group_name": 1024, "alike": 2 * nameSize,
	"machine": nameSize, "source": nameSize, "state": nameSize, "type": nameSize, "head_type": nameSize, "kind": nameSize, "verdict": nameSize,
}

const nameSize = 256

type table struct {
	name    string
	columns []column
	indexes []index // the primary key first
}

type column struct {
	name string
	// rest is its type and constraints, as SQLite has them.
	rest tokens
}

type index struct {
	name    string
	unique  bool
	columns []string
}

// tables follows the migrations that all databases share, to where they leave the tables.
var tables = sync.OnceValue(func() (all []*table) {
	named := func(name string) *table {
		return all[slices.IndexFunc(all, func(t *table) bool { return t.name == name })]
	}
	script := strings.Join(store.Migrations(store.SQLite)[:Format], "") + additions
	for _, ts := range split(script).replace("IF NOT EXISTS", "").list(";") {
		switch {
		case ts.at(0, "CREATE", "TABLE"):
			all = append(slices.DeleteFunc(all, func(t *table) bool { return t.name == ts[2] }), newTable(ts[2], ts.within()))
		case ts.at(0, "DROP", "TABLE"):
			all = slices.DeleteFunc(all, func(t *table) bool { return t.name == ts[2] })
		case ts.at(0, "CREATE", "INDEX"), ts.at(0, "CREATE", "UNIQUE"):
			head, on := ts.cut("ON")
			named(on[0]).addIndex(head[len(head)-1], ts.at(1, "UNIQUE"), on)
		case ts.at(0, "DROP", "INDEX"):
			for _, t := range all {
				t.indexes = slices.DeleteFunc(t.indexes, func(ix index) bool { return ix.name == ts[2] })
			}
		case ts.at(0, "ALTER", "TABLE"):
			named(ts[2]).alter(ts[3:])
		}
	}
	return slices.DeleteFunc(all, func(t *table) bool { return slices.Contains(unused, t.name) })
})

func tableNamed(name string) *table {
	if i := slices.IndexFunc(tables(), func(t *table) bool { return t.name == name }); i >= 0 {
		return tables()[i]
	}
	return &table{}
}

func newTable(name string, body tokens) *table {
	t := &table{name: name}
	for _, item := range body.list(",") {
		if item.at(0, "CONSTRAINT") || item.at(0, "PRIMARY") {
			t.addIndex("PRIMARY", true, item)
			continue
		}
		if t.columns = append(t.columns, column{item[0], item[1:]}); item.has("PRIMARY") {
			t.indexes = []index{{"PRIMARY", true, item[:1]}}
		}
	}
	return t
}

// addIndex makes a partial one whole. A column that its condition pins goes before the last.
func (t *table) addIndex(name string, unique bool, ts tokens) {
	columns := ts.within().replace(",", "")
	if _, condition := ts.cut("WHERE"); condition.at(1, "=") {
		columns = slices.Insert(columns, len(columns)-1, condition[0])
	}
	t.indexes = append(t.indexes, index{name, unique, columns})
}

func (t *table) alter(ts tokens) {
	switch {
	case ts.at(0, "RENAME", "TO"):
		t.name = ts[2]
	case ts.at(0, "RENAME", "COLUMN"):
		t.columns[slices.IndexFunc(t.columns, func(c column) bool { return c.name == ts[2] })].name = ts[4]
	case ts.at(0, "ADD", "COLUMN"):
		t.columns = append(t.columns, column{ts[2], ts[3:]})
	}
}

func (t *table) define(c column) string {
	kind, size := "bigint", sizes[c.name]
	if size == 0 && slices.ContainsFunc(t.indexes, func(ix index) bool { return slices.Contains(ix.columns, c.name) }) {
		size = nameSize
	}
	switch isText := c.rest.at(0, "text") || c.rest.at(0, "bytea"); {
	case isText && size > 0:
		kind = fmt.Sprintf("varbinary(%d)", size)
	case isText:
		kind = "longblob"
	case c.name == "id" && c.rest.at(0, "integer", "PRIMARY"):
		kind += " AUTO_INCREMENT"
	}
	if c.rest.has("NOT", "NULL") {
		kind += " NOT NULL"
	}
	if _, value := c.rest.cut("DEFAULT"); len(value) > 0 && strings.HasPrefix(kind, "longblob") {
		kind += " DEFAULT (" + strings.TrimPrefix(value[0], "x") + ")"
	} else if len(value) > 0 {
		kind += " DEFAULT " + value.String()
	}
	return "`" + c.name + "` " + kind
}

func (t *table) create() string {
	var lines []string
	for _, c := range t.columns {
		lines = append(lines, t.define(c))
	}
	for _, ix := range t.indexes {
		kind := "KEY " + ix.name
		if ix.name == "PRIMARY" {
			kind = "PRIMARY KEY"
		} else if ix.unique {
			kind = "UNIQUE " + kind
		}
		lines = append(lines, kind+" (`"+strings.Join(ix.columns, "`, `")+"`)")
	}
	return "CREATE TABLE IF NOT EXISTS " + t.name + " (\n    " + strings.Join(lines, ",\n    ") + "\n) ENGINE = InnoDB ROW_FORMAT = DYNAMIC"
}

// Tables returns the names of the store's tables.
func Tables() (names []string) {
	for _, t := range tables() {
		names = append(names, t.name)
	}
	return names
}

// Schema returns the statements that create the tables. MySQL commits each by itself,
// so any may be repeated, and only the last records the version.
func Schema() (statements []string) {
	for _, t := range tables() {
		statements = append(statements, t.create())
	}
	return append(statements, fmt.Sprintf("INSERT INTO inorder_migrations VALUES (%d) ON DUPLICATE KEY UPDATE version = version", Format))
}
