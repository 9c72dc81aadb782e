// Package statefile reads the rows of an import from JSON Lines, or from CSV as
// spreadsheets and databases save it.
package statefile

import (
	"bufio"
	"bytes"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"iter"
	"strings"

	"github.com/inorder/inorder/admin"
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
	columns
)

var columnNames = [columns]string{"key", "key_base64", "state", "seq"}

// cells are a row's texts by column. An absent one is empty.
type cells [columns]string

// column returns the column of a name, in any case, or -1.
func column(name string) int {
	for i, known := range columnNames {
		if strings.EqualFold(strings.TrimSpace(name), known) {
			return i
		}
	}
	return -1
}

// Rows streams text, which is UTF-8 with no byte-order mark. Numbers are read as
// in the events of a machine in that mode. An error is the last thing yielded,
// and is an *admin.RowError if a line is at fault.
func Rows(text io.Reader, mode sequence.Mode) iter.Seq2[admin.ImportRow, error] {
	return func(yield func(admin.ImportRow, error) bool) {
		if err := read(text, mode, yield); err != nil && !errors.Is(err, errStop) {
			yield(admin.ImportRow{}, err)
		}
	}
}

var errStop = errors.New("no more rows are wanted")

func read(text io.Reader, mode sequence.Mode, yield func(admin.ImportRow, error) bool) error {
	emit := func(line int, c cells) error {
		row, err := c.row(mode)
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
		return readJSONLines(r, emit)
	}
	return readCSV(r, string(head), emit)
}

func (c cells) row(mode sequence.Mode) (admin.ImportRow, error) {
	row := admin.ImportRow{Key: c[colKey], State: c[colState]}
	if c[colKeyBase64] != "" {
		key, err := base64.StdEncoding.DecodeString(c[colKeyBase64])
		if err != nil {
			return row, fmt.Errorf("key_base64: %w", err)
		}
		if row.Key != "" && row.Key != string(key) {
			return row, errors.New("key and key_base64 differ")
		}
		row.Key = string(key)
	}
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
