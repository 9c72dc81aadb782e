package main

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"slices"

	"github.com/alecthomas/kong"

	"github.com/inorder/inorder/config"
)

const defaultConfig = "inorder.yaml"

var errNoConfig = errors.New("there is no config file")

// globals are the flags that every command takes.
type globals struct {
	Config  string           `short:"c" default:"${config}" placeholder:"FILE" help:"The config file (default: ${config})."`
	Store   string           `placeholder:"URL" help:"A postgres:// or mysql:// URL, or sqlite:PATH, in place of the file's store."`
	Schema  string           `placeholder:"NAME" help:"The Postgres schema of the tables (default: by search_path)."`
	Machine string           `placeholder:"NAME" help:"The machine to work on, if the file has several."`
	Version kong.VersionFlag `help:"Print the version."`
}

// app is what one command runs in.
type app struct {
	globals
	stdin  io.Reader
	stdout *results
	stderr *messages
	log    *slog.Logger

	// upgraded says that the command has begun to upgrade a store.
	upgraded bool
	scratch  string
	cleanups []func() error
}

func newApp(stdin io.Reader, stdout, stderr io.Writer) *app {
	a := &app{stdin: stdin, stdout: &results{w: stdout}, stderr: newMessages(stderr)}
	a.log = slog.New(slog.NewTextHandler(a.stderr, nil))
	return a
}

// later has fn run when the command has ended, before those added earlier.
func (a *app) later(fn func() error) { a.cleanups = append(a.cleanups, fn) }

func (a *app) cleanUp() error {
	var errs []error
	for _, fn := range slices.Backward(a.cleanups) {
		errs = append(errs, fn())
	}
	return errors.Join(errs...)
}

// tempFile creates an empty file in a directory that goes when the command ends.
func (a *app) tempFile(pattern string) (*os.File, error) {
	if a.scratch == "" {
		dir, err := os.MkdirTemp("", "inorder-")
		if err != nil {
			return nil, err
		}
		a.scratch = dir
		a.later(func() error { return os.RemoveAll(dir) })
	}
	return os.CreateTemp(a.scratch, pattern)
}

// printf prints a line of results. A failure is reported as the command ends.
func (a *app) printf(format string, args ...any) { _, _ = fmt.Fprintf(a.stdout, format+"\n", args...) }

// notef prints a line that is no result.
func (a *app) notef(format string, args ...any) { _, _ = fmt.Fprintf(a.stderr, format+"\n", args...) }

// load reads the config file, of which the command needs the machines and the
// given sections. --store takes the place of the file's store.
func (a *app) load(sections ...config.Section) (*config.File, error) {
	return a.loadFrom(a.Config, sections...)
}

func (a *app) loadFrom(path string, sections ...config.Section) (*config.File, error) {
	if a.Store != "" {
		sections = slices.DeleteFunc(sections, func(s config.Section) bool { return s == config.StoreSection })
	}
	file, err := config.LoadMachines(path, sections...)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("%w %s; name one with -c FILE", errNoConfig, path)
	} else if err != nil {
		return nil, err
	}
	if a.Store != "" {
		file.Store = a.Store
	}
	if a.Machine != "" {
		_, err = a.machine(file)
	}
	return file, err
}

// machine returns the machine that --machine names, or the file's only one.
func (a *app) machine(file *config.File) (config.Machine, error) {
	m, err := file.Machine(a.Machine)
	if err != nil {
		return m, usagef("--machine: %v", err)
	}
	return m, nil
}

// machines returns the machine that --machine names, or else all of them.
func (a *app) machines(file *config.File) []config.Machine {
	return slices.DeleteFunc(slices.Clone(file.Machines), func(m config.Machine) bool {
		return a.Machine != "" && m.Name != a.Machine
	})
}
