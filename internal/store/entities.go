package store

import (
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
	{"floor_at", "0"}, {"reset_at", "0"}, {"place", "0"}, {"pos", "0"}, {"seen", "0"},
}

type rareValues [len(rareColumns)]int64

const (
	highIsSeq     = -2
	unknownNumber = 1
	unknownAll    = 2
)

var usualValues = rareOf(&entity.Row{Position: sequence.Start(), Archived: sequence.None, OldFloor: sequence.None})

func rareOf(r *entity.Row) rareValues {
	high, floor, unknown := r.High, r.Floor, unknownAll*Flag(r.Unseen)
	if high == r.Last {
		high = highIsSeq
	}
	if floor == sequence.Unknown {
		floor, unknown = sequence.None, unknownNumber
	}
	return rareValues{int64(high), int64(r.Archived), Flag(r.Waiting), unknown, int64(floor), int64(r.OldFloor),
		r.FloorAt, r.ResetAt, r.Place, r.Offset, r.Seen}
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
	if r.Place, r.Offset, r.Seen = v[8], v[9], v[10]; r.High == highIsSeq {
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

const (
	usualParams = RefParams + "state:text version revision seq steps:bytea"
	insertUsual = "INSERT INTO inorder_entities (key, machine, state, version, revision, seq, steps%s) " +
		"SELECT @key, @machine, @state, @version, @revision, @seq, @steps%s {FROM} WHERE true "
	updateUsual = "UPDATE inorder_entities AS t SET state = @state, version = @version, revision = @revision, seq = @seq, steps = @steps%s " +
		"{FROM}" + ofTarget + "AND t.revision = @base"
)

var (
	wholeParams = usualParams + eachRare(" NAME")
	insertWhole = fmt.Sprintf(insertUsual, eachRare(", NAME"), eachRare(", nullif(@NAME, USUALLY)"))
	// The rare columns come as one text, which is empty for most entities.
	selectRow = "SELECT @i, state, version, revision, seq, steps, CASE WHEN coalesce(NULL" + eachRare(", NAME") + ") IS NULL THEN '' " +
		"ELSE concat_ws(' '" + eachRare(", coalesce(NAME, USUALLY)") + ") END FROM inorder_entities WHERE" + ofEntity

	insertUsualRow = NewStatement(usualParams, fmt.Sprintf(insertUsual, "", ""))
	insertWholeRow = NewStatement(wholeParams, insertWhole)
	claimNewRow    = NewStatement(wholeParams, insertWhole+"ON CONFLICT DO NOTHING RETURNING key, machine")
	updateUsualRow = NewStatement(usualParams+" base", fmt.Sprintf(updateUsual, ""))
	updateWholeRow = NewStatement(wholeParams+" base", fmt.Sprintf(updateUsual, eachRare(", NAME = nullif(@NAME, USUALLY)")))
	deleteRow      = NewStatement(RefParams, "DELETE FROM inorder_entities AS t {USING}"+ofTarget)

	readRow    = NewStatement(RefParams+"i", selectRow)
	lockRow    = NewStatement(RefParams+"i", selectRow+"/*pg: FOR NO KEY UPDATE */")
	tryLockRow = NewStatement(RefParams+"i", selectRow+"/*pg: FOR NO KEY UPDATE SKIP LOCKED */")
)

// row adds the usual columns of a change's row.
func (s *Set) row(c *Change) *Set {
	r := &c.Row
	return s.Ref(c.Ref).Text(r.State).Int(r.Version, r.Revision, int64(r.Last)).Text(string(r.Steps))
}

func (s *Set) wholeRow(c *Change) *Set {
	rare := rareOf(&c.Row)
	return s.row(c).Int(rare[:]...)
}

// eachRow returns a receiver for the rows of selectRow that allocates little for each.
func eachRow(fn func(i int, row *entity.Row) error) func(Row) error {
	var (
		i     int64
		row   entity.Row
		steps []byte
		rare  string
	)
	dest := []any{&i, &row.State, &row.Version, &row.Revision, (*int64)(&row.Last), &steps, &rare}
	return func(r Row) error {
		if err := r.Scan(dest...); err != nil {
			return err
		}
		row.Steps = entity.Steps(steps)
		values, err := parseRare(rare)
		if err != nil {
			return err
		}
		values.fill(&row)
		return fn(int(i), &row)
	}
}

func refOf(s *entity.Snapshot) Ref { return Ref{s.Machine.Name, s.Key} }

// rowsOf returns a set that gives each snapshot its row, stored or new.
func rowsOf(stmt *Statement, snapshots []*entity.Snapshot) *Set {
	set := stmt.Set(len(snapshots))
	for i, s := range snapshots {
		s.Row = s.Machine.NewRow()
		set.Ref(refOf(s)).Int(int64(i))
	}
	set.Each = eachRow(func(i int, row *entity.Row) error {
		snapshots[i].Row = *row
		return checkSteps(snapshots[i].Key, row.Steps)
	})
	return set
}

func checkSteps(key string, steps entity.Steps) error {
	if err := steps.Check(); err != nil {
		return fmt.Errorf("entity %q: %w", key, err)
	}
	return nil
}
