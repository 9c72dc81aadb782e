// Package mysqltext knows MySQL's SQL, and talks to no server. It translates this
// module's statements and tables, and reads those of handlers.
package mysqltext

import (
	"regexp"
	"slices"
	"strings"
)

// tokens is SQL without its spaces and comments. Names and strings keep their quotes.
type tokens []string

// What is not closed runs to the end; the server refuses such SQL anyway. The text
// of /*! ... */ is SQL to the server, so only its marks are left out.
var token = regexp.MustCompile(`(?s)(/\*M?!\d*|\*/|/\*.*?(?:\*/|$)|(?:#|--(?:[\x00-\x09\x0b- ]|(?m:$)))[^\n]*)|` +
	`(?:[xX])?'(?:[^'\\]|\\.|'')*'?|"(?:[^"\\]|\\.|"")*"?|` + "`(?:[^`]|``)*`?|" +
	`\{\S+?\}|@*[\w$[:^ascii:]]+|\|\||<=>|<[=>]|[>!:]=|<<|>>|[^\x00- ]`)

// spansOf returns where each token begins and ends.
func spansOf(sql string) (spans [][2]int) {
	for _, m := range token.FindAllStringSubmatchIndex(sql, -1) {
		if m[2] < 0 {
			spans = append(spans, [2]int{m[0], m[1]})
		}
	}
	return spans
}

func split(sql string) (ts tokens) {
	for _, s := range spansOf(sql) {
		ts = append(ts, sql[s[0]:s[1]])
	}
	return ts
}

// String keeps a function's name beside its bracket, as MySQL demands.
func (ts tokens) String() string {
	var text strings.Builder
	for i, t := range ts {
		if i > 0 && !ts.at(i, ")") && !ts.at(i, ",") && !ts.at(i, ".") && !ts.at(i-1, ".") && !ts.at(i-1, "(") &&
			(t != "(" || !isWord(ts[i-1])) {
			text.WriteByte(' ')
		}
		text.WriteString(t)
	}
	return text.String()
}

func isWord(t string) bool {
	c := t[0]
	return (c == '_' || c >= 'a' && c <= 'z' || c >= 'A' && c <= 'Z' || c >= 0x80) && !strings.Contains(t, "'")
}

// at reports whether these words begin at i, in any case.
func (ts tokens) at(i int, words ...string) bool {
	return i >= 0 && i+len(words) <= len(ts) && slices.EqualFunc(ts[i:i+len(words)], words, strings.EqualFold)
}

// index returns where the words first come outside brackets, or else the length.
func (ts tokens) index(words ...string) int {
	for i := 0; i < len(ts); i++ {
		if ts.at(i, words...) {
			return i
		} else if ts[i] == "(" {
			i = ts.closing(i)
		}
	}
	return len(ts)
}

func (ts tokens) has(words ...string) bool { return ts.index(words...) < len(ts) }

// cut splits around the first of the words outside brackets.
func (ts tokens) cut(words ...string) (before, after tokens) {
	i := ts.index(words...)
	return ts[:i:i], ts[min(i+len(words), len(ts)):]
}

// list splits at a separator outside brackets.
func (ts tokens) list(separator string) (items []tokens) {
	for len(ts) > 0 {
		var item tokens
		if item, ts = ts.cut(separator); len(item) > 0 {
			items = append(items, item)
		}
	}
	return items
}

// closing returns where the bracket at i is closed, or else the last place.
func (ts tokens) closing(i int) int {
	for depth := 0; i < len(ts)-1; i++ {
		if ts[i] == "(" {
			depth++
		} else if ts[i] == ")" {
			if depth--; depth == 0 {
				break
			}
		}
	}
	return i
}

// within returns what is in the first brackets.
func (ts tokens) within() tokens {
	i := slices.Index(ts, "(")
	if i < 0 || i == len(ts)-1 {
		return nil
	}
	return ts[i+1 : ts.closing(i)]
}

// join puts SQL together from strings, tokens and lists of them.
func join(parts ...any) (ts tokens) {
	for _, part := range parts {
		switch part := part.(type) {
		case string:
			ts = append(ts, split(part)...)
		case tokens:
			ts = append(ts, part...)
		case []tokens:
			for i, item := range part {
				if i > 0 {
					ts = append(ts, ",")
				}
				ts = append(ts, item...)
			}
		}
	}
	return ts
}

// replace changes every run of the words.
func (ts tokens) replace(words, with string) (out tokens) {
	old := split(words)
	for i := 0; i < len(ts); i++ {
		if ts.at(i, old...) {
			out, i = append(out, split(with)...), i+len(old)-1
		} else {
			out = append(out, ts[i])
		}
	}
	return out
}
