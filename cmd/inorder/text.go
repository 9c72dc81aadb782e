package main

import (
	"cmp"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode/utf8"

	"github.com/dustin/go-humanize"
)

// printable escapes whatever a terminal would obey or hide.
func printable(s string) string {
	var b strings.Builder
	for len(s) > 0 {
		r, size := utf8.DecodeRuneInString(s)
		if strconv.IsPrint(r) && (r != utf8.RuneError || size > 1) {
			b.WriteString(s[:size])
		} else {
			b.WriteString(strings.Trim(strconv.Quote(s[:size]), `"`))
		}
		s = s[size:]
	}
	return b.String()
}

// delimited quotes a name whose ends would be lost in a column, and one that looks quoted.
func delimited(name string) string {
	if strings.Trim(name, " ") != name || strings.HasPrefix(name, `"`) {
		return strconv.Quote(name)
	}
	return name
}

// printableLines is printable for a message of several lines.
func printableLines(s string) string {
	lines := strings.Split(s, "\n")
	for i, line := range lines {
		lines[i] = printable(strings.TrimLeft(line, "\t"))
	}
	return strings.Join(lines, "\n  ")
}

var secretBearing = regexp.MustCompile(`(?is)(?:[a-z]+:.*:.*@|postgres(?:ql)?://[^/@]*:[^/@]*[^\d/@][^/@]*(?:/|$)|password=).*`)

// hideSecrets removes from a message any argument that looks like a database
// address with a password, as when one was given in the wrong place.
func hideSecrets(message string, args []string) string {
	for _, arg := range args {
		if secret := secretBearing.FindString(arg); secret != "" {
			quoted := strconv.Quote(secret)
			message = strings.NewReplacer(secret, "***", quoted[1:len(quoted)-1], "***").Replace(message)
		}
	}
	return message
}

// table prints aligned columns. Every cell is made printable.
type table struct{ w *tabwriter.Writer }

func (a *app) table() table { return table{tabwriter.NewWriter(a.stdout, 0, 0, 2, ' ', 0)} }

func (t table) row(cells ...any) {
	texts := make([]string, len(cells))
	for i, cell := range cells {
		if n, isCount := cell.(int64); isCount {
			cell = humanize.Comma(n)
		}
		texts[i] = printable(fmt.Sprint(cell))
	}
	_, _ = fmt.Fprintln(t.w, strings.TrimRight(strings.Join(texts, "\t"), "\t"))
}

// counts prints a heading over counts, the largest first, unless there are none.
func (t table) counts(heading string, counts map[string]int64) {
	if len(counts) == 0 {
		return
	}
	t.row()
	t.row(heading)
	for _, name := range slices.SortedFunc(maps.Keys(counts), func(x, y string) int {
		return cmp.Or(cmp.Compare(counts[y], counts[x]), cmp.Compare(x, y))
	}) {
		t.row("  "+name, counts[name])
	}
}

// end prints the rows. A failure is reported as the command ends.
func (t table) end() { _ = t.w.Flush() }
