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

// Migrations returns the numbered scripts, from version 1. Each records itself,
// so that another tool can run it.
func Migrations(d Dialect) []string {
	names, _ := fs.Glob(migrationFiles, "migrations/*.sql") // the pattern is valid
	var scripts []string
	for _, name := range names {
		if !strings.HasPrefix(name, fmt.Sprintf("migrations/%03d", len(scripts))) {
			scripts = append(scripts, "")
		}
		sql, _ := migrationFiles.ReadFile(name) // embedded
		scripts[len(scripts)-1] += d.Render(string(sql))
	}
	for i, sql := range scripts {
		scripts[i] = fmt.Sprintf("%s\n%s\nINSERT INTO inorder_migrations VALUES (%d);\n", createVersions, sql, i+1)
	}
	return scripts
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
	scripts := Migrations(d)
	if version > len(scripts) {
		return checkVersion(version, len(scripts))
	}
	for i := version; i < len(scripts); i++ {
		if err := run(scripts[i]); err != nil {
			return fmt.Errorf("migration %d: %w", i+1, err)
		}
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
	return checkVersion(version, len(Migrations(d.Dialect())))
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
