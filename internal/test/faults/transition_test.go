package faults

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"sync"
	"testing"

	"github.com/jackc/pgx/v5"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/mysqlstore"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/admintest"
	"github.com/inorder/inorder/internal/test/callertest"
	"github.com/inorder/inorder/internal/test/testenv"
)

// stageMove stages an InTx that moves an entity, and gives then the outcome.
func stageMove(t *testing.T, s consumer.Store, w *consumer.Write, key, event string, then func(consumer.Move, error) error) {
	machine, err := admintest.Orders().Compile()
	check(t, err)
	switch s := s.(type) {
	case *pgstore.Store:
		pgstore.InTx(w, func(ctx context.Context, tx pgx.Tx) error { return then(s.Transition(ctx, tx, machine, key, event)) })
	case *pgstore.SQLStore:
		pgstore.InSQLTx(w, func(ctx context.Context, tx *sql.Tx) error { return then(s.Transition(ctx, tx, machine, key, event)) })
	case *mysqlstore.Store:
		mysqlstore.InTx(w, func(ctx context.Context, tx *sql.Tx) error { return then(s.Transition(ctx, tx, machine, key, event)) })
	case *sqlitestore.Store:
		sqlitestore.InTx(w, func(ctx context.Context, tx *sql.Tx) error { return then(s.Transition(ctx, tx, machine, key, event)) })
	}
}

// inEveryProtocol has the keys' "pay" events share a commit, on every store,
// with and without an event that fails. It gives verify the keys' histories.
func inEveryProtocol(t *testing.T, keys []string, handle func(*testing.T, consumer.Store, string, *consumer.Write),
	verify func(t *testing.T, history map[string]string)) {
	t.Parallel()
	for name, open := range map[string]func(*testing.T) consumer.Store{
		"sqlite":   func(t *testing.T) consumer.Store { return admintest.SQLite(t) },
		"mysql":    func(t *testing.T) consumer.Store { return testenv.MySQLStore(t, testenv.MySQLURL(t)) },
		"postgres": func(t *testing.T) consumer.Store { return admintest.SharedPostgres(t) },
		"database/sql": func(t *testing.T) consumer.Store {
			return callertest.PostgresSQL(t, callertest.PostgresURL(t)).Store.Store
		},
	} {
		for _, failing := range []bool{false, true} {
			t.Run(fmt.Sprint(name, " failing=", failing), func(t *testing.T) {
				t.Parallel()
				s := open(t)
				service := admintest.Service{TB: t, Store: s, Machine: admintest.Orders()}
				all := slices.Clone(keys)
				for i := range 40 {
					all = append(all, fmt.Sprint("0-crowd-", i))
				}
				var creations, records []stream.Record
				for _, key := range all {
					creations = append(creations, service.Records(key, "1:create")...)
				}
				for _, key := range all {
					records = append(records, service.Records(key, "2:pay")...)
				}
				var started sync.WaitGroup
				var seen sync.Map
				started.Add(len(records))
				service.Handlers = map[string]consumer.Handler{"pay": func(_ context.Context, e consumer.Event, w *consumer.Write) error {
					if _, again := seen.LoadOrStore(e.Key, true); !again {
						started.Done()
					}
					if started.Wait(); e.Key[0] != '0' {
						handle(t, s, e.Key, w)
					} else if failing {
						w.ExecOne("SELECT 1 WHERE false")
					}
					return nil
				}}
				service.Consume(creations...)
				service.Consume(records...)
				verify(t, histories(t, s, keys))
			})
		}
	}
}

func histories(t *testing.T, s consumer.Store, keys []string) map[string]string {
	a, err := admin.New(s, admintest.Orders())
	check(t, err)
	all := map[string]string{}
	for _, key := range keys {
		steps, err := a.History(t.Context(), key, 10)
		check(t, err)
		for _, step := range steps {
			if step.Outcome == "applied" {
				all[key] += " " + step.To
			}
		}
	}
	return all
}

func TestTransitionInInTxSeesItsEventApplied(t *testing.T) {
	keys := []string{"A", "B", "C"}
	inEveryProtocol(t, keys, func(t *testing.T, s consumer.Store, key string, w *consumer.Write) {
		stageMove(t, s, w, key, "ship", func(_ consumer.Move, err error) error { return err })
	}, func(t *testing.T, history map[string]string) {
		for _, key := range keys {
			equal(t, "the history of "+key, " created paid shipped", history[key])
		}
	})
}

// B's event pays and ships it, and A's cancels it if it can. So A comes before
// the payment or after the shipping, and never in between.
func TestTransitionOfABatchMateHasASerialOrder(t *testing.T) {
	mayBeRefused := func(_ consumer.Move, err error) error {
		if _, refused := errors.AsType[*consumer.TransitionError](err); refused {
			return nil
		}
		return err
	}
	inEveryProtocol(t, []string{"A", "B"}, func(t *testing.T, s consumer.Store, key string, w *consumer.Write) {
		stageMove(t, s, w, "B", map[string]string{"A": "cancel", "B": "ship"}[key], mayBeRefused)
	}, func(t *testing.T, history map[string]string) {
		if b := history["B"]; b != " created cancelled" && b != " created paid shipped" {
			t.Errorf("the history of B is%s", b)
		}
		equal(t, "the history of A", " created paid", history["A"])
	})
}
