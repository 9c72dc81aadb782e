package store

import (
	"bytes"
	"encoding/json"
	"fmt"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
)

// envelope is a storage format: with the value, it keeps a record byte for byte.
// Everything that may not be UTF-8 is bytes.
type envelope struct {
	Topic     string      `json:"topic"`
	Partition int32       `json:"partition"`
	Offset    int64       `json:"offset"`
	Time      *int64      `json:"time,omitempty"`
	Key       []byte      `json:"key"`
	Headers   [][2][]byte `json:"headers,omitempty"`
	Null      bool        `json:"null,omitempty"`
	ID        []byte      `json:"id,omitempty"`
	Payload   *[]byte     `json:"payload,omitempty"` // absent if it is the value
}

// Body adds the envelope and value columns.
func (s *Set) Body(b *entity.Body) *Set {
	r := &b.Record
	e := envelope{
		Topic: r.Partition.Topic, Partition: r.Partition.Index, Offset: int64(r.Offset),
		Key: r.Key, Null: r.Value == nil, ID: []byte(b.ID),
	}
	if !r.Time.IsZero() {
		e.Time = new(r.Time.UnixMicro())
	}
	for _, h := range r.Headers {
		e.Headers = append(e.Headers, [2][]byte{[]byte(h.Name), h.Value})
	}
	if !bytes.Equal(b.Payload, r.Value) {
		e.Payload = new(append([]byte{}, b.Payload...))
	}
	text, _ := json.Marshal(&e) // nothing in an envelope can fail to marshal
	return s.Bytes(text, r.Value)
}

// ParseBody reads the envelope and value columns. It keeps value.
func ParseBody(text, value []byte) (*entity.Body, error) {
	var e envelope
	if err := json.Unmarshal(text, &e); err != nil {
		return nil, fmt.Errorf("read a stored record's envelope: %w", err)
	}
	if e.Null {
		value = nil
	} else if value == nil {
		value = []byte{}
	}
	b := &entity.Body{ID: string(e.ID), Payload: value, Record: stream.Record{
		Partition: stream.Partition{Topic: e.Topic, Index: e.Partition},
		Offset:    stream.Offset(e.Offset), Key: e.Key, Value: value,
	}}
	if e.Time != nil {
		b.Record.Time = time.UnixMicro(*e.Time)
	}
	for _, h := range e.Headers {
		b.Record.Headers = append(b.Record.Headers, stream.Header{Name: string(h[0]), Value: h[1]})
	}
	if e.Payload != nil {
		b.Payload = *e.Payload
	}
	return b, nil
}
