package store

import (
	"context"
	"fmt"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// roundTables have rows for each of a machine's rounds.
var roundTables = []string{"inorder_spans", "inorder_rebuilds", "inorder_unhandled"}

// Stretch is the offsets of a partition that a rebuild reads again, from Low up to Cut.
type Stretch struct {
	TopicID  string
	Low, Cut stream.Offset
	// Term is that of the last one as the machine read it, from Replaying on.
	Term stream.Term
}

// Stretches has one for each of a machine's partitions.
type Stretches = map[stream.Partition]Stretch

// ReadStretches returns those of the rebuild that starts a round.
func (es Entities) ReadStretches(ctx context.Context, round int64) (Stretches, error) {
	all := Stretches{}
	return all, es.query(ctx, "SELECT topic, part, topic_id, low, cut, term FROM inorder_rebuilds"+ofMachine+"AND round = $2", func(r Row) error {
		var p stream.Partition
		var s Stretch
		err := r.Scan(&p.Topic, &p.Index, &s.TopicID, (*int64)(&s.Low), (*int64)(&s.Cut), (*int32)(&s.Term))
		all[p] = s
		return err
	}, round)
}

// lowerCuts says that a partition has new records from an offset on. Consumers hear of it by a new era.
func (es Entities) lowerCuts(ctx context.Context, c Conn, p stream.Partition, to stream.Offset) error {
	n, err := c.Exec(ctx, "UPDATE inorder_rebuilds SET cut = $4"+ofMachine+"AND topic = $2 AND part = $3 AND cut > $4", es.Machine.Name, p.Topic, int64(p.Index), int64(to))
	if n > 0 {
		_, err = c.Exec(ctx, "UPDATE inorder_bindings SET era = era + 1"+ofMachine, es.Machine.Name)
	}
	return err
}

// Unrecorded returns the ways in which the machine's entities have moved that no record holds.
// Two are not the core's: "file", and "old_floor" for an import or a prune of format 1.
func (es Entities) Unrecorded(ctx context.Context) ([]entity.Unrecorded, error) {
	return collect(ctx, es, "SELECT way FROM inorder_unrecorded"+ofMachine+"UNION SELECT 'file' FROM inorder_replays"+ofMachine+"ORDER BY 1",
		func(r Row) (way entity.Unrecorded, err error) {
			err = r.Scan((*string)(&way))
			return way, err
		})
}

var (
	insertStretch   = NewInsert("inorder_rebuilds", partitionParams+"topic_id:text low cut term", "")
	setStretchTerm  = NewStatement(partitionParams+"term", "UPDATE inorder_rebuilds AS t SET term = @term {FROM} WHERE "+ofPartition)
	insertUnhandled = NewInsert("inorder_unhandled", "machine:text round hash compensated", "ON CONFLICT DO NOTHING")
	holdEra         = NewStatement("machine:text", "UPDATE inorder_bindings AS t SET round = t.round {FROM} WHERE t.machine = @machine")
)

// Rebuilding takes a machine from one era of its rebuild to the next. Each step fails with
// ErrOutdated if that era is over.
type Rebuilding struct {
	Entities
	Era *Era
}

func (r Rebuilding) next() Reader { return Reader{Machine: r.Machine.Name, Round: r.Era.Round + 1} }

// Begin starts Stopping, if the store still has the request. Without one, as after a failover, nobody would carry on.
func (r Rebuilding) Begin(ctx context.Context) error {
	return r.advance(ctx, r.Era, Stopping, r.Era.Round, func(c Conn) error {
		pending := findRequest.Set(1).Text("", r.Machine.Name, "", Rebuild)
		pending.Exact = true
		return c.Run(ctx, pending)
	})
}

// Enter starts a stage for which nothing else is written.
func (r Rebuilding) Enter(ctx context.Context, stage EraStage) error {
	return r.advance(ctx, r.Era, stage, r.Era.Round, func(Conn) error { return nil })
}

// Cut starts Finishing, with the ends that the partitions have had since Stopping began.
func (r Rebuilding) Cut(ctx context.Context, stretches Stretches) error {
	return r.advance(ctx, r.Era, Finishing, r.Era.Round, func(c Conn) error {
		if err := r.deleteWhere(ctx, c, roundTables, "AND round > $2", r.Era.Round); err != nil {
			return err
		}
		set := insertStretch.Set(len(stretches))
		for p, s := range stretches {
			set.partition(r.next(), p).Text(s.TopicID).Int(int64(s.Low), int64(s.Cut), 0)
		}
		return c.Run(ctx, set)
	})
}

// End makes the machine live, and records what came of the request.
func (r Rebuilding) End(ctx context.Context, id int64, result string, now entity.Micros) error {
	return r.advance(ctx, r.Era, Live, r.Era.Round, func(c Conn) error {
		return c.Run(ctx, finishRequest.Set(1).Int(id, now).Text(Printable(result)))
	})
}

// Clearer does the stage Clearing in steps. Any number of them may, each from the start.
type Clearer struct {
	Rebuilding
	replay           *Replay
	prepare          func(context.Context) (more bool, err error)
	waited, prepared bool
	noting, deleting sweep
}

// Clearer returns one that is at the start. replay is that of the round which ends.
// prepare takes the first steps once no earlier era can commit any more.
func (r Rebuilding) Clearer(replay *Replay, prepare func(context.Context) (more bool, err error)) *Clearer {
	return &Clearer{Rebuilding: r, replay: replay, prepare: prepare, noting: sweep{tables: []string{"inorder_parked", "inorder_rejected", "inorder_malformed"}},
		deleting: sweep{tables: slices.Concat(entityTables, []string{"inorder_malformed"})}}
}

// Step notes some records whose handlers have never committed, or after all those removes
// some entities. It reports whether there is more to do.
func (c *Clearer) Step(ctx context.Context) (more bool, err error) {
	switch es := c.In(c.Era); {
	case !c.waited:
		err = es.awaitWriters(ctx)
		c.waited = err == nil
	case !c.prepared:
		more, err = c.prepare(ctx)
		c.prepared = !more && err == nil
	case len(c.noting.tables) > 0:
		err = c.noting.step(ctx, es, func(table, rows string, args []any) error { return c.note(ctx, table, rows, args) })
	case len(c.deleting.tables) > 0:
		_, err = c.deleting.deleteNext(ctx, es)
	default:
		return false, nil
	}
	return true, err
}

func (c *Clearer) note(ctx context.Context, table, rows string, args []any) error {
	columns, hasEvents := "compensated, source, seq, fingerprint", table != "inorder_malformed"
	if !hasEvents {
		columns = "0, key, 0, 0"
	}
	if rules := c.Machine.Rules; table == "inorder_parked" && rules.Mode == sequence.Dense {
		// An event stays parked for a while if another process consumed it at the same time.
		rows += fmt.Sprintf(" AND (length(source) > 0 OR verdict <> '' OR seq < %d OR "+
			"seq > (SELECT e.seq FROM inorder_entities AS e WHERE e.key = inorder_parked.key AND e.machine = $1))", rules.First)
	}
	set := insertUnhandled.Set(0)
	if err := c.Query(ctx, "SELECT key, envelope, "+columns+rows, args, func(r Row) error {
		var envelope, source []byte
		var compensated int64
		var id entity.Identity
		key, err := scanKey(r, &envelope, &compensated, &source, (*int64)(&id.Seq), &id.Fingerprint)
		if err != nil {
			return err
		}
		body, err := ParseBody(envelope, nil)
		if id.Source = string(source); err != nil || c.replay.Handled(&body.Record, key, &id, false) {
			return err
		}
		hooked := Flag(compensated != 0 || c.replay.Handled(&body.Record, key, &id, true))
		if set.Text(c.Machine.Name).Int(c.next().Round, recordHash(&body.Record), hooked); hasEvents {
			set.Text(c.Machine.Name).Int(c.next().Round, eventHash(key, &id), hooked)
		}
		return nil
	}); err != nil {
		return err
	}
	return c.In(c.Era).InTx(ctx, func(conn Conn) error { return conn.Run(ctx, set) })
}

// Restart commits what the service's hook has staged, and then starts the next round.
func (c *Clearer) Restart(ctx context.Context, ops []Op) error {
	next := c.next()
	stretches, err := c.ReadStretches(ctx, next.Round)
	if err == nil && len(ops) > 0 {
		// The next round waits for the row, so a former leader's hook cannot commit in it.
		err = c.commitWith(ctx, c.Era, func() []*Set { return []*Set{holdEra.Set(1).Text(c.Machine.Name)} }, ops)
	}
	if err != nil {
		return err
	}
	return c.advance(ctx, c.Era, Replaying, next.Round, func(conn Conn) error {
		read, err := Reader{Machine: next.Machine, Round: c.Era.Round}.Places(ctx, conn)
		if err != nil {
			return err
		}
		if err := c.deleteWhere(ctx, conn, roundTables, "AND round < $2", next.Round); err != nil {
			return err
		}
		set, terms := setSpan.Set(len(stretches)), setStretchTerm.Set(0)
		for p, s := range stretches {
			set.span(next, p, Span{s.Low, stream.Checkpoint{Offset: s.Low, TopicID: s.TopicID}})
			if last := read[p].Furthest(s.Cut); last != nil && last.Offset >= s.Cut {
				terms.partition(next, p).Int(int64(last.Term))
			}
		}
		return conn.Run(ctx, set, terms)
	})
}
