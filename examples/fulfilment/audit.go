package main

import (
	"context"
	"fmt"
	"maps"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/examples/internal/demo"
)

// stocked is how many units of each SKU there are at first.
const stocked = 1_000_000

func createTables(ctx context.Context, db *demo.Database) error {
	for _, sql := range []string{createStock, createLedger} {
		if _, err := db.ExecContext(ctx, sql); err != nil {
			return fmt.Errorf("the example needs an empty database: %w", err)
		}
	}
	for _, sku := range skus {
		if _, err := db.ExecContext(ctx, `INSERT INTO stock (sku, free) VALUES ($1, $2)`, sku, stocked); err != nil {
			return err
		}
	}
	return nil
}

// checkStates wants every order at its ending, but those that are to expire in the state given.
func checkStates(ctx context.Context, orders *admin.Admin, stories []*story, abandoned string) error {
	for _, s := range stories {
		want := s.ending
		if want == "expired" {
			want = abandoned
		}
		if e, err := orders.Entity(ctx, s.key); err != nil {
			return err
		} else if e.State != want {
			return fmt.Errorf("%s is %s, not %s", s.key, e.State, want)
		}
	}
	return nil
}

// checkBooks wants one ending booked for each order, each cent that it paid accounted
// for, and only delivered units gone from the stock.
func checkBooks(ctx context.Context, db *demo.Database, stories []*story) error {
	want := map[string]int64{}
	for _, sku := range skus {
		want["free "+sku] = stocked
	}
	for _, s := range stories {
		kind := s.ending
		if kind == "delivered" {
			kind, want["sold "+s.key] = "sale", s.Price
			want["free "+s.SKU] -= s.Units
		}
		want[kind+" "+s.key], want["paid "+s.key] = 1, s.paid
	}
	got, err := figures(ctx, db, `SELECT 'free ' || sku, free FROM stock
		UNION ALL SELECT 'sold ' || order_id, cents FROM ledger WHERE kind = 'sale'
		UNION ALL SELECT 'paid ' || order_id, cents FROM ledger
		UNION ALL SELECT kind || ' ' || order_id, 1 FROM ledger WHERE kind <> 'unwanted'`)
	if err != nil {
		return err
	}
	names := maps.Clone(want)
	maps.Copy(names, got)
	for name := range names {
		if got[name] != want[name] {
			return fmt.Errorf("the books have %s at %d, not %d", name, got[name], want[name])
		}
	}
	return nil
}

// figures sums a query's second column by its first.
func figures(ctx context.Context, db *demo.Database, query string) (map[string]int64, error) {
	rows, err := db.QueryContext(ctx, query)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	sums := map[string]int64{}
	for rows.Next() {
		var name string
		var n int64
		if err := rows.Scan(&name, &n); err != nil {
			return nil, err
		}
		sums[name] += n
	}
	return sums, rows.Err()
}
