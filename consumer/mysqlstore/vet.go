package mysqlstore

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/store"
)

// handlerStatements remembers how the latest texts read.
type handlerStatements struct {
	mu    sync.Mutex
	known map[string]*mysqltext.Statement
	bytes int
}

func (h *handlerStatements) read(sql string) *mysqltext.Statement {
	h.mu.Lock()
	s := h.known[sql]
	h.mu.Unlock()
	if s != nil {
		return s
	}
	s = mysqltext.Read(sql)
	h.mu.Lock()
	defer h.mu.Unlock()
	if h.bytes += len(sql); h.known == nil || h.bytes > 1<<20 {
		h.known, h.bytes = map[string]*mysqltext.Statement{}, len(sql)
	}
	h.known[sql] = s
	return s
}

// vet decides the changes with a statement that must not run. It reports whether
// the others have more than plain statements.
func (d *driver) vet(ctx context.Context, changes []*store.Change) (guarded bool, err error) {
	verdicts := map[string]error{}
	for _, c := range changes {
		for _, op := range c.Ops {
			if op.Call != nil || op.Own {
				guarded = guarded || op.Call != nil
				continue
			}
			verdict, known := verdicts[op.SQL]
			if !known {
				s := d.handlers.read(op.SQL)
				if verdict = s.Refusal; verdict == nil {
					verdict = d.checkEngines(ctx, s.Writes, func(look func(querier) error) error { return look(d.db) })
					if verdict != nil && !errors.Is(verdict, errNotInnoDB) {
						return false, verdict
					}
				}
				verdicts[op.SQL], guarded = verdict, guarded || verdict == nil && !s.Plain
			}
			if verdict != nil {
				c.Blame(verdict, false)
			}
		}
	}
	return guarded, nil
}

// enginesRecheck is how long it takes to notice that a table has been altered.
const enginesRecheck = 2 * time.Second

var errNotInnoDB = errors.New("its writes would not roll back with their transaction")

func notInnoDB(table, engine string) error {
	return fmt.Errorf("table %q is %s, not InnoDB, so %w; ALTER TABLE ... ENGINE = InnoDB mends that", table, engine, errNotInnoDB)
}

// engines is what was lately found out about the names that handlers write to.
type engines struct {
	mu    sync.Mutex
	found map[mysqltext.Name]*target
	since time.Time
}

// target is a table, a view or a procedure, and what writing to it may write to in turn.
type target struct {
	engine  string
	reaches []mysqltext.Name
}

// checkEngines refuses a write that may reach a table which is not InnoDB, as far as
// this account can see triggers, views and procedures. on lends a connection.
func (d *driver) checkEngines(ctx context.Context, names []mysqltext.Name, on func(look func(querier) error) error) error {
	names = inDatabase(d.database, slices.Clone(names))
	for i := 0; i < len(names); i++ {
		t := d.engines.swap(names[i], nil)
		if t == nil {
			if err := on(func(q querier) (err error) { t, err = describe(ctx, q, names[i]); return err }); err != nil {
				return fmt.Errorf("look up the engine of %q: %w", names[i].Name, err)
			}
			d.engines.swap(names[i], t)
		}
		if t.engine != "" && t.engine != "InnoDB" {
			return notInnoDB(names[i].Name, t.engine)
		}
		for _, name := range t.reaches {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	return nil
}

// swap returns what is known of a name, after storing t if that is not nil.
func (e *engines) swap(name mysqltext.Name, t *target) *target {
	e.mu.Lock()
	defer e.mu.Unlock()
	if time.Since(e.since) > enginesRecheck {
		e.found, e.since = map[mysqltext.Name]*target{}, time.Now()
	}
	if t != nil {
		e.found[name] = t
	}
	return e.found[name]
}

func inDatabase(database string, names []mysqltext.Name) []mysqltext.Name {
	for i := range names {
		names[i].Database = cmp.Or(names[i].Database, database)
	}
	return names
}

const describeSQL = `SELECT 'table', CAST(engine AS BINARY) FROM information_schema.tables WHERE table_schema = ? AND table_name = ?
	UNION ALL SELECT 'view', CAST(view_definition AS BINARY) FROM information_schema.views WHERE table_schema = ? AND table_name = ?
	UNION ALL SELECT 'code', CAST(action_statement AS BINARY) FROM information_schema.triggers WHERE event_object_schema = ? AND event_object_table = ?
	UNION ALL SELECT 'code', CAST(routine_definition AS BINARY) FROM information_schema.routines WHERE routine_schema = ? AND routine_name = ?`

func describe(ctx context.Context, q querier, name mysqltext.Name) (*target, error) {
	rows, err := q.QueryContext(ctx, describeSQL, slices.Repeat([]any{name.Database, name.Name}, 4)...)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	t := &target{}
	for rows.Next() {
		var kind string
		var text []byte
		if err := rows.Scan(&kind, &text); err != nil {
			return nil, err
		}
		switch kind {
		case "table":
			t.engine = string(text)
		case "view":
			t.reaches = append(t.reaches, mysqltext.Sources(string(text))...)
		default:
			t.reaches = append(t.reaches, mysqltext.Written(string(text))...)
		}
	}
	t.reaches = inDatabase(name.Database, t.reaches)
	return t, rows.Err()
}
