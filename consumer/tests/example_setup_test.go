package consumer_test

import (
	"context"
	"fmt"
	"io"
	"log"
	"log/slog"
	"strings"
	"sync/atomic"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/sqlitestore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/feed"
)

const exampleConfig = `
machines:
  - name: order
    topics: [orders]
    initial: new
    transitions:
      - {event: create, from: [new], to: created}
      - {event: pay, from: [created], to: paid}
      - {event: ship, from: [paid], to: shipped}
`

// exampleShop stands in for a service's broker, database and clock.
type exampleShop struct {
	store   *sqlitestore.Store
	c       *consumer.Consumer
	source  feed.Source
	skipped atomic.Int64
}

func newExampleShop(tables ...string) (*consumer.Consumer, *exampleShop) {
	return newExampleShopOf(exampleConfig, tables...)
}

func newExampleShopOf(yaml string, tables ...string) (*consumer.Consumer, *exampleShop) {
	cfg, err := config.Parse("inorder.yaml", []byte(yaml))
	exampleCheck(err)
	s := &exampleShop{source: feed.Source{Topic: "orders"}}
	s.store, err = sqlitestore.Open(context.Background(), sqlitestore.Memory)
	exampleCheck(err)
	for _, table := range tables {
		_, err = s.store.DB().Exec(table)
		exampleCheck(err)
	}
	s.c, err = consumer.New(consumer.Config{
		Machines: cfg.Machines, Source: &s.source, Store: s.store, Logger: slog.New(slog.DiscardHandler),
		Now: func() time.Time { return time.Now().Add(time.Duration(s.skipped.Load())) },
	})
	exampleCheck(err)
	return s.c, s
}

// deliver consumes records, each given as its key, a space and its value.
func (s *exampleShop) deliver(records ...string) {
	s.source.Next = func() (stream.Record, error) {
		if len(records) == 0 {
			return stream.Record{}, io.EOF
		}
		key, value, _ := strings.Cut(records[0], " ")
		records = records[1:]
		return stream.Record{Key: []byte(key), Value: []byte(value)}, nil
	}
	exampleCheck(s.c.Run(context.Background()))
}

func (s *exampleShop) wait(d time.Duration) {
	s.skipped.Add(int64(d))
	s.deliver()
}

// show prints the rows of a query that gives one column.
func (s *exampleShop) show(query string) {
	rows, err := s.store.DB().Query(query)
	exampleCheck(err)
	defer rows.Close()
	for rows.Next() {
		var text string
		exampleCheck(rows.Scan(&text))
		fmt.Println(text)
	}
	exampleCheck(rows.Err())
}

func (s *exampleShop) close() { exampleCheck(s.store.Close()) }

func exampleCheck(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
