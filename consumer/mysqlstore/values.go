package mysqlstore

import (
	sqldriver "database/sql/driver"
	"encoding/binary"
	"encoding/hex"
	"fmt"
	"slices"
	"strconv"

	"github.com/inorder/inorder/internal/mysqltext"
	"github.com/inorder/inorder/internal/store"
)

// largeValue is the most bytes that are written into a statement, rather than sent beside it.
const largeValue = 128 << 10

// value is a parameter of a statement of this module.
type value struct {
	bytes    []byte
	n        int64
	isNumber bool
}

type row []value

func (r row) large() bool {
	return slices.ContainsFunc(r, func(v value) bool { return len(v.bytes) > largeValue })
}

func rowsOf(set *store.Set) []row {
	width := len(set.Params)
	all, rows := make([]value, set.Len()*width), make([]row, set.Len())
	for i, column := range set.Columns {
		column = column[store.Headroom:]
		for r := range rows {
			rows[r] = all[r*width : (r+1)*width]
			v := &rows[r][i]
			if v.bytes, column = store.CutValue(column); set.Params[i].Kind == store.Int {
				v.n, v.isNumber = int64(binary.BigEndian.Uint64(v.bytes)), true
			}
		}
	}
	return rows
}

func rowOf(args []any) (row, error) {
	r := make(row, len(args))
	for i, arg := range args {
		plain, _ := sqldriver.DefaultParameterConverter.ConvertValue(arg) // nil after an error
		switch plain := plain.(type) {
		case int64:
			r[i] = value{n: plain, isNumber: true}
		case string:
			r[i].bytes = []byte(plain)
		case []byte:
			r[i].bytes = plain
		default:
			return nil, fmt.Errorf("argument %d is a %T, and not a number, a string or bytes", i+1, arg)
		}
	}
	return r, nil
}

// appendTo writes a literal that is the same bytes in every character set and SQL mode.
func (v value) appendTo(text []byte, stored bool) []byte {
	switch {
	case v.isNumber:
		return strconv.AppendInt(text, v.n, 10)
	case len(v.bytes) == 0 || slices.ContainsFunc(v.bytes, func(c byte) bool { return c < ' ' || c > '~' || c == '\'' || c == '\\' }):
		return append(hex.AppendEncode(append(text, "x'"...), v.bytes), '\'')
	case !stored:
		text = append(text, "_binary"...)
	}
	return append(append(append(text, '\''), v.bytes...), '\'')
}

// render returns a statement for the first n of the rows, and the arguments that it has no room for.
func render(s *mysqltext.Step, rows []row) (statement string, args []any, n int) {
	text := append(make([]byte, 0, 1024+64*min(len(rows), s.Rows)), s.Head...)
	for ; n < min(len(rows), s.Rows) && len(text) < statementBytes; n++ {
		if n > 0 {
			text = append(text, s.Separator...)
		}
		for _, part := range s.Row {
			switch text = append(text, part.Text...); {
			case part.Param < 0:
			case len(rows[n][part.Param].bytes) > largeValue:
				text, args = append(text, '?'), append(args, rows[n][part.Param].bytes)
			default:
				text = rows[n][part.Param].appendTo(text, part.Stored)
			}
		}
	}
	return string(append(text, s.Tail...)), args, n
}
