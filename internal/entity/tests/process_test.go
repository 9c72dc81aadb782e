package entity_test

import (
	"bytes"
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/compile"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// maxSteps is more than any command needs, unless the entity goes round in circles.
const maxSteps = 2000

// process does what its entity asks, one step at a time.
type process struct {
	*world
	entity.Process
	entities store.Entities
	// era is as it last heard, which it does when a commit is outdated.
	era store.Era
	// lagging says that its group is behind the log.
	lagging bool
	// e is nil while it has no work.
	e *entity.Entity
	// task is its latest call, and ops what that staged.
	task entity.Task
	ops  []store.Op
	// pauseAt is the phase in which the current command leaves the entity, or Deciding.
	pauseAt entity.Phase
}

func (w *world) start(name string, options []string) *process {
	move := func(event, from, to string) statemachine.Transition {
		return statemachine.Transition{Event: event, From: strings.Fields(from), To: to}
	}
	d := config.Machine{Name: "order", Initial: "new", Ignore: []string{"note"}, Transitions: []statemachine.Transition{
		move("create", "new", "open"), move("add", "open", "open"), move("pay", "open", "paid"), move("ship", "paid", "shipped"),
		move("flag", "paid", "review"), move("clear", "open shipped", "new"),
		{Event: "part", From: []string{"open"}, To: "open", Or: []string{"paid", "review"}},
	}}
	d.Sequence.GapTimeout = time.Minute
	var renames []string
	w.started++
	p, handlers := &process{world: w}, map[string]bool{}
	p.Process = entity.Process{Listener: p, Owner: w.started, RetryMin: 1e6, RetryMax: 8e6}
	for _, option := range options {
		switch option, value, _ := strings.Cut(option, "="); option {
		case "dense", "increasing", "arrival":
			d.Sequence.Mode = sequence.Mode(option)
		case "first":
			d.Sequence.First = new(w.number(value))
		case "hold-illegal":
			d.OnIllegal = config.Hold
		case "skip-gaps":
			d.Sequence.OnGapTimeout = config.Skip
		case "defer":
			d.OnIllegal = config.Defer
		case "remind", "expire":
			deadline := move(option, "open", map[string]string{"remind": "open", "expire": "expired"}[option])
			deadline.After = w.duration(value)
			d.Transitions = append(d.Transitions, deadline)
		case "retain":
			d.Final, d.Retain, d.Transitions[5].From = []string{"shipped"}, w.duration(value), []string{"open"}
		case "v2":
			d.Transitions = append(d.Transitions, move("refund", "paid", "refunded"), move("ship", "open", "shipped"))
		case "handle", "pure":
			for event := range strings.SplitSeq(value, ",") {
				handlers[event] = option == "pure"
			}
		case "rename", "call":
			renames = append(renames, option+" "+value)
		case "OnReject", "OnGap", "OnUnseen":
		default:
			w.t.Fatalf("%q is no option", option)
		}
	}
	for _, r := range renames {
		option, names, _ := strings.Cut(r, " ")
		old, name, _ := strings.Cut(names, ">")
		rename(&d, old, name, option == "rename")
	}
	m, err := compile.Machine(d)
	w.check(err)
	m.Handlers, m.OnReject = handlers, slices.Contains(options, "OnReject")
	m.OnGap, m.OnUnseen = slices.Contains(options, "OnGap"), slices.Contains(options, "OnUnseen")
	p.entities, w.processes[name] = store.Entities{Driver: w.Driver, Machine: m}, p
	return p
}

// rename gives a state or an event another name, and says so in the machine if listed.
func rename(d *config.Machine, old, name string, listed bool) {
	replace := func(names *map[string]string, at *string) {
		if *at != old {
			return
		}
		if *names == nil {
			*names = map[string]string{}
		}
		if *at = name; listed {
			(*names)[old] = name
		}
	}
	for i := range d.Transitions {
		t := &d.Transitions[i]
		replace(&d.Renamed.Events, &t.Event)
		for _, states := range [][]string{t.From, t.Or} {
			for j := range states {
				replace(&d.Renamed.States, &states[j])
			}
		}
		replace(&d.Renamed.States, &t.To)
	}
}

func (p *process) ref() store.Ref { return store.Ref{Machine: p.entities.Machine.Name, Key: key} }

func (p *process) lease() store.Lease {
	return store.Lease{Owner: p.Owner, Ends: p.now + entity.LeaseTime}
}

func (p *process) entity() *entity.Entity {
	if p.e == nil {
		p.e = &entity.Entity{Machine: p.entities.Machine, Key: key}
	}
	return p.e
}

func (p *process) inspect() *entity.Snapshot {
	snapshots, err := p.entities.InspectTargets(p.t.Context(), []store.Target{{Key: key, AnySource: true}})
	p.check(err)
	return snapshots[0]
}

func (p *process) Settled(_ *entity.Entity, c *entity.Change) { p.report(c) }

func (p *process) Released(_ *entity.Entity, ev *entity.Event, durable bool) {
	if !durable {
		p.say("left %s to the next owner", p.label(ev.Identity))
	}
}

func (p *process) deliver(events []entity.Event) {
	for _, ev := range events {
		ev.Tenure = p.Revoked + 1
		p.entity().Arrive(&ev)
	}
}

// run goes on until the entity is done, needs the service's code, or is to pause.
func (p *process) run() {
	for range maxSteps {
		if p.Now = p.now; p.e == nil {
			return
		}
		phase := p.e.Next(&p.Process)
		if p.e.WantsCall() {
			p.beginCall()
		}
		switch phase {
		case entity.Deciding, p.pauseAt:
			return
		case entity.Loading:
			l := p.e.BeginLoad(&p.Process, p.Revoked+1)
			l.Secret = p.era.Secret
			_, err := store.Load(p.t.Context(), p, []*entity.Load{l}, true)
			p.check(err)
			p.e.Loaded(&p.Process)
		case entity.LookingUp:
			p.say("call OnUnseen")
			return
		case entity.Committing:
			p.commit(true)
		case entity.Done:
			p.e = nil
		}
	}
	p.t.Fatalf("the entity does not come to rest: %q", p.said[max(0, len(p.said)-5):])
}

func (p *process) beginCall() {
	if p.Stopping {
		p.say("wants a call, which a process that stops never begins")
		return
	}
	if p.task = *p.e.BeginCall(); p.task.Attempt > 1 {
		p.say("call %s, attempt %d", p.callName(), p.task.Attempt)
	} else {
		p.say("call %s", p.callName())
	}
}

func (p *process) callName() string {
	switch t := &p.task; t.Kind {
	case entity.Backfill:
		return strings.TrimSpace("OnGap " + t.Gap.String() + " " + t.Source)
	case entity.Run:
		var labels []string
		for _, each := range t.Run {
			labels = append(labels, p.label(each.Identity))
		}
		return "pure handlers " + strings.Join(labels, " ")
	case entity.Compensate:
		return "OnReject " + p.label(t.Identity) + " (" + t.Refusal.Reason + ")"
	default:
		if t.Data != nil {
			return fmt.Sprintf("handler %s with %.12s", p.label(t.Identity), t.Data)
		}
		return "handler " + p.label(t.Identity)
	}
}

// commit writes the change. Unless the reply is heard, the entity cannot know what came of it.
func (p *process) commit(heard bool) {
	change, _ := p.e.Change()
	c := &store.Change{Ref: p.ref(), Change: change, Era: &p.era}
	if c.Staged != entity.StagedNothing {
		c.Ops = p.ops
	}
	p.check(p.Commit(p.t.Context(), []*store.Change{c}, func(store.Times) {}))
	switch {
	case c.Result == store.Committed && heard:
		p.e.Committed(&p.Process)
		return
	case c.Result == store.Committed:
		p.report(change)
	case c.Result == store.Outdated:
		p.say("outdated")
		p.check(store.ReadEras(p.t.Context(), p, map[string]*store.Era{c.Machine: &p.era}))
	case c.Result == store.Failed:
		c.Err = errors.New("a statement failed") // in place of the driver's words
	}
	p.e.NotCommitted(&p.Process, c.Result == store.Outdated, c.Err)
}

// endCall has the running call do things, and return.
func (p *process) endCall(deeds []string) {
	if p.e == nil || !p.e.Calling() {
		p.t.Fatal("no call is running")
	}
	r := entity.Result{Succeeded: len(p.task.Run), Quick: true}
	p.ops = nil
	stage := func(kind entity.Staged, op store.Op) { r.Staged, p.ops = max(r.Staged, kind), append(p.ops, op) }
	for _, deed := range deeds {
		switch name, event, _ := strings.Cut(deed, "="); name {
		case "after":
			r.Succeeded = int(p.number(event))
		case "to":
			r.To = event
		case "data":
			r.Data, r.SetsData = bytes.Repeat([]byte(event), max(1, map[string]int{"big": 1000, "huge": 20000}[event])), true
		case "error":
			r.Err = errors.New("it broke")
		case "reject":
			r.Err = entity.Reject(errors.New("no"))
		case "hold":
			r.Err = entity.Hold(errors.New("ask someone"))
		case "write":
			stage(entity.StagedStatements, store.Op{SQL: "INSERT INTO effects VALUES ($1)", Args: []any{p.callName()}})
		case "bad-write":
			stage(entity.StagedStatements, store.Op{SQL: "INSERT INTO effects VALUES (NULL)"})
		case "miss":
			stage(entity.StagedStatements, store.Op{SQL: "DELETE FROM effects WHERE false", One: true})
		case "transition":
			stage(entity.StagedCode, store.Op{Call: func(ctx context.Context, tx any) error {
				_, err := p.db.Transition(ctx, tx.(*sql.Tx), p.entities.Machine.Table, key, event)
				return err
			}})
		default:
			r.Supplied = append(r.Supplied, new(p.event(deed, 0)))
		}
	}
	p.e.Returned(r)
}

// poll carries out requests, skips overdue gaps and claims timers, until nothing is due.
func (p *process) poll() {
	ctx := p.t.Context()
	for range maxSteps {
		var skipped int
		repaired, err := p.entities.CarryOut(ctx, func() entity.Micros { return p.now })
		if p.check(err); p.entities.Machine.SkipsGaps && !p.lagging {
			skipped, err = p.entities.SkipOverdue(ctx, p.now, p.now)
			p.check(err)
		}
		p.sayRows("DELETE FROM inorder_repairs WHERE done_at > 0 RETURNING action || ': ' || result")
		claimed, err := p.entities.ClaimWaits(ctx, p.now, p.lease(), 1)
		if p.check(err); len(claimed) == 0 && !p.lagging && p.entities.Machine.Timed() {
			_, err = p.entities.FitDeadlines(ctx, "", func() entity.Micros { return p.now })
			p.check(err)
			claimed, err = p.entities.ClaimDeadlines(ctx, 0, p.now, p.lease(), 1)
			p.check(err)
		}
		for _, timer := range claimed {
			p.entity().Wake(timer.Line, p.lease().Ends)
		}
		if len(claimed)+repaired+skipped == 0 {
			return
		}
		p.run()
	}
	p.t.Fatal("something is due for ever")
}
