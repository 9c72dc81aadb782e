package main

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
)

var errNoKey = errors.New("the line has no key, so it has no place in any order")

// addresser gives the records to be published their topic and key.
type addresser struct {
	// topic is empty if each record keeps its own.
	topic    string
	decoders map[string]*decode.Decoder // by topic
	registry decode.Registry
}

func (c *publishCmd) addresser(a *app, file *config.File) (*addresser, error) {
	machines := a.machines(file)
	// Where machines share a topic, the first one's fields find the keys.
	reads := func(m config.Machine) bool { return slices.Contains(m.Topics, c.Topic) }
	if i := slices.IndexFunc(machines, reads); i >= 0 {
		machines = machines[i : i+1]
	} else if i := slices.IndexFunc(file.Machines, reads); i >= 0 {
		return nil, usagef("topic %s feeds machine %q, not %q", c.Topic, file.Machines[i].Name, a.Machine)
	}
	if c.Topic != "" {
		if len(machines) > 1 {
			return nil, usagef("topic %s feeds no machine; say with --machine whose fields find the keys", c.Topic)
		}
		machines[0].Topics = []string{c.Topic}
	}
	registry, err := openRegistry(file)
	if err != nil {
		return nil, err
	}
	to := &addresser{decoders: map[string]*decode.Decoder{}, registry: registry}
	var topics []string
	for _, m := range machines {
		decoder, err := decode.New(m)
		if err != nil {
			return nil, err
		}
		for _, topic := range m.Topics {
			if to.decoders[topic] == nil {
				to.decoders[topic], topics = decoder, append(topics, topic)
			}
		}
	}
	switch {
	case len(topics) == 0:
		return nil, usagef("%s names no topic; give --topic", a.Config)
	case len(topics) == 1:
		to.topic = topics[0]
	case !c.Input.Envelope:
		return nil, usagef("choose a topic with --topic: %s", strings.Join(topics, ", "))
	}
	return to, nil
}

func (to *addresser) address(ctx context.Context, r *stream.Record) error {
	r.Partition = stream.Partition{Topic: cmp.Or(to.topic, r.Partition.Topic)}
	r.Time = time.Time{} // with an old time, retention could delete it at once
	decoder := to.decoders[r.Partition.Topic]
	if decoder == nil {
		return fmt.Errorf("the record's topic %q is not among those to publish to; give --topic", r.Partition.Topic)
	}
	found, cause := decoder.Read(ctx, to.registry, r)
	if errors.Is(cause, decode.ErrTryLater) {
		return cause
	}
	if found.Key != "" && found.Key != string(r.Key) && !decoder.Unframes(r.Key) {
		to.rekey(ctx, decoder, r, found)
	}
	switch {
	case len(r.Key) == 0:
		return fmt.Errorf("%w (%w); --skip-keyless leaves such lines out", errNoKey, cause)
	case r.Size() > decode.MaxRecord:
		return fmt.Errorf("the record is past the limit of %d MiB", decode.MaxRecord>>20)
	}
	return nil
}

// rekey keys a record by its entity, unless the event is read from the key that
// it has, as with Debezium's JSON keys.
func (to *addresser) rekey(ctx context.Context, decoder *decode.Decoder, r *stream.Record, e decode.Event) {
	own := r.Key
	if r.Key = []byte(e.Key); len(own) == 0 {
		return
	}
	now, _ := decoder.Read(ctx, to.registry, r) // a malformed record is published as it is
	if now.Key != e.Key || now.Source != e.Source || now.Seq != e.Seq || now.Wide != e.Wide || now.Type != e.Type || now.ID != e.ID || !bytes.Equal(now.Payload, e.Payload) {
		r.Key = own
	}
}
