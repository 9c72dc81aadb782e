package entity

// Row is where an entity stands.
type Row struct {
	State string
	// Version rises with whatever outdates a running handler, and Revision with
	// every write. A Revision of 0 means that the store has no row.
	Version, Revision int64
	// Seen counts the fingerprints that are kept apart from steps.
	Seen int64
	// Waiting says that its own line has parked events, and so a Wait. OthersWait says
	// that another line may have.
	Waiting, OthersWait bool
	// Timed says that it has deadlines.
	Timed bool
	// Unseen says that the lookup hook has yet to say where it stands.
	Unseen bool
	// Numbering is that of the unnamed source, and Sources has the first named ones.
	Numbering
	Sources Sources
}

// NewRow returns the row of an entity that the store does not have.
func (m *Machine) NewRow() Row {
	return Row{Numbering: NewNumbering(), State: m.Table.Initial(), Unseen: m.OnUnseen}
}

// Parks reports whether the entity may have parked events.
func (r *Row) Parks() bool { return r.Waiting || r.OthersWait }

// nextRevision keeps up with the clock, in milliseconds. If it only counted, a store
// that has lost commits would give their revisions out again, and accept changes that
// were decided from the lost rows.
func (r *Row) nextRevision(now Micros) int64 {
	const latest = 1 << 42 // leaves room for Serial
	return max(r.Revision+1, min(now/1000, latest))
}
