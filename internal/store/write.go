package store

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

const (
	identityParams = RefParams + "type:text seq fingerprint digest "
	bodyParams     = " envelope:bytea value:bytea"
	ofSlot         = ofTarget + narrow + "AND t.rank = @rank AND t.arrival = @arrival"
	ofRejection    = ofTarget + narrow + "AND t.seq = @seq AND t.fingerprint = @fingerprint AND t.arrival = @arrival"
)

// table names one kind of write. They run in this order.
type table int

const (
	insertUsualRows table = iota
	insertWholeRows
	updateUsualRows
	updateWholeRows
	deleteRows
	deleteBlocks
	insertBlocks
	addSightings
	deleteParked
	insertParked
	giveUpParked
	acquitParked
	parkRejected
	deleteRejected
	insertRejected
	insertViolations
	insertSkips
	upsertWaits
	nudgeWaits
	deleteWaits
	tables
)

var writes = [tables]*Statement{
	insertUsualRows: insertUsualRow,
	insertWholeRows: insertWholeRow,
	updateUsualRows: updateUsualRow,
	updateWholeRows: updateWholeRow,
	deleteRows:      deleteRow,
	deleteBlocks: NewStatement(RefParams+"reset_at high version", "DELETE FROM inorder_history AS t {USING}"+ofTarget+narrow+
		"AND t.reset_at = @reset_at AND t.high = @high AND t.version = @version"),
	insertBlocks: NewInsert("inorder_history", RefParams+"reset_at high version low oldest steps:bytea", ""),
	addSightings: NewInsert("inorder_seen", RefParams+"bucket fingerprints:bytea", `ON CONFLICT (key, machine, bucket)
		DO UPDATE SET fingerprints = CAST(inorder_seen.fingerprints || excluded.fingerprints AS /*pg: bytea */ /*sqlite: blob */)`),
	deleteParked: NewStatement(RefParams+"rank arrival", "DELETE FROM inorder_parked AS t {USING}"+ofSlot),
	insertParked: NewInsert("inorder_parked", identityParams+"rank arrival at skips compensated anonymous verdict:text"+bodyParams, ""),
	giveUpParked: NewStatement(RefParams+"rank arrival", "UPDATE inorder_parked AS t SET skips = t.skips + 1 {FROM}"+ofSlot),
	acquitParked: NewStatement(RefParams, "UPDATE inorder_parked AS t SET rank = t.seq, verdict = '' {FROM}"+ofTarget+
		"AND t.verdict IN ('"+entity.Conflict+"', '"+entity.Stale+"')"),
	parkRejected: NewStatement(RefParams+"seq fingerprint arrival rank slot at", `INSERT INTO inorder_parked (key, machine, type, seq,
			fingerprint, digest, rank, arrival, at, skips, compensated, anonymous, verdict, envelope, value)
		SELECT t.key, t.machine, t.type, t.seq, t.fingerprint, t.digest, @rank, @slot, @at, 0, t.compensated, 1, '', t.envelope, t.value
		FROM inorder_rejected AS t {,}`+ofRejection),
	deleteRejected: NewStatement(RefParams+"seq fingerprint arrival", "DELETE FROM inorder_rejected AS t {USING}"+ofRejection),
	insertRejected: NewInsert("inorder_rejected",
		identityParams+"arrival reset_at after has_step compensated at reason:text cause:text"+bodyParams, ""),
	insertViolations: NewInsert("inorder_violations", RefParams+"kind:text type:text state:text detail:text serial seq at", ""),
	insertSkips: NewInsert("inorder_skips", RefParams+"reset_at from_seq to_seq at",
		"ON CONFLICT (key, machine, source, reset_at, from_seq) DO UPDATE SET to_seq = excluded.to_seq"),
	upsertWaits: NewInsert("inorder_waits",
		RefParams+"kind:text cause:text head_type:text stamps:text head_seq head parked since attempts wake_at owner timed_out overdue_at",
		`ON CONFLICT (key, machine, source) DO UPDATE SET kind = excluded.kind, cause = excluded.cause,
			head_type = excluded.head_type, stamps = excluded.stamps, head_seq = excluded.head_seq, head = excluded.head,
			parked = inorder_waits.parked + excluded.parked, since = excluded.since, attempts = excluded.attempts,
			wake_at = excluded.wake_at, owner = excluded.owner, timed_out = excluded.timed_out, overdue_at = excluded.overdue_at`),
	nudgeWaits:  NewStatement(RefParams+"at", "UPDATE inorder_waits AS t SET wake_at = @at, stamps = '' {FROM}"+ofTarget),
	deleteWaits: NewStatement(RefParams, "DELETE FROM inorder_waits AS t {USING}"+ofTarget),
}

// Optimistic returns sets that write all of the changes but their ops, and fail
// if any entity is not as it was read: with ErrOutdated, or for a new entity a
// unique violation.
func Optimistic(changes []*Change) []*Set {
	w := writer{expected: len(changes)}
	for _, c := range changes {
		switch {
		case !c.Creates():
		case rareOf(&c.Row) == usualValues:
			w.to(insertUsualRows).row(c)
		default:
			w.to(insertWholeRows).wholeRow(c)
		}
	}
	return w.finish(changes)
}

// Claim returns sets that lock the changes' entities without waiting for stored
// rows, and create the new ones. Once they have run, decide marks the changes
// that are Outdated or Busy.
func Claim(changes []*Change) (sets []*Set, decide func()) {
	create, lock := claimNewRow.Set(0), tryLockRow.Set(len(changes))
	results, index := make([]Result, len(changes)), map[Ref]int{}
	for i, c := range changes {
		if c.Creates() {
			results[i], index[c.Ref] = Outdated, i
			create.wholeRow(c)
		} else {
			results[i] = Busy // or gone, as after a restore; the next load tells
			lock.Ref(c.Ref).Int(int64(i))
		}
	}
	create.Each = func(r Row) (err error) {
		var ref Ref
		ref.Key, err = scanKey(r, &ref.Machine)
		results[index[ref]] = Unknown
		return err
	}
	lock.Each = eachRow(func(i int, row *entity.Row) error {
		if results[i] = Outdated; changes[i].Rebase(row) {
			results[i] = Unknown
		}
		return nil
	})
	return []*Set{create, lock}, func() {
		for i, c := range changes {
			c.Result = results[i]
		}
	}
}

// Finish returns the sets that complete claimed changes: it writes the
// undecided ones, and takes back the entities created for those that failed.
func Finish(claimed []*Change) []*Set {
	w := writer{expected: len(claimed)}
	return w.finish(claimed)
}

// writer gathers the rows of each kind of write.
type writer struct {
	sets     [tables]*Set
	expected int
}

func (w *writer) to(t table) *Set {
	if w.sets[t] == nil {
		w.sets[t] = writes[t].Set(w.expected)
		w.sets[t].Exact = t == updateUsualRows || t == updateWholeRows
	}
	return w.sets[t]
}

func (w *writer) finish(changes []*Change) []*Set {
	for _, c := range changes {
		if c.Result == Unknown {
			w.add(c)
		} else if c.Creates() {
			w.to(deleteRows).Ref(c.Ref)
		}
	}
	return slices.DeleteFunc(w.sets[:], func(s *Set) bool { return s == nil })
}

func (w *writer) add(c *Change) {
	switch {
	case c.Creates():
	case rareOf(&c.Row) == rareOf(&c.Base):
		w.to(updateUsualRows).row(c).Int(c.Base.Revision)
	default:
		w.to(updateWholeRows).wholeRow(c).Int(c.Base.Revision)
	}
	for _, b := range c.Blocks {
		w.to(insertBlocks).block(c, b).Int(int64(b.Low), b.Oldest).Text(string(b.Steps))
	}
	w.addSightings(c)
	for _, s := range c.Unpark {
		w.to(deleteParked).Ref(c.Ref).Int(s.Rank, s.Arrival)
	}
	for i := range c.Park {
		p := &c.Park[i]
		w.to(insertParked).identity(c, &p.Identity).Int(p.Rank, p.Arrival, p.At, p.Skips, Flag(p.Compensated), Flag(p.Anonymous)).
			Text(p.Verdict).Body(p.Body)
	}
	for i := range c.Rejections {
		r := &c.Rejections[i]
		w.to(insertRejected).identity(c, &r.Identity).Int(r.Arrival, c.Row.ResetAt, r.After, Flag(r.HasStep), Flag(r.Compensated), c.At).
			Text(r.Reason, Printable(r.Cause)).Body(r.Body)
	}
	for i, v := range c.Violations {
		w.to(insertViolations).Ref(c.Ref).Text(v.Kind, v.Type, v.State, Printable(v.Detail)).
			Int(entity.Serial(c.Row.Revision, i), int64(v.Seq), c.At)
	}
	if t := c.Wait; t != nil {
		w.to(upsertWaits).Ref(c.Ref).Text(string(t.Kind), Printable(t.Cause), t.HeadType, string(t.Stamps)).
			Int(int64(t.HeadSeq), t.Head, int64(c.ParkedDelta()), t.Since, t.Attempts, t.WakeAt, t.Owner, Flag(t.TimedOut), t.OverdueAt)
	}
	if c.Base.Waiting && !c.Row.Waiting {
		w.to(deleteWaits).Ref(c.Ref)
	}
	if c.Amendment != nil {
		w.amend(c, c.Amendment)
	}
}

// addSightings writes each bucket once, as an upsert must.
func (w *writer) addSightings(c *Change) {
	slices.SortFunc(c.Sightings, func(a, b entity.Sighting) int { return cmp.Compare(a.Bucket, b.Bucket) })
	var fingerprints []byte
	for i, s := range c.Sightings {
		fingerprints = binary.BigEndian.AppendUint64(fingerprints, uint64(s.Fingerprint))
		if i+1 == len(c.Sightings) || c.Sightings[i+1].Bucket != s.Bucket {
			w.to(addSightings).Ref(c.Ref).Int(s.Bucket).Bytes(fingerprints)
			fingerprints = fingerprints[:0]
		}
	}
}

func (w *writer) amend(c *Change, a *entity.Amendment) {
	for _, b := range a.DropBlocks {
		w.to(deleteBlocks).block(c, b)
	}
	for _, r := range a.Readmit {
		w.to(parkRejected).Ref(c.Ref).Int(int64(r.Seq), r.Fingerprint, r.Arrival, r.Slot.Rank, r.Slot.Arrival, c.At)
		w.to(deleteRejected).Ref(c.Ref).Int(int64(r.Seq), r.Fingerprint, r.Arrival)
	}
	if s := a.GiveUp; s != nil {
		w.to(giveUpParked).Ref(c.Ref).Int(s.Rank, s.Arrival)
	}
	if s := a.Skip; s != nil {
		w.to(insertSkips).Ref(c.Ref).Int(c.Row.ResetAt, int64(s.From), int64(s.To), c.At)
	}
	if a.Acquit {
		w.to(acquitParked).Ref(c.Ref)
	}
	if a.Nudge {
		w.to(nudgeWaits).Ref(c.Ref).Int(entity.WakeNow)
	}
}

func (s *Set) identity(c *Change, id *entity.Identity) *Set {
	return s.Ref(c.Ref).Text(id.Type).Int(int64(id.Seq), id.Fingerprint, id.Digest)
}

func (s *Set) block(c *Change, b entity.Block) *Set {
	return s.Ref(c.Ref).Int(b.ResetAt, int64(b.High), b.Version)
}
