package pgstore

import "errors"

// reach is how far a handler's SQL acts, apart from the rows that it writes.
// Postgres can neither list the settings that were changed nor undo them short
// of a rollback, so SQL that reaches beyond itself is kept from other events.
type reach int

const (
	reachesItself      reach = iota
	reachesTransaction       // its event gets a transaction of its own
	reachesSession           // and the connection is closed afterwards
	endsTransaction          // it is refused
)

var errEndsTransaction = errors.New("a handler's statement would begin or end a transaction, which only the consumer may do")

// setters are the database's functions that change settings, and the tables
// and views whose use may run one, by name.
type setters map[string]reach

// reachOf reads a statement or a script.
func (s setters) reachOf(sql string) (r reach) {
	ts := tokens(sql)
	for i := range ts {
		if i == 0 || begins(ts[i-1:], ";") {
			r = max(r, s.reachOfCommand(ts[i:]))
		}
		r = max(r, s.reachOfName(ts[i:]))
	}
	return r
}

// reachOfCommand judges the statement that the tokens begin with.
func (s setters) reachOfCommand(ts []token) reach {
	switch ts[0].text {
	case "begin", "start", "commit", "abort", "rollback":
		if begins(ts, "rollback", "to") {
			return reachesTransaction
		}
		return endsTransaction
	case "end": // which also closes the body of a function
		if len(ts) > 1 && !begins(ts[1:], ";") {
			return endsTransaction
		}
		return reachesTransaction
	case "savepoint", "release", "declare", "close":
		return reachesTransaction
	case "discard", "prepare", "deallocate", "listen", "unlisten", "load":
		return reachesSession
	case "do":
		r := reachesItself
		for _, t := range ts[:min(len(ts), 4)] { // DO LANGUAGE name body
			if t.isString {
				r = max(r, s.reachOfBody(t.text))
			}
		}
		return r
	}
	return reachOfSetting(ts)
}

// reachOfBody reads the source of a function.
func (s setters) reachOfBody(source string) (r reach) {
	ts := tokens(source)
	for i, t := range ts {
		before := ";"
		if i > 0 {
			before = ts[i-1].text
		}
		switch before {
		case ";", "begin", "then", "else", "loop":
			r = max(r, reachOfSetting(ts[i:]))
		case "execute", "(":
			if t.isString && (before == "execute" || i > 1 && begins(ts[i-2:], "format")) {
				r = max(r, s.reachOfBody(t.text))
			}
		}
		r = max(r, s.reachOfName(ts[i:]))
	}
	return r
}

func reachOfSetting(ts []token) reach {
	switch {
	case begins(ts, "set", "local"), begins(ts, "set", "constraints"), begins(ts, "set", "transaction"),
		begins(ts, "create", "temp"), begins(ts, "create", "temporary"):
		return reachesTransaction
	case begins(ts, "set"), begins(ts, "reset"):
		return reachesSession
	}
	return reachesItself
}

// reachOfName judges the function or table that the tokens may begin with.
func (s setters) reachOfName(ts []token) reach {
	if ts[0].isString {
		return reachesItself
	}
	if !begins(ts, "set_config", "(") {
		return s[ts[0].text]
	}
	for i, depth := 1, 0; i < len(ts); i++ {
		if begins(ts[i:], "(") {
			depth++
		} else if begins(ts[i:], ")") {
			if depth--; depth == 0 && ts[i-1].text == "true" && begins(ts[i-2:], ",") {
				return reachesTransaction
			} else if depth == 0 {
				break
			}
		}
	}
	return reachesSession
}
