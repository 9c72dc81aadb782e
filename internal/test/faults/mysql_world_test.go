package faults

import (
	"context"
	"database/sql"
	"reflect"
	"regexp"
	"runtime"
	"strings"
	"testing"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
)

// The tests of a world in which the store plays a part of its own, and that say nothing in Postgres's own words.
// Those that do have their like in mysql_test.go.
func TestMySQLWorld(t *testing.T) {
	t.Parallel()
	for _, test := range []func(*testing.T){
		TestDatabaseOutageMovesNoOffsetAndBlamesNoEvent, TestRestoredDatabaseCatchesUpFromKafka, TestDatabaseCrashUnderLoadLosesNothing,
		TestFormerOwnersLateWriteDoesNotLand, TestKillBetweenOffsetsLosesAndRepeatsNothing,
		TestMoreFailingKeysThanMemoryHoldsDoNotStopOthers, TestLaterEventWaitsBehindAFailingOne, TestEarlyEventIsHandledInItsTurn,
		TestRepeatIsDroppedAndAConflictKept, TestIllegalEventNeverReachesItsHandler,
		TestConflictsDoNotReleaseAHold, TestConflictsDoNotMakeASlowHandlerRunAgain, TestBackfillSurvivesAStop,
		TestLargeParkedRecordDoesNotWaitForAnotherKeysHandler, TestScatteredFailuresInLargeBatchesCostOnlyTheirEvents,
		TestFloodBehindAWaitingEventLeavesItsWaitAlone, TestThousandsOfConflictsUnderOneNumberAreEachKeptOnce,
		TestImportWithNoNumberStartsAtTheFirstParked, TestPrunesAndTransitionsUnderTrafficRepeatNothing,
		TestSharedRowsLoseNoUpdateAmongThreeConsumers, TestWritesOfAMissDecideNoOtherEvent, TestProcessThatDiffersIsRefusedUntilRebound,
	} {
		_, name, _ := strings.Cut(runtime.FuncForPC(reflect.ValueOf(test).Pointer()).Name(), ".Test")
		t.Run(name, test)
	}
}

// onMySQL reports whether a test's worlds are on that store.
func onMySQL(t *testing.T) bool { return strings.HasPrefix(t.Name(), "TestMySQL") }

// mysqlSide is the outside observer's, in a world on MySQL.
type mysqlSide struct {
	*mysqlstore.Store
	t *testing.T
}

// With scripts on, and in the other ways that the consumers' pools are not.
func newMySQLSide(t *testing.T, url string) *mysqlSide {
	return &mysqlSide{testenv.MySQLStore(t, url+"?multiStatements=true&interpolateParams=true&clientFoundRows=true"), t}
}

var (
	inMySQLsWords = strings.NewReplacer("::text", "", "convert_to($1, 'UTF8')", "$1", "convert_from(value, 'UTF8')", "value", "strpos", "instr",
		"DISTINCT (key, seq)", "DISTINCT key, seq", "key || seq = ANY ($1)", "find_in_set(key || seq, $1)")
	stringAgg = regexp.MustCompile(`string_agg\((.*), ('[, ]+')( ORDER BY \w+)?\)`)
)

// value has the store's driver translate what it can.
func (m *mysqlSide) value(query string, args ...any) (text string) {
	query = stringAgg.ReplaceAllString(inMySQLsWords.Replace(query), "group_concat($1$3 SEPARATOR $2)")
	for i, arg := range args {
		if list, ok := arg.([]string); ok {
			args = append(args[:i:i], strings.Join(list, ","))
		}
	}
	if _, err := store.QueryRow(m.t.Context(), store.DriverOf(m), "SELECT coalesce(("+query+"), '')", args, &text); err != nil {
		return err.Error()
	}
	return text
}

func (m *mysqlSide) exec(script string, args ...any) {
	m.t.Helper()
	script, args = testenv.ForMySQL(script, args...)
	_, err := m.DB().ExecContext(m.t.Context(), script, args...)
	check(m.t, err)
}

// hold runs fn in a transaction that stays open until release rolls it back.
func (m *mysqlSide) hold(fn func(context.Context, *sql.Tx) error) (release func()) {
	m.t.Helper()
	tx, err := m.DB().BeginTx(m.t.Context(), nil)
	check(m.t, err)
	check(m.t, fn(m.t.Context(), tx))
	return func() { _ = tx.Rollback() }
}

func inMySQLTx(fn func(context.Context, *sql.Tx) error) consumer.Handler {
	return stage(func(w *consumer.Write) { mysqlstore.InTx(w, fn) })
}

// says makes a function of statements.
func says(statements ...string) func(context.Context, *sql.Tx) error {
	return func(ctx context.Context, tx *sql.Tx) error {
		for _, statement := range statements {
			if _, err := tx.ExecContext(ctx, statement); err != nil {
				return err
			}
		}
		return nil
	}
}

func withSettings(settings string) func(*setup) { return func(s *setup) { s.url += "?" + settings } }
