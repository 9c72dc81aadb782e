package mysqltext

import (
	"slices"
	"strconv"
	"strings"

	"github.com/inorder/inorder/internal/store"
)

// Flavor tells the two servers apart.
type Flavor struct{ MariaDB bool }

// A server does not say when it started, but how long before the statement. The
// answer is kept in the session, which cannot outlast it.
const serverRun = `CAST(coalesce(@inorder_server_run, @inorder_server_run := (SELECT crc32(concat_ws(' ', @@hostname, @@port, @@server_id)) DIV 2 * 4294967296 +
	unix_timestamp() - CAST(variable_value AS SIGNED) FROM SCHEMA.global_status WHERE variable_name = 'Uptime')) AS SIGNED)`

var phrases = [][2]string{
	{"FOR NO KEY UPDATE", "FOR UPDATE"}, {"FOR KEY SHARE", shareLock}, {"FOR SHARE", shareLock},
	{"AS bigint)", "AS SIGNED)"}, {"AS integer)", "AS SIGNED)"}, {"AS text)", "AS BINARY)"}, {"AS blob)", "AS BINARY)"},
	{"/", "DIV"},
}

const shareLock = "LOCK IN SHARE MODE"

// translate mends the words and expressions of this module's SQL. It leaves the
// parameters, and the shape of each statement.
func (f Flavor) translate(sql string) tokens {
	schema := "performance_schema"
	if f.MariaDB {
		schema = "information_schema"
	}
	ts := split(store.MySQL.Render(sql)).replace("server_run()", strings.Replace(serverRun, "SCHEMA", schema, 1))
	for _, p := range phrases {
		ts = ts.replace(p[0], p[1])
	}
	return nameValues(concatenate(quoteNames(ts)))
}

// quoteNames quotes all, since key and rank are reserved and each version reserves more.
func quoteNames(ts tokens) tokens {
	for i, t := range ts {
		if isWord(t) && t == strings.ToLower(t) && t != "true" && t != "false" && (!ts.at(i+1, "(") || ts.at(i-1, "INTO")) {
			ts[i] = "`" + t + "`"
		}
	}
	return ts
}

// concatenate replaces ||, which to MySQL means OR.
func concatenate(ts tokens) tokens {
	for {
		i := slices.Index(ts, "||")
		if i < 1 || i == len(ts)-1 {
			return ts
		}
		first, last := i-1, i+1
		if ts[first] == ")" {
			for ts[first] != "(" || ts.closing(first) != i-1 {
				first--
			}
			if first > 0 && isFunction(ts[first-1]) {
				first--
			}
		} else if ts.at(first-1, ".") {
			first -= 2
		}
		if isFunction(ts[last]) && ts.at(last+1, "(") {
			last++
		}
		if ts[last] == "(" {
			last = ts.closing(last)
		} else if ts.at(last+1, ".") {
			last += 2
		}
		ts = join(ts[:first], "concat(", ts[first:i], ",", ts[i+1:last+1], ")", ts[last+1:])
	}
}

func isFunction(t string) bool { return t == "CAST" || isWord(t) && t == strings.ToLower(t) }

// nameValues makes a union of a table of VALUES, with the names that the others give its columns.
func nameValues(ts tokens) tokens {
	for i := range ts {
		if !ts.at(i, "(", "VALUES", "(") {
			continue
		}
		end, union := ts.closing(i), tokens{}
		for _, row := range ts[i+2 : end].list(",") {
			values := row.within().list(",")
			for n := range values {
				values[n] = join(values[n], "AS column"+strconv.Itoa(n+1))
			}
			union = join(union, "UNION ALL SELECT", values)
		}
		return join(ts[:i+1], union[2:], nameValues(ts[end:]))
	}
	return ts
}
