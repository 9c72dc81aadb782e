package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"net/http"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/admin"
	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/statemachine"
)

// A recorder moves an order and tells billing, in one transaction. A service
// needs only the one for its database.
type recorder func(ctx context.Context, order *statemachine.Machine, id string, m consumer.Message) error

func postgresRecorder(pool *pgxpool.Pool, store *pgstore.Store) recorder {
	return func(ctx context.Context, order *statemachine.Machine, id string, m consumer.Message) error {
		return pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			if _, err := store.Transition(ctx, tx, order, id, m.Type); err != nil {
				return err
			}
			_, err := store.Append(ctx, tx, requestsTopic, id, m)
			return err
		})
	}
}

func sqliteRecorder(store *sqlitestore.Store) recorder {
	return func(ctx context.Context, order *statemachine.Machine, id string, m consumer.Message) error {
		tx, err := store.DB().BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer func() { _ = tx.Rollback() }() // does nothing after Commit
		if _, err := store.Transition(ctx, tx, order, id, m.Type); err != nil {
			return err
		}
		if _, err := store.Append(ctx, tx, requestsTopic, id, m); err != nil {
			return err
		}
		return tx.Commit()
	}
}

// shop is the customers' API. It never talks to Kafka, so it works while Kafka
// is down.
type shop struct {
	order  *statemachine.Machine
	orders *admin.Admin
	record recorder
}

func newShop(db *database, machine config.Machine) (http.Handler, error) {
	order, err := machine.Compile()
	if err != nil {
		return nil, err
	}
	orders, err := admin.New(db.store, machine)
	if err != nil {
		return nil, err
	}
	s := &shop{order: order, orders: orders, record: db.record}
	mux := http.NewServeMux()
	mux.HandleFunc("GET /orders/{id}", s.show)
	mux.HandleFunc("POST /orders/{id}/place", s.place)
	mux.HandleFunc("POST /orders/{id}/return", func(w http.ResponseWriter, r *http.Request) {
		s.move(w, r, consumer.Message{Type: "return"})
	})
	return mux, nil
}

func (s *shop) place(w http.ResponseWriter, r *http.Request) {
	var p purchase
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, 1<<10)).Decode(&p); err != nil || p.Cents <= 0 || len(r.PathValue("id")) > 64 {
		http.Error(w, `want an id of up to 64 bytes, and a body such as {"cents": 2500}`, http.StatusBadRequest)
		return
	}
	s.move(w, r, consumer.Message{Type: "place", Payload: fmt.Appendf(nil, `{"cents": %d}`, p.Cents)})
}

// move needs no idempotency key: the machine refuses a request that is repeated.
func (s *shop) move(w http.ResponseWriter, r *http.Request, m consumer.Message) {
	err := s.record(r.Context(), s.order, r.PathValue("id"), m)
	if refusal, ok := errors.AsType[*consumer.TransitionError](err); ok {
		http.Error(w, refusal.Error(), http.StatusConflict)
	} else if err != nil {
		fail(w, err)
	} else {
		w.WriteHeader(http.StatusAccepted)
	}
}

func (s *shop) show(w http.ResponseWriter, r *http.Request) {
	order, err := s.orders.Entity(r.Context(), r.PathValue("id"))
	if errors.Is(err, admin.ErrNotFound) {
		http.NotFound(w, r)
	} else if err != nil {
		fail(w, err)
	} else {
		fmt.Fprintln(w, order.State)
	}
}

func fail(w http.ResponseWriter, err error) {
	slog.Error("a request failed", "error", err)
	http.Error(w, "try again", http.StatusServiceUnavailable)
}
