package mysqltext

import (
	"errors"
	"slices"
	"strings"
)

// Statement is what the text of a handler's statement, or script, says about it.
type Statement struct {
	// Refusal says why it may not run among other events.
	Refusal error
	// Plain says that it is one statement, of a kind that cannot end a transaction.
	Plain bool
	// Writes has the tables that it may write, and the procedures that it calls.
	Writes []Name
	// Savepoint is set if it does nothing but make or use one.
	Savepoint *Savepoint

	// Head and Row are set for INSERT ... VALUES (?, ...), which takes further rows after a comma.
	Head, Row string
	// Upserts is how many rows an upsert writes, whatever the server counts. It is -1 if they
	// come from a query, and 0 for any other statement.
	Upserts int
	// Returns says that its rows come back, in place of their count.
	Returns bool
	// Count is set for an UPDATE.
	Count *Count
}

// Name is a table's or a procedure's. Its Database is empty unless it was given.
type Name struct{ Database, Name string }

// Savepoint is a command about one. Its Verb is SAVEPOINT, ROLLBACK or RELEASE.
type Savepoint struct{ Verb, Name string }

// Count is a query that locks and counts, up to two, the rows that an UPDATE matches.
// The server reports only those that it changed.
type Count struct {
	SQL string
	// The arguments from From to before To belong to the assignments, which it lacks.
	From, To int
	// Joins says that it may count a row twice.
	Joins bool
}

var (
	errSession = errors.New("events share a connection, so a handler may not use SET, USE, PREPARE, EXECUTE or a savepoint that is not its own")
	errEnds    = errors.New("a handler's statement would begin or end a transaction, which only the consumer may do")
	errCommits = errors.New("MySQL would commit the transaction to run this statement, which only the consumer may do")
)

func (ts tokens) isOneOf(i int, words string) bool {
	return i >= 0 && i < len(ts) && isWord(ts[i]) && strings.Contains(" "+words+" ", " "+strings.ToUpper(ts[i])+" ")
}

// Read judges a handler's SQL.
func Read(sql string) *Statement {
	all := split(sql)
	script := all.list(";")
	s := &Statement{Writes: written(all)}
	for _, ts := range script {
		s.Refusal = errors.Join(s.Refusal, refusal(ts))
	}
	if len(script) != 1 {
		return s
	}
	ts := script[0]
	s.Plain = ts[0] == "(" || ts.isOneOf(0, "INSERT REPLACE UPDATE DELETE SELECT WITH DO")
	if command := ts.replace("WORK", "").replace("TO SAVEPOINT", "TO"); len(command) == 2 && command.at(0, "SAVEPOINT") ||
		len(command) == 3 && (command.at(0, "ROLLBACK", "TO") || command.at(0, "RELEASE", "SAVEPOINT")) {
		s.Savepoint = &Savepoint{strings.ToUpper(ts[0]), strings.ToLower(unquote(ts[len(ts)-1]))}
	}
	if strings.Contains(sql, "/*!") || strings.Contains(sql, "/*M!") { // its tokens are not all that it says
		return s
	}
	s.Returns = ts.has("RETURNING") || ts[0] == "(" || ts.isOneOf(0, "SELECT WITH") && ts.has("SELECT")
	if ts.isOneOf(0, "INSERT REPLACE") {
		s.readInsert(ts)
	} else if ts.at(0, "UPDATE") || ts.at(0, "WITH") && ts.has("SET") {
		s.Count = countOf(sql, ts)
	}
	return s
}

func refusal(ts tokens) error {
	switch {
	case ts.at(0, "SET") && len(ts) > 1 && ts[1][0] == '@' && !strings.HasPrefix(ts[1], "@@") && !ts.has(","):
		return nil
	case ts.isOneOf(0, "SET USE PREPARE EXECUTE DEALLOCATE SAVEPOINT RELEASE"), ts.at(0, "ROLLBACK") && ts.has("TO"):
		return errSession
	case ts.isOneOf(0, "BEGIN START COMMIT ROLLBACK XA"):
		return errEnds
	case ts.isOneOf(0, "CREATE DROP") && ts.at(1, "TEMPORARY"):
		return nil
	case ts.isOneOf(0, "CREATE DROP ALTER RENAME TRUNCATE LOCK UNLOCK GRANT REVOKE"):
		return errCommits
	}
	return nil
}

func (s *Statement) readInsert(ts tokens) {
	ts, upsert := ts.cut("ON", "DUPLICATE")
	head, rows := ts.cut("VALUES")
	oneRow := len(rows) > 0 && rows[0] == "(" && rows.closing(0) == len(rows)-1
	switch {
	case len(upsert) == 0 && !ts.at(0, "REPLACE"), ts.at(1, "IGNORE"):
	case ts.has("SET"):
		s.Upserts = 1
	case len(rows) == 0 || head.has("SELECT"):
		s.Upserts = -1
	default:
		rows, _ := rows.cut("AS")
		s.Upserts = len(rows.list(","))
	}
	if oneRow && len(upsert) == 0 && ts.at(0, "INSERT", "INTO") && !head.has("SELECT") && len(rows.replace("?", "").replace(",", "")) == 2 {
		s.Head, s.Row = head.String()+" VALUES ", rows.String()
	}
}

// countOf cuts the text itself, so that the condition reaches the server as it was written.
func countOf(sql string, ts tokens) *Count {
	update, set := ts.index("UPDATE"), ts.index("SET")
	if update > set || set == len(ts) {
		return nil
	}
	first, end := update+1, min(ts.index("WHERE"), ts.index("ORDER"), ts.index("LIMIT"))
	for ts.isOneOf(first, "LOW_PRIORITY IGNORE") {
		first++
	}
	if first >= set || end < set {
		return nil
	}
	spans := spansOf(sql)
	spans = spans[slices.IndexFunc(spans, func(s [2]int) bool { return sql[s[0]:s[1]] != ";" }):]
	text := func(from, to int) string {
		if from >= to {
			return ""
		}
		return sql[spans[from][0]:spans[to-1][1]]
	}
	limit := " LIMIT 2"
	if ts.has("LIMIT") {
		limit = ""
	}
	params := func(n int) int { return n - len(ts[:n].replace("?", "")) }
	tables := ts[first:set]
	return &Count{
		SQL:  text(0, update) + " SELECT 1 FROM " + text(first, set) + " " + text(end, len(ts)) + limit + " FOR UPDATE",
		From: params(set), To: params(end), Joins: tables.has(",") || tables.has("JOIN") || tables.has("STRAIGHT_JOIN"),
	}
}

// Written returns what a statement, or the body of a trigger or procedure, may write or call.
func Written(sql string) []Name { return written(split(sql)) }

func written(ts tokens) (names []Name) {
	for i := range ts {
		if !ts.isOneOf(i, "INSERT REPLACE UPDATE DELETE CALL") || ts.at(i+1, "(") || ts.isOneOf(i-1, "FOR KEY") || ts.at(i-1, ".") {
			continue
		}
		rest := ts[i+1:]
		for rest.isOneOf(0, "LOW_PRIORITY HIGH_PRIORITY DELAYED QUICK IGNORE INTO FROM") {
			rest = rest[1:]
		}
		if names = rest.addName(names); ts.isOneOf(i, "UPDATE DELETE") {
			names = append(names, rest[:min(rest.index("SET"), rest.index("WHERE"), rest.index(";"))].tables()...)
		}
	}
	return names
}

// Sources returns the tables of a view's definition.
func Sources(sql string) []Name { return split(sql).tables() }

func (ts tokens) tables() (names []Name) {
	for i := range ts {
		if ts[i] == "," || ts.isOneOf(i, "FROM JOIN STRAIGHT_JOIN USING") {
			rest := ts[i+1:]
			for rest.at(0, "(") {
				rest = rest[1:]
			}
			names = rest.addName(names)
		}
	}
	return names
}

func (ts tokens) addName(names []Name) []Name {
	switch {
	case len(ts) == 0:
		return names
	case len(ts) > 2 && ts[1] == ".":
		return append(names, Name{unquote(ts[0]), unquote(ts[2])})
	}
	return append(names, Name{Name: unquote(ts[0])})
}
