package store

const (
	entityParams = RefParams + "state:text version revision seq high floor epoch place pos waiting"
	byRef        = " key = @key AND machine = @machine "
)

var (
	insertEntity = NewInsert("inorder_entities", entityParams, "")
	claimNew     = NewInsert("inorder_entities", entityParams, "ON CONFLICT DO NOTHING RETURNING key, machine")
	claimStored  = NewStatement(RefParams+"i", selectEntity+" /*pg: FOR NO KEY UPDATE SKIP LOCKED */")
	updateEntity = NewStatement(entityParams+" base", `UPDATE inorder_entities AS t
		SET state = @state, version = @version, revision = @revision, seq = @seq, high = @high,
			floor = @floor, epoch = @epoch, place = @place, pos = @pos, waiting = @waiting
		{FROM} WHERE t.key = @key AND t.machine = @machine AND t.revision = @base`)
	deleteEntity = NewStatement(RefParams,
		"DELETE FROM inorder_entities AS t {USING} WHERE t.key = @key AND t.machine = @machine")

	insertStep = NewInsert("inorder_history",
		RefParams+"type:text seq probe fingerprint from_state:text to_state:text outcome:text version epoch at", "")
	insertPark = NewInsert("inorder_parked",
		RefParams+"type:text seq probe fingerprint rank arrival at verdict:text envelope:bytea value:bytea", "")
	deletePark = NewStatement(RefParams+"rank arrival", `DELETE FROM inorder_parked AS t {USING}
		WHERE t.key = @key AND t.machine = @machine AND t.rank = @rank AND t.arrival = @arrival`)
	insertRejection = NewInsert("inorder_rejected",
		RefParams+"type:text seq probe fingerprint arrival version epoch at reason:text cause:text envelope:bytea value:bytea", "")
	insertViolation = NewInsert("inorder_violations", RefParams+"kind:text type:text state:text detail:text seq at", "")
	upsertWait      = NewInsert("inorder_waits",
		RefParams+"kind:text cause:text head_type:text head_seq head parked since attempts wake_at owner overdue_at rules",
		`ON CONFLICT (key, machine) DO UPDATE SET kind = excluded.kind, cause = excluded.cause,
			head_type = excluded.head_type, head_seq = excluded.head_seq, head = excluded.head,
			parked = inorder_waits.parked + excluded.parked, since = excluded.since,
			attempts = excluded.attempts, wake_at = excluded.wake_at, owner = excluded.owner,
			overdue_at = excluded.overdue_at, rules = excluded.rules`)
	deleteWait = NewStatement(RefParams,
		"DELETE FROM inorder_waits AS t {USING} WHERE t.key = @key AND t.machine = @machine")
)

// Optimistic returns sets that write all of the changes but their ops, and fail
// if any entity is not as it was read: with ErrOutdated, or for a new entity a
// unique violation.
func Optimistic(changes []*Change) []*Set {
	insert := insertEntity.Set(countNew(changes))
	for _, c := range changes {
		if c.BaseRevision == 0 {
			insert.entity(c)
		}
	}
	return append([]*Set{insert}, Finish(changes)...)
}

// Claim returns sets that lock the changes' entities without waiting for stored
// rows, and create the new ones. Once they have run, decide marks the changes
// that are Outdated or Busy.
func Claim(changes []*Change) (sets []*Set, decide func()) {
	n := countNew(changes)
	create, lock := claimNew.Set(n), claimStored.Set(len(changes)-n)
	results := make([]Result, len(changes))
	index := make(map[Ref]int, n)
	for i, c := range changes {
		if c.BaseRevision == 0 {
			results[i], index[c.Ref] = Outdated, i
			create.entity(c)
		} else {
			results[i] = Busy // or gone, as after a restore; the next load tells
			lock.Ref(c.Ref).Int(int64(i))
		}
	}
	create.Each = func(r Row) error {
		ref, err := ScanRef(r)
		results[index[ref]] = Unknown
		return err
	}
	var row entityScanner
	lock.Each = func(r Row) error {
		if err := row.scan(r); err != nil {
			return err
		}
		results[row.i] = changes[row.i].rebase(row.Entity)
		return nil
	}
	return []*Set{create, lock}, func() {
		for i, c := range changes {
			c.Result = results[i]
		}
	}
}

// Finish returns the sets that complete claimed changes: it writes the
// undecided ones, and takes back the entities created for those that failed.
func Finish(claimed []*Change) []*Set {
	steps := 0
	for _, c := range claimed {
		steps += len(c.History)
	}
	w := writer{
		update: updateEntity.Set(len(claimed) - countNew(claimed)), history: insertStep.Set(steps),
		uncreate: deleteEntity.Set(0), park: insertPark.Set(0), unpark: deletePark.Set(0),
		reject: insertRejection.Set(0), violate: insertViolation.Set(0),
		wait: upsertWait.Set(0), endWait: deleteWait.Set(0),
	}
	w.update.Exact = true
	for _, c := range claimed {
		if c.Result == Unknown {
			w.add(c)
		} else if c.BaseRevision == 0 {
			w.uncreate.Ref(c.Ref)
		}
	}
	return []*Set{w.update, w.uncreate, w.history, w.unpark, w.park, w.reject, w.violate, w.wait, w.endWait}
}

type writer struct {
	update, uncreate, history, park, unpark, reject, violate, wait, endWait *Set
}

func (w *writer) add(c *Change) {
	if c.BaseRevision != 0 {
		w.update.entity(c).Int(c.BaseRevision)
	}
	for i := range c.History {
		s := &c.History[i]
		w.history.identity(c, s.Identity).Text(s.From, s.To, s.Outcome).Int(s.Version, c.Entity.Epoch, c.At)
	}
	for _, p := range c.Park {
		w.park.identity(c, p.Identity).Int(p.Rank, p.Arrival, p.At).Text(p.Verdict).Body(p.Body)
	}
	for _, s := range c.Unpark {
		w.unpark.Ref(c.Ref).Int(s.Rank, s.Arrival)
	}
	for _, r := range c.Rejections {
		w.reject.identity(c, r.Identity).Int(r.Arrival, r.Version, c.Entity.Epoch, c.At).
			Text(r.Reason, Printable(r.Cause)).Body(r.Body)
	}
	for _, v := range c.Violations {
		w.violate.Ref(c.Ref).Text(v.Kind, v.Type, v.State, Printable(v.Detail)).Int(int64(v.Seq), c.At)
	}
	if t := c.Wait; t != nil {
		w.wait.Ref(c.Ref).Text(string(t.Kind), Printable(t.Cause), t.HeadType).
			Int(int64(t.HeadSeq), t.Head, int64(len(c.Park)-len(c.Unpark))).
			Int(t.Since, t.Attempts, t.WakeAt, t.Owner, t.OverdueAt, t.Rules)
	}
	if c.EndWait {
		w.endWait.Ref(c.Ref)
	}
}

func (s *Set) entity(c *Change) *Set {
	e := &c.Entity
	return s.Ref(c.Ref).Text(e.State).Int(e.Version, e.Revision,
		int64(e.Last), int64(e.High), int64(e.Floor), e.Epoch, e.Place, e.Offset, Flag(e.Waiting))
}

func (s *Set) identity(c *Change, id Identity) *Set {
	return s.Ref(c.Ref).Text(id.Type).Int(int64(id.Seq), id.Probe, id.Fingerprint)
}

// Flag is how a boolean is stored.
func Flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

func countNew(changes []*Change) (n int) {
	for _, c := range changes {
		if c.BaseRevision == 0 {
			n++
		}
	}
	return n
}
