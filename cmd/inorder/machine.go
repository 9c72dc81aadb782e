package main

import (
	"context"
	"encoding/base64"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
)

// storedMachine is a machine in an open store.
type storedMachine struct {
	config.Machine
	*admin.Admin
}

// openMachine opens the store for the one machine that a command works on.
func (a *app) openMachine(ctx context.Context, ifAbsent absence) (storedMachine, error) {
	file, err := a.load(config.StoreSection)
	if err != nil {
		return storedMachine{}, err
	}
	if _, err := a.machine(file); err != nil {
		return storedMachine{}, err
	}
	all, err := a.openMachines(ctx, file, ifAbsent)
	if err != nil {
		return storedMachine{}, err
	}
	return all[0], nil
}

// openMachines opens the store for the machine that --machine names, or for all.
func (a *app) openMachines(ctx context.Context, file *config.File, ifAbsent absence) ([]storedMachine, error) {
	s, err := a.openStore(ctx, file, ifAbsent)
	if err != nil {
		return nil, err
	}
	var all []storedMachine
	for _, m := range a.machines(file) {
		adm, err := admin.New(s, m)
		if err != nil {
			return nil, err
		}
		all = append(all, storedMachine{m, adm})
	}
	return all, nil
}

// entityKey is the argument that names an entity.
type entityKey struct {
	Key       string `arg:"" optional:"" help:"The entity's key. Put -- before one that starts with a dash."`
	KeyBase64 string `name:"key-base64" placeholder:"TEXT" help:"The key in base64, for one that is not text."`
}

// key returns "" if none was given.
func (k entityKey) key() (string, error) {
	if k.KeyBase64 == "" {
		return k.Key, nil
	}
	if k.Key != "" {
		return "", usagef("give a key or --key-base64, not both")
	}
	key, err := base64.StdEncoding.DecodeString(k.KeyBase64)
	if err != nil {
		return "", usagef("--key-base64: %v", err)
	}
	return string(key), nil
}

// showKey returns a key as the commands take it.
func showKey(k admin.Keyed) string {
	if k.KeyBase64 != nil {
		return "--key-base64 " + base64.StdEncoding.EncodeToString(k.KeyBase64)
	}
	return string(k.Key)
}
