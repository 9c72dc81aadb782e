package store

import (
	"cmp"
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// ErrSchema reports tables that are missing, older or newer than this version.
var ErrSchema = errors.New("the store's tables do not fit this version of inorder")

const createVersions = "CREATE TABLE IF NOT EXISTS inorder_migrations (version integer PRIMARY KEY);\n"

// A migration is the files with its number. Each opens with a comment that says
// what it does. Where one has eachKey, it can be run for some keys at a time.
const (
	eachKey = "/*keys*/"
	// A range of keys ends with the one that reaches either limit.
	keysAtOnce  = 20_000
	stepsAtOnce = 200_000
)

// migrations returns the parts of each version, from 1.
func migrations(d Dialect) (versions [][]string) {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // the pattern is valid
	for _, name := range names {
		if !strings.HasPrefix(name, fmt.Sprintf("migrations/%03d", len(versions))) {
			versions = append(versions, nil)
		}
		sql, _ := migrationFiles.ReadFile(name) // embedded
		versions[len(versions)-1] = append(versions[len(versions)-1], d.Render(string(sql)))
	}
	// The first part records the version, so that the last can still undo that.
	for i, parts := range versions {
		parts[0] += fmt.Sprintf("\nINSERT INTO inorder_migrations VALUES (%d);\n", i+1)
	}
	return versions
}

// Migrations returns the numbered scripts, from version 1. Each records itself,
// so that another tool can run it.
func Migrations(d Dialect) (scripts []string) {
	for _, parts := range migrations(d) {
		scripts = append(scripts, createVersions+"\n"+strings.ReplaceAll(strings.Join(parts, "\n"), " "+eachKey, ""))
	}
	return scripts
}

// Progress is how far an upgrade has come.
type Progress struct {
	Version int
	Doing   string
	// Done and Total count entities, while those are being converted.
	Done, Total int64
}

type progressKey struct{}

// WithProgress has Migrate report as it upgrades a store that has tables.
func WithProgress(ctx context.Context, report func(Progress)) context.Context {
	return context.WithValue(ctx, progressKey{}, report)
}

// reporter returns the function of WithProgress, or else one that logs the start.
func reporter(ctx context.Context) func(Progress) {
	if report, ok := ctx.Value(progressKey{}).(func(Progress)); ok {
		return report
	}
	return func(p Progress) {
		if p.Doing == waitingForTurn {
			slog.InfoContext(ctx, "inorder is upgrading the store's tables, which can take minutes", "version", p.Version)
		}
	}
}

const waitingForTurn = "Waiting for other writers"

// A Transactor calls fn in a transaction that keeps other migrations out. The
// function run takes several statements, and stops when the context ends.
type Transactor func(fn func(c Conn, run func(script string) error) error) error

// Migrate runs the scripts that the store lacks. If there are none it writes
// nothing, and so needs no right to.
func Migrate(ctx context.Context, d Driver, transact Transactor) error {
	versions, report := migrations(d.Dialect()), func(Progress) {}
	switch version, err := schemaVersion(ctx, d); {
	case err != nil, version == 0: // no tables, or a fault that the transaction will meet too
	case version >= len(versions):
		return checkVersion(version, len(versions))
	default:
		report = reporter(ctx)
		report(Progress{Version: version + 1, Doing: waitingForTurn})
	}
	return transact(func(c Conn, run func(string) error) error {
		if err := run(createVersions); err != nil {
			return err
		}
		version, err := schemaVersion(ctx, c)
		if err != nil {
			return err
		}
		for ; version < len(versions); version++ {
			for _, part := range versions[version] {
				title, _, _ := strings.Cut(strings.TrimPrefix(part, "-- "), "\n")
				at := Progress{Version: version + 1, Doing: title}
				if report(at); strings.Contains(part, eachKey) {
					err = runByKeys(ctx, c, d.Dialect(), part, run, func(done, total int64) { at.Done, at.Total = done, total; report(at) })
				} else {
					err = run(part)
				}
				if err != nil {
					return fmt.Errorf("migration %d: %w", version+1, cmp.Or(ctx.Err(), err))
				}
			}
		}
		return checkVersion(version, len(versions))
	})
}

// endOfRange finds the last key of the range after $1, unless all the rest fit.
const endOfRange = `SELECT key FROM (
	SELECT key FROM (SELECT key FROM inorder_old_entities WHERE key > $1 ORDER BY key LIMIT 1 OFFSET $2) AS by_keys UNION ALL
	SELECT key FROM (SELECT key FROM inorder_old_history WHERE key > $1 ORDER BY key LIMIT 1 OFFSET $3) AS by_steps
) AS ends ORDER BY key LIMIT 1`

// runByKeys runs a script for one range of keys after another.
func runByKeys(ctx context.Context, c Conn, d Dialect, script string, run func(string) error, report func(done, total int64)) error {
	const count = "SELECT count(*) FROM inorder_old_entities"
	var done, total int64
	if _, err := QueryRow(ctx, c, count, nil, &total); err != nil {
		return err
	}
	literal := d.Render("/*pg: decode('%x', 'hex') */ /*sqlite: x'%x' */")
	for after := []byte{}; done < total; {
		report(done, total)
		var last []byte
		more, err := QueryRow(ctx, c, endOfRange, []any{after, keysAtOnce - 1, stepsAtOnce - 1}, &last)
		if err != nil {
			return err
		}
		within, n := fmt.Sprintf("AND key > "+literal, after), total-done
		if more {
			within += fmt.Sprintf(" AND key <= "+literal, last)
			if _, err := QueryRow(ctx, c, count+" WHERE key > $1 AND key <= $2", []any{after, last}, &n); err != nil {
				return err
			}
		}
		if err := run(strings.ReplaceAll(script, eachKey, within)); err != nil {
			return err
		}
		after, done = last, done+n
	}
	return nil
}

// CheckSchema returns ErrSchema unless the store is at this version.
func CheckSchema(ctx context.Context, d Driver) error {
	version, err := SchemaVersion(ctx, d)
	if err != nil {
		return err
	}
	return checkVersion(version, latestVersion())
}

var latestVersion = sync.OnceValue(func() int { return len(migrations(SQLite)) })

// SchemaVersion returns that of the tables, or 0 if there are none.
func SchemaVersion(ctx context.Context, d Driver) (int, error) {
	version, err := schemaVersion(ctx, d)
	var state interface{ SQLState() string }
	if errors.As(err, &state) && state.SQLState() == "42P01" { // undefined table
		return 0, nil
	}
	return version, err
}

func schemaVersion(ctx context.Context, c Conn) (version int, err error) {
	_, err = QueryRow(ctx, c, "SELECT coalesce(max(version), 0) FROM inorder_migrations", nil, &version)
	return version, err
}

func checkVersion(stored, known int) error {
	switch {
	case stored > known:
		return fmt.Errorf("%w: they are at version %d, and it knows only %d; upgrade inorder", ErrSchema, stored, known)
	case stored == 0:
		return fmt.Errorf("%w: there are none; run `inorder migrate` or the store's Migrate", ErrSchema)
	case stored < known:
		return fmt.Errorf("%w: they are at version %d, not %d; run `inorder migrate` or the store's Migrate", ErrSchema, stored, known)
	}
	return nil
}
