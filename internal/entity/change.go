package entity

// Change is all that one commit does to one entity. It lands whole or not at all,
// and only if the stored row is still Base.
type Change struct {
	Base, Row Row
	At        Micros
	// Steps are those that it adds. They are with their sources, or in Blocks.
	Steps []Step
	// Staged is what commits along with it, from the entity's latest call.
	Staged Staged
	// OnlyRow, if set, says that it has nothing of Rest. Most changes do not, and with thousands
	// under way, memory that is not looked at is time saved.
	OnlyRow bool

	// lenientFor is the owner whose change stays right if events were parked since
	// the load, or 0. raced says that some may have been.
	raced      bool
	lenientFor int64
	Rest
}

// Rest is all of a change but its row and steps.
type Rest struct {
	// Sources are those that it changes, and Row does not hold.
	Sources   []NamedSource
	Blocks    []Block
	Sightings []Sighting
	Park      []Waiter
	// Defer is the parked events that are deferred for the first time, now.
	Defer, Unpark []Spot
	Rejections    []Rejection
	Violations    []Violation
	Waits         []LineWait
	// Deadlines replace the entity's if SetsDeadlines, and Data its data if SetsData.
	Deadlines               []Deadline
	Data                    []byte
	SetsDeadlines, SetsData bool
	// Removes says that nothing of the entity is to stay.
	Removes bool
	// Unrecorded, if set, says what it does that reading the log again would not.
	Unrecorded Unrecorded
	// Amendment is nil in what a consumer decides about events.
	Amendment *Amendment

	// Duplicates and Forgotten count the events that it drops, and Failure is that of
	// the call whose event it parks. None is written.
	Duplicates, Forgotten int
	Failure               error
}

// Unrecorded is a way in which entities move that no record holds. A machine that has
// had one cannot be rebuilt.
type Unrecorded string

// The ways.
const (
	ByTransition Unrecorded = "transition"
	ByTime       Unrecorded = "deadline"
	ByImport     Unrecorded = "import"
	ByReset      Unrecorded = "reset"
	ByGapHook    Unrecorded = "gap_hook"
	// ByLostRecords is records that were consumed, and then lost from the log.
	ByLostRecords Unrecorded = "truncation"
)

func (r *Rest) empty() bool {
	return len(r.Sources)+len(r.Blocks)+len(r.Sightings)+len(r.Park)+len(r.Defer)+len(r.Unpark)+len(r.Rejections)+len(r.Violations)+
		len(r.Waits)+len(r.Deadlines)+r.Duplicates+r.Forgotten+len(r.Unrecorded) == 0 &&
		!r.SetsDeadlines && !r.SetsData && !r.Removes && r.Amendment == nil && r.Failure == nil
}

// LineWait replaces a line's wait, or ends it if it has no Kind.
type LineWait struct {
	Line LineID
	Wait
	// Added is by how much the line grows.
	Added int64
}

// Staged is what a call has left to run in its event's transaction.
type Staged uint8

// What can be staged.
const (
	StagedNothing    Staged = iota
	StagedStatements        // they can read the entity
	StagedCode              // it can also move the entity
)

// Amendment is the part of a change that rearranges what is stored.
type Amendment struct {
	// Source is the one that a repair is for.
	Source     string
	DropBlocks []Block
	// Skip, if set, is numbers that were given up on, in the numbering of ResetAt.
	Skip    *Span
	ResetAt Micros
	// GiveUp, if set, is a parked event whose Skips rises.
	GiveUp *Spot
	// Readmit is rejected events to park again.
	Readmit []Readmission
	// Acquit puts the events that only await their rejection hook back in line, under
	// their numbers and with no verdict.
	Acquit bool
	// Nudge has a consumer judge the entity again, whose waits keep their kinds and ages.
	// WakeAll makes them all ready.
	Nudge, WakeAll bool
}

// Readmission moves the rejection of that identity and arrival into a slot.
type Readmission struct {
	Identity
	Arrival int64
	To      Spot
}

// Rebase reports whether the change may be written over stored, the row as it is
// under its lock. If others have only parked events meanwhile, which a change in
// dense mode can bear, it is adjusted so that those cannot be forgotten.
func (c *Change) Rebase(stored *Row) bool {
	switch {
	case stored.Version != c.Base.Version:
		return false
	case stored.Revision == c.Base.Revision:
		return true
	case c.lenientFor == 0, !stored.onlyParkedSince(c.Base):
		return false
	}
	c.Base, c.raced, c.OnlyRow = *stored, true, false
	c.Row.Revision, c.Row.Waiting = stored.nextRevision(c.At), stored.Waiting
	c.Row.High, c.Row.FloorAt = max(c.Row.High, stored.High), max(c.Row.FloorAt, stored.FloorAt)
	if c.Waits = nil; stored.Waiting {
		c.Waits = []LineWait{{Wait: Wait{Kind: WaitReady, Since: c.At, Owner: c.lenientFor, WakeAt: c.At + LeaseTime}, Added: -int64(len(c.Unpark))}}
	}
	return true
}

// onlyParkedSince says that nothing but parking can have made r of an earlier row.
func (r *Row) onlyParkedSince(was Row) bool {
	later := r.Revision > was.Revision
	was.Revision, was.Waiting, was.High, was.FloorAt = r.Revision, r.Waiting, r.High, r.FloorAt
	return later && was == *r
}

// Raced reports whether Rebase has adjusted the change.
func (c *Change) Raced() bool { return c.raced }
