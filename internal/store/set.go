package store

import (
	"regexp"
	"strings"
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
// joins the rows in where a writing statement says {FROM} or {USING}.
type Statement struct {
	SQL    string
	Params []Param
}

// NewStatement declares a statement. params lists "name" for an integer and
// "name:text" or "name:bytea" otherwise; sql refers to them as @name.
func NewStatement(params, sql string) *Statement {
	s := &Statement{SQL: sql}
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
	s := NewStatement(params, "")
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
	joinMark  = regexp.MustCompile(`\{(FROM|USING)\}`)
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
func (s *Statement) Writes() bool { return joinMark.MatchString(s.SQL) }

// Value is a parameter's value: Int for an integer, otherwise Text.
type Value struct {
	Int  int64
	Text string
}

// Set is a Statement with its rows of parameters. An empty set is not run.
type Set struct {
	*Statement
	// Values holds the rows one after another.
	Values []Value
	// Each, if set, receives the rows that the statement returns.
	Each func(Row) error
	// Exact makes the set fail with ErrOutdated unless it changes one row for
	// each row of parameters.
	Exact bool
}

// Set returns an empty set with room for n rows.
func (s *Statement) Set(n int) *Set {
	return &Set{Statement: s, Values: make([]Value, 0, n*len(s.Params))}
}

// Len is the number of rows.
func (s *Set) Len() int { return len(s.Values) / len(s.Params) }

// Int adds the next values of a row.
func (s *Set) Int(values ...int64) *Set {
	for _, v := range values {
		s.Values = append(s.Values, Value{Int: v})
	}
	return s
}

// Text adds the next values of a row, for text and bytea parameters alike.
func (s *Set) Text(values ...string) *Set {
	for _, v := range values {
		s.Values = append(s.Values, Value{Text: v})
	}
	return s
}

// Ref adds an entity's key and machine, which RefParams declares.
func (s *Set) Ref(r Ref) *Set { return s.Text(r.Key, r.Machine) }

// RefParams opens the parameters of every statement about an entity.
const RefParams = "key:bytea machine:text "
