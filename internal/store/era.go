package store

import (
	"context"
	"errors"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/delay"
)

// Era is a machine's fence. Whatever changes the meaning of all its entities starts a new
// one, and a consumer that has not heard of that can commit nothing.
type Era struct {
	Number int64
	// Incarnation is the store's. An era ends with that too: a store that has lost commits gives
	// numbers out again, and may be back at a row that a load read before it read later ones.
	Incarnation int64
	// Round counts the times that its entities were all removed.
	Round int64
	Stage EraStage
	// Secret keys the digests of its forgotten keys. It is empty until there is one.
	Secret string
	// Clears and Erases say that its latest consumer has an OnRebuild, and an OnForget, hook.
	Clears, Erases bool
}

// EraStage is how far a rebuild or a drop has come.
type EraStage string

// The stages of a rebuild, in order, and of a drop.
const (
	Live      EraStage = ""
	Stopping  EraStage = "stopping"  // no record is taken, while the ends of the partitions are noted
	Finishing EraStage = "finishing" // those up to there are consumed, so that all count as handled
	Clearing  EraStage = "clearing"  // the entities are removed
	Replaying EraStage = "replaying" // those records are read again

	Dropping EraStage = "dropping"
	Dropped  EraStage = "dropped"
)

// Open reports whether consumers work on the machine's entities.
func (s EraStage) Open() bool { return s == Live || s == Finishing || s == Replaying }

// Gone reports whether the machine is being dropped, or was.
func (s EraStage) Gone() bool { return s == Dropping || s == Dropped }

// What a machine that is not live answers those who would move its entities from outside.
var (
	ErrRebuilding = errors.New("the machine is being rebuilt; try again when that is done")
	ErrDropped    = errors.New("the machine was dropped")
)

func (s EraStage) refusal() error {
	switch s {
	case Live:
		return nil
	case Dropping, Dropped:
		return ErrDropped
	}
	return ErrRebuilding
}

const inEra = "coalesce((SELECT era FROM inorder_bindings WHERE machine = @machine /*mysql: FOR SHARE */), 0) = @era AND " + incarnation + " = @incarnation"

var (
	readEra  = NewStatement("machine:text", "SELECT machine, era, round, stage, secret, clears, erases FROM inorder_bindings WHERE machine = @machine")
	checkEra = NewStatement("machine:text era incarnation", "SELECT @machine, @era, @incarnation WHERE "+inEra)
)

func erasInto(eras map[string]*Era) []*Set {
	set := readEra.Set(len(eras))
	set.Text(slices.Sorted(maps.Keys(eras))...).Each = func(r Row) error {
		var machine string
		var e Era
		var secret []byte
		var clears, erases int64
		if err := r.Scan(&machine, &e.Number, &e.Round, (*string)(&e.Stage), &secret, &clears, &erases); err != nil {
			return err
		}
		e.Secret, e.Clears, e.Erases = string(secret), clears != 0, erases != 0
		*eras[machine] = e
		return nil
	}
	last := readIncarnation.Set(1).Int(0)
	last.Each = func(r Row) error {
		var current int64
		err := r.Scan(&current)
		for _, e := range eras {
			e.Incarnation = current
		}
		return err
	}
	return []*Set{set, last}
}

// ReadEras fills in those of some machines.
func ReadEras(ctx context.Context, c Conn, eras map[string]*Era) error {
	return c.Run(ctx, erasInto(eras)...)
}

// ReadEra returns a machine's, whose Number is 0 if it was never bound.
func ReadEra(ctx context.Context, c Conn, machine string) (era Era, err error) {
	err = ReadEras(ctx, c, map[string]*Era{machine: &era})
	return era, err
}

func (e *Era) of(machine string) machineEra {
	if e == nil {
		return machineEra{machine: machine, number: -1}
	}
	return machineEra{machine, e.Number, e.Incarnation}
}

// fence is the eras of a transaction's changes. They are checked after its rows are
// written: see [Entities.awaitWriters].
type fence []machineEra

type machineEra struct {
	machine             string
	number, incarnation int64
}

func (f *fence) add(c *Change) {
	if in := c.Era.of(c.Machine); c.Era != nil && !slices.Contains(*f, in) {
		*f = append(*f, in)
	}
}

func (f fence) set() *Set {
	set := checkEra.Set(len(f))
	for _, in := range f {
		set.Text(in.machine).Int(in.number, in.incarnation)
	}
	return set
}

// require returns what fails with ErrOutdated if an era is over.
func (f fence) require() []*Set {
	if len(f) == 0 {
		return nil
	}
	set := f.set()
	set.Exact = true
	return []*Set{set}
}

// ask returns a set, and what tells once that has run whether a change's era goes on.
func (f fence) ask() (set *Set, passed func(*Change) bool) {
	var current fence
	set = f.set()
	set.Each = func(r Row) error {
		var in machineEra
		err := r.Scan(&in.machine, &in.number, &in.incarnation)
		current = append(current, in)
		return err
	}
	return set, func(c *Change) bool {
		return c.Era == nil || slices.Contains(current, c.Era.of(c.Machine))
	}
}

// In returns the entities, with transactions that fail with ErrOutdated once an era is over.
func (es Entities) In(era *Era) Entities {
	es.Driver = fenced{es.Driver, era.of(es.Machine.Name)}
	return es
}

type fenced struct {
	Driver
	in machineEra
}

func (f fenced) InTx(ctx context.Context, fn func(Conn) error) error {
	return f.Driver.InTx(ctx, func(c Conn) error {
		if err := fn(c); err != nil {
			return err
		}
		return c.Run(ctx, fence{f.in}.require()...)
	})
}

// advance starts the era after one, and does fn in the same transaction. It returns
// ErrOutdated if that one is over.
func (es Entities) advance(ctx context.Context, from *Era, to EraStage, round int64, fn func(Conn) error) error {
	if from.Number == 0 { // it was never bound, or a failover has lost that
		if _, err := es.Exec(ctx, insertBinding, es.Machine.Name); err != nil {
			return err
		}
	}
	return es.InTx(ctx, func(c Conn) error {
		n, err := c.Exec(ctx, "UPDATE inorder_bindings SET era = era + 1, stage = $3, round = $4 WHERE machine = $1 AND era = $2 AND "+incarnation+" = $5",
			es.Machine.Name, from.Number, string(to), round, from.Incarnation)
		switch {
		case err != nil:
			return err
		case n == 0:
			return ErrOutdated
		}
		return fn(c)
	})
}

// awaitWriters returns once no transaction of an earlier era can still commit. On Postgres
// one that has passed its check may be open, so this waits for all that write entities now.
// That holds nobody up, as a lock would. On MySQL the check locks the row that a new era writes.
func (es Entities) awaitWriters(ctx context.Context) error {
	return errors.Join(es.awaitWritersOf(ctx, "inorder_entities"), es.awaitWritersOf(ctx, "inorder_malformed"))
}

func (es Entities) awaitWritersOf(ctx context.Context, table string) error {
	if es.Dialect() != Postgres {
		return nil
	}
	var open []string
	for first := true; ; first = false {
		var now []string
		if err := es.Query(ctx, `SELECT virtualtransaction FROM pg_locks WHERE mode = 'RowExclusiveLock'
			AND database = (SELECT oid FROM pg_database WHERE datname = current_database())
			AND relation = (SELECT typrelid FROM pg_type WHERE oid = pg_typeof(NULL::`+table+`))
			AND pid NOT IN (SELECT pid FROM pg_stat_progress_vacuum UNION ALL SELECT pid FROM pg_stat_progress_analyze)`, nil, func(r Row) error {
			var tx string
			err := r.Scan(&tx)
			if first || slices.Contains(open, tx) {
				now = append(now, tx)
			}
			return err
		}); err != nil || len(now) == 0 {
			return err
		}
		if open = now; !delay.For(ctx, 5*time.Millisecond) {
			return ctx.Err()
		}
	}
}
