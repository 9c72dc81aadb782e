package main

import (
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/internal/test/testenv"
)

func TestMain(m *testing.M) { testenv.Main(m) }

func TestCheckNoticesWrongRows(t *testing.T) {
	machine, err := orderMachine.Compile()
	if err != nil {
		t.Fatal(err)
	}
	w := workload{write: addToTotal}
	want := expect(w, inorder, machine, []event{
		{Key: "a", Seq: 1, Type: "create", Amount: 10, Item: 7},
		{Key: "a", Seq: 2, Type: "close", Amount: 20, Item: 7},
		{Key: "a", Seq: 3, Type: "update", Amount: 40, Item: 7}, // illegal
	})
	conn, err := pgx.Connect(t.Context(), testenv.PostgresURL(t))
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close(t.Context())
	const right = userTables + `
		CREATE TABLE inorder_entities AS SELECT 'a'::bytea AS key, 3 AS seq, 'closed' AS state, ''::bytea AS steps;
		CREATE TABLE inorder_history AS SELECT generate_series(1, 3) AS seq, '\x030000000000000000'::bytea AS steps;
		INSERT INTO receipts (key, seq, amount) VALUES ('a', 1, 10), ('a', 2, 20);
		UPDATE totals SET total = 30 WHERE item = 7;`

	for _, c := range []struct{ name, damage, table string }{
		{"nothing wrong", ``, ""},
		{"lost write", `DELETE FROM receipts WHERE seq = 2`, "receipts"},
		{"repeated write", intoReceipts + `VALUES ('a', 2, 20)`, "receipts"},
		{"illegal event's write", intoReceipts + `VALUES ('a', 3, 40)`, "receipts"},
		{"reordered writes", `UPDATE receipts SET id = DEFAULT WHERE seq = 1`, "receipts"},
		{"wrong amount", `UPDATE receipts SET amount = 11 WHERE seq = 1`, "receipts"},
		{"wrong state", `UPDATE inorder_entities SET state = 'open'`, "entities"},
		{"wrong number", `UPDATE inorder_entities SET seq = 2`, "entities"},
		{"extra entity", `INSERT INTO inorder_entities VALUES ('b', 1, 'open', '')`, "entities"},
		{"lost update", `UPDATE totals SET total = 20 WHERE item = 7`, "totals"},
		{"extra balance", `INSERT INTO balances VALUES ('a', 1)`, "balances"},
		{"lost history", `DELETE FROM inorder_history WHERE seq = 3`, "history"},
	} {
		t.Run(c.name, func(t *testing.T) {
			if _, err := conn.Exec(t.Context(), `ROLLBACK; BEGIN;`+right+c.damage); err != nil {
				t.Fatal(err)
			}
			got, err := readRows(t.Context(), conn, w, inorder)
			if err != nil {
				t.Fatal(err)
			}
			err = check(got, want)
			if (err == nil) != (c.table == "") || err != nil && !strings.HasPrefix(err.Error(), c.table) {
				t.Errorf("check = %v, want a fault in %q", err, c.table)
			}
		})
	}
}

func TestWorkloadsAreAsTitled(t *testing.T) {
	const n = 200_000
	_, events, err := workload{source: orders, events: n}.load("")
	if err != nil {
		t.Fatal(err)
	}
	_, prefix, err := workload{source: orders, events: n / 10}.load("")
	if err != nil || !reflect.DeepEqual(prefix, events[:n/10]) {
		t.Errorf("a shorter stream is not a prefix of a longer one (error %v)", err)
	}
	count := func(f func(e *event) bool) int {
		return len(slices.DeleteFunc(slices.Clone(events), func(e event) bool { return !f(&e) }))
	}
	for _, c := range []struct {
		what         string
		got, percent int
	}{
		{"misses", count(insertIfListed.misses), 30},
		{"failures", count(func(e *event) bool { return failOnce.amount(e, 1) < 0 }), 1},
		{"repeats", len(disordered(events)) - n, 5},
	} {
		if want := n * c.percent / 100; c.got < want*9/10 || c.got > want*11/10 {
			t.Errorf("%d %s in %d events, want about %d%%", c.got, c.what, n, c.percent)
		}
	}
}

func TestVerdictKnowsWhichWayIsBetter(t *testing.T) {
	for _, c := range []struct {
		target
		value float64
		want  string
	}{
		{target{3, 5}, 2, "**neither**"}, {target{3, 5}, 3, "must"}, {target{3, 5}, 6, "goal"},
		{target{80, 48}, 88, "**neither**"}, {target{80, 48}, 60, "must"}, {target{80, 48}, 40, "goal"},
		{target{must: 25}, 31, "**neither**"}, {target{must: 25}, 18, "must"}, {target{}, 1, "-"},
	} {
		if got := c.verdict(c.value); got != c.want {
			t.Errorf("%v of %v = %s, want %s", c.value, c.target, got, c.want)
		}
	}
}
