package main

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/url"
	"path/filepath"
	"strings"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/console"
)

type consoleCmd struct {
	Listen       string `default:"127.0.0.1:9465" placeholder:"HOST:PORT" help:"Where to serve (default: ${default})."`
	ShowPayloads bool   `help:"Show events' payloads. The console has no login."`
}

func (*consoleCmd) Help() string {
	return "It reads the store alone, and runs until SIGINT or SIGTERM. It has no login: keep it on loopback, or behind a proxy that has one."
}

func (c *consoleCmd) Run(ctx context.Context, a *app) error {
	if c.Listen == "" {
		return usagef("--listen: want HOST:PORT")
	}
	file, err := a.load(config.StoreSection)
	if err != nil {
		return err
	}
	cfg := console.Config{Machines: a.machines(file), ShowPayloads: c.ShowPayloads}
	if cfg.Store, err = a.openStore(ctx, file, refuse); err != nil {
		return err
	}
	pages, err := a.console(file, cfg)
	if err != nil {
		return err
	}
	if err := a.listen(c.Listen, "the console", pages); err != nil {
		return err
	}
	<-ctx.Done()
	return nil
}

// console returns one whose commands lead to the file's store from any directory.
func (a *app) console(file *config.File, cfg console.Config) (http.Handler, error) {
	at, err := a.locate(file)
	if err != nil {
		return nil, err
	}
	path, err := filepath.Abs(a.Config)
	cfg.Flags = []string{"-c", path}
	switch {
	case at.sqlite != "" && (a.Store != "" || !filepath.IsAbs(at.sqlite)):
		path, absErr := filepath.Abs(at.sqlite)
		cfg.Flags, err = append(cfg.Flags, "--store", "sqlite:"+path), cmp.Or(err, absErr)
	case a.Store != "":
		cfg.Flags = append(cfg.Flags, "--store", withoutPassword(a.Store))
	}
	if a.Schema != "" {
		cfg.Flags = append(cfg.Flags, "--schema", a.Schema)
	}
	if err != nil {
		return nil, err
	}
	return console.New(cfg)
}

// withoutPassword leaves a Postgres URL's passwords to PGPASSWORD or ~/.pgpass.
func withoutPassword(address string) string {
	u, err := url.Parse(address)
	if err != nil {
		return "URL"
	}
	if u.User != nil {
		u.User = url.User(u.User.Username())
	}
	settings := u.Query()
	settings.Del("password")
	settings.Del("sslpassword")
	u.RawQuery = strings.ReplaceAll(settings.Encode(), "+", "%20")
	return u.String()
}

// sameStore is the flag with which the console ties a command to its store.
type sameStore struct {
	StoreID string `name:"store-id" placeholder:"ID" help:"Refuse unless the store is the one that the console gave this id."`
}

func (s sameStore) openMachine(ctx context.Context, a *app) (storedMachine, error) {
	m, err := a.openMachine(ctx, refuse)
	if err != nil || s.StoreID == "" {
		return m, err
	}
	id, err := m.StoreID(ctx)
	if err == nil && id != s.StoreID {
		err = errors.New("--store-id: this is not the store that the command was made for, so nothing was done. " +
			"Name that store with -c, --store or --schema. If its database has restarted since, copy the command again")
	}
	return m, err
}
