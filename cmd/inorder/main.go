// Command inorder checks and draws state machines, consumes and replays events,
// and shows and repairs what a store holds. Run `inorder --help` for the
// commands.
package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"os"
	"os/signal"
	"runtime/debug"
	"syscall"

	"github.com/alecthomas/kong"

	"github.com/inorder/inorder/admin"
)

// The exit codes.
const (
	exitDone   = 0
	exitFailed = 1
	exitUsage  = 2
)

const description = `Apply each entity's events once, in order, and only along declared transitions.

Results go to stdout and progress to stderr. The exit code is 0 when done (violations included), 1 on failure and 2 for wrong usage.`

type commands struct {
	Globals globals `embed:""`

	Check   checkCmd   `cmd:"" group:"Set up" help:"Validate the config file and, if asked, a store against it."`
	Graph   graphCmd   `cmd:"" group:"Set up" help:"Draw a machine as Mermaid or DOT."`
	Migrate migrateCmd `cmd:"" group:"Set up" help:"Create or upgrade the store's tables."`
	Import  importCmd  `cmd:"" group:"Set up" help:"Set the state and number of entities already under way."`

	Run     runCmd     `cmd:"" group:"Move events" help:"Consume from Kafka, with no handlers."`
	Publish publishCmd `cmd:"" group:"Move events" help:"Send a file of events to Kafka, keyed and in order."`
	Replay  replayCmd  `cmd:"" group:"Move events" help:"Feed a file of events through the pipeline, with no broker."`
	Relay   relayCmd   `cmd:"" group:"Move events" help:"Publish the store's outbox to Kafka."`

	Status  statusCmd  `cmd:"" group:"Look" help:"Show what the store holds, and what needs attention."`
	Explain explainCmd `cmd:"" group:"Look" help:"Show an entity's timeline, what it waits for, and what frees it."`
	Export  exportCmd  `cmd:"" group:"Look" help:"Print the store's rows as JSON Lines."`
	Console consoleCmd `cmd:"" group:"Look" help:"Serve the read-only console, from the store alone."`

	Skip    skipCmd    `cmd:"" group:"Repair" help:"Give up on the missing numbers, or the deferred, held or failing event, that an entity waits for."`
	Retry   retryCmd   `cmd:"" group:"Repair" help:"Try a held or failing event now, or rewind to a rejected one."`
	Reset   resetCmd   `cmd:"" group:"Repair" help:"Start an entity's numbering afresh, after its producer did."`
	Rebuild rebuildCmd `cmd:"" group:"Repair" help:"Run a machine's handlers again over its topics, and carry on live."`

	Prune  pruneCmd  `cmd:"" group:"Remove" help:"Trim old history and violations."`
	Forget forgetCmd `cmd:"" group:"Remove" help:"Erase a key with its data and payloads, and keep it out."`
	Drop   dropCmd   `cmd:"" group:"Remove" help:"Remove all that a machine has stored."`
}

func main() {
	// Output to a closed pipe must fail, not kill, so that temporary files are removed.
	signal.Ignore(syscall.SIGPIPE)
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	context.AfterFunc(ctx, stop) // a second signal ends the process at once
	a := newApp(os.Stdin, os.Stdout, os.Stderr)
	slog.SetDefault(a.log)
	os.Exit(a.execute(ctx, os.Args[1:]))
}

// parser returns the grammar, which fills cli. It calls exit in place of os.Exit.
func (a *app) parser(ctx context.Context, cli *commands, exit func(int)) *kong.Kong {
	return kong.Must(cli, kong.Name("inorder"), kong.Description(description), kong.Vars{"version": version(), "config": defaultConfig},
		kong.Writers(a.stdout, a.stderr), kong.Exit(exit),
		kong.ConfigureHelp(kong.HelpOptions{Compact: true, FlagsLast: true, WrapUpperBound: 100}),
		kong.BindFor(ctx), kong.Bind(a))
}

// execute runs one command line and returns its exit code.
func (a *app) execute(ctx context.Context, args []string) int {
	var cli commands
	answered := false // by --help or --version
	parser := a.parser(ctx, &cli, func(int) { answered = true })
	if len(args) == 0 {
		parser.Stdout = a.stderr
		_, _ = parser.Parse([]string{"--help"}) // fails for want of a command, having printed the help
		return exitUsage
	}
	command, err := parser.Parse(args)
	switch {
	case answered:
		return exitDone
	case err != nil:
		err = usagef("%v\nSee `inorder --help`, or `inorder COMMAND --help`.", err)
	default:
		a.globals = cli.Globals
		err = command.Run()
		err = errors.Join(cmp.Or(err, a.stdout.err), a.cleanUp())
	}
	return a.conclude(err, args)
}

func (a *app) conclude(err error, args []string) int {
	if err == nil {
		return exitDone
	}
	if !errors.Is(err, syscall.EPIPE) || a.stdout.err == nil {
		a.notef("inorder: %s", printableLines(hideSecrets(describe(err), args)))
	}
	if errors.As(err, new(usageError)) || errors.Is(err, admin.ErrInvalid) {
		return exitUsage
	}
	return exitFailed
}

func describe(err error) string {
	if errors.Is(err, context.Canceled) {
		return "interrupted"
	}
	return err.Error()
}

// usageError is a fault in the command line, rather than in what it names.
type usageError string

func (e usageError) Error() string { return string(e) }

func usagef(format string, args ...any) error { return usageError(fmt.Sprintf(format, args...)) }

func version() string {
	info, ok := debug.ReadBuildInfo()
	if !ok {
		return "inorder (unknown version)"
	}
	return fmt.Sprintf("inorder %s, built with %s", info.Main.Version, info.GoVersion)
}

// results is standard output. It remembers a failed write, so that no command
// reports success for output that was lost.
type results struct {
	w   io.Writer
	err error
}

func (r *results) Write(p []byte) (n int, err error) {
	if r.err == nil {
		n, r.err = r.w.Write(p)
	}
	return n, r.err
}
