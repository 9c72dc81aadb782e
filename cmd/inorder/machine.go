package main

import (
	"context"
	"encoding/base64"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
)

// storedMachine is a machine in an open store.
type storedMachine struct {
	config.Machine
	*admin.Admin
	kafka config.Kafka
	// oneOfSeveral says that the file has other machines.
	oneOfSeveral bool
}

// openMachine opens the store for the one machine that a command works on.
func (a *app) openMachine(ctx context.Context, ifAbsent absence, more ...config.Section) (storedMachine, error) {
	file, err := a.load(append(more, config.StoreSection)...)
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
	return a.machinesIn(s, file)
}

func (a *app) machinesIn(s consumer.Store, file *config.File) ([]storedMachine, error) {
	var all []storedMachine
	for _, m := range a.machines(file) {
		adm, err := admin.New(s, m)
		if err != nil {
			return nil, err
		}
		all = append(all, storedMachine{m, adm, file.Kafka, len(file.Machines) > 1})
	}
	return all, nil
}

// entityKey is the argument that names an entity.
type entityKey struct {
	Key       string `arg:"" optional:"" help:"The entity's key. Put -- before one that starts with a dash."`
	KeyBase64 string `name:"key-base64" placeholder:"TEXT" help:"The key in base64, for one that is not text."`
}

// key returns "" if none was given.
func (k entityKey) key() (string, error) { return textOrBase64("key", k.Key, k.KeyBase64) }

// textOrBase64 reads a key or a source, which may be given in either way.
func textOrBase64(what, text, encoded string) (string, error) {
	if encoded == "" {
		return text, nil
	}
	if text != "" {
		return "", usagef("give a %s or --%[1]s-base64, not both", what)
	}
	decoded, err := base64.StdEncoding.DecodeString(encoded)
	if err != nil {
		return "", usagef("--%s-base64: %v", what, err)
	}
	return string(decoded), nil
}

// showKey returns a key as the commands take it.
func showKey(k admin.Keyed) string {
	if k.KeyBase64 != nil {
		return "--key-base64 " + base64.StdEncoding.EncodeToString(k.KeyBase64)
	}
	return delimited(string(k.Key))
}

// showSource does the same for a source.
func showSource(s admin.Sourced) string {
	if s.SourceBase64 != "" {
		return "--source-base64 " + s.SourceBase64
	}
	return delimited(string(s.Source))
}

// ofSource puts the source, if there is one, before a text.
func ofSource(s admin.Sourced, text string) string {
	if s.Source == "" {
		return text
	}
	return strings.TrimSuffix(showSource(s)+": "+text, ": ")
}
