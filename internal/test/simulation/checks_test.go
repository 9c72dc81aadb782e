package simulation

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// The store has a single connection. A check made inside a handler therefore
// also shows that no transaction is held while it runs: it would deadlock.

func (w *world) count(from string, args ...any) (n int) {
	w.must(w.store.DB().QueryRow("SELECT count(*) FROM "+from, args...).Scan(&n))
	return n
}

func (w *world) requireFresh(e event) {
	if n := w.count("inorder_history WHERE key = ?", []byte(e.Key)); n < e.N-1 {
		w.fail("not fresh: the handler of %s started with %d events committed", e.id(), n)
	}
}

func (w *world) requireSameKey(e event, key string) {
	w.mu.Lock()
	oldKey, oldEvent := w.keys[e.id()], w.keys[key]
	w.keys[e.id()], w.keys[key] = key, e.id()
	w.mu.Unlock()
	if oldKey != "" && oldKey != key || oldEvent != "" && oldEvent != e.id() {
		w.fail("idempotency key: %s has %s, but had %q; %q had it before", e.id(), key, oldKey, oldEvent)
	}
}

// requireDurable checks a record whose offset is being committed.
func (w *world) requireDurable(r sent) {
	if r.Key == "" {
		if w.count("inorder_malformed WHERE CAST(envelope AS text) ->> 'partition' = ? AND CAST(envelope AS text) ->> 'offset' = ?",
			r.partition, int64(r.record.Offset)) == 0 {
			w.fail("lost: the offset passed a malformed record that is not kept")
		}
		return
	}
	consumed := "(SELECT count(*) FROM inorder_history WHERE key = ?1) >= ?2"
	if w.mode == sequence.Dense {
		consumed = "EXISTS (SELECT 1 FROM inorder_history WHERE key = ?1 AND seq = ?2)"
	}
	if w.count("(SELECT 1 WHERE "+consumed+" OR EXISTS (SELECT 1 FROM inorder_parked WHERE key = ?1 AND value = ?3))",
		[]byte(r.Key), r.N, r.record.Value) == 0 {
		w.fail("lost: the offset passed %s, which is neither consumed nor parked", r.id())
	}
}

// requireModel checks that every event took effect once, in order and legally.
func (w *world) requireModel() {
	w.requireRows("history", w.script.history,
		"SELECT CAST(key AS text), type || ' ' || outcome || ' ' || to_state FROM inorder_history ORDER BY version")
	w.requireRows("effects", w.script.effects, "SELECT key, what FROM effects ORDER BY id")
	for table, want := range map[string]int{
		"inorder_parked": w.script.parked, "inorder_malformed": w.script.malformed,
		"inorder_rejected": int(w.script.outcomes["rejected"]),
		`inorder_entities e LEFT JOIN inorder_waits w USING (key, machine) WHERE e.waiting <> (w.key IS NOT NULL)
			OR coalesce(w.parked, 0) <> (SELECT count(*) FROM inorder_parked p WHERE p.key = e.key)`: 0,
	} {
		if got := w.count(table); got != want {
			w.fail("%d rows in %s, want %d", got, table, want)
		}
	}
	for outcome, want := range w.script.outcomes {
		var counted int64
		for _, p := range w.processes {
			counted += p.consumer.Stats().Machines["door"].Events[outcome]
		}
		if counted > want {
			w.fail("counters: %d %s, but only %d happened", counted, outcome, want)
		}
	}
}

func (w *world) requireRows(what string, want map[string][]string, sql string) {
	got := map[string][]string{}
	w.must(store.DriverOf(w.store).Query(context.Background(), sql, nil, func(r store.Row) error {
		var key, row string
		err := r.Scan(&key, &row)
		got[key] = append(got[key], row)
		return err
	}))
	for _, keys := range []map[string][]string{want, got} {
		for key := range keys {
			if !slices.Equal(got[key], want[key]) {
				w.fail("%s of %s:\n  got  %q\n  want %q", what, key, got[key], want[key])
				return
			}
		}
	}
}
