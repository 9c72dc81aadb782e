// Package statefile reads the rows of an import from JSON Lines, or from CSV as
// spreadsheets and databases save it.
package statefile

import (
	"bufio"
	"bytes"
	"cmp"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/sequence"
)

// headSize is how much of a file decides its format.
const headSize = 64 << 10

// The columns. Others are passed over.
const (
	colKey = iota
	colKeyBase64
	colState
	colSeq
	colData
	colDataBase64
	colPositionBase64
	// These are columns only for a machine with sources.
	colSource
	colSourceBase64
	columns
)

var columnNames = [columns]string{"key", "key_base64", "state", "seq", "data", "data_base64", "position_base64", "source", "source_base64"}

// cells are a row's texts by column. An absent one is empty.
type cells [columns]string

// wanted is the names of the columns that are read.
type wanted []string

// column returns the column of a name, in any case, or -1.
func (w wanted) column(name string) int {
	for i, known := range w {
		if strings.EqualFold(strings.TrimSpace(name), known) {
			return i
		}
	}
	return -1
}

// Rows streams text, which is UTF-8 with no byte-order mark. Numbers are read as
// in the machine's events. An error is the last thing yielded,
// and is an *admin.RowError if a line is at fault.
func Rows(text io.Reader, m config.Machine) iter.Seq2[admin.ImportRow, error] {
	return func(yield func(admin.ImportRow, error) bool) {
		if err := read(text, m, yield); err != nil && !errors.Is(err, errStop) {
			yield(admin.ImportRow{}, err)
		}
	}
}

var errStop = errors.New("no more rows are wanted")

func read(text io.Reader, m config.Machine, yield func(admin.ImportRow, error) bool) error {
	names := wanted(columnNames[:])
	if len(m.Fields.Source) == 0 {
		names = names[:colSource]
	}
	emit := func(line int, c cells) error {
		row, err := c.row(m.Sequence.Mode)
		if row.Line = line; err != nil {
			return &admin.RowError{Line: line, Err: err}
		}
		if !yield(row, nil) {
			return errStop
		}
		return nil
	}
	r := bufio.NewReaderSize(text, headSize)
	head, err := r.Peek(headSize)
	if err != nil && !errors.Is(err, io.EOF) {
		return err
	}
	switch start := bytes.TrimSpace(head); {
	case len(start) == 0 && err != nil:
		return errors.New("the file is empty")
	case bytes.HasPrefix(start, []byte("{")), bytes.HasPrefix(start, []byte("[")):
		return names.readJSONLines(r, emit)
	}
	return names.readCSV(r, string(head), emit)
}

// decode fills a column in from the one after it, which has the same in base64.
func (c *cells) decode(col int) error {
	if c[col+1] == "" {
		return nil
	}
	b, err := base64.StdEncoding.DecodeString(c[col+1])
	switch {
	case err != nil:
		return fmt.Errorf("%s: %w", columnNames[col+1], err)
	case c[col] != "" && c[col] != string(b):
		return fmt.Errorf("%s and %s differ", columnNames[col], columnNames[col+1])
	}
	c[col] = string(b)
	return nil
}

func (c cells) row(mode sequence.Mode) (admin.ImportRow, error) {
	if err := cmp.Or(c.decode(colKey), c.decode(colSource), c.decode(colData)); err != nil {
		return admin.ImportRow{}, err
	}
	position, err := base64.StdEncoding.DecodeString(c[colPositionBase64])
	if err != nil {
		return admin.ImportRow{}, fmt.Errorf("%s: %w", columnNames[colPositionBase64], err)
	}
	row := admin.ImportRow{Key: c[colKey], State: c[colState], Source: c[colSource], Position: string(position), Data: c[colData]}
	if c[colSeq] == "" {
		return row, nil
	}
	seq, err := decode.Number(c[colSeq], mode)
	if err != nil {
		return row, fmt.Errorf("seq: %w", err)
	}
	row.Seq = &seq
	return row, nil
}
