package pipeline

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/identity"
	"github.com/inorder/inorder/sequence"
)

// record is one that is in flight. It holds an event, unless it is a tombstone or malformed.
type record struct {
	key       string
	malformed error
	// chunk is nil for a record that the gap hook supplied, or that is read again for a retry.
	chunk *chunk
	retry *retry
	// arrived is the loop's age when it did.
	arrived   time.Duration
	index     uint16
	tombstone bool
	// detached says that its bytes are its own, and charged that it holds its Size of the budget.
	detached, charged bool
	entity.Event
}

func newRecord(raw *stream.Record) *record {
	r := &record{}
	r.Tag, r.Record, r.Payload, r.Seq = r, *raw, raw.Value, sequence.None
	return r
}

// decode finds the event in r. It fails only if ctx ends.
func (s *shared) decode(ctx context.Context, m *Machine, topicID string, r *record) error {
	var found decode.Event
	var err error
	if ended := s.persist(ctx, "decoding", func() error {
		if found, err = m.Decode(ctx, &r.Record); err != nil && (errors.Is(err, decode.ErrTryLater) || ctx.Err() != nil) {
			return err
		}
		return nil
	}); ended != nil {
		return ended
	}
	r.read(m, topicID, &found, err)
	return nil
}

// read takes what a decoder has found in r.
func (r *record) read(m *Machine, topicID string, found *decode.Event, err error) {
	switch {
	case err == nil:
		r.key, r.ID, r.Payload, r.Identity = found.Key, found.ID, found.Payload, identity.Of(m.Name, topicID, &r.Record, found)
		if found.Seq == sequence.None {
			r.Place = identity.Place(r.Record.Partition)
		}
	case errors.Is(err, decode.ErrTombstone):
		r.tombstone = true
	default:
		r.malformed, r.key, r.Type, r.Seq = err, found.Key, found.Type, found.Seq
	}
}

// detach copies the bytes of a record that has outlived most of its chunk. They may
// be part of a buffer that would otherwise stay in memory for its sake.
func (r *record) detach() {
	if r.detached || r.chunk == nil || 2*r.chunk.open >= len(r.chunk.marks) {
		return
	}
	raw := &r.Record
	whole := bytes.Equal(r.Payload, raw.Value)
	raw.Key, raw.Value, raw.Headers = bytes.Clone(raw.Key), bytes.Clone(raw.Value), slices.Clone(raw.Headers)
	for i, h := range raw.Headers {
		raw.Headers[i] = stream.Header{Name: strings.Clone(h.Name), Value: bytes.Clone(h.Value)}
	}
	if r.detached = true; whole && len(raw.Value) > 0 {
		r.Payload = raw.Value
	} else {
		r.Payload = bytes.Clone(r.Payload)
	}
}
