package main

import (
	"context"
	"maps"
	"slices"

	"github.com/jackc/pgx/v5"
)

// write upserts each entity once, and does the workload's write for all events together.
func (b batcher) write(ctx context.Context, tx pgx.Tx, r decided, attempt int) error {
	numbers, states := make([]int64, len(r.keys)), make([]string, len(r.keys))
	for i, key := range r.keys {
		numbers[i], states[i] = r.entities[key].Seq, r.entities[key].State
	}
	_, err := tx.Exec(ctx, `INSERT INTO entities SELECT * FROM unnest($1::text[], $2::bigint[], $3::text[])
		ON CONFLICT (key) DO UPDATE SET seq = excluded.seq, state = excluded.state`, r.keys, numbers, states)
	switch w := b.w.write; {
	case err != nil || w == noWrite:
		return err
	case w == foldBalance:
		return foldAll(ctx, tx, r)
	case w == insertSlowly: // the statement is the workload, so it can only be pipelined
		var all pgx.Batch
		for _, e := range r.applied {
			w.statements(e, attempt, func(sql string, args ...any) { all.Queue(sql, args...) })
		}
		return tx.SendBatch(ctx, &all).Close()
	}
	_, err = tx.CopyFrom(ctx, pgx.Identifier{"receipts"}, []string{"key", "seq", "amount"},
		pgx.CopyFromSlice(len(r.applied), func(i int) ([]any, error) {
			e := r.applied[i]
			return []any{e.Key, e.Seq, b.w.write.amount(e, attempt)}, nil
		}))
	if err != nil || b.w.write != addToTotal {
		return err
	}
	return addAll(ctx, tx, r.applied)
}

// addAll writes each shared row once. It comes last, so that they are locked briefly,
// and goes in order, so that workers cannot deadlock.
func addAll(ctx context.Context, tx pgx.Tx, applied []*event) error {
	sums := map[int64]int64{}
	for _, e := range applied {
		sums[e.Item] += e.Amount
	}
	items := slices.Sorted(maps.Keys(sums))
	_, err := tx.Exec(ctx, `INSERT INTO totals SELECT * FROM unnest($1::bigint[], $2::bigint[])
		ON CONFLICT (item) DO UPDATE SET total = totals.total + excluded.total`, items, valuesAt(sums, items))
	return err
}

// foldAll reads and writes each balance once.
func foldAll(ctx context.Context, tx pgx.Tx, r decided) error {
	balances := map[string]int64{}
	var key string
	var balance int64
	rows, _ := tx.Query(ctx, `SELECT key, balance FROM balances WHERE key = ANY ($1) FOR UPDATE`, r.keys) // the error comes with the rows
	if _, err := pgx.ForEachRow(rows, []any{&key, &balance}, func() error { balances[key] = balance; return nil }); err != nil {
		return err
	}
	for _, e := range r.applied {
		balances[e.Key] = fold(balances[e.Key], e.Amount)
	}
	keys := slices.Sorted(maps.Keys(balances))
	_, err := tx.Exec(ctx, `INSERT INTO balances SELECT * FROM unnest($1::text[], $2::bigint[])
		ON CONFLICT (key) DO UPDATE SET balance = excluded.balance`, keys, valuesAt(balances, keys))
	return err
}

func valuesAt[K comparable](m map[K]int64, keys []K) []int64 {
	values := make([]int64, len(keys))
	for i, key := range keys {
		values[i] = m[key]
	}
	return values
}
