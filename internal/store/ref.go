package store

import (
	"strings"

	"github.com/inorder/inorder/internal/entity"
)

// Ref names an entity.
type Ref struct{ Machine, Key string }

// Compare orders entities as their rows are locked.
func (r Ref) Compare(o Ref) int {
	if c := strings.Compare(r.Key, o.Key); c != 0 {
		return c
	}
	return strings.Compare(r.Machine, o.Machine)
}

// The conditions that select an entity's rows: in a table that is read, and in one
// that is written, as t. To reach further into a primary key, they go on with a source or a line.
const (
	ofEntity = " key = @key AND machine = @machine "
	ofTarget = " WHERE t.key = @key AND t.machine = @machine "

	noBytes  = "/*pg: '' */ /*sqlite: x'' */"
	ofSource = "AND source = @source "
	ofLine   = ofSource + "AND apart = @apart "

	sourceParams = RefParams + "source:bytea "
	lineParams   = sourceParams + "apart:text "
)

func (s *Set) line(r Ref, id entity.LineID) *Set { return s.Text(r.Key, r.Machine, id.Source, id.Type) }

func scanKey(r Row, more ...any) (string, error) {
	var key []byte
	err := r.Scan(append([]any{&key}, more...)...)
	return string(key), err
}

// Flag is how a boolean is stored.
func Flag(b bool) int64 {
	if b {
		return 1
	}
	return 0
}

const maxCause = 2000

// Printable makes any message fit for a text column.
func Printable(s string) string {
	if len(s) > maxCause {
		s = s[:maxCause] + "..."
	}
	return strings.ToValidUTF8(strings.ReplaceAll(s, "\x00", "\uFFFD"), "\uFFFD")
}
