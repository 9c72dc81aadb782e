package pgstore

import "testing"

var reaches = map[string]reach{
	"UPDATE t SET a = 1": reachesItself,
	"INSERT INTO t VALUES ($1) ON CONFLICT (a) DO UPDATE SET a = 2":   reachesItself,
	`SELECT '; commit', E'\'; commit', $a$; commit $$ $a$, ";", a$b$`: reachesItself,
	"SELECT 1 -- ; commit\n /* /* */ ; commit */":                     reachesItself,
	"DO $$ BEGIN UPDATE t SET a = 1; RAISE 'set up'; END $$":          reachesItself,
	"SELECT 'enter'":    reachesItself,
	"set local a.b = 1": reachesTransaction,
	"SELECT set_config('a.b', f($1, ')'), TRUE)":                                reachesTransaction,
	`SELECT app."enter"($1)`:                                                    reachesTransaction,
	"DO LANGUAGE plpgsql 'BEGIN EXECUTE format(''SET LOCAL ROLE %I'', 1); END'": reachesTransaction,
	"SELECT 1; SAVEPOINT a; ROLLBACK TO a":                                      reachesTransaction,
	"SELECT set_config('a.b', 'true', false)":                                   reachesSession,
	"SELECT set_config('a.b', '1', NOT true)":                                   reachesSession,
	"SELECT 1; RESET ALL":                                                       reachesSession,
	"--\rCOMMIT":                                                                endsTransaction,
	`SELECT '\'; ROLLBACK`:                                                      endsTransaction,
	"SELECT $1; END WORK":                                                       endsTransaction,
}

var someSetters = setters{"enter": reachesTransaction}

func TestReach(t *testing.T) {
	for sql, want := range reaches {
		if got := someSetters.reachOf(sql); got != want {
			t.Errorf("%q reaches %d, want %d", sql, got, want)
		}
	}
}

// Nothing that follows a statement can hide it.
func FuzzReach(f *testing.F) {
	for sql := range reaches {
		f.Add(sql)
	}
	f.Fuzz(func(t *testing.T, sql string) {
		if someSetters.reachOf("SET a = 1;"+sql) < reachesSession || someSetters.reachOfBody(sql) == endsTransaction {
			t.Errorf("misread %q", sql)
		}
	})
}
