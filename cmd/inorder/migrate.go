package main

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/internal/store"
)

type migrateCmd struct {
	Print  bool `xor:"mode" help:"Print the SQL for another migration tool, and connect to nothing."`
	Rebind bool `xor:"mode" help:"Let the machine's next consumer have another group, sequence mode, key or source mapping, form of position, or use of handlers. Stop its consumers first."`

	AllMachines bool `help:"With --rebind, do so for every machine of the file."`
}

func (c *migrateCmd) Run(ctx context.Context, a *app) error {
	switch {
	case c.AllMachines && !c.Rebind:
		return usagef("--all-machines is for --rebind")
	case c.AllMachines && a.Machine != "":
		return usagef("give --machine or --all-machines, not both")
	case c.Print:
		return printMigrations(a)
	case c.Rebind:
		return c.rebind(ctx, a)
	}
	file, err := a.loadForStore(config.StoreSection)
	if err != nil {
		return err
	}
	switch unfit, err := migrate(ctx, a, file); {
	case err != nil:
		return err
	case a.upgraded:
		a.printf("Upgraded the store's tables.")
	case unfit:
		a.printf("Created the store's tables.")
	default:
		a.printf("The store's tables are up to date.")
	}
	return nil
}

// loadForStore is load for work that needs no machine, so --store is enough.
func (a *app) loadForStore(sections ...config.Section) (*config.File, error) {
	if a.Store != "" {
		return &config.File{Store: a.Store}, nil
	}
	return a.load(sections...)
}

// migrate reports whether the store could not have been opened as it was.
func migrate(ctx context.Context, a *app, file *config.File) (unfit bool, err error) {
	at, err := a.locate(file)
	if err != nil {
		return false, err
	}
	if at.sqlite != "" {
		absent := findSQLite(ctx, at.sqlite)
		_, err := a.openSQLite(ctx, at.sqlite, create)
		return absent != nil && !errors.Is(absent, store.ErrLocked), err
	}
	if at.mysql != "" {
		db, err := a.openMySQL(at.mysql)
		if err != nil {
			return false, err
		}
		if _, err := mysqlstore.New(ctx, db); !errors.Is(err, store.ErrSchema) {
			return false, err
		}
		return true, mysqlstore.Migrate(ctx, db)
	}
	pool, err := a.openPool(ctx, at.postgres)
	if err != nil {
		return false, err
	}
	if _, err := pgstore.New(ctx, pool, pgstore.Schema(a.Schema)); !errors.Is(err, store.ErrSchema) {
		return false, err
	}
	ctx, stop := a.watchUpgrade(ctx)
	defer stop()
	return true, pgstore.Migrate(ctx, pool, pgstore.Schema(a.Schema))
}

// watchUpgrade shows the progress of any upgrade that is run with the context.
func (a *app) watchUpgrade(ctx context.Context) (_ context.Context, stop func()) {
	var latest atomic.Pointer[store.Progress]
	stopShowing := func() {}
	return store.WithProgress(ctx, func(p store.Progress) {
		if latest.Swap(&p) == nil {
			a.notef("Upgrading the store to format %d. If this is interrupted, the store stays as it was.", p.Version)
			a.upgraded = true
			started := time.Now()
			stopShowing = a.stderr.progress(func() string { return describeUpgrade(*latest.Load()) + ", " + age(started).String() })
		}
	}), func() { stopShowing() }
}

func describeUpgrade(p store.Progress) string {
	text := "upgrading: " + strings.ToLower(p.Doing)
	if p.Total > 0 {
		text += fmt.Sprintf(" (%d%%)", 100*p.Done/p.Total)
	}
	return text
}

// printMigrations prints for Postgres, unless the store is known to be another.
func printMigrations(a *app) error {
	file, err := a.loadForStore()
	if err != nil {
		return err
	}
	scripts := pgstore.Migrations(pgstore.Schema(a.Schema))
	if file.Store != "" {
		at, err := a.locate(file)
		if err != nil {
			return err
		}
		if at.mysql != "" { // whose DDL takes no transaction
			a.printf("-- inorder\n%s", strings.TrimSpace(strings.Join(mysqlstore.Migrations(), "\n")))
			return nil
		} else if at.sqlite != "" {
			scripts = store.Migrations(store.SQLite)
		}
	}
	for i, script := range scripts {
		a.printf("-- inorder, version %d\nBEGIN;\n%s\nCOMMIT;", i+1, strings.TrimSpace(script))
	}
	return nil
}

func (c *migrateCmd) rebind(ctx context.Context, a *app) error {
	file, err := a.load(config.StoreSection)
	if err != nil {
		return err
	}
	if !c.AllMachines && a.Machine == "" && len(file.Machines) > 1 {
		return usagef("there are several machines: give --machine NAME or --all-machines")
	}
	s, err := a.openStore(ctx, file, refuse)
	if err != nil {
		return err
	}
	for _, m := range a.machines(file) {
		if err := store.Unbind(ctx, store.DriverOf(s), m.Name); err != nil {
			return err
		}
		a.printf("The store will accept, and remember, the next consumer of machine %q.", m.Name)
	}
	return nil
}
