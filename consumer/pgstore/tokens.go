package pgstore

import (
	"regexp"
	"strings"
)

// token is a word, a quoted name, a string or one other character of SQL.
type token struct {
	// text is in lower case, without its quotes.
	text     string
	isString bool
}

// tokens splits SQL, leaving out spaces and comments. What is not closed runs to
// the end; the server refuses such SQL anyway.
func tokens(sql string) (all []token) {
	for sql = strings.ToLower(sql); sql != ""; {
		var t token
		switch c := sql[0]; {
		case c <= ' ':
			sql = sql[1:]
			continue
		case strings.HasPrefix(sql, "--"):
			sql = strings.TrimLeftFunc(sql, func(r rune) bool { return r != '\n' && r != '\r' })
			continue
		case strings.HasPrefix(sql, "/*"):
			sql = afterComment(sql)
			continue
		case strings.HasPrefix(sql, "e'"):
			t, sql = cutQuoted(sql[1:], true)
		case c == '\'', c == '"':
			t, sql = cutQuoted(sql, false)
		case c == '$' && dollarQuote.MatchString(sql):
			quote := dollarQuote.FindString(sql)
			t.text, sql, t.isString = strings.Cut(sql[len(quote):], quote)
		case c != '$' && inWord(rune(c)):
			rest := strings.TrimLeftFunc(sql, inWord)
			t.text, sql = sql[:len(sql)-len(rest)], rest
		default:
			t.text, sql = sql[:1], sql[1:]
		}
		all = append(all, t)
	}
	return all
}

var dollarQuote = regexp.MustCompile(`^\$(?:[a-z_[:^ascii:]][\w[:^ascii:]]*)?\$`)

func inWord(r rune) bool {
	return r >= 'a' && r <= 'z' || r >= '0' && r <= '9' || r == '_' || r == '$' || r >= 0x80
}

// afterComment skips a comment, and those nested in it.
func afterComment(sql string) string {
	for depth := 0; sql != ""; {
		switch {
		case strings.HasPrefix(sql, "/*"):
			depth, sql = depth+1, sql[2:]
		case !strings.HasPrefix(sql, "*/"):
			sql = sql[1:]
		case depth == 1:
			return sql[2:]
		default:
			depth, sql = depth-1, sql[2:]
		}
	}
	return ""
}

// cutQuoted splits off what the first character of sql quotes.
func cutQuoted(sql string, backslashEscapes bool) (t token, rest string) {
	quote := sql[:1]
	for i := 1; i < len(sql); i++ {
		switch {
		case backslashEscapes && sql[i] == '\\', strings.HasPrefix(sql[i:], quote+quote):
			i++
		case sql[i] == quote[0]:
			return token{strings.ReplaceAll(sql[1:i], quote+quote, quote), quote == "'"}, sql[i+1:]
		}
	}
	return token{}, ""
}

// begins reports whether the tokens begin with these words.
func begins(ts []token, words ...string) bool {
	for i, word := range words {
		if i >= len(ts) || ts[i] != (token{text: word}) {
			return false
		}
	}
	return true
}
