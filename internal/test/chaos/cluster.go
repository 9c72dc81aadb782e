package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"os"
	"slices"
	"strings"

	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/pgstore"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/test/testenv"
)

const (
	partitions   = 6
	batchRecords = 2000
	batchBytes   = 8 << 20
)

// cluster is the servers, and the proxies through which consumers reach them.
type cluster struct {
	postgres             *testenv.Postgres
	kafka                *testenv.Kafka
	dbProxy, brokerProxy *testenv.Proxy
	// db leads straight to the database, for looking on.
	db        *pgxpool.Pool
	client    config.Kafka
	publisher *kafkaio.Publisher
	owned     []io.Closer
}

func startCluster(ctx context.Context) (*cluster, error) {
	c := &cluster{}
	for _, start := range []func(context.Context) error{c.startPostgres, c.startKafka} {
		if err := start(ctx); err != nil {
			return nil, errors.Join(err, c.Close())
		}
	}
	return c, nil
}

func (c *cluster) startPostgres(ctx context.Context) (err error) {
	// Frequent checkpoints keep recovery from a crash short.
	if c.postgres, err = testenv.StartPostgres("shared_buffers=256MB", "max_wal_size=256MB"); err != nil {
		return err
	}
	c.owned = append(c.owned, c.postgres)
	if c.dbProxy, err = testenv.StartProxy(c.postgres.Addr); err != nil {
		return err
	}
	c.owned = append(c.owned, c.dbProxy)
	if c.db, err = pgxpool.New(ctx, c.postgres.URL); err != nil {
		return err
	}
	if _, err = c.db.Exec(ctx, createEffects); err != nil {
		return err
	}
	return pgstore.Migrate(ctx, c.db)
}

// startKafka has the broker advertise its proxy, so that no client can go round.
func (c *cluster) startKafka(context.Context) error {
	port, err := testenv.FreePort()
	if err != nil {
		return err
	}
	if c.brokerProxy, err = testenv.StartProxy(testenv.Addr(port)); err != nil {
		return err
	}
	c.owned = append(c.owned, c.brokerProxy)
	c.kafka, err = testenv.StartKafka("listeners=PROXIED://"+testenv.Addr(port),
		"listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,PROXIED:PLAINTEXT",
		fmt.Sprintf("advertised.listeners=PLAINTEXT://%s,PROXIED://%[1]s", c.brokerProxy.Addr),
		"message.max.bytes=20000000",
		// These keep recovery from a crash short.
		"log.segment.bytes=33554432", "broker.session.timeout.ms=2000", "broker.heartbeat.interval.ms=500")
	if err != nil {
		return err
	}
	c.owned = append(c.owned, c.kafka)
	for _, topic := range door.Topics {
		if err := c.kafka.CreateTopic(topic, partitions); err != nil {
			return err
		}
	}
	c.client = config.Kafka{Brokers: []string{c.brokerProxy.Addr}, Group: "chaos"}
	if c.publisher, err = kafkaio.NewPublisher(c.client); err != nil {
		return err
	}
	c.owned = append(c.owned, c.publisher)
	return nil
}

// startMember runs this program again, as a consumer.
func (c *cluster) startMember(m memberSpec) (*testenv.Process, error) {
	m.Kafka, m.Database = c.client, strings.Replace(c.postgres.URL, c.postgres.Addr, c.dbProxy.Addr, 1)
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	spec, err := json.Marshal(m)
	if err != nil {
		return nil, err
	}
	p, err := testenv.StartProcess(testenv.Spec{Name: fmt.Sprint("consumer", m.Index), Path: self,
		Env: []string{memberEnv + "=" + string(spec), "GORACE=halt_on_error=1"}})
	if err == nil {
		c.owned = append(c.owned, p)
	}
	return p, err
}

// publish sends records in batches.
func (c *cluster) publish(ctx context.Context, records iter.Seq[stream.Record]) error {
	var batch []stream.Record
	size := 0
	for r := range records {
		if batch, size = append(batch, r), size+r.Size(); len(batch) == batchRecords || size >= batchBytes {
			if err := c.publishBatch(ctx, batch); err != nil {
				return err
			}
			batch, size = nil, 0
		}
	}
	return c.publishBatch(ctx, batch)
}

// publishBatch outlasts a broker's restart by sending the whole batch again.
func (c *cluster) publishBatch(ctx context.Context, batch []stream.Record) (err error) {
	for range 5 {
		if err = c.publisher.Publish(ctx, batch...); err == nil || ctx.Err() != nil {
			break
		}
	}
	return err
}

// count returns the number that a query gives, or -1 while the database is down.
func (c *cluster) count(ctx context.Context, sql string, args ...any) (n int) {
	if c.db.QueryRow(ctx, sql, args...).Scan(&n) != nil {
		return -1
	}
	return n
}

// written is about the number of rows that handlers wrote: it costs nothing, but
// includes those rolled back.
func (c *cluster) written(ctx context.Context) int {
	return c.count(ctx, "SELECT last_value FROM effects_id_seq")
}

// Close ends every process and removes its files.
func (c *cluster) Close() (err error) {
	if c.db != nil {
		c.db.Close()
	}
	for _, owned := range slices.Backward(c.owned) {
		err = errors.Join(err, owned.Close())
	}
	return err
}
