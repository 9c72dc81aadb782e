package statefile

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/internal/decode"
)

func (w wanted) readJSONLines(r io.Reader, emit func(int, cells) error) error {
	lines := bufio.NewScanner(r)
	lines.Buffer(nil, decode.MaxRecord)
	line := 1
	for ; lines.Scan(); line++ {
		// Joining two files leaves a byte-order mark inside.
		text := strings.TrimSpace(strings.TrimPrefix(lines.Text(), "\ufeff"))
		if text == "" {
			continue
		}
		c, err := w.members(text)
		if err != nil && lines.Err() != nil {
			break // a failed read cut the line off
		} else if err != nil {
			return &admin.RowError{Line: line, Err: err}
		}
		if err := emit(line, c); err != nil {
			return err
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		return &admin.RowError{Line: line, Err: fmt.Errorf("the line is past the limit of %d MiB", decode.MaxRecord>>20)}
	}
	return lines.Err()
}

func (w wanted) members(line string) (c cells, err error) {
	switch {
	case line[0] == '[':
		return c, errors.New("want one JSON object on each line, not an array; jq -c '.[]' converts one")
	case line == "{":
		return c, errors.New("want one JSON object on each line, not pretty-printed JSON; jq -c . converts it")
	case strings.Contains(line, "}\r{"):
		return c, errBareCR
	case line[0] != '{' || !decode.ValidJSON(line):
		return c, errors.New("the line is not one JSON object")
	}
	for name, raw := range gjson.Parse(line).AllRaw() {
		i := w.column(name)
		if i < 0 || raw == "null" {
			continue
		}
		if c[i] != "" {
			return c, fmt.Errorf("%s is given twice", columnNames[i])
		}
		if i == colData && raw[0] != '"' {
			c[i] = raw
		} else if c[i], err = decode.Text(raw); err != nil {
			return c, fmt.Errorf("%s: %w", columnNames[i], err)
		}
		c[i] = strings.Clone(c[i]) // not to keep the whole line
	}
	return c, nil
}
