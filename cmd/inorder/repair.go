package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/words"
)

// repairFlags are what skip, retry and reset take.
type repairFlags struct {
	Entity entityKey `embed:""`
	Reason string    `group:"In place of a key, all that match" placeholder:"KIND" help:"What the entity waits for, or why its event was rejected, as status and explain name it."`
	State  string    `group:"In place of a key, all that match" placeholder:"NAME" help:"The entity's state."`
	Type   string    `group:"In place of a key, all that match" placeholder:"NAME" help:"The type of the event that the repair is about."`

	Source       string `placeholder:"NAME" help:"The source to repair, for a machine with sources. Without it, skip and retry act on what most stops the entity."`
	SourceBase64 string `name:"source-base64" placeholder:"TEXT" help:"The source in base64, for one that is not text."`

	Note    string    `placeholder:"TEXT" help:"Why, for the record."`
	DryRun  bool      `xor:"wait" help:"Show what would be requested, and record nothing."`
	Wait    bool      `xor:"wait" help:"Wait until a consumer has carried it out."`
	Timeout duration  `default:"1m" help:"The longest that --wait waits."`
	JSON    bool      `help:"Print JSON."`
	Same    sameStore `embed:""`
}

func (*repairFlags) Help() string {
	return "This records a request. A running consumer carries it out, so that the freed events meet their handlers."
}

type (
	skipCmd  struct{ repairFlags }
	retryCmd struct{ repairFlags }
	resetCmd struct{ repairFlags }
)

func (c *skipCmd) Run(ctx context.Context, a *app) error { return c.run(ctx, a, (*admin.Admin).Skip) }

func (c *retryCmd) Run(ctx context.Context, a *app) error { return c.run(ctx, a, (*admin.Admin).Retry) }

func (c *resetCmd) Run(ctx context.Context, a *app) error { return c.run(ctx, a, (*admin.Admin).Reset) }

type repairFunc func(*admin.Admin, context.Context, admin.Request) (admin.Receipt, error)

// repaired is a request and, after --wait, what came of it.
type repaired struct {
	admin.Receipt
	Results *admin.Results `json:"results,omitempty"`
}

func (c *repairFlags) run(ctx context.Context, a *app, repair repairFunc) error {
	request, err := c.request()
	if err != nil {
		return err
	}
	m, err := c.Same.openMachine(ctx, a)
	if err != nil {
		return err
	}
	var r repaired
	stop := a.stderr.progress(func() string { return "finding the entities" })
	r.Receipt, err = repair(m.Admin, ctx, request)
	if stop(); err != nil {
		return err
	}
	if c.Wait && r.Requested > 0 {
		r.Results, err = c.await(ctx, a, m, r.Receipt)
	}
	if c.JSON {
		return errors.Join(err, a.printJSON(r))
	}
	r.print(a, m, c.Reason == "malformed")
	return err
}

func (c *repairFlags) request() (admin.Request, error) {
	key, err := c.Entity.key()
	where := admin.Filter{Reason: c.Reason, State: c.State, Type: c.Type}
	if err == nil && (key == "") == (where == admin.Filter{}) {
		err = usagef("give either a key, or some of --reason, --state and --type")
	}
	source, badSource := textOrBase64("source", c.Source, c.SourceBase64)
	return admin.Request{Key: key, Where: where, Reason: c.Note, DryRun: c.DryRun, Source: source}, cmp.Or(err, badSource)
}

func (c *repairFlags) await(ctx context.Context, a *app, m storedMachine, receipt admin.Receipt) (*admin.Results, error) {
	defer a.stderr.progress(func() string { return "waiting for a running consumer" })()
	ctx, cancel := context.WithTimeout(ctx, time.Duration(c.Timeout))
	defer cancel()
	results, err := m.Await(ctx, receipt)
	if err != nil && errors.Is(ctx.Err(), context.DeadlineExceeded) {
		err = fmt.Errorf("not carried out within %v: is a consumer running? The request stands", time.Duration(c.Timeout))
	}
	return &results, err
}

func (r *repaired) print(a *app, m storedMachine, malformed bool) {
	noun, whom := "entity", words.Count(r.Requested, "entity")
	if r.Entities > 0 && r.Entities < r.Requested {
		noun, whom = "source", words.Count(r.Requested, "source")+" of "+words.Count(r.Entities, "entity")
	}
	if malformed {
		noun, whom = "machine", "the malformed records"
	}
	switch {
	case r.Requested == 0 && malformed:
		a.printf("No malformed record can be read again.")
	case r.Requested == 0:
		a.printf("No entity matches for which %s would do anything.", r.Action)
	case r.DryRun:
		a.printf("Would request %s for %s.", r.Action, whom)
		printEffects(a, r.Sample, r.Requested)
	case r.Results == nil:
		a.printf("Requested %s for %s. A running consumer will carry it out; --wait waits for that.", r.Action, whom)
		printEffects(a, r.Sample, r.Requested)
	case malformed && r.Results.Lapsed > 0:
		a.printf("A consumer has tried the malformed records again, and all are still malformed: `%s` says why.",
			printable(a.command(m, "inorder export rejected")))
	default:
		a.printf("Requested %s for %s: %s done, %s lapsed, %s pending.", r.Action, whom,
			humanize.Comma(r.Results.Done), humanize.Comma(r.Results.Lapsed), humanize.Comma(r.Results.Pending))
		printEffects(a, r.Results.Sample, r.Results.Done+r.Results.Lapsed)
		if r.Results.Done > 0 {
			a.printf("The freed events drain next, and may be held again: `%s` shows how an entity stands.", printable(a.command(m, "inorder explain KEY")))
		}
	}
	if r.AlreadyPending > 0 {
		a.printf("%s had this request already.", words.Count(r.AlreadyPending, noun))
	}
}

func printEffects(a *app, sample []admin.Effect, total int64) {
	t := a.table()
	for _, e := range sample {
		t.row("  "+showKey(e.Keyed), ofSource(e.Sourced, e.Effect))
	}
	t.end()
	if more := total - int64(len(sample)); more > 0 {
		a.printf("  ... and %s more.", humanize.Comma(more))
	}
}
