// Package eventfile streams a JSON Lines file as records.
package eventfile

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"path/filepath"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
)

// Format is what a line of the file stands for.
type Format int

const (
	// Plain lines are record bodies, whose "key" member is the record key.
	Plain Format = iota
	// Envelope lines are whole records, as kcat -J prints them.
	Envelope
)

// maxLine returns the longest line that may hold a record within the limit,
// with room for blanks. An envelope spends up to six bytes on one.
func (f Format) maxLine() int {
	if f == Envelope {
		return 6*decode.MaxRecord + bufferSize
	}
	return decode.MaxRecord + bufferSize
}

var errTooLong = fmt.Errorf("the line is past the limit of %d MiB for a record", decode.MaxRecord>>20)

// Reader reads the records of one file.
type Reader struct {
	text      *Text
	lines     *bufio.Reader
	format    Format
	partition stream.Partition
	topics    *topics // nil unless they are needed
	line      int
	started   bool // a line that is not blank has been seen
	hadOffset bool
	err       error
}

// Open opens path as [OpenText] does.
func Open(path string, stdin io.Reader, format Format) (*Reader, error) {
	text, err := OpenText(path, stdin)
	if err != nil {
		return nil, err
	}
	return &Reader{
		text:      text,
		lines:     bufio.NewReaderSize(text, bufferSize),
		format:    format,
		partition: stream.Partition{Topic: filepath.Base(text.Name())},
	}, nil
}

// Next returns the next record, which is the caller's to keep, or io.EOF.
// Any other error names the file and line, and is final.
//
// Unless an envelope or [Reader.NeedTopics] says otherwise, a record's topic is
// the file's base name, its offset is its line number, and it has no time.
func (r *Reader) Next() (stream.Record, error) {
	if r.err != nil {
		return stream.Record{}, r.err
	}
	record, err := r.next()
	if err == nil {
		return record, nil
	}
	if r.err = io.EOF; !errors.Is(err, io.EOF) {
		r.err = fmt.Errorf("%s:%d: %w", r.text.Name(), r.line, err)
	}
	return stream.Record{}, r.err
}

func (r *Reader) next() (stream.Record, error) {
	var line []byte
	var err error
	for len(line) == 0 && err == nil {
		line, err = r.readLine()
		line = trim(line)
	}
	if !r.started && len(line) > 0 {
		r.started = true
		if wrong := checkFirstLine(line, r.format); wrong != nil {
			err = wrong
		}
	}
	if err != nil {
		return stream.Record{}, err
	}
	record := stream.Record{Partition: r.partition, Offset: -1}
	if r.format == Envelope {
		err = readEnvelope(&record, decode.View(line))
	} else {
		readPlain(&record, line)
	}
	if r.hadOffset = record.Offset >= 0; !r.hadOffset {
		record.Offset = stream.Offset(r.line)
	}
	if err == nil && r.topics != nil {
		err = r.topics.set(&record, decode.View(line), r.format)
	}
	if err == nil && len(record.Value) > decode.MaxRecord {
		err = errTooLong
	}
	return record, err
}

// readLine returns a line that is valid until the next call. With errTooLong
// it returns the line's start. A line that a failed read cut off is dropped.
func (r *Reader) readLine() ([]byte, error) {
	r.line++
	line, err := r.lines.ReadSlice('\n')
	if errors.Is(err, bufio.ErrBufferFull) {
		var pieces [][]byte
		for size := 0; errors.Is(err, bufio.ErrBufferFull); line, err = r.lines.ReadSlice('\n') {
			if size += len(line); size > r.format.maxLine() {
				return pieces[0], errTooLong
			}
			pieces = append(pieces, bytes.Clone(line))
		}
		line = bytes.Join(append(pieces, line), nil)
	}
	if err == nil || len(line) > 0 && errors.Is(err, io.EOF) {
		return line, nil
	}
	return nil, err
}

// trim also removes the byte-order mark that joining two files leaves inside.
func trim(line []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(line, []byte("\ufeff")))
}

// Line returns the line number of the last record.
func (r *Reader) Line() int { return r.line }

// HadOffset reports whether the last record's offset came from its envelope.
func (r *Reader) HadOffset() bool { return r.hadOffset }

// Progress is [Text.Progress].
func (r *Reader) Progress() (read, total int64) { return r.text.Progress() }

// Close is [Text.Close].
func (r *Reader) Close() error { return r.text.Close() }
