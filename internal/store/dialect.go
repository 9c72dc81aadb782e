package store

import (
	"regexp"
	"strings"
)

// Dialect names a database. SQL in this module is written once for all of them:
// keywords are in upper case and names in lower, parameters are $1, $2 and so on,
// keys are passed as []byte, and text inside /*pg: ... */, /*sqlite: ... */ or
// /*mysql: ... */ applies to that database alone.
//
// Where such comments follow each other and none is MySQL's, it takes SQLite's, or
// Postgres's if that locks rows. /*mysql instead: ... */ replaces a whole statement.
// Package mysqltext translates the rest.
type Dialect string

// The dialects.
const (
	Postgres Dialect = "pg"
	SQLite   Dialect = "sqlite"
	MySQL    Dialect = "mysql"
)

var (
	dialectText  = regexp.MustCompile(`(?s)/\*(pg|sqlite|mysql|mysql instead):\s(.*?)\s\*/`)
	dialectTexts = regexp.MustCompile(dialectText.String() + `(?:\s*` + dialectText.String() + `)*`)
)

// Render keeps the parts of sql that are meant for d.
func (d Dialect) Render(sql string) string {
	if d != MySQL {
		return d.keep(sql)
	}
	if _, instead, found := strings.Cut(sql, "/*mysql instead:"); found {
		instead, _, _ = strings.Cut(instead, "*/")
		return instead
	}
	return dialectTexts.ReplaceAllStringFunc(sql, func(comments string) string {
		switch {
		case strings.Contains(comments, "/*mysql:"):
			return " " + MySQL.keep(comments)
		case strings.Contains(comments, "/*pg: FOR "):
			return " " + Postgres.keep(comments)
		}
		return SQLite.keep(comments)
	})
}

func (d Dialect) keep(sql string) string {
	return dialectText.ReplaceAllStringFunc(sql, func(comment string) string {
		if m := dialectText.FindStringSubmatch(comment); Dialect(m[1]) == d {
			return m[2]
		}
		return ""
	})
}
