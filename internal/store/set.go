package store

import (
	"encoding/binary"
	"regexp"
	"strings"
	"sync"
)

// Kind is the SQL type of a parameter.
type Kind string

// The kinds of parameter.
const (
	Int  Kind = "bigint"
	Text Kind = "text"
	Blob Kind = "bytea"
)

// Param is one parameter of a Statement.
type Param struct {
	Name string
	Kind Kind
}

// Statement is SQL written for one row of parameters, to be run for many.
// SQLite runs it row by row. Postgres passes each parameter as an array and
// joins the rows in where a writing statement says {FROM}, {USING} or, after a table, {,}.
type Statement struct {
	SQL    string
	Params []Param

	writes bool
	spare  sync.Pool
}

// NewStatement declares a statement. params lists "name" for an integer and
// "name:text" or "name:bytea" otherwise; sql refers to them as @name.
func NewStatement(params, sql string) *Statement {
	s := &Statement{SQL: sql, writes: joinMark.MatchString(sql)}
	for field := range strings.FieldsSeq(params) {
		name, kind, typed := strings.Cut(field, ":")
		if !typed {
			kind = string(Int)
		}
		s.Params = append(s.Params, Param{name, Kind(kind)})
	}
	return s
}

// NewInsert declares a statement that inserts its parameters into the columns
// of the same names. tail may hold ON CONFLICT and RETURNING clauses.
func NewInsert(table, params, tail string) *Statement {
	s := NewStatement(params, "{FROM}")
	names := make([]string, len(s.Params))
	for i, p := range s.Params {
		names[i] = p.Name
	}
	s.SQL = "INSERT INTO " + table + " (" + strings.Join(names, ", ") + ") SELECT @" +
		strings.Join(names, ", @") + " {FROM} WHERE true " + tail
	return s
}

var (
	paramName = regexp.MustCompile(`@\w+`)
	joinMark  = regexp.MustCompile(`\{(FROM|USING|,)\}`)
)

// Expand returns the SQL with each parameter replaced by what ref makes of it,
// and rows joined in at the mark. Empty rows gives the form for a single row.
func (s *Statement) Expand(rows string, ref func(i int, p Param) string) string {
	refs := make(map[string]string, len(s.Params))
	for i, p := range s.Params {
		refs["@"+p.Name] = ref(i, p)
	}
	sql := paramName.ReplaceAllStringFunc(s.SQL, func(name string) string { return refs[name] })
	return joinMark.ReplaceAllStringFunc(sql, func(mark string) string {
		if rows == "" {
			return ""
		}
		return strings.Trim(mark, "{}") + " " + rows
	})
}

// Writes reports whether the statement has a join mark.
func (s *Statement) Writes() bool { return s.writes }

// Set is a Statement with its rows of parameters. An empty set is not run.
type Set struct {
	*Statement
	// Columns holds each parameter's values, after Headroom bytes that are the
	// driver's to use. A value is its length in four bytes and then its bytes,
	// big-endian: the layout of a Postgres array, and nothing for the garbage
	// collector to look into.
	Columns [][]byte
	// Each, if set, receives the rows that the statement returns.
	Each func(Row) error
	// Exact makes the set fail with ErrOutdated unless it changes one row for each
	// row of parameters, or if it only reads, finds one. It then has no Each.
	Exact bool

	rows, column int
}

// Headroom is the size of an array's header.
const Headroom = 20

// Set returns an empty set that expects about n rows.
func (s *Statement) Set(n int) *Set {
	if set, ok := s.spare.Get().(*Set); ok {
		return set
	}
	set := &Set{Statement: s, Columns: make([][]byte, len(s.Params))}
	for i := range set.Columns {
		set.Columns[i] = make([]byte, Headroom, Headroom+12*n)
	}
	return set
}

// Recycle lets later sets use the memory of these, which must not be used again.
func Recycle(sets ...*Set) {
	const worthKeeping = 1 << 20
	for _, s := range sets {
		size := 0
		for i := range s.Columns {
			s.Columns[i], size = s.Columns[i][:Headroom], size+cap(s.Columns[i])
		}
		if *s = (Set{Statement: s.Statement, Columns: s.Columns}); size <= worthKeeping {
			s.spare.Put(s)
		}
	}
}

// Len is the number of rows.
func (s *Set) Len() int { return s.rows }

func (s *Set) next() *[]byte {
	column := &s.Columns[s.column]
	if s.column++; s.column == len(s.Columns) {
		s.rows, s.column = s.rows+1, 0
	}
	return column
}

// Int adds the next values of a row.
func (s *Set) Int(values ...int64) *Set {
	for _, v := range values {
		column := s.next()
		*column = binary.BigEndian.AppendUint64(append(*column, 0, 0, 0, 8), uint64(v))
	}
	return s
}

// Text adds the next values of a row, for text and bytea parameters alike.
func (s *Set) Text(values ...string) *Set { return add(s, values) }

// Bytes is Text for byte slices.
func (s *Set) Bytes(values ...[]byte) *Set { return add(s, values) }

func add[T string | []byte](s *Set, values []T) *Set {
	for _, v := range values {
		column := s.next()
		*column = append(binary.BigEndian.AppendUint32(*column, uint32(len(v))), v...)
	}
	return s
}

// CutValue splits the first value off what follows a column's headroom.
func CutValue(values []byte) (first, rest []byte) {
	end := 4 + binary.BigEndian.Uint32(values)
	return values[4:end], values[end:]
}

// Ref adds an entity's key and machine, which RefParams declares.
func (s *Set) Ref(r Ref) *Set { return s.Text(r.Key, r.Machine) }

// RefParams opens the parameters of every statement about an entity.
const RefParams = "key:bytea machine:text "
