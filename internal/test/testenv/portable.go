package testenv

import (
	"context"
	"database/sql"
	"regexp"
	"strconv"
	"strings"
	"sync"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/store"
)

var (
	numbered = regexp.MustCompile(`\$\d+`)
	reserved = regexp.MustCompile("`?\\bkey\\b`?")
	types    = regexp.MustCompile(`\b(text|bigserial|serial)\b`)
)

// ForMySQL rewrites what a test's service would say to Postgres: its parameters, its
// column named key, and the types of its tables.
func ForMySQL(sql string, args ...any) (string, []any) {
	known, ok := rewritten.Load(sql)
	if !ok {
		known, _ = rewritten.LoadOrStore(sql, rewrite(sql))
	}
	r := known.(mysqlText)
	if r.params == nil {
		return r.sql, args
	}
	var inOrder []any
	for _, n := range r.params {
		if n <= len(args) {
			inOrder = append(inOrder, args[n-1])
		}
	}
	return r.sql, inOrder
}

// mysqlText is SQL, and the number that each of its parameters had.
type mysqlText struct {
	sql    string
	params []int
}

var rewritten sync.Map // a text to its mysqlText

func rewrite(sql string) (r mysqlText) {
	sql = reserved.ReplaceAllString(store.MySQL.Render(sql), "`key`")
	if strings.HasPrefix(sql, "CREATE TABLE") {
		sql = types.ReplaceAllStringFunc(sql, strings.NewReplacer("text", "VARBINARY(1024)", "bigserial", "SERIAL", "serial", "SERIAL").Replace)
	}
	r.sql = numbered.ReplaceAllStringFunc(sql, func(param string) string {
		n, _ := strconv.Atoi(param[1:]) // the pattern has matched
		r.params = append(r.params, n)
		return "?"
	})
	return r
}

// SQLFor is [ForMySQL] on that store, and changes nothing for another.
func SQLFor(s consumer.Store, sql string, args ...any) (string, []any) {
	if store.DriverOf(s).Dialect() == store.MySQL {
		return ForMySQL(sql, args...)
	}
	return sql, args
}

// Portable lets one test's handlers and tables serve every store, through [ForMySQL].
func Portable(s consumer.Store) consumer.Store {
	if d := store.DriverOf(s); d.Dialect() == store.MySQL {
		return store.NewHandle(rewriting{d})
	}
	return s
}

type rewriting struct{ store.Driver }

func (r rewriting) Exec(ctx context.Context, sql string, args ...any) (int64, error) {
	if strings.HasPrefix(sql, "CREATE TABLE") {
		sql, _ = ForMySQL(sql)
	}
	return r.Driver.Exec(ctx, sql, args...)
}

func (r rewriting) Commit(ctx context.Context, changes []*store.Change, report func(store.Times)) error {
	for _, c := range changes {
		for i, op := range c.Ops {
			if op.Call == nil && !op.Own {
				c.Ops[i].SQL, c.Ops[i].Args = ForMySQL(op.SQL, op.Args...)
			}
		}
	}
	return r.Driver.Commit(ctx, changes, report)
}

// EachRow scans each row of a query into dest, and calls each.
func EachRow(ctx context.Context, db *sql.DB, query string, dest []any, each func() error) error {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return err
	}
	defer rows.Close()
	for rows.Next() {
		if err := rows.Scan(dest...); err != nil {
			return err
		}
		if err := each(); err != nil {
			return err
		}
	}
	return rows.Err()
}

// OpenStore returns a [Portable] store on a new pool, for a migrated Postgres or MySQL database.
func OpenStore(ctx context.Context, url string) (s consumer.Store, closePool func(), err error) {
	if IsMySQL(url) {
		var db *sql.DB
		if db, err = mysqlstore.OpenDB(url); err != nil {
			return nil, nil, err
		}
		s, err = mysqlstore.New(ctx, db)
		closePool = func() { _ = db.Close() }
	} else {
		var pool *pgxpool.Pool
		if pool, err = pgxpool.New(ctx, url); err != nil {
			return nil, nil, err
		}
		s, err = pgstore.New(ctx, pool)
		closePool = pool.Close
	}
	if err != nil {
		closePool()
		return nil, nil, err
	}
	return Portable(s), closePool, nil
}
