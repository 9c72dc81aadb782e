package store

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"strings"
)

//go:embed migrations/*.sql
var migrationFiles embed.FS

// ErrSchema reports tables that are missing, older or newer than this version.
var ErrSchema = errors.New("the store's tables do not fit this version of inorder")

const createVersions = "CREATE TABLE IF NOT EXISTS inorder_migrations (version integer PRIMARY KEY);\n"

// A migration is the files with its number. Each opens with a comment that says
// what it does. Where one has eachKey, it can be run for some keys at a time.
const (
	eachKey    = "/*keys*/"
	keysTable  = "inorder_old_entities"
	keysAtOnce = 20_000
)

// migrations returns the parts of each version, from 1. The last records the version.
func migrations(d Dialect) (versions [][]string) {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // the pattern is valid
	for _, name := range names {
		if !strings.HasPrefix(name, fmt.Sprintf("migrations/%03d", len(versions))) {
			versions = append(versions, nil)
		}
		sql, _ := migrationFiles.ReadFile(name) // embedded
		versions[len(versions)-1] = append(versions[len(versions)-1], d.Render(string(sql)))
	}
	for i, parts := range versions {
		parts[len(parts)-1] += fmt.Sprintf("\nINSERT INTO inorder_migrations VALUES (%d);\n", i+1)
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

// Migrate runs, through run, the scripts that the store lacks. The caller keeps
// other migrations out until its transaction c ends.
func Migrate(ctx context.Context, c Conn, d Dialect, run func(script string) error) error {
	if err := run(createVersions); err != nil {
		return err
	}
	version, err := schemaVersion(ctx, c)
	if err != nil {
		return err
	}
	versions := migrations(d)
	if version > len(versions) {
		return checkVersion(version, len(versions))
	}
	report, _ := ctx.Value(progressKey{}).(func(Progress))
	if report == nil || version == 0 {
		report = func(Progress) {}
	}
	for i := version; i < len(versions); i++ {
		for _, part := range versions[i] {
			title, _, _ := strings.Cut(strings.TrimPrefix(part, "-- "), "\n")
			at := Progress{Version: i + 1, Doing: title}
			if report(at); strings.Contains(part, eachKey) {
				err = runByKeys(ctx, c, d, part, run, func(done, total int64) { at.Done, at.Total = done, total; report(at) })
			} else {
				err = run(part)
			}
			if err != nil {
				return fmt.Errorf("migration %d: %w", i+1, err)
			}
		}
	}
	return nil
}

// runByKeys runs a script for one range of keys after another.
func runByKeys(ctx context.Context, c Conn, d Dialect, script string, run func(string) error, report func(done, total int64)) error {
	var total int64
	if _, err := QueryRow(ctx, c, "SELECT count(*) FROM "+keysTable, nil, &total); err != nil {
		return err
	}
	literal := d.Render("/*pg: decode('%x', 'hex') */ /*sqlite: x'%x' */")
	for after, done, more := []byte{}, int64(0), total > 0; more; {
		var last []byte
		var err error
		if more, err = QueryRow(ctx, c, "SELECT key FROM "+keysTable+" WHERE key > $1 ORDER BY key LIMIT 1 OFFSET $2",
			[]any{after, keysAtOnce - 1}, &last); err != nil {
			return err
		}
		within := fmt.Sprintf("AND key > "+literal, after)
		if done = min(done+keysAtOnce, total); more {
			within += fmt.Sprintf(" AND key <= "+literal, last)
		} else {
			done = total
		}
		if err := run(strings.ReplaceAll(script, eachKey, within)); err != nil {
			return err
		}
		report(done, total)
		after = last
	}
	return nil
}

// CheckSchema returns ErrSchema unless the store is at this version.
func CheckSchema(ctx context.Context, d Driver) error {
	version, err := schemaVersion(ctx, d)
	var state interface{ SQLState() string }
	if errors.As(err, &state) && state.SQLState() == "42P01" { // undefined table
		version, err = 0, nil
	}
	if err != nil {
		return err
	}
	return checkVersion(version, len(migrations(d.Dialect())))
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
		return fmt.Errorf("%w: there are none; run `inorder migrate` or pgstore.Migrate", ErrSchema)
	case stored < known:
		return fmt.Errorf("%w: they are at version %d, not %d; run `inorder migrate` or pgstore.Migrate", ErrSchema, stored, known)
	}
	return nil
}
