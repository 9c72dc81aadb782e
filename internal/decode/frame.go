package decode

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"time"
	"unicode"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/sequence"
)

// frameSize is a zero byte and a schema's id.
const frameSize = 5

// schemaGrace is how long after a record was written its schema may still be on
// its way to the registry's replica that we ask.
const schemaGrace = 10 * time.Second

var (
	// ErrTryLater says that the fault is not the record's.
	ErrTryLater = errors.New("try later")
	// ErrUnknownSchema says that a registry has no schema with some id.
	ErrUnknownSchema = errors.New("the registry has no such schema")
)

// Registry knows schemas by their ids.
type Registry interface {
	// JSON returns data, which was written with a schema, as one valid JSON value.
	// It is called concurrently.
	JSON(ctx context.Context, schemaID uint32, data []byte) ([]byte, error)
}

// hasFrame reports whether b starts as a schema registry's serializers start it.
// No schema has the id 0, so a small big-endian integer is not framed.
func hasFrame(b []byte) bool {
	return len(b) >= frameSize && b[0] == 0 && binary.BigEndian.Uint32(b[1:]) != 0
}

func startsFramed(s string) bool { return hasFrame([]byte(s[:min(len(s), frameSize)])) }

// Unframes reports whether the machine's format takes b for a frame.
func (d *Decoder) Unframes(b []byte) bool { return d.framed && hasFrame(b) }

// KeptFrame reports whether an event's key looks like a record's framed key that
// the plain format took as it is.
func (d *Decoder) KeptFrame(key string) bool {
	return key != "" && key[0] == 0 && !d.framed && startsFramed(key) && d.tree.readsKey(d.key)
}

// Read is [Decoder.Decode] in the machine's format. An error may also wrap
// [ErrTryLater]. With a nil registry, only JSON can be read from a frame.
func (d *Decoder) Read(ctx context.Context, registry Registry, r *stream.Record) (Event, error) {
	if !d.framed {
		return d.Decode(r)
	}
	if err := checkSize(r); err != nil {
		return Event{Seq: sequence.None}, err
	}
	plain := *r
	if d.unframesKey && hasFrame(r.Key) {
		key, err := unframe(ctx, registry, "key", r.Key, r.Time)
		if err == nil {
			plain.Key, err = keyText(key)
		}
		if err != nil {
			return Event{Seq: sequence.None}, err
		}
	}
	if !hasFrame(r.Value) {
		return d.decode(&plain, false)
	}
	value, err := unframe(ctx, registry, "value", r.Value, r.Time)
	if err != nil {
		e, _ := d.decode(&plain, false) // what the key and headers say
		return e, err
	}
	plain.Value = value
	e, err := d.decode(&plain, true)
	if bytes.Equal(e.Payload, value) {
		e.Raw = r.Value
	}
	return e, err
}

// unframe returns a framed key or value as JSON.
func unframe(ctx context.Context, registry Registry, what string, framed []byte, written time.Time) ([]byte, error) {
	if registry == nil {
		registry = noRegistry{}
	}
	id := binary.BigEndian.Uint32(framed[1:])
	text, err := registry.JSON(ctx, id, framed[frameSize:])
	if text = bytes.TrimSpace(text); err == nil {
		err = tooLong(len(text), MaxRecord)
	}
	switch {
	case err == nil && len(text) > 0:
		return text, nil
	case err == nil:
		err = errors.New("it is empty")
	case errors.Is(err, ErrTryLater):
		return nil, fmt.Errorf("schema %d: %w", id, err)
	case ctx.Err() != nil, errors.Is(err, ErrUnknownSchema) && time.Since(written).Abs() < schemaGrace:
		return nil, fmt.Errorf("schema %d: %w; %w", id, err, ErrTryLater)
	}
	return nil, fmt.Errorf("%s with schema %d: %.300s", what, id, strings.Map(printable, err.Error()))
}

func printable(r rune) rune {
	if unicode.IsPrint(r) {
		return r
	}
	return ' '
}

// keyText makes a framed string the same key as one with no frame.
func keyText(raw []byte) ([]byte, error) {
	switch raw[0] {
	case 'n':
		return nil, nil
	case '"':
		text, err := Text(View(raw))
		return []byte(text), err
	}
	return raw, nil
}

type noRegistry struct{}

func (noRegistry) JSON(_ context.Context, _ uint32, data []byte) ([]byte, error) {
	if !ValidJSON(View(data)) {
		return nil, errors.New("it is not JSON; for Avro and Protobuf, set registry.url or, in Go, consumer.Config.Registry")
	}
	return data, nil
}
