// Package words spells the parts that messages for operators share.
package words

import (
	"regexp"
	"strings"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
)

// Count spells a number of things whose noun has a regular plural: "1 entity",
// "1,024 entities".
func Count[N int | int64](n N, noun string) string {
	return CountAs(n, noun, english.PluralWord(2, noun, ""))
}

// CountAs is [Count] with both forms given, as for "1 row has" and "2 rows have".
func CountAs[N int | int64](n N, one, many string) string {
	if n == 1 {
		return "1 " + one
	}
	return humanize.Comma(int64(n)) + " " + many
}

var plain = regexp.MustCompile(`^[\w@%+:,./-]+$`)

// Shell returns a word that a POSIX shell reads as s, and expands nothing in. No
// argument can hold a zero byte.
func Shell(s string) string {
	if plain.MatchString(s) {
		return s
	}
	return "'" + strings.ReplaceAll(s, "'", `'\''`) + "'"
}
