package store

import (
	"cmp"
	"encoding/binary"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// Optimistic returns sets that write all of the changes but their ops, and fail
// if any entity is not as it was read: with ErrOutdated, or for a new entity a
// unique violation.
func Optimistic(changes []*Change) []*Set {
	w := writer{expected: len(changes)}
	for _, c := range changes {
		if c.Creates() {
			width := widthOf(c)
			w.to(insertRows+table(width)).row(c, width)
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
	var eras fence
	for i, c := range changes {
		switch eras.add(c); {
		case c.upkeep != nil:
		case c.Creates():
			results[i], index[c.Ref] = Outdated, i
			in := c.Era.of(c.Machine)
			create.row(c, wholeWidth).Int(in.number, in.incarnation).Text(c.Era.digest(c.Key))
		default:
			results[i] = Busy // or gone, as after a restore; the next load tells
			lock.Ref(c.Ref).Int(int64(i))
		}
	}
	check, passed := eras.ask()
	create.Each = func(r Row) (err error) {
		var ref Ref
		ref.Key, err = scanKey(r, &ref.Machine)
		results[index[ref]] = Unknown
		return err
	}
	lock.Each = eachRow(func(i int, row *storedRow) error {
		if results[i] = Outdated; changes[i].Rebase(&row.Row) {
			results[i] = Unknown
		}
		return nil
	})
	return []*Set{create, lock, check}, func() {
		for i, c := range changes {
			if c.Result = results[i]; !c.Creates() && !passed(c) {
				c.Result = Outdated
			}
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
	removed  []Ref
	ways     map[[2]string]bool
}

func (w *writer) to(t table) *Set {
	if w.sets[t] == nil {
		w.sets[t] = writes[t].Set(w.expected)
		w.sets[t].Exact = updateRows <= t && t < deleteRows || t == deleteRaced || t == requireRemembered
	}
	return w.sets[t]
}

func (w *writer) finish(changes []*Change) []*Set {
	var eras fence
	var more []*Set
	for _, c := range changes {
		switch {
		case c.Result != Unknown:
			if c.Creates() {
				w.to(deleteRows).Ref(c.Ref)
			}
			continue
		case c.upkeep != nil:
			more = append(more, c.upkeep()...)
		default:
			w.add(c)
		}
		if c.Vouched && c.OnlyRow {
			continue
		}
		if eras.add(c); c.Creates() && c.Era.forgets() {
			w.to(requireRemembered).Text(c.Machine, c.Era.digest(c.Key))
		}
	}
	if len(w.removed) > 0 {
		more = append(more, erase(w.removed...)...)
	}
	return append(append(slices.DeleteFunc(w.sets[:], func(s *Set) bool { return s == nil }), more...), eras.require()...)
}

func (w *writer) add(c *Change) {
	if !c.Creates() {
		width := widthOf(c)
		w.to(updateRows+table(width)).row(c, width).Int(c.Base.Revision)
	}
	if c.OnlyRow {
		return
	}
	for _, s := range c.Sources {
		w.to(upsertSources).Ref(c.Ref).Text(s.Name).Int(s.Version).Text(string(s.Packed))
	}
	for _, b := range c.Blocks {
		w.to(insertBlocks).block(c, b).Int(int64(b.Low), b.Oldest).Text(string(b.Steps))
	}
	w.addSightings(c)
	w.addLines(c)
	for i := range c.Rejections {
		r := &c.Rejections[i]
		w.to(insertRejected).identity(c, &r.Identity).Int(r.Arrival, r.ResetAt, r.After, Flag(r.HasStep), Flag(r.Compensated), c.At).
			Text(r.Reason, Printable(r.Cause)).Body(r.Body)
	}
	for i, v := range c.Violations {
		w.to(insertViolations).Ref(c.Ref).Text(v.Source, v.Kind, v.Type, v.State, Printable(v.Detail)).
			Int(entity.Serial(c.Row.Revision, i), int64(v.Seq), c.At)
	}
	if c.SetsDeadlines {
		w.addDeadlines(c)
	}
	if c.Amendment != nil {
		w.amend(c, c.Amendment)
	}
	if c.Removes {
		w.removed = append(w.removed, c.Ref)
	}
	if way := [2]string{c.Machine, string(c.Unrecorded)}; c.Unrecorded != "" && !w.ways[way] {
		if w.to(insertUnrecorded).Text(way[:]...); w.ways == nil {
			w.ways = map[[2]string]bool{}
		}
		w.ways[way] = true
	}
}

func (w *writer) addLines(c *Change) {
	unpark := deleteParked
	if c.Raced() { // its revision has not proved that they are there, and a restore may have lost them
		unpark = deleteRaced
	}
	for _, s := range c.Unpark {
		w.to(unpark).spot(c, s)
	}
	for i := range c.Park {
		p := &c.Park[i]
		w.to(insertParked).identity(c, &p.Identity).Int(p.Rank, p.Arrival, p.At, p.DeferredAt, p.Skips, Flag(p.Compensated), Flag(p.Anonymous)).
			Text(p.Line().Type, p.Verdict).Body(p.Body)
	}
	for _, s := range c.Defer {
		w.to(deferParked).spot(c, s).Int(c.At)
	}
	for i := range c.Waits {
		t := &c.Waits[i]
		if t.Kind == "" {
			w.to(deleteWaits).line(c.Ref, t.Line)
			continue
		}
		var alike entity.Group
		if !t.Line.Own() {
			alike = t.Group()
		}
		w.to(upsertWaits).line(c.Ref, t.Line).Text(string(alike), string(t.Kind), Printable(t.Cause), t.HeadType, string(t.Stamps)).
			Int(int64(t.HeadSeq), t.Head, t.Arrival, t.Added, t.Since, t.Attempts, t.WakeAt, t.Owner, Flag(t.TimedOut), t.OverdueAt)
	}
}

func (w *writer) addDeadlines(c *Change) {
	if c.Base.Timed {
		w.to(deleteDeadlines).Ref(c.Ref)
	}
	for _, d := range c.Deadlines {
		w.to(insertDeadlines).Ref(c.Ref).Text(d.Event).Int(d.Version, d.Since, d.DueAt, d.WakeAt, d.Owner, Flag(d.Raised))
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
		w.to(parkRejected).line(c.Ref, r.To.Line).Int(int64(r.Seq), r.Fingerprint, r.Arrival, r.To.Rank, r.To.Arrival, c.At)
		w.to(deleteRejected).Ref(c.Ref).Text(a.Source).Int(int64(r.Seq), r.Fingerprint, r.Arrival)
	}
	if a.GiveUp != nil {
		w.to(giveUpParked).spot(c, *a.GiveUp)
	}
	if s := a.Skip; s != nil {
		w.to(insertSkips).Ref(c.Ref).Text(a.Source).Int(a.ResetAt, int64(s.From), int64(s.To), c.At)
	}
	if a.Acquit {
		w.to(acquitParked).Ref(c.Ref).Text(a.Source)
	}
	if a.Nudge {
		w.to(nudgeWaits).Ref(c.Ref).Int(entity.WakeNow)
	}
	if a.WakeAll {
		w.to(wakeWaits).Ref(c.Ref).Int(entity.WakeNow, c.At)
	}
}

func (s *Set) identity(c *Change, id *entity.Identity) *Set {
	return s.Ref(c.Ref).Text(id.Source, id.Type, id.Wide).Int(int64(id.Seq), id.Fingerprint, id.Digest)
}

func (s *Set) spot(c *Change, at entity.Spot) *Set {
	return s.line(c.Ref, at.Line).Int(at.Rank, at.Arrival)
}

func (s *Set) block(c *Change, b entity.Block) *Set {
	return s.Ref(c.Ref).Text(b.Source).Int(b.ResetAt, int64(b.High), b.Version)
}
