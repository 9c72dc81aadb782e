package entity_test

import (
	"cmp"
	"errors"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/sequence"
)

var pauses = map[string]entity.Phase{"until-load": entity.Loading, "until-commit": entity.Committing}

// do carries out one line of a scenario, as ../testdata/README.md describes, and returns its output.
func (w *world) do(line string) []string {
	w.said, w.duplicates, w.now = nil, 0, w.now+1000
	name, args := "A", strings.Fields(line)
	if prefix, ok := strings.CutSuffix(args[0], ":"); ok {
		name, args = prefix, args[1:]
	}
	if args[0] == "start" {
		w.start(name, args[1:])
		return nil
	}
	p := w.processes[name]
	if p == nil {
		w.t.Fatalf("%s has not started", name)
	}
	if p.pauseAt = pauses[args[len(args)-1]]; p.pauseAt != entity.Deciding {
		args = args[:len(args)-1]
	}
	if !p.consume(args[0], args[1:]) && !p.operate(args[0], args[1:]) {
		w.t.Fatalf("%q is no command", line)
	}
	if w.duplicates > 0 {
		w.say("%s", words.Count(w.duplicates, "duplicate"))
	}
	lines, err := p.entities.InspectLines(w.t.Context(), key, 100)
	w.check(err)
	w.reportWaits(lines)
	return w.said
}

// consume does the commands that tell an entity something, and reports whether this is one.
func (p *process) consume(command string, args []string) bool {
	switch p.Now = p.now; command {
	case "send":
		p.deliver(p.write(args))
	case "replay":
		p.deliver(p.log)
	case "return":
		p.endCall(args)
	case "answer":
		var err error
		if len(args) == 1 && args[0] == "error" {
			err = errors.New("it broke")
		}
		p.e.LookedUp(&p.Process, p.standing(args), err)
	case "slow":
		p.e.Slow()
	case "spill":
		p.e.Spill()
	case "revoke":
		p.Revoked++
	case "failover":
		p.Revoked++
		p.Lost = p.Revoked
	case "abandon":
		p.e.Abandon()
	case "stop":
		p.Stopping = true
	case "lose-reply":
		p.commit(false)
	case "resume":
	default:
		return false
	}
	p.run()
	return true
}

// operate does the other commands.
func (p *process) operate(command string, args []string) bool {
	switch ctx := p.t.Context(); command {
	case "write":
		p.write(args)
	case "poll":
		p.poll()
	case "sleep":
		p.pass(p.duration(args[0]))
	case "after":
		p.pass(p.duration(args[0]))
		p.poll()
	case "request":
		p.request(args[0], args[1:])
	case "lag", "catch-up":
		p.lagging = command == "lag"
	case entity.Skip, entity.Retry, entity.Reset:
		p.request(command, args)
		p.poll()
	case "import":
		n, err := p.entities.Import(ctx, []string{key}, []entity.Standing{p.standing(args)}, p.now)
		if p.check(err); n.Unchanged > 0 {
			p.say("unchanged")
		}
	case "transition":
		p.check(p.InTx(ctx, func(c store.Conn) error {
			return store.AmendOne(ctx, c, p.entities.Machine, key, func(s *entity.Snapshot) (*entity.Change, error) {
				change, step, verdict := s.Transition(args[0], p.standing(args[1:]), p.now)
				p.say("%v: %s -> %s", verdict, step.From, step.To)
				return change, nil
			})
		}))
	case "prune":
		pruning := store.Pruning{Entities: p.entities, Before: p.now - p.duration(cmp.Or(strings.Join(args, ""), "0s")).Microseconds()}
		p.check(pruning.Prune(ctx))
		p.say("pruned %s", words.Count(pruning.Steps, "step"))
	case "reread":
		_, err := p.entities.RereadParked(ctx, store.ParkedCursor{}, func(_ string, stored *entity.Body) *entity.Event {
			offset := int(stored.Record.Offset)
			if offset >= len(args) {
				return nil
			}
			p.log[offset] = p.event(args[offset], offset)
			return new(p.log[offset])
		}, func() entity.Micros { return p.now })
		p.check(err)
		p.poll()
	case "forget":
		p.check(p.entities.Forget(ctx, key, "", p.now, nil))
		p.sayRows("DELETE FROM inorder_repairs RETURNING result")
	case "tables":
		p.showTables()
	case "show":
		p.show()
	default:
		return false
	}
	return true
}

func (w *world) duration(text string) time.Duration {
	d, err := time.ParseDuration(text)
	w.check(err)
	return d
}

func (p *process) request(action string, source []string) {
	found, err := p.entities.InspectTargets(p.t.Context(), []store.Target{{Key: key, Source: strings.Join(source, ""), AnySource: len(source) == 0}})
	p.check(err)
	_, _, err = p.entities.Request(p.t.Context(), action, "", found, p.now, false)
	p.check(err)
}

func (p *process) history() []entity.Step {
	steps, err := p.entities.History(p.t.Context(), key, math.MaxInt32)
	p.check(err)
	return steps
}

func (p *process) show() {
	var steps []string
	for _, s := range p.history() {
		steps = append(steps, strings.TrimSuffix(label(s.Source, s.Seq, s.Type)+" "+s.Outcome, " "+entity.Applied))
	}
	if row := p.inspect().Row; row.Last == sequence.None {
		p.say("%s [%s]", row.State, strings.Join(steps, ", "))
	} else {
		p.say("%s at %d [%s]", row.State, row.Last, strings.Join(steps, ", "))
	}
}

// showTables names those that have rows of the entity.
func (p *process) showTables() {
	var tables []string
	p.check(p.Query(p.t.Context(), "SELECT t.name FROM sqlite_schema AS t, pragma_table_info(t.name) AS c WHERE t.type = 'table' AND c.name = 'key' ORDER BY 1",
		nil, func(r store.Row) error {
			tables = append(tables, "")
			return r.Scan(&tables[len(tables)-1])
		}))
	tables = slices.DeleteFunc(tables, func(table string) bool {
		found, err := store.QueryRow(p.t.Context(), p, "SELECT 1 FROM "+table+" WHERE key = $1", []any{[]byte(key)}, new(int64))
		p.check(err)
		return !found
	})
	p.say("%s", cmp.Or(strings.ReplaceAll(strings.Join(tables, " "), "inorder_", ""), "none"))
}
