package statefile

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"regexp"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/inorder/inorder/admin"
)

const separators = ",;\t|"

var (
	errBareCR   = errors.New("lines end in a bare carriage return; save the file with LF or CRLF")
	errNoHeader = errors.New("want JSON Lines, or CSV with a header that names the columns key, state and, if known, seq")

	// What spreadsheets make of long numbers, and data frames of whole ones.
	// Three zeros could be a thousand.
	rounded = regexp.MustCompile(`^\d[.,]\d+E\+\d+$`)
	decimal = regexp.MustCompile(`^(\d{1,15})[.,]00?$`)
)

// header is the line that names the columns. Titles may stand above it.
type header struct {
	line, offset int
	separator    rune
	padded       bool // a space follows each separator
	width        int
	index        [columns]int // -1 if absent
}

func (w wanted) findHeader(head string) (h header, err error) {
	for line := range strings.Lines(head) {
		if h.line++; strings.Contains(strings.TrimSpace(line), "\r") {
			return h, errBareCR
		}
		for _, h.separator = range separators {
			h.padded = h.separator != '\t' && strings.Contains(line, string(h.separator)+" ")
			names, _ := h.reader(strings.NewReader(line)).Read() // a title need not be CSV
			if found, err := h.name(names, w); found {
				return h, err
			}
		}
		h.offset += len(line)
	}
	if strings.Contains(head, "\x00") {
		return h, errors.New("the file is not UTF-8 text; save it as CSV UTF-8")
	}
	return h, errNoHeader
}

// name reports whether names are those of a header, and takes them if so.
func (h *header) name(names []string, w wanted) (found bool, err error) {
	h.width, h.index = len(names), [columns]int(slices.Repeat([]int{-1}, columns))
	for i, name := range names {
		if c := w.column(name); c >= 0 && h.index[c] >= 0 {
			err = &admin.RowError{Line: h.line, Err: fmt.Errorf("two columns are named %s", columnNames[c])}
		} else if c >= 0 {
			h.index[c] = i
		}
	}
	return h.index[colState] >= 0 && max(h.index[colKey], h.index[colKeyBase64]) >= 0, err
}

func (h *header) reader(r io.Reader) *csv.Reader {
	records := csv.NewReader(r)
	records.Comma, records.TrimLeadingSpace, records.FieldsPerRecord, records.ReuseRecord = h.separator, h.padded, -1, true
	return records
}

func (w wanted) readCSV(r *bufio.Reader, head string, emit func(int, cells) error) error {
	h, err := w.findHeader(head)
	if err != nil {
		return err
	}
	_, _ = r.Discard(h.offset) // these bytes are buffered
	records, above := h.reader(r), h.line-1
	for first := true; ; first = false {
		fields, err := records.Read()
		if bad, ok := errors.AsType[*csv.ParseError](err); ok {
			return &admin.RowError{Line: above + bad.StartLine, Err: bad.Err}
		} else if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if first || blank(fields) {
			continue
		}
		line, _ := records.FieldPos(0)
		c, err := h.cells(fields)
		if err != nil {
			return &admin.RowError{Line: above + line, Err: err}
		}
		if err := emit(above+line, c); err != nil {
			return err
		}
	}
}

func blank(fields []string) bool {
	return !slices.ContainsFunc(fields, func(f string) bool { return strings.TrimSpace(f) != "" })
}

func (h *header) cells(fields []string) (c cells, err error) {
	if len(fields) > h.width && !blank(fields[h.width:]) {
		return c, fmt.Errorf("the row has %d fields and the header %d; quote a value that holds %q", len(fields), h.width, h.separator)
	}
	for i, at := range h.index {
		if at >= 0 && at < len(fields) {
			c[i] = fields[at]
		}
	}
	c[colKey], c[colState], c[colSeq] = strings.Clone(c[colKey]), strings.TrimSpace(c[colState]), plainNumber(c[colSeq])
	if c[colSource], c[colData] = strings.Clone(c[colSource]), strings.Clone(c[colData]); c[colData] == `\N` {
		c[colData] = ""
	}
	if slices.ContainsFunc(c[:], func(text string) bool { return !utf8.ValidString(text) }) {
		return c, errors.New("the text is not UTF-8; save the file as CSV UTF-8, and give a binary key as key_base64")
	}
	return c, cmp.Or(c.checkName(colKey), c.checkName(colSource))
}

// checkName refuses a key or a source that would not be that of its events.
func (c *cells) checkName(col int) error {
	switch name := c[col]; {
	case name != strings.TrimSpace(name):
		return fmt.Errorf("the %s %.80q has space around it; remove that or, if it is meant, use JSON Lines", columnNames[col], name)
	case rounded.MatchString(name):
		return fmt.Errorf("the %s %.80q looks like a number that a spreadsheet has rounded; format the column as text", columnNames[col], name)
	}
	return nil
}

// plainNumber undoes what databases and data frames do to a column of integers.
func plainNumber(text string) string {
	if text = strings.TrimSpace(text); text == `\N` || strings.EqualFold(text, "null") {
		return ""
	}
	if strings.ContainsAny(text, ".,") {
		return decimal.ReplaceAllString(text, "$1")
	}
	return text
}
