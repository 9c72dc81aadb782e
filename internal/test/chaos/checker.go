package main

import (
	"context"
	"database/sql"
	"fmt"
	"math/bits"

	"github.com/inorder/inorder/internal/test/testenv"
)

// The handlers' tables have no constraint that could hide a repeat. An entity's
// commits never overlap, so among its rows id gives their order. Events leave a
// row in effects, and the messages that they emit leave one in receipts. Those of
// orders leave one in orders, with the total that the entity then carries. So do the ledger
// and the tickets in their tables; the ledger's hooks leave one in cleared or erased.
const (
	createTables = `CREATE TABLE effects (id bigserial, entity int, seq int, kind text,
			from_state text, to_state text, rejected boolean, member smallint);
		CREATE TABLE receipts (id bigserial, tally int, number int, entity int, seq int);
		CREATE TABLE orders (id bigserial, entity int, source text, seq int, kind text,
			from_state text, to_state text, rejected boolean, total int, due timestamptz);
		CREATE TABLE tickets (id bigserial, entity int, seq int, total int);
		CREATE TABLE ledger (id bigserial, entity int, seq int, total int);
		CREATE TABLE firsts (id bigserial, entity int, seq int, total int);
		CREATE INDEX ledger_entity ON ledger (entity);
		CREATE INDEX firsts_entity ON firsts (entity);
		CREATE TABLE cleared (deleted int);
		CREATE TABLE erased (entity int, deleted int)`
	insertEffect = `INSERT INTO effects (entity, seq, kind, from_state, to_state, rejected, member)
		VALUES ($1, $2, $3, $4, $5, $6, $7)`
	insertReceipt = "INSERT INTO receipts (tally, number, entity, seq) VALUES ($1, $2, $3, $4)"
)

// verdict counts what broke a guarantee.
type verdict struct{ events, messages, orders, ledger, firsts, tickets counts }

// counts are of events, or of messages.
type counts struct {
	// lost: it has no row, though a later number of its key has.
	lost int
	// repeated: a further row for it.
	repeated int
	// reordered: its row came after that of a later one.
	reordered int
	// illegal: its row is not as the model gives it, or it was never sent.
	illegal int
	// stuck: it has no row, and nor has any later number of its key.
	stuck int
}

func (c counts) String() string {
	return fmt.Sprintf("lost %d, repeated %d, reordered %d, illegal %d, stuck %d", c.lost, c.repeated, c.reordered, c.illegal, c.stuck)
}

// check compares the handlers' tables with the workload. It reads none of the
// library's tables.
func check(ctx context.Context, db *sql.DB, w workload) (v verdict, err error) {
	if v.events, err = checkEvents(ctx, db, w); err == nil {
		v.messages, err = checkMessages(ctx, db, w)
	}
	return v, err
}

// note adds a row's event to those seen. overtaken says that the row is known to
// be out of order for another reason.
func (c *counts) note(seen eventSet, e event, overtaken bool) {
	if seen.has(e) {
		c.repeated++
	} else if overtaken || seen[e.entity] > e.bit() {
		c.reordered++
	}
	seen.add(e)
}

func checkEvents(ctx context.Context, db *sql.DB, w workload) (c counts, err error) {
	seen := w.newSet()
	var e event
	var s step
	err = testenv.EachRow(ctx, db, "SELECT entity, seq, kind, from_state, to_state, rejected FROM effects ORDER BY id",
		[]any{&e.entity, &e.seq, &s.kind, &s.from, &s.to, &s.rejected}, func() error {
			if !w.has(e) || s != w.step(e) {
				c.illegal++
			}
			if w.has(e) {
				c.note(seen, e, false)
			}
			return nil
		})
	for _, numbers := range seen {
		c.lost += bits.Len16(numbers) - bits.OnesCount16(numbers)
		c.stuck += lifeLength - bits.Len16(numbers)
	}
	return c, err
}

// checkMessages wants one row for each event that emits. Which number a message
// gets depends on timing, but a tally's numbers must rise from 1 without a gap.
func checkMessages(ctx context.Context, db *sql.DB, w workload) (c counts, err error) {
	seen := w.newSet()
	var highest, due, missing [tallies]int
	var e event
	var key, number int
	err = testenv.EachRow(ctx, db, "SELECT tally, number, entity, seq FROM receipts ORDER BY id",
		[]any{&key, &number, &e.entity, &e.seq}, func() error {
			if !w.has(e) || !e.emits() || key != e.tally() {
				c.illegal++
				return nil
			}
			c.note(seen, e, number <= highest[key])
			highest[key] = max(highest[key], number)
			return nil
		})
	for e := range w.inOrder() {
		if e.emits() {
			if due[e.tally()]++; !seen.has(e) {
				missing[e.tally()]++
			}
		}
	}
	for key := range tallies {
		stuck := min(missing[key], max(due[key]-highest[key], 0))
		c.stuck, c.lost = c.stuck+stuck, c.lost+missing[key]-stuck
		if missing[key] == 0 && highest[key] > due[key] && c.repeated == 0 { // a number was left out
			c.illegal++
		}
	}
	return c, err
}
