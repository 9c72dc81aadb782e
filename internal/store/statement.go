package store

import (
	"errors"
	"fmt"
	"strings"
	"unicode"
)

var controlWords = []string{"begin", "start", "commit", "end", "rollback", "abort", "savepoint", "release", "prepare"}

// CheckStatement refuses a handler's SQL if it is empty, or would end or divide
// the transaction that it shares with other events.
func CheckStatement(sql string) error {
	for rest := sql; ; {
		rest = strings.TrimLeft(rest, " \t\r\n\f;")
		switch {
		case rest == "":
			return errors.New("a staged statement is empty")
		case strings.HasPrefix(rest, "--"):
			_, rest, _ = strings.Cut(rest, "\n")
		case strings.HasPrefix(rest, "/*"):
			_, rest, _ = strings.Cut(rest, "*/")
		default:
			return checkWord(rest)
		}
	}
}

func checkWord(sql string) error {
	if end := strings.IndexFunc(sql, func(r rune) bool { return !unicode.IsLetter(r) }); end >= 0 {
		sql = sql[:end]
	}
	for _, word := range controlWords {
		if len(sql) == len(word) && strings.EqualFold(sql, word) {
			return fmt.Errorf("%s cannot be staged: the consumer begins and ends the transaction", sql)
		}
	}
	return nil
}
