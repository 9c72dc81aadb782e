package mysqltext

import "slices"

// insert shapes an INSERT, with what stands in for its ON CONFLICT and RETURNING.
func (c compiler) insert(ts tokens) []Step {
	table := ts[2:3]
	if ts.at(3, "AS") {
		ts = join(ts[:3], ts[5:].replace(ts[4]+".", table[0]+"."))
	}
	ts, returning := ts.cut("RETURNING")
	ts, conflict := ts.cut("ON", "CONFLICT")
	target, action := conflict.cut("DO")
	sifts, tail := action.at(0, "NOTHING") && len(returning) > 0, tokens{}
	switch {
	case action.at(0, "UPDATE"):
		tail = join("ON DUPLICATE KEY UPDATE", assignments(action[2:]))
	case action.at(0, "NOTHING") && !sifts: // which shares its lock on the row that is there
		ts = join("INSERT IGNORE", ts[1:])
	}
	head, row := ts.cut("VALUES")
	if ts.has("{FROM}") {
		head, row = ts.cut("SELECT")
		row, _ = row.cut("{FROM}")
		row = join("(", row, ")")
	}
	var s Step
	switch {
	case len(row) == 0:
		s = c.eachRow(join(ts, tail))
	case c.hasParams(tail):
		s = c.eachRow(join(head, "VALUES", row, tail))
	default:
		s = Step{Head: head.String() + " VALUES ", Row: c.parts(row), Separator: ",", Tail: " " + tail.String(), Rows: valueRows, Locks: true}
		onlyParams := !slices.ContainsFunc(row.within().list(","), func(value tokens) bool { return len(value) > 1 })
		for i := range s.Row {
			s.Row[i].Stored = onlyParams
		}
	}
	if s.Sifts, s.Upserts = sifts, action.at(0, "UPDATE"); len(returning) == 0 {
		return []Step{s}
	}
	// What it returns is read back, from the parameters that bear the columns' names.
	if sifts {
		columns := returning.list(",")
		for i := range columns {
			columns[i] = tokens{"@" + unquote(columns[i][0])}
		}
		return []Step{s, c.read(join("SELECT", columns))}
	}
	condition := join("true")
	for _, column := range target.within().list(",") {
		condition = join(condition, "AND", column, "= @"+unquote(column[0]))
	}
	return []Step{s, c.read(join("SELECT", returning, "FROM", table, "WHERE", condition))}
}

// assignments rewrites what follows DO UPDATE SET. Each sees those before it, so a
// condition is decided once, in the first.
func assignments(ts tokens) []tokens {
	for i := 0; i < len(ts); i++ {
		if ts.at(i, "`excluded`", ".") {
			ts = join(ts[:i], "VALUES(", ts[i+2:i+3], ")", ts[i+3:])
		}
	}
	ts, condition := ts.cut("WHERE")
	all := ts.list(",")
	if len(condition) == 0 {
		return all
	}
	condition = join("@inorder_changes := (", condition, ")")
	for i, assignment := range all {
		column, value := assignment.cut("=")
		all[i], condition = join(column, "= if(", condition, ",", value, ",", column, ")"), join("@inorder_changes")
	}
	return all
}
