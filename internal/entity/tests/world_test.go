package entity_test

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/identity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

const key = "order-1"

// world is one entity's log, store and clock, and the processes that share them.
type world struct {
	t  *testing.T
	db *sqlitestore.Store
	store.Driver
	now       entity.Micros
	log       []entity.Event
	processes map[string]*process
	started   int64
	// names has the events as they were written, without their numbers, by fingerprint.
	names map[int64]string

	// What the current command has to report, and the waits that were reported last.
	said       []string
	duplicates int
	waits      []string
}

func newWorld(t *testing.T) *world {
	db, err := sqlitestore.Open(t.Context(), testenv.SQLiteFile(t, "scenario.db"))
	w := &world{t: t, db: db, now: 1.7e15, processes: map[string]*process{}, names: map[int64]string{}}
	w.check(err)
	t.Cleanup(func() { w.check(db.Close()) })
	w.Driver = store.DriverOf(db)
	db.DB().SetMaxOpenConns(1) // which the store then shares
	_, err = w.Exec(t.Context(), "PRAGMA synchronous = OFF; CREATE TABLE effects (what text NOT NULL)")
	w.check(err)
	return w
}

func (w *world) check(err error) {
	w.t.Helper()
	if err != nil {
		w.t.Fatal(err)
	}
}

func (w *world) say(format string, args ...any) {
	w.said = append(w.said, fmt.Sprintf(format, args...))
}

// sayRows reports each row of a query that has one column.
func (w *world) sayRows(sql string, args ...any) {
	w.check(w.Query(w.t.Context(), sql, args, func(r store.Row) error {
		w.said = append(w.said, "")
		return r.Scan(&w.said[len(w.said)-1])
	}))
}

func (w *world) number(text string) sequence.Number {
	n, err := strconv.ParseInt(text, 10, 64)
	w.check(err)
	return sequence.Number(n)
}

// standing reads a state, and perhaps a number, or that of each source.
func (w *world) standing(args []string) (s entity.Standing) {
	if len(args) == 0 {
		return s
	}
	s = entity.Standing{State: args[0], Sources: map[string]sequence.Number{}}
	for _, arg := range args[1:] {
		if arg[0] >= 'A' && arg[0] <= 'Z' {
			s.Wide = map[string]string{"": arg}
			continue
		}
		if data, given := strings.CutPrefix(arg, "data="); given {
			s.Data = []byte(data)
		} else if source, n, named := strings.Cut(arg, "."); named {
			s.Sources[source] = w.number(n)
		} else {
			s.Seq = new(w.number(arg))
		}
	}
	return s
}

var eventSyntax = regexp.MustCompile(`^(?:(\d+|[A-Z]+):)?((\w+)(?:/(\w+))?(?:#(\w+))?)(?:@(\d))?$`)

// event makes the record that is written now at an offset.
func (w *world) event(text string, offset int) entity.Event {
	source, rest, named := strings.Cut(text, ".")
	if !named {
		source, rest = "", text
	}
	m := eventSyntax.FindStringSubmatch(rest)
	if m == nil {
		w.t.Fatalf("%q is no event", text)
	}
	number, name, eventType, payload, id, partition := m[1], m[2], m[3], m[4], m[5], w.number(cmp.Or(m[6], "0"))
	if payload == "big" {
		payload = strings.Repeat(payload, 1000)
	}
	ev := entity.Event{
		Identity: entity.Identity{Seq: sequence.None},
		Body: entity.Body{ID: id, Payload: []byte(payload), Record: stream.Record{
			Partition: stream.Partition{Topic: "orders", Index: int32(partition)},
			Offset:    stream.Offset(offset), Time: time.UnixMicro(w.now), Value: []byte(payload),
		}},
	}
	if number >= "A" {
		ev.Wide, ev.Place, name = number, int64(partition)+1, number+"="+name
	} else if number != "" {
		ev.Seq = w.number(number)
	} else {
		ev.Place = int64(partition) + 1
	}
	found := decode.Event{Key: key, Source: source, Seq: ev.Seq, Wide: ev.Wide, Type: eventType, ID: id, Payload: ev.Payload}
	if ev.Identity = identity.Of("order", "", &ev.Record, &found); w.names[ev.Fingerprint] == "" {
		w.names[ev.Fingerprint] = name
	}
	return ev
}

// write appends to the log, and returns what is new in it.
func (w *world) write(events []string) []entity.Event {
	for _, text := range events {
		w.log = append(w.log, w.event(text, len(w.log)))
	}
	return w.log[len(w.log)-len(events):]
}

func label(source string, seq sequence.Number, name string) string {
	if seq >= 0 {
		name = fmt.Sprint(seq, ":", name)
	}
	return strings.TrimPrefix(source+"."+name, ".")
}

func (w *world) label(id entity.Identity) string {
	if id.Seq == entity.ByDeadline {
		return "deadline " + id.Type
	}
	return label(id.Source, id.Seq, w.names[id.Fingerprint])
}

// report says what a durable change has done.
func (w *world) report(c *entity.Change) {
	reasons := map[int64]string{}
	for _, r := range c.Rejections {
		if r.HasStep {
			reasons[r.After+1] = " (" + r.Reason + ")"
		}
	}
	for _, s := range c.Steps {
		id := entity.Identity{Source: s.Source, Type: s.Type, Seq: s.Seq, Fingerprint: s.Fingerprint}
		if s.ByDeadline {
			id.Seq = entity.ByDeadline
		} else if s.Type == "part" && s.Outcome == entity.Applied {
			reasons[s.Version] = " (to " + s.To + ")"
		}
		w.say("%s %s%s", s.Outcome, w.label(id), reasons[s.Version])
	}
	for _, r := range c.Rejections {
		if !r.HasStep {
			w.say("rejected %s (%s)", w.label(r.Identity), r.Reason)
		}
	}
	for _, p := range c.Park {
		w.say("parked %s", w.label(p.Identity))
	}
	for _, v := range c.Violations {
		w.say("violation %s", v.Kind)
	}
	w.sayRows("DELETE FROM effects RETURNING 'wrote for ' || what")
	if c.Removes {
		w.say("removed")
	}
	if c.Forgotten > 0 {
		w.say("%d forgotten", c.Forgotten)
	}
	w.duplicates += c.Duplicates
}

// reportWaits says what the entity has begun to wait for.
func (w *world) reportWaits(s *entity.Snapshot) {
	var waits []string
	for _, l := range s.Lines {
		if l.Parked == 0 || l.Wait.Kind == entity.WaitReady {
			continue
		}
		wait := strings.TrimSpace(l.ID.Source+" "+l.ID.Type+" ") + " waits: " + string(l.Wait.Kind)
		if l.Wait.Cause != "" {
			wait += " (" + l.Wait.Cause + ")"
		}
		waits = append(waits, strings.TrimSpace(wait))
	}
	for _, d := range s.Deadlines {
		if d.Delayed() {
			waits = append(waits, "deadline "+d.Event+" is delayed")
		}
	}
	slices.Sort(waits)
	for _, wait := range waits {
		if !slices.Contains(w.waits, wait) {
			w.say("%s", wait)
		}
	}
	w.waits = waits
}

// pass moves the clock on, while the processes keep their leases.
func (w *world) pass(d time.Duration) {
	for ; d > 0; d -= time.Second {
		w.now += min(d, time.Second).Microseconds()
		for _, p := range w.processes {
			if p.e != nil && p.e.RenewLease(w.now) {
				w.check(store.RenewLeases(w.t.Context(), w, []store.Ref{p.ref()}, p.lease()))
			}
		}
	}
}
