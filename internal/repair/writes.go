package repair

import "github.com/inorder/inorder/internal/store"

const (
	theirs   = " WHERE t.key = @key AND t.machine = @machine "
	parkInto = "INSERT INTO inorder_parked (key, machine, rank, arrival, seq, probe, fingerprint, at, type, verdict, envelope, value) "
	// Rewound events go back before those already parked, in their order.
	rewound = `SELECT key, machine, CASE WHEN @unnumbered = 1 THEN 0 ELSE probe END, version - 4611686018427387904,
		CASE WHEN @unnumbered = 1 THEN -1 ELSE seq END, probe, fingerprint, @now, type, `
	sinceVersion = " WHERE" + mine + "AND version >= @version "
)

var (
	insertSkip = store.NewInsert("inorder_skips", store.RefParams+"epoch from_seq to_seq at",
		"ON CONFLICT (key, machine, epoch, from_seq) DO UPDATE SET to_seq = excluded.to_seq")
	giveUp = store.NewStatement(store.RefParams+"rank arrival verdict:text",
		"UPDATE inorder_parked AS t SET verdict = @verdict {FROM}"+theirs+"AND t.rank = @rank AND t.arrival = @arrival")
	dropRejected = store.NewStatement(store.RefParams+"version", "DELETE FROM inorder_rejected AS t {USING}"+theirs+"AND t.version >= @version")
	dropHistory  = store.NewStatement(store.RefParams+"version", "DELETE FROM inorder_history AS t {USING}"+theirs+"AND t.version >= @version")
	countParked  = store.NewStatement(store.RefParams+"n", "UPDATE inorder_waits AS t SET parked = t.parked + @n {FROM}"+theirs)
	setWake      = store.NewStatement(store.RefParams+"at", "UPDATE inorder_waits AS t SET wake_at = @at {FROM}"+theirs)

	// These are only run with one row of parameters.
	parkConsumed = store.NewStatement(store.RefParams+"version now unnumbered empty:bytea",
		parkInto+rewound+"'', envelope, value FROM inorder_rejected"+sinceVersion+
			"UNION ALL "+rewound+"outcome, @empty, @empty FROM inorder_history"+sinceVersion+"AND outcome = 'ignored'")
	parkRefused = store.NewStatement(store.RefParams+"epoch since now",
		parkInto+"SELECT key, machine, probe, arrival, seq, probe, fingerprint, @now, type, '', envelope, value"+refused+"AND at >= @since")
	dropRefused = store.NewStatement(store.RefParams+"epoch since", "DELETE"+refused+"AND at >= @since")
)

// writes gathers the repairs of one transaction, to be sent in one round trip.
type writes struct {
	now                                          int64
	first                                        []*store.Set
	skips, verdicts, unreject, unconsume, counts *store.Set
	changes                                      []*store.Change
}

func newWrites(now int64) *writes {
	return &writes{now: now, skips: insertSkip.Set(0), verdicts: giveUp.Set(0),
		unreject: dropRejected.Set(0), unconsume: dropHistory.Set(0), counts: countParked.Set(0)}
}

func (w *writes) add(sets ...*store.Set) { w.first = append(w.first, sets...) }

// wake writes the entity, with added more events parked, and has it drained.
func (w *writes) wake(ref store.Ref, row store.Entity, added int64) {
	if added > 0 {
		row.Waiting = true
		w.counts.Ref(ref).Int(added)
	}
	w.changes = append(w.changes, Wake(ref, row, w.now))
}

func (w *writes) sets() []*store.Set {
	w.add(w.skips, w.verdicts, w.unreject, w.unconsume)
	w.add(store.Optimistic(w.changes)...)
	return append(w.first, w.counts)
}

// Wake returns a change that writes row, which was read under its lock, and has
// a consumer judge its parked events anew.
func Wake(ref store.Ref, row store.Entity, now int64) *store.Change {
	change := store.Amend(ref, row, now)
	if row.Waiting {
		change.Wait = &store.Wait{Kind: store.WaitReady, HeadSeq: -1, Since: now, WakeAt: store.WakeNow}
	}
	return change
}

// Nudge returns a set that has a consumer look at waiting entities, and leaves
// their waits as they are.
func Nudge(refs []store.Ref) *store.Set {
	set := setWake.Set(len(refs))
	for _, ref := range refs {
		set.Ref(ref).Int(store.WakeNow)
	}
	return set
}
