package pgstore

import (
	"context"
	"encoding/binary"
	"fmt"
	"reflect"
	"regexp"
	"slices"
	"strconv"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/inorder/inorder/internal/store"
)

// escaper lets the store's text columns hold any text, in a database whose
// encoding lacks some characters. Each of those is stored as SUB and six hex
// digits. A nil escaper changes nothing. Handlers' own arguments never pass it.
type escaper struct{ lacking *regexp.Regexp }

var (
	beyondASCII  = &escaper{regexp.MustCompile(`[\x1a[:^ascii:]]`)}
	beyondLatin1 = &escaper{regexp.MustCompile(`[\x1a\x{100}-\x{10ffff}]`)}
	escaped      = regexp.MustCompile(`\x1a[0-9a-f]{6}`)
)

// escaperFor returns nil where any UTF-8 comes back as it was sent.
func escaperFor(ctx context.Context, conn *pgx.Conn) (*escaper, error) {
	server, client := conn.PgConn().ParameterStatus("server_encoding"), conn.PgConn().ParameterStatus("client_encoding")
	if server == "LATIN1" && client == "UTF8" {
		return beyondLatin1, nil
	} else if server == "UTF8" && client == "UTF8" {
		return nil, nil
	}
	sample := []rune("注文\uFFFD😀")
	for r := rune(0x80); r < 0x800; r++ {
		sample = append(sample, r)
	}
	var echo string
	err := conn.QueryRow(ctx, "SELECT $1::text", pgx.QueryExecModeExec, string(sample)).Scan(&echo)
	if errorClass(err) == "22" || err == nil && echo != string(sample) {
		return beyondASCII, nil
	}
	return nil, err
}

func (e *escaper) text(s string) string {
	return e.lacking.ReplaceAllStringFunc(s, func(char string) string { return fmt.Sprintf("\x1a%06x", []rune(char)[0]) })
}

// args escapes the strings among the arguments of a statement of this module.
func (e *escaper) args(args []any) []any {
	if e == nil {
		return args
	}
	args = slices.Clone(args)
	for i, arg := range args {
		if v := reflect.ValueOf(arg); v.Kind() == reflect.String {
			args[i] = e.text(v.String())
		}
	}
	return args
}

// column escapes the values of one parameter of a set.
func (e *escaper) column(kind store.Kind, column []byte) []byte {
	if e == nil || kind != store.Text {
		return column
	}
	out := make([]byte, store.Headroom, len(column))
	for rest := column[store.Headroom:]; len(rest) > 0; {
		var value []byte
		value, rest = store.CutValue(rest)
		text := e.text(string(value))
		out = append(binary.BigEndian.AppendUint32(out, uint32(len(text))), text...)
	}
	return out
}

// restore undoes the escapes in the current row, before it is scanned.
func (e *escaper) restore(rows pgx.Rows) {
	if e == nil {
		return
	}
	values := rows.RawValues()
	for i, field := range rows.FieldDescriptions() {
		if field.DataTypeOID == pgtype.TextOID && escaped.Match(values[i]) {
			values[i] = []byte(unescape(string(values[i])))
		}
	}
}

// restoring undoes them as a row is scanned, where its bytes are out of reach.
func (e *escaper) restoring(row store.Row) store.Row {
	if e == nil {
		return row
	}
	return escapedRow{row}
}

type escapedRow struct{ store.Row }

func (r escapedRow) Scan(dest ...any) error {
	err := r.Row.Scan(dest...)
	for _, d := range dest {
		if v := reflect.Indirect(reflect.ValueOf(d)); v.Kind() == reflect.String {
			v.SetString(unescape(v.String()))
		}
	}
	return err
}

func unescape(s string) string {
	return escaped.ReplaceAllStringFunc(s, func(escape string) string {
		char, _ := strconv.ParseInt(escape[1:], 16, 32) // the pattern has matched
		return string(rune(char))
	})
}
