package main

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"unicode/utf16"
	"unicode/utf8"
)

func (a *app) printJSON(v any) error {
	e := json.NewEncoder(&printableJSON{w: a.stdout})
	e.SetEscapeHTML(false)
	e.SetIndent("", "  ")
	return e.Encode(v)
}

// printableJSON escapes the control characters that JSON allows in a string.
type printableJSON struct {
	w       io.Writer
	partial []byte // the start of a character that the next write completes
}

func (p *printableJSON) Write(text []byte) (int, error) {
	if len(p.partial) == 0 && !slices.ContainsFunc(text, func(b byte) bool { return b > '~' }) {
		return p.w.Write(text)
	}
	rest, safe := append(p.partial, text...), make([]byte, 0, len(text))
	for utf8.FullRune(rest) {
		r, size := utf8.DecodeRune(rest)
		if r <= '~' || strconv.IsGraphic(r) {
			safe = append(safe, rest[:size]...)
		} else {
			for _, unit := range utf16.AppendRune(nil, r) {
				safe = fmt.Appendf(safe, `\u%04x`, unit)
			}
		}
		rest = rest[size:]
	}
	p.partial = rest
	if _, err := p.w.Write(safe); err != nil {
		return 0, err
	}
	return len(text), nil
}
