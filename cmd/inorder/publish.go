package main

import (
	"context"
	"errors"
	"fmt"

	"golang.org/x/sync/semaphore"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/words"
)

// The most that is read ahead of the broker's acknowledgements.
const (
	aheadRecords = 16 << 10
	aheadBytes   = 2 * decode.MaxRecord
)

type publishCmd struct {
	Input       input  `embed:""`
	Topic       string `placeholder:"NAME" help:"The topic, which must exist (default: the machine's, or an envelope's own)."`
	SkipKeyless bool   `help:"Leave out lines that have no key, rather than refuse them."`

	published, skipped int64
}

func (*publishCmd) Help() string {
	return `Each record is keyed by its entity, as the machine's fields find it, or else by the line's "key". ` +
		`A file is checked first, so a bad line publishes nothing. A pipe is published as it arrives, up to a bad line.`
}

func (c *publishCmd) Run(ctx context.Context, a *app) error {
	file, err := a.load(config.KafkaSection, config.RegistrySection)
	if err != nil {
		return err
	}
	to, err := c.addresser(a, file)
	if err != nil {
		return err
	}
	publisher, err := a.openPublisher(file)
	if err != nil {
		return err
	}
	if c.Input.rereadable() {
		if err := c.Input.read(ctx, a, "checking", func(p *pass) error {
			return c.each(p, to, func(stream.Record) error { return nil })
		}); err != nil {
			return fmt.Errorf("%w; nothing was published", err)
		}
	}
	if err := c.publish(ctx, a, to, publisher); err != nil {
		if c.published > 0 {
			a.notef("The broker has acknowledged the first %s.", words.Count(c.published, "event"))
		}
		return err
	}
	a.printf("Published %s.", words.Count(c.published, "event"))
	if c.skipped > 0 {
		a.printf("Left out %s with no key.", words.Count(c.skipped, "line"))
	}
	return nil
}

// each calls fn for every record that is to be published.
func (c *publishCmd) each(p *pass, to *addresser, fn func(stream.Record) error) error {
	c.skipped = 0
	return p.each(func(r stream.Record) error {
		switch err := to.address(p.ctx, &r); {
		case errors.Is(err, errNoKey) && c.SkipKeyless:
			c.skipped++
			return nil
		case err != nil:
			return p.at(err)
		}
		return fn(r)
	})
}

// publish reads while the broker writes. Each call to the publisher takes what
// has been read meanwhile, so a slow pipe is not kept waiting for a full batch.
func (c *publishCmd) publish(ctx context.Context, a *app, to *addresser, publisher stream.Publisher) error {
	reading, stopReading := context.WithCancel(ctx)
	defer stopReading()
	queue, room := make(chan stream.Record, aheadRecords), semaphore.NewWeighted(aheadBytes)
	var readErr, sendErr error
	go func() {
		defer close(queue)
		readErr = c.Input.read(reading, a, "publishing", func(p *pass) error {
			return c.each(p, to, func(r stream.Record) error {
				err := room.Acquire(reading, int64(r.Size()))
				if err == nil {
					queue <- r
				}
				return err
			})
		})
	}()
	for first := range queue {
		batch, size := []stream.Record{first}, first.Size()
		for range len(queue) {
			r := <-queue
			batch, size = append(batch, r), size+r.Size()
		}
		if sendErr != nil {
			continue
		}
		if sendErr = publisher.Publish(ctx, batch...); sendErr != nil {
			stopReading()
			continue
		}
		c.published += int64(len(batch))
		room.Release(int64(size))
	}
	if sendErr != nil {
		return sendErr
	}
	return readErr
}

// openPublisher returns a publisher that lasts until the command ends.
func (a *app) openPublisher(file *config.File) (stream.Publisher, error) {
	if err := a.needBrokers(file); err != nil {
		return nil, err
	}
	publisher, err := kafkaio.NewPublisher(file.Kafka)
	if err != nil {
		return nil, err
	}
	a.later(publisher.Close)
	return publisher, nil
}

func (a *app) needBrokers(file *config.File) error {
	if len(file.Kafka.Brokers) == 0 {
		return fmt.Errorf("%s has no kafka.brokers", a.Config)
	}
	return nil
}
