package consumer

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// event is a record in flight.
type event struct {
	store.Identity
	store.Body
	key       string
	tombstone bool
	malformed error

	// chunk is nil for a record that a GapHook supplied.
	chunk *chunk
	index int
	cost  int64
	// detached says that its bytes are its own.
	detached bool

	arrived time.Time
	// decided says that it has an outcome once its entity's turn commits.
	decided bool
}

func (ev *event) abandoned() bool { return ev.chunk != nil && ev.chunk.assignment.abandoned() }

func (ev *event) leaving() bool { return ev.chunk != nil && ev.chunk.assignment.closing.Load() }

// detach copies the bytes of an event that has outlived most of its chunk. They
// may be part of a buffer that would otherwise stay in memory for its sake.
func (ev *event) detach() bool {
	if ev.detached || ev.chunk == nil || 2*ev.chunk.open >= len(ev.chunk.marks) {
		return false
	}
	r := &ev.Record
	whole := bytes.Equal(ev.Payload, r.Value)
	r.Key, r.Value, r.Headers = bytes.Clone(r.Key), bytes.Clone(r.Value), slices.Clone(r.Headers)
	for i, h := range r.Headers {
		r.Headers[i] = stream.Header{Name: strings.Clone(h.Name), Value: bytes.Clone(h.Value)}
	}
	if whole && len(r.Value) > 0 {
		ev.Payload = r.Value
	} else {
		ev.Payload = bytes.Clone(ev.Payload)
	}
	ev.detached = true
	return true
}

// before reports whether the record was written before a stored time.
func (ev *event) before(micros int64) bool { return micros > 0 && ev.Record.Time.UnixMicro() < micros }

// decode fills ev from r. It fails only if ctx ends.
func (p *pipeline) decode(ctx context.Context, m *machine, topicID string, r *stream.Record, ev *event) error {
	var found decode.Event
	var err error
	if m.decoder == nil && m.Format == config.FormatPlain {
		found, err = m.fields.Decode(r)
	} else if p.persist(ctx, "decoding", func() error {
		if m.decoder == nil {
			found, err = m.fields.Read(ctx, p.cfg.Registry, r)
		} else {
			found, err = m.decodeWithHook(ctx, r)
		}
		if errors.Is(err, ErrTryLater) || err != nil && ctx.Err() != nil {
			return err
		}
		return nil
	}) != nil {
		return ctx.Err()
	}
	ev.Record = *r
	switch {
	case err == nil:
		ev.key, ev.ID, ev.Payload = found.Key, found.ID, found.Payload
		ev.Identity = identify(m.Name, topicID, r, &found)
	case errors.Is(err, ErrTombstone):
		ev.tombstone = true
	default:
		ev.malformed, ev.Payload = err, r.Value
		ev.key, ev.Type, ev.Seq = found.Key, found.Type, found.Seq
	}
	return nil
}

func (m *machine) decodeWithHook(ctx context.Context, r *stream.Record) (e decode.Event, err error) {
	e.Seq = sequence.None
	defer func() {
		if err != nil && r.Value == nil && !errors.Is(err, ErrTryLater) {
			err = ErrTombstone
		}
	}()
	defer store.Recover(&err)
	d, err := m.decoder(ctx, *r)
	if err != nil {
		return e, err
	}
	if m.unnumbered() {
		d.Seq = sequence.None
	}
	found := decode.Event{Key: d.Key, Seq: d.Seq, Type: d.Type, ID: d.ID, Payload: d.Payload}
	if err := m.fields.Check(r, found); err != nil {
		return e, err
	}
	return found, nil
}

// identify says what makes two events the same: their number and id; with no id,
// their number, type and payload; with neither, their position too. Stored rows
// and idempotency keys depend on these bytes.
func identify(machine, topicID string, r *stream.Record, e *decode.Event) store.Identity {
	var room [512]byte
	b := room[:0]
	if e.Seq == sequence.None {
		b = appendField(appendField(b, machine), e.Key)
	}
	if e.ID != "" {
		b = append(append(b, 'i'), e.ID...)
	} else {
		if e.Seq == sequence.None {
			b = appendPartition(appendField(append(b, 'p'), topicID), r.Partition)
			b = binary.BigEndian.AppendUint64(b, uint64(r.Offset))
		}
		b = append(appendField(append(b, 'c'), e.Type), e.Content()...)
	}
	sum := sha256.Sum256(b)
	id := store.Identity{Type: e.Type, Seq: e.Seq, Probe: int64(e.Seq), Fingerprint: int64(binary.BigEndian.Uint64(sum[:]))}
	if e.Seq == sequence.None {
		id.Probe = int64(binary.BigEndian.Uint64(sum[8:]))
	}
	return id
}

// placeOf stands for a partition in an entity's row. It is never 0.
func placeOf(p stream.Partition) int64 {
	var room [64]byte
	sum := sha256.Sum256(appendPartition(room[:0], p))
	return int64(binary.BigEndian.Uint64(sum[:])) | 1
}

func appendField(b []byte, s string) []byte {
	return append(binary.AppendUvarint(b, uint64(len(s))), s...)
}

func appendPartition(b []byte, p stream.Partition) []byte {
	return binary.BigEndian.AppendUint32(appendField(b, p.Topic), uint32(p.Index))
}
