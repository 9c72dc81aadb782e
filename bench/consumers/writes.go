package main

import (
	"context"

	"github.com/jackc/pgx/v5"
)

// userTables are the service's own. The peers keep their entities in the last.
const userTables = `
CREATE TABLE receipts (
	id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
	key text NOT NULL, seq bigint NOT NULL, amount bigint NOT NULL CHECK (amount >= 0));
CREATE TABLE totals (item bigint PRIMARY KEY, total bigint NOT NULL) WITH (fillfactor = 70);
INSERT INTO totals SELECT i, 0 FROM generate_series(0, 99) i;
CREATE TABLE catalog (item bigint PRIMARY KEY);
INSERT INTO catalog SELECT generate_series(0, 99);
CREATE TABLE balances (key text COLLATE "C" PRIMARY KEY, balance bigint NOT NULL) WITH (fillfactor = 70);
CREATE TABLE entities (key text COLLATE "C" PRIMARY KEY, seq bigint NOT NULL, state text NOT NULL) WITH (fillfactor = 70);`

// write is what the service writes with each event.
type write int

const (
	noWrite write = iota
	insertReceipt
	addToTotal     // besides the receipt
	failOnce       // the receipt of 1% of events breaks a constraint the first time
	insertIfListed // 30% of events name an item that the catalog lacks
	insertSlowly
	foldBalance // read, computed in Go, and written
)

const (
	intoReceipts = `INSERT INTO receipts (key, seq, amount) `
	receiptSQL   = intoReceipts + `VALUES ($1, $2, $3)`
	readBalance  = `SELECT coalesce(min(balance), 0) FROM (SELECT balance FROM balances WHERE key = $1 FOR UPDATE) b`
	writeBalance = `INSERT INTO balances VALUES ($1, $2) ON CONFLICT (key) DO UPDATE SET balance = excluded.balance`
)

// statements passes each of the write's statements to exec. Attempts count from
// 1. foldBalance has none that are known beforehand.
func (w write) statements(e *event, attempt int, exec func(sql string, args ...any)) {
	switch w {
	case insertReceipt, failOnce:
		exec(receiptSQL, e.Key, e.Seq, w.amount(e, attempt))
	case addToTotal:
		exec(receiptSQL, e.Key, e.Seq, e.Amount)
		exec(`UPDATE totals SET total = total + $1 WHERE item = $2`, e.Amount, e.Item)
	case insertIfListed:
		exec(intoReceipts+`SELECT $1, $2, $3 FROM catalog WHERE item = $4`, e.Key, e.Seq, e.Amount, w.item(e))
	case insertSlowly:
		exec(intoReceipts+`SELECT $1, $2, $3 FROM pg_sleep(0.001)`, e.Key, e.Seq, e.Amount)
	}
}

// fuse joins the write to a compare-and-set of entity $1 to number $2. The one
// statement reports one row if that succeeded. Its arguments are those of args.
func (w write) fuse(compareAndSet string) string {
	const receipt = intoReceipts + `SELECT $1, $2, $3 FROM cas`
	with := `WITH cas AS (` + compareAndSet + ` RETURNING 1)`
	switch w {
	case insertReceipt, failOnce:
		return with + ` ` + receipt
	case addToTotal:
		return with + `, r AS (` + receipt + `) UPDATE totals SET total = total + $3 FROM cas WHERE item = $4`
	case insertIfListed:
		return with + `, r AS (` + receipt + `, catalog WHERE item = $4) SELECT FROM cas`
	case insertSlowly:
		return with + ` ` + receipt + `, pg_sleep(0.001)`
	}
	return compareAndSet
}

func (w write) args(e *event, attempt int) []any {
	switch w {
	case noWrite, foldBalance:
		return []any{e.Key, e.Seq}
	case addToTotal, insertIfListed:
		return []any{e.Key, e.Seq, e.Amount, w.item(e)}
	}
	return []any{e.Key, e.Seq, w.amount(e, attempt)}
}

func (w write) amount(e *event, attempt int) int64 {
	if w == failOnce && attempt == 1 && e.Item == 0 {
		return -1
	}
	return e.Amount
}

// misses holds for half of the updates. They leave the state as it is, so
// rejecting one makes no later event illegal.
func (w write) misses(e *event) bool {
	return w == insertIfListed && e.Type == "update" && e.Item%2 == 1
}

func (w write) item(e *event) int64 {
	if w.misses(e) {
		return items + e.Item
	}
	return e.Item
}

// fold depends on the order of the amounts.
func fold(balance, amount int64) int64 { return (31*balance + amount) % 1_000_000_007 }

func foldInTx(ctx context.Context, tx pgx.Tx, e *event) error {
	var balance int64
	if err := tx.QueryRow(ctx, readBalance, e.Key).Scan(&balance); err != nil {
		return err
	}
	_, err := tx.Exec(ctx, writeBalance, e.Key, fold(balance, e.Amount))
	return err
}
