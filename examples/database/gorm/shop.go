package main

import (
	"context"
	"database/sql"
	"errors"

	"gorm.io/gorm"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/statemachine"
)

// Order belongs to a Customer, and has many Lines.
type Order struct {
	ID         string
	CustomerID string
	Customer   Customer
	Lines      []Line
	PaidCents  int
	Cancelled  bool
}

// Customer is created with their first order.
type Customer struct{ ID string }

// Line is one item of an order.
type Line struct {
	ID      uint
	OrderID string
	Item    string
	Cents   int `gorm:"check:cents > 0"`
}

// creation and payment are the events' payloads.
type (
	creation struct {
		Customer string
		Prices   map[string]int
	}
	payment struct{ Cents int }
)

var errUnderpaid = errors.New("the payment does not cover the order")

type shop struct {
	db    *gorm.DB
	store *pgstore.SQLStore
}

func (s *shop) migrate() error { return s.db.AutoMigrate(&Customer{}, &Order{}, &Line{}) }

func (s *shop) register(c *consumer.Consumer) {
	c.Handle("order", "create", consumer.JSON(s.create))
	c.Handle("order", "pay", consumer.JSON(s.pay))
}

// on returns a session of db that works in tx.
func on(ctx context.Context, db *gorm.DB, tx *sql.Tx) *gorm.DB {
	session := db.Session(&gorm.Session{Context: ctx, NewDB: true})
	session.Statement.ConnPool = tx
	return session
}

func (s *shop) create(_ context.Context, e consumer.Event, c creation, w *consumer.Write) error {
	pgstore.InSQLTx(w, func(ctx context.Context, tx *sql.Tx) error {
		// Made here, because GORM writes ids into it and this function may run again.
		order := Order{ID: e.Key, Customer: Customer{ID: c.Customer}}
		for item, cents := range c.Prices {
			order.Lines = append(order.Lines, Line{Item: item, Cents: cents})
		}
		return on(ctx, s.db, tx).Create(&order).Error // with its customer and its lines
	})
	return nil
}

func (s *shop) pay(_ context.Context, e consumer.Event, p payment, w *consumer.Write) error {
	pgstore.InSQLTx(w, func(ctx context.Context, tx *sql.Tx) error {
		db, order, due := on(ctx, s.db, tx), Order{ID: e.Key}, 0
		if err := db.Preload("Lines").Take(&order).Error; err != nil {
			return err
		}
		for _, line := range order.Lines {
			due += line.Cents
		}
		if p.Cents < due {
			return consumer.Reject(errUnderpaid)
		}
		return db.Model(&Order{ID: e.Key}).Update("paid_cents", p.Cents).Error
	})
	return nil
}

// cancel is for a request, not an event. The move, the row and the message commit together.
func (s *shop) cancel(ctx context.Context, machine *statemachine.Machine, id string) error {
	tx, err := s.store.DB().BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer func() { _ = tx.Rollback() }()
	if _, err := s.store.Transition(ctx, tx, machine, id, "cancel"); err != nil {
		return err
	}
	if err := on(ctx, s.db, tx).Model(&Order{ID: id}).Update("cancelled", true).Error; err != nil {
		return err
	}
	if _, err := s.store.Append(ctx, tx, "cancellations", id, consumer.Message{Type: "cancelled"}); err != nil {
		return err
	}
	return tx.Commit()
}
