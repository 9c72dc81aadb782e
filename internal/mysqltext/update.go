package mysqltext

import "slices"

// write shapes a statement that has a mark for its rows after the table t.
func (c compiler) write(ts tokens) Step {
	var before, table, after tokens
	switch {
	case ts.has("{FROM}"):
		table, after = ts[1:].cut("SET")
		before, after = ts[:1], join("SET", after.replace("{FROM}", ""))
	case ts.has("{USING}"):
		table, after = ts[2:].cut("{USING}")
		before = join("DELETE t FROM")
	case ts.has("{,}"):
		before, after = ts.cut("FROM")
		table, after = after.cut("{,}")
		before = join(before, "FROM")
	default:
		return c.eachRow(ts)
	}
	_, condition := after.cut("WHERE")
	table = join(table, c.byIndex(table[0], condition))
	if !c.Many || slices.Contains(after, "SELECT") {
		return c.eachRow(join(before, table, after))
	}
	return c.joined(join(before, rowsMark, table, after))
}

// byIndex names the index that a condition fits best. Left to itself, the server reads all
// of a small table, and so waits for the locks on rows that are none of its business.
func (c compiler) byIndex(table string, condition tokens) tokens {
	var hint tokens
	most := 0
	for _, ix := range tableNamed(unquote(table)).indexes {
		n := 0
		for n < len(ix.columns) && c.pins(condition, ix.columns[n]) {
			n++
		}
		if n > most {
			hint, most = join("FORCE INDEX (", ix.name, ")"), n
		}
	}
	return hint
}

func (c compiler) pins(condition tokens, column string) bool {
	for i := range len(condition) - 2 {
		if condition.at(i, "`"+column+"`", "=") && c.isParam(condition[i+2]) {
			return true
		}
	}
	return false
}

// pick shapes UPDATE ... WHERE (rowid IN (SELECT rowid FROM ...)) RETURNING, which must not
// return what it sets. The rows are read, and then written by their primary key.
func (c compiler) pick(ts tokens) []Step {
	ts, returning := ts.cut("RETURNING")
	update, condition := ts.cut("WHERE")
	_, query := condition.within().within().cut("FROM")
	key, picked := tableNamed(unquote(ts[1])).indexes[0].columns, c
	picked.params, picked.Many, condition = slices.Clone(c.params), true, join("true")
	for _, column := range key {
		returning, condition = join(returning, ", `"+column+"`"), join(condition, "AND t.`"+column+"` = @picked_"+column)
		picked.params = append(picked.params, "@picked_"+column)
	}
	read := c.eachRow(join("SELECT", returning, "FROM", query))
	read.Reads, read.Picks = true, len(key)
	return []Step{read, picked.write(join(update[:2], "AS t", update[2:], "{FROM} WHERE", condition))}
}
