package store

import (
	"context"
	"slices"

	"github.com/inorder/inorder/sequence"
)

const selectEntity = `SELECT @i, state, version, revision, seq, high, floor, epoch, place, pos, waiting
	FROM inorder_entities WHERE` + byRef

var (
	readEntity = NewStatement(RefParams+"i", selectEntity)
	lockEntity = NewStatement(RefParams+"i", selectEntity+" /*pg: FOR NO KEY UPDATE */")
	readWait   = NewStatement(RefParams+"i", `SELECT @i, kind, cause, head_type, head_seq, head, parked,
		since, attempts, wake_at, owner, overdue_at, rules FROM inorder_waits WHERE`+byRef)
	readPage = NewStatement(RefParams+"i n inline", `SELECT @i, type, seq, probe, fingerprint, rank, arrival,
			verdict, at, length(envelope) + length(value),
			CASE WHEN length(envelope) + length(value) <= @inline THEN envelope END,
			CASE WHEN length(envelope) + length(value) <= @inline THEN value END
		FROM inorder_parked WHERE`+byRef+"ORDER BY rank, arrival LIMIT @n")
	readBody = NewStatement(RefParams+"i rank arrival",
		"SELECT @i, envelope, value FROM inorder_parked WHERE"+byRef+"AND rank = @rank AND arrival = @arrival")

	// Each is one statement, so that an event on its way from one table to
	// another is seen in at least one. None returns more rows because many events
	// bear one number, as ties and conflicts do.
	recallDense = NewStatement(recallParams, inHistory+union+inLine+union+inRejected+union+`
		SELECT @i, 4, @probe, 0, '', epoch FROM inorder_skips
		WHERE`+byRef+`AND epoch = @epoch AND from_seq <= @probe AND to_seq >= @probe`)
	recallSparse = NewStatement(recallParams, inHistory+itself+union+inLine+itself+union+inRejected)
	recallTwin   = NewStatement(RefParams+"i probe epoch type:text", `SELECT * FROM (`+
		inHistory+" AND epoch = @epoch AND type = @type"+union+inLine+" AND type = @type) AS twins LIMIT 1")
	// An unnumbered event's probe is a hash that covers its entity.
	recallUnnumbered = NewStatement(recallParams, inHistory+itself+union+inParked+" seq < 0 AND probe = @probe")

	readIncarnation = NewStatement("i", "SELECT /*pg: (extract(epoch FROM pg_postmaster_start_time()) * 1e6)::bigint + */ @i")
)

const (
	recallParams = RefParams + "i probe epoch fingerprint"
	union        = " UNION ALL "
	itself       = " AND fingerprint = @fingerprint"
	inHistory    = "SELECT @i AS i, 1 AS origin, probe, fingerprint, type, epoch FROM inorder_history WHERE" + byRef + "AND probe = @probe"
	inParked     = "SELECT @i, 2, probe, fingerprint, type, @epoch FROM inorder_parked WHERE"
	inLine       = inParked + byRef + "AND rank = @probe AND probe = @probe"
	inRejected   = "SELECT @i, 3, probe, fingerprint, type, epoch FROM inorder_rejected WHERE" + byRef + "AND probe = @probe" + itself
)

// entityScanner reads rows of selectEntity without allocating for each.
type entityScanner struct {
	Entity
	i, waiting int64
	dest       []any
}

func (s *entityScanner) scan(r Row) error {
	if s.dest == nil {
		s.dest = []any{&s.i, &s.State, &s.Version, &s.Revision, (*int64)(&s.Last), (*int64)(&s.High),
			(*int64)(&s.Floor), &s.Epoch, &s.Place, &s.Offset, &s.waiting}
	}
	err := r.Scan(s.dest...)
	s.Waiting = s.waiting != 0
	return err
}

// ScanRef reads a row of key and machine.
func ScanRef(r Row) (ref Ref, err error) {
	var key []byte
	err = r.Scan(&key, &ref.Machine)
	ref.Key = string(key)
	return ref, err
}

// ReadEntities returns a set that fills rows[i] for each stored refs[i].
func ReadEntities(refs []Ref, rows []Entity) *Set { return entities(readEntity, refs, rows) }

// LockEntities is ReadEntities that also locks the rows, in the order given,
// until the transaction ends.
func LockEntities(refs []Ref, rows []Entity) *Set { return entities(lockEntity, refs, rows) }

func entities(stmt *Statement, refs []Ref, rows []Entity) *Set {
	set := stmt.Set(len(refs))
	for i, ref := range refs {
		set.Ref(ref).Int(int64(i))
	}
	var row entityScanner
	set.Each = func(r Row) error {
		if err := row.scan(r); err != nil {
			return err
		}
		rows[row.i] = row.Entity
		return nil
	}
	return set
}

// ReadIncarnation returns a set that reads a value which changes whenever the
// database may have lost commits: when it restarts, or another takes its place.
func ReadIncarnation(into *int64) *Set {
	set := readIncarnation.Set(1).Int(0)
	set.Each = func(r Row) error { return r.Scan(into) }
	return set
}

// Origin is the table that a Note comes from.
type Origin int64

// The origins.
const (
	FromHistory Origin = iota + 1
	FromParked
	FromRejected
	FromSkips
)

// Note is one thing that is remembered under a probe.
type Note struct {
	Origin             Origin
	Probe, Fingerprint int64
	Type               string
	Epoch              int64
}

// PageRow is a parked event. Its Body is nil if it was too large to come along.
type PageRow struct {
	Park
	Size int64
}

// Detail is what is stored about an entity beyond its row.
type Detail struct {
	Wait   Wait
	Parked int64
	Page   []PageRow
	Notes  []Note
	Body   *Body
}

// Details gathers requests for the details of several entities. Its reads are
// not one snapshot: the check that every Change passes makes up for that.
type Details struct {
	into []*Detail
	sets []*Set
}

// NewDetails returns an empty request.
func NewDetails() *Details { return &Details{} }

func (d *Details) ask(stmt *Statement, scan func(*Details, Row) error, ref Ref, into *Detail) *Set {
	i := slices.IndexFunc(d.sets, func(s *Set) bool { return s.Statement == stmt })
	if i < 0 {
		i, d.sets = len(d.sets), append(d.sets, stmt.Set(0))
		d.sets[i].Each = func(r Row) error { return scan(d, r) }
	}
	d.into = append(d.into, into)
	return d.sets[i].Ref(ref).Int(int64(len(d.into) - 1))
}

// Line asks for the wait and the first n parked events, with the bodies of up
// to inline bytes.
func (d *Details) Line(ref Ref, n, inline int, into *Detail) {
	d.ask(readWait, (*Details).scanWait, ref, into)
	d.ask(readPage, (*Details).scanPage, ref, into).Int(int64(n), int64(inline))
}

// Body asks for one parked event's body, whatever its size.
func (d *Details) Body(ref Ref, s Slot, into *Detail) {
	d.ask(readBody, (*Details).scanBody, ref, into).Int(s.Rank, s.Arrival)
}

// Recall asks for the notes that bear on an event.
func (d *Details) Recall(ref Ref, mode sequence.Mode, id Identity, epoch int64, into *Detail) {
	stmt := recallDense
	switch mode {
	case sequence.Increasing:
		stmt = recallSparse
	case sequence.Arrival:
		stmt = recallUnnumbered
	case sequence.Dense:
	}
	d.ask(stmt, (*Details).scanNote, ref, into).Int(id.Probe, epoch, id.Fingerprint)
}

// RecallTwin asks for the note of some event of the same number and type.
func (d *Details) RecallTwin(ref Ref, id Identity, epoch int64, into *Detail) {
	d.ask(recallTwin, (*Details).scanNote, ref, into).Int(id.Probe, epoch).Text(id.Type)
}

// Read answers the requests, and uses d up.
func (d *Details) Read(ctx context.Context, c Conn) error {
	if len(d.sets) == 0 {
		return nil
	}
	defer Recycle(d.sets...)
	return c.Run(ctx, d.sets...)
}

func (d *Details) scanWait(r Row) error {
	var i, parked int64
	var w Wait
	err := r.Scan(&i, (*string)(&w.Kind), &w.Cause, &w.HeadType, (*int64)(&w.HeadSeq), &w.Head, &parked,
		&w.Since, &w.Attempts, &w.WakeAt, &w.Owner, &w.OverdueAt, &w.Rules)
	d.into[i].Wait, d.into[i].Parked = w, parked
	return err
}

func (d *Details) scanPage(r Row) error {
	var i int64
	var p PageRow
	var envelope, value []byte
	err := r.Scan(&i, &p.Type, (*int64)(&p.Seq), &p.Probe, &p.Fingerprint, &p.Rank, &p.Arrival,
		&p.Verdict, &p.At, &p.Size, &envelope, &value)
	if err == nil && envelope != nil {
		p.Body, err = ParseBody(envelope, value)
	}
	d.into[i].Page = append(d.into[i].Page, p)
	return err
}

func (d *Details) scanBody(r Row) error {
	var i int64
	var envelope, value []byte
	err := r.Scan(&i, &envelope, &value)
	if err == nil {
		d.into[i].Body, err = ParseBody(envelope, value)
	}
	return err
}

func (d *Details) scanNote(r Row) error {
	var i int64
	var n Note
	err := r.Scan(&i, (*int64)(&n.Origin), &n.Probe, &n.Fingerprint, &n.Type, &n.Epoch)
	d.into[i].Notes = append(d.into[i].Notes, n)
	return err
}
