package main

import (
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/words"
)

// storeFlags returns the flags that lead another command to the same store.
func (a *app) storeFlags() string {
	var flags string
	if a.Config != defaultConfig {
		flags += "-c " + words.Shell(a.Config) + " "
	}
	if secretBearing.MatchString(a.Store) {
		flags += "--store URL "
	} else if a.Store != "" {
		flags += "--store " + words.Shell(a.Store) + " "
	}
	if a.Schema != "" {
		flags += "--schema " + words.Shell(a.Schema) + " "
	}
	return flags
}

// command leads an inorder command that names no machine to this store and machine.
func (a *app) command(m storedMachine, command string) string {
	name, rest, _ := strings.Cut(strings.TrimPrefix(command, "inorder "), " ")
	if m.oneOfSeveral {
		name += " --machine=" + words.Shell(m.Name)
	}
	return "inorder " + a.storeFlags() + name + " " + rest
}

// withFlags does that for the commands in a text.
func (a *app) withFlags(m storedMachine, text string) string {
	var b strings.Builder
	for _, p := range admin.Passages(text) {
		if p.Runs {
			p.Text = a.command(m, p.Text)
		}
		if p.Code {
			p.Text = "`" + p.Text + "`"
		}
		b.WriteString(p.Text)
	}
	return b.String()
}
