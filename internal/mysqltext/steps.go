package mysqltext

import (
	"slices"
	"strings"
)

// Step is one statement for many rows of parameters: its head, a text for each row
// with a separator between them, and its tail.
type Step struct {
	Head, Separator, Tail string
	Row                   []Part
	// Rows is the most that one statement takes.
	Rows int
	// Reads says that it returns rows, and Locks that it writes or locks any.
	Reads, Locks bool
	// Sifts says that a row which it refuses as a duplicate is left out of it, and of the later steps.
	Sifts bool
	// Upserts says that the server counts a row that it updates as two.
	Upserts bool
	// Picks is how many columns it returns beyond those that were asked for. The next step has
	// a row for each that it returned, with those after the parameters.
	Picks int
}

// Part is some text, and then a parameter unless that is -1.
type Part struct {
	Text  string
	Param int
	// Stored says that the parameter goes straight into a column, so no collation applies to it.
	Stored bool
}

// The server parses a row of values much faster than a query of its own.
const valueRows, queryRows = 2000, 100

// Use is how a statement is going to be run.
type Use struct {
	// Many is for more than one row of parameters.
	Many bool
	// Current makes it read what is committed, even where a transaction has a snapshot.
	Current bool
}

// compiler shapes statements whose parameters have these names.
type compiler struct {
	Flavor
	Use
	params tokens
}

// Compile returns the steps that do what SQL of this module does elsewhere, in a
// transaction. It may be a script. params are the parameters' names, with their @ or $.
func (f Flavor) Compile(sql string, params []string, use Use) (steps []Step) {
	c := compiler{f, use, params}
	for _, ts := range f.translate(sql).list(";") {
		switch {
		case ts.at(0, "INSERT") && !ts.has("{,}"):
			steps = append(steps, c.insert(ts)...)
		case ts.at(0, "SELECT"), ts.at(0, "WITH"):
			steps = append(steps, c.read(ts))
		case ts.at(0, "UPDATE") && ts.has("RETURNING"):
			steps = append(steps, c.pick(ts)...)
		default:
			steps = append(steps, c.write(ts))
		}
	}
	return steps
}

func (c compiler) isParam(t string) bool { return slices.Contains(c.params, t) }

func (c compiler) hasParams(ts tokens) bool { return slices.ContainsFunc(ts, c.isParam) }

// parts splits at the parameters, which a NUL stands for meanwhile.
func (c compiler) parts(ts tokens) (parts []Part) {
	ts = slices.Clone(ts)
	for i, t := range ts {
		if c.isParam(t) {
			parts, ts[i] = append(parts, Part{Param: slices.Index(c.params, t)}), "\x00"
		}
	}
	parts = append(parts, Part{Param: -1})
	for i, text := range strings.Split(ts.String(), "\x00") {
		parts[i].Text = text
	}
	return parts
}

func (c compiler) eachRow(ts tokens) Step { return Step{Row: c.parts(ts), Rows: 1, Locks: true} }

// rowsMark is where a table of all the rows of parameters goes.
const rowsMark = "{ROWS}"

// joined makes the parameters of a statement the columns of the table at its mark.
func (c compiler) joined(ts tokens) Step {
	ts = slices.Clone(ts)
	var columns, values []tokens
	for _, p := range c.params {
		if slices.Contains(ts, p) {
			columns, values = append(columns, join("NULL AS _"+p[1:])), append(values, tokens{p})
			ts = ts.replace(p, "u._"+p[1:])
		}
	}
	row := "ROW("
	if c.MariaDB {
		row = "("
	}
	at := slices.Index(ts, rowsMark)
	return Step{
		Head: join(ts[:at], "(SELECT", columns, "FROM DUAL WHERE false UNION ALL VALUES").String() + " ",
		Row:  c.parts(join(row, values, ")")), Separator: ",", Tail: join(") AS u STRAIGHT_JOIN", ts[at+1:]).String(),
		Rows: valueRows, Locks: true,
	}
}

func (c compiler) read(ts tokens) (s Step) {
	if c.Current {
		ts = withLocks(ts)
	}
	locks := slices.Contains(ts, "FOR") || slices.Contains(ts, "LOCK")
	columns, rest := ts.cut("FROM")
	table, condition := rest.cut("WHERE")
	switch {
	case !c.Many:
		s = c.eachRow(ts)
	case joinable(ts, table, condition):
		s = c.joined(join(columns, "FROM", rowsMark, table, c.byIndex(table[0], condition), "WHERE", condition))
	default:
		if ts.has("ORDER") && !ts.has("LIMIT") && !locks { // which would let the server leave the order out
			ts = join(ts, "LIMIT 9223372036854775807")
		}
		if !ts.has("UNION") || ts.has("ORDER") {
			ts = join("(", ts, ")")
		}
		s = Step{Row: c.parts(ts), Separator: " UNION ALL ", Rows: queryRows}
	}
	if s.Reads, s.Locks = true, locks; c.MariaDB && slices.Contains(ts, "ORDER") { // it would sort by less than a whole key
		s.Head = "SET STATEMENT max_sort_length = 4096 FOR " + s.Head
	}
	return s
}

// withLocks makes a query and its subqueries lock what they read, which is then the latest.
func withLocks(ts tokens) tokens {
	for i := 0; i < len(ts); i++ {
		if ts.at(i, "(", "SELECT") {
			end := ts.closing(i)
			ts = join(ts[:i+1], withLocks(ts[i+1:end]), ts[end:])
			i = ts.closing(i)
		}
	}
	if ts.has("FROM") && !ts.has("FOR") && !ts.has("LOCK") {
		return join(ts, shareLock)
	}
	return ts
}

// joinable reports whether a query only picks rows of one table by equality, so that a join
// does it for all. In a join, an index would serve neither a range nor a subquery's min or max.
func joinable(ts, table, condition tokens) bool {
	holds := func(ts tokens, words ...string) bool {
		return slices.ContainsFunc(ts, func(t string) bool { return slices.Contains(words, t) })
	}
	return (len(table) == 1 || len(table) == 3 && table[1] == "AS") && len(condition) > 0 && !holds(condition, "<", "<=", ">", ">=") &&
		!holds(ts[1:], "SELECT", "ORDER", "GROUP", "LIMIT", "DISTINCT", "count", "sum", "min", "max")
}

func unquote(name string) string {
	if quote := name[:1]; quote == "`" || quote == `"` {
		return strings.ReplaceAll(strings.TrimSuffix(name[1:], quote), quote+quote, quote)
	}
	return name
}
