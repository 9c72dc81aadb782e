package store

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// rareColumns are those of inorder_entities that are NULL for most entities, each with
// the value that NULL stands for. They are written only when one of them changes.
var rareColumns = [...]struct{ name, usually string }{
	{"high", "-2"}, {"archived", "-1"}, {"waiting", "0"}, {"unknown", "0"}, {"floor", "-1"}, {"old_floor", "-1"},
	{"floor_at", "0"}, {"reset_at", "0"}, {"place", "0"}, {"pos", "0"}, {"seen", "0"}, {"others", "0"},
}

type rareValues [len(rareColumns)]int64

const (
	highIsSeq     = -2
	unknownNumber = 1
	unknownAll    = 2
)

var usualValues = rareOf(&entity.Row{Numbering: entity.NewNumbering()})

func rareOf(r *entity.Row) rareValues {
	high, floor, unknown := r.High, r.Floor, unknownAll*Flag(r.Unseen)
	if high == r.Last {
		high = highIsSeq
	}
	if floor == sequence.Unknown {
		floor, unknown = sequence.None, unknownNumber
	}
	return rareValues{int64(high), int64(r.Archived), Flag(r.Waiting), unknown, int64(floor), int64(r.OldFloor),
		r.FloorAt, r.ResetAt, r.Place, r.Offset, r.Seen, Flag(r.OthersWait)}
}

func parseRare(text string) (v rareValues, err error) {
	v = usualValues
	for i := 0; text != "" && i < len(v) && err == nil; i++ {
		var field string
		field, text, _ = strings.Cut(text, " ")
		v[i], err = strconv.ParseInt(field, 10, 64)
	}
	return v, err
}

func (v *rareValues) fill(r *entity.Row) {
	r.High, r.Archived, r.Waiting, r.Unseen = sequence.Number(v[0]), sequence.Number(v[1]), v[2] != 0, v[3] == unknownAll
	r.Floor, r.OldFloor, r.FloorAt, r.ResetAt = sequence.Number(v[4]), sequence.Number(v[5]), v[6], v[7]
	if r.Place, r.Offset, r.Seen, r.OthersWait = v[8], v[9], v[10], v[11] != 0; r.High == highIsSeq {
		r.High = r.Last
	}
	if v[3] == unknownNumber {
		r.Floor = sequence.Unknown
	}
}

// eachRare repeats format for the rare columns, with the name and the usual value.
func eachRare(format string) string {
	var text strings.Builder
	for _, c := range rareColumns {
		text.WriteString(strings.NewReplacer("NAME", c.name, "USUALLY", c.usually).Replace(format))
	}
	return text.String()
}

// width is how many of a row's columns a write sets. Each has those of the one before.
type width int

const (
	usualWidth    width = iota
	workflowWidth       // its sources, data and whether it has deadlines
	wholeWidth          // the rare columns
	widths
)

const (
	// inlineData is the most data that comes with a row.
	inlineData = "2048"

	usualParams    = RefParams + "state:text version revision seq steps:bytea"
	workflowParams = usualParams + " sources:bytea timed sets_data data:bytea"
	insertUsual    = "INSERT INTO inorder_entities (key, machine, state, version, revision, seq, steps%s) " +
		"SELECT @key, @machine, @state, @version, @revision, @seq, @steps%s {FROM} WHERE true "
	updateUsual = "UPDATE inorder_entities AS t SET state = @state, version = @version, revision = @revision, seq = @seq, steps = @steps%s " +
		"{FROM}" + ofTarget + "AND t.revision = @base"
	// MariaDB runs this upsert half as fast again. Should it insert, as if high were the base, it is not exact and is undone.
	upsertUsual = ` /*mysql instead: INSERT INTO inorder_entities (key, machine, state, version, revision, seq, steps, high)
		VALUES (@key, @machine, @state, @version, @revision, @seq, @steps, @base) ON CONFLICT (key, machine) DO UPDATE SET state = excluded.state,
		version = excluded.version, revision = excluded.revision, seq = excluded.seq, steps = excluded.steps WHERE revision = excluded.high */`

	workflowColumns = ", sources, timed, data"
	workflowValues  = ", nullif(@sources, " + noBytes + "), nullif(@timed, 0), CASE @sets_data WHEN 1 THEN nullif(@data, " + noBytes + ") END"
	workflowUpdates = ", sources = nullif(@sources, " + noBytes + "), timed = nullif(@timed, 0), " +
		"data = CASE @sets_data WHEN 0 THEN t.data ELSE nullif(@data, " + noBytes + ") END"
)

var (
	wholeParams = workflowParams + " wide:bytea" + eachRare(" NAME")
	insertWhole = fmt.Sprintf(insertUsual, workflowColumns+", wide"+eachRare(", NAME"), workflowValues+", nullif(@wide, "+noBytes+")"+eachRare(", nullif(@NAME, USUALLY)"))
	// The rare columns come as one text, which is empty for most entities.
	selectRow = "SELECT @i, state, version, revision, seq, steps, CASE WHEN coalesce(NULL" + eachRare(", NAME") + ") IS NULL THEN '' " +
		"ELSE concat_ws(' '" + eachRare(", coalesce(NAME, USUALLY)") + ") END, sources, wide, coalesce(timed, 0), " +
		"CAST(coalesce(length(data), 0) AS bigint), CASE WHEN length(data) <= " + inlineData + " THEN data END FROM inorder_entities WHERE" + ofEntity

	insertRow = [widths]*Statement{
		NewStatement(usualParams, fmt.Sprintf(insertUsual, "", "")),
		NewStatement(workflowParams, fmt.Sprintf(insertUsual, workflowColumns, workflowValues)),
		NewStatement(wholeParams, insertWhole),
	}
	updateRow = [widths]*Statement{
		NewStatement(usualParams+" base", fmt.Sprintf(updateUsual, "")+upsertUsual),
		NewStatement(workflowParams+" base", fmt.Sprintf(updateUsual, workflowUpdates)),
		NewStatement(wholeParams+" base", fmt.Sprintf(updateUsual, workflowUpdates+", wide = nullif(@wide, "+noBytes+")"+eachRare(", NAME = nullif(@NAME, USUALLY)"))),
	}
	claimNewRow = NewStatement(wholeParams+" era incarnation digest:bytea", insertWhole+"AND (@era < 0 OR "+inEra+") AND "+notForgotten+" ON CONFLICT DO NOTHING RETURNING key, machine")
	deleteRow   = NewStatement(RefParams, "DELETE FROM inorder_entities AS t {USING}"+ofTarget)

	readRow = NewStatement(RefParams+"i", selectRow)
	lockRow = NewStatement(RefParams+"i", selectRow+"/*pg: FOR NO KEY UPDATE */")
	// holdRow is lockRow for a caller's transaction. There MySQL would lock the gap in which a
	// row is missing, and two creators would deadlock; so one stands in for it meanwhile.
	holdRow = NewStatement(RefParams+"i", `/*mysql: INSERT INTO inorder_entities (key, machine, state, version, revision, seq, steps)
		VALUES (@key, @machine, '', 0, 0, 0, '') ON CONFLICT (key, machine) DO UPDATE SET seq = seq; */`+lockRow.SQL+
		"/*mysql: AND revision > 0 FOR UPDATE; DELETE FROM inorder_entities WHERE"+ofEntity+"AND revision = 0 */")
	tryLockRow = NewStatement(RefParams+"i", selectRow+"/*pg: FOR NO KEY UPDATE SKIP LOCKED */")
)

// widthOf returns the least that writes a change.
func widthOf(c *Change) width {
	if c.usual && c.OnlyRow {
		return usualWidth
	}
	was := usualValues
	if !c.Creates() {
		was = rareOf(&c.Base)
	}
	switch {
	case rareOf(&c.Row) != was, c.Row.Wide != c.Base.Wide:
		return wholeWidth
	case c.SetsData || c.Row.Timed != c.Base.Timed || c.Row.Sources != c.Base.Sources:
		return workflowWidth
	}
	return usualWidth
}

// row adds the columns of a change's row.
func (s *Set) row(c *Change, w width) *Set {
	r := &c.Row
	if s.Ref(c.Ref).Text(r.State).Int(r.Version, r.Revision, int64(r.Last)).Text(string(r.Steps)); w >= workflowWidth {
		s.Text(string(r.Sources)).Int(Flag(r.Timed), Flag(c.SetsData)).Bytes(c.Data)
	}
	if w == wholeWidth {
		rare := rareOf(r)
		s.Text(r.Wide).Int(rare[:]...)
	}
	return s
}

// storedRow is a row of selectRow.
type storedRow struct {
	entity.Row
	data     []byte
	dataSize int64
}

// eachRow returns a receiver for the rows of selectRow that allocates little for each.
func eachRow(fn func(i int, row *storedRow) error) func(Row) error {
	var (
		i, timed             int64
		row                  storedRow
		steps, sources, wide []byte
		rare                 string
	)
	dest := []any{&i, &row.State, &row.Version, &row.Revision, (*int64)(&row.Last), &steps, &rare, &sources, &wide, &timed, &row.dataSize, &row.data}
	return func(r Row) error {
		if err := r.Scan(dest...); err != nil {
			return err
		}
		row.Steps, row.Sources, row.Wide, row.Timed = entity.Steps(steps), entity.Sources(sources), string(wide), timed != 0
		values, err := parseRare(rare)
		if err != nil {
			return err
		}
		values.fill(&row.Row)
		return fn(int(i), &row)
	}
}

func refOf(s *entity.Snapshot) Ref { return Ref{s.Machine.Name, s.Key} }

// rowsOf returns a set that gives each snapshot its row, stored or new.
func rowsOf(stmt *Statement, snapshots []*entity.Snapshot) *Set {
	set := stmt.Set(len(snapshots))
	for i, s := range snapshots {
		s.SetRow(new(s.Machine.NewRow()))
		set.Ref(refOf(s)).Int(int64(i))
	}
	set.Each = eachRow(func(i int, row *storedRow) error {
		s := snapshots[i]
		s.SetRow(&row.Row)
		s.Data, s.DataSize = row.data, row.dataSize
		return damage(s.Key, cmp.Or(row.Steps.Check(), row.Sources.Check()))
	})
	return set
}

func damage(key string, err error) error {
	if err != nil {
		return fmt.Errorf("entity %q: %w", key, err)
	}
	return nil
}
