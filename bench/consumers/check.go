package main

import (
	"context"
	"errors"
	"fmt"
	"reflect"

	"github.com/jackc/pgx/v5"

	core "github.com/inorder/inorder/internal/entity"

	"github.com/inorder/inorder/statemachine"
)

// rows is what a database holds after a run.
type rows struct {
	entities map[string]entity
	// receipts has each entity's in the order in which they were inserted.
	receipts map[string][]receipt
	totals   map[int64]int64
	balances map[string]int64
	history  int
}

type entity struct {
	Seq   int64
	State string
}

type receipt struct{ Seq, Amount int64 }

func newRows() rows {
	return rows{
		entities: map[string]entity{}, receipts: map[string][]receipt{},
		totals: map[int64]int64{}, balances: map[string]int64{},
	}
}

// expect works out, in a plain loop, the rows that a contender must leave.
func expect(w workload, contender string, m *statemachine.Machine, events []event) rows {
	want, initial := newRows(), m.Initial()
	if w.stored > 0 {
		initial = storedState
	}
	for i := range events {
		e := &events[i]
		state := initial
		if before, ok := want.entities[e.Key]; ok {
			state = before.State
		}
		if to, verdict := m.Next(state, e.Type); verdict == statemachine.Legal && !w.write.misses(e) {
			state = to
			want.add(w.write, e)
		}
		want.entities[e.Key] = entity{e.Seq, state}
	}
	switch contender {
	case inorder, inorderPure, inorderSQL:
		want.history = len(events)
	case floor:
		clear(want.entities)
	}
	return want
}

func (r rows) add(w write, e *event) {
	switch w {
	case noWrite:
		return
	case foldBalance:
		r.balances[e.Key] = fold(r.balances[e.Key], e.Amount)
		return
	case addToTotal:
		r.totals[e.Item] += e.Amount
	}
	r.receipts[e.Key] = append(r.receipts[e.Key], receipt{e.Seq, e.Amount})
}

func readRows(ctx context.Context, conn *pgx.Conn, w workload, contender string) (rows, error) {
	return gatherRows(w, contender, func(sql string, use func(), into ...any) error {
		result, _ := conn.Query(ctx, sql) // the error comes with the rows
		_, err := pgx.ForEachRow(result, into, func() error { use(); return nil })
		return err
	})
}

// gatherRows leaves out stored entities that had no event.
func gatherRows(w workload, contender string, query func(sql string, use func(), into ...any) error) (rows, error) {
	var (
		got        = newRows()
		key, state string
		a, b       int64
		errs       []error
	)
	each := func(sql string, use func(), into ...any) { errs = append(errs, query(sql, use, into...)) }
	entities := `SELECT key, seq, state FROM entities`
	if isOurs(contender) {
		entities = `SELECT convert_from(key, 'UTF8'), seq, state FROM inorder_entities`
		var steps []byte
		each(`SELECT steps FROM inorder_entities UNION ALL SELECT steps FROM inorder_history`, func() {
			for range core.Steps(steps).All() {
				got.history++
			}
		}, &steps)
	}
	if w.stored > 0 {
		entities += ` WHERE seq <> 1`
	}
	each(entities, func() { got.entities[key] = entity{a, state} }, &key, &a, &state)
	each(`SELECT key, seq, amount FROM receipts ORDER BY id`,
		func() { got.receipts[key] = append(got.receipts[key], receipt{a, b}) }, &key, &a, &b)
	if !w.onMySQL {
		each(`SELECT item, total FROM totals WHERE total <> 0`, func() { got.totals[a] = b }, &a, &b)
		each(`SELECT key, balance FROM balances`, func() { got.balances[key] = a }, &key, &a)
	}
	return got, errors.Join(errs...)
}

// check reports a difference for each table that has one.
func check(got, want rows) error {
	var history error
	if got.history != want.history {
		history = fmt.Errorf("history: got %d rows, want %d", got.history, want.history)
	}
	return errors.Join(history,
		differ("entities", got.entities, want.entities), differ("receipts", got.receipts, want.receipts),
		differ("totals", got.totals, want.totals), differ("balances", got.balances, want.balances))
}

func differ[K comparable, V any](table string, got, want map[K]V) error {
	for key, value := range want {
		if found, ok := got[key]; !ok || !reflect.DeepEqual(found, value) {
			return fmt.Errorf("%s of %v: got %.200s, want %.200s", table, key, fmt.Sprint(found), fmt.Sprint(value))
		}
	}
	if len(got) != len(want) {
		return fmt.Errorf("%s: got %d keys, want %d", table, len(got), len(want))
	}
	return nil
}
