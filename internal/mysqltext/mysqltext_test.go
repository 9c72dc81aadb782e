package mysqltext

import (
	"fmt"
	"strings"
	"testing"
)

// That the module's own statements do what they do elsewhere is for the suites that run on every store.
func TestTranslation(t *testing.T) {
	for sql, want := range map[string]string{
		"SELECT t.key || ':' || max(rank), (a) || 'b||c'":                  "SELECT concat(concat(`t`.`key`, ':'), max(`rank`)), concat((`a`), 'b||c')",
		"SELECT CAST(a / 2 AS bigint) /*pg: FOR NO KEY UPDATE */":          "SELECT CAST(`a` DIV 2 AS SIGNED) FOR UPDATE",
		"SELECT /*pg: 1 */ /*sqlite: x'' */, /*sqlite: 2 */ /*mysql: 3 */": "SELECT x'', 3",
		"SELECT 1 /*pg: + 1 */ /*mysql instead: SELECT 2 */":               "SELECT 2",
	} {
		if got := (Flavor{}).translate(sql).String(); got != want {
			t.Errorf("%s:\n got %s\nwant %s", sql, got, want)
		}
	}
}

var readings = map[string]string{
	"insert into `a b`.c (x) values (?, ?);":                      "[{a b c}] plain merges",
	"INSERT INTO a VALUES (?, now())":                             "[{ a}] plain",
	"INSERT INTO a SELECT 1 FROM b ON DUPLICATE KEY UPDATE n = 1": "[{ a}] plain",
	"DELETE FROM a WHERE n = 1 RETURNING n":                       "[{ a}] plain returns",
	"INSERT INTO a VALUES (?) ON DUPLICATE KEY UPDATE n = 1":      "[{ a}] plain upsert",
	"SELECT replace(a, 'x', ';COMMIT') FROM b FOR UPDATE # ; USE": "[] plain",
	"DELETE a FROM a JOIN b USING (id) WHERE c IN (1, 2)":         "[{ a} { a} { b} { id}] plain",
	"UPDATE a SET n = ?, m = 1--1 WHERE s = 'it\\'s?' AND k = ?":  "[{ a}] plain SELECT 1 FROM a WHERE s = 'it\\'s?' AND k = ? LIMIT 2 FOR UPDATE 0 1",
	"SET @n = 1":                      "[]",
	"SET @n = 1, autocommit = 1":      "[] refused",
	"SELECT 1 --\n; LOCK TABLES":      "[] refused",
	"/*M!100100 COMMIT */":            "[] refused",
	"ROLLBACK WORK TO SAVEPOINT `Sp`": "[] refused {ROLLBACK sp}",
}

func TestReadingAHandlersStatement(t *testing.T) {
	for sql, want := range readings {
		s := Read(sql)
		got := fmt.Sprint(s.Writes)
		for _, trait := range []struct {
			has  bool
			name string
		}{{s.Refusal != nil, " refused"}, {s.Plain, " plain"}, {s.Row != "", " merges"}, {s.Upserts == 1, " upsert"}, {s.Returns && len(s.Writes) > 0, " returns"}} {
			if trait.has {
				got += trait.name
			}
		}
		if s.Count != nil {
			got += fmt.Sprint(s.Count.SQL, " ", s.Count.From, s.Count.To)
		} else if s.Savepoint != nil {
			got += fmt.Sprint(" ", *s.Savepoint)
		}
		if got != want {
			t.Errorf("%s:\n got %s\nwant %s", sql, got, want)
		}
	}
}

func FuzzRead(f *testing.F) {
	for sql := range readings {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		s := Read(sql)
		if Sources(sql); s.Count != nil && (s.Count.From > s.Count.To || s.Count.To > strings.Count(sql, "?")) {
			t.Errorf("the count takes the wrong arguments: %+v", s.Count)
		}
		if s.Row != "" && !s.Plain {
			t.Error("it is merged, and yet not plain")
		}
	})
}
