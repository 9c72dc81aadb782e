// Package identity computes the hashes by which the store knows events and partitions.
package identity

import (
	"crypto/sha256"
	"encoding/binary"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// Of says what makes two events the same: their number and id; with no id,
// their number, type and payload; with neither, their position too. Stored rows
// and idempotency keys depend on these bytes.
func Of(machine, topicID string, r *stream.Record, e *decode.Event) entity.Identity {
	var room [512]byte
	b := room[:0]
	if e.Seq == sequence.None {
		if b = appendField(appendField(b, machine), e.Key); e.Source != "" {
			b = appendField(append(b, 's'), e.Source)
		}
	}
	if e.Wide != "" {
		b = appendField(append(b, 'w'), e.Wide)
	}
	if e.ID != "" {
		b = append(append(b, 'i'), e.ID...)
	} else {
		if e.Seq == sequence.None && e.Wide == "" {
			b = appendPartition(appendField(append(b, 'p'), topicID), r.Partition)
			b = binary.BigEndian.AppendUint64(b, uint64(r.Offset))
		}
		b = append(appendField(append(b, 'c'), e.Type), e.Content()...)
	}
	sum := sha256.Sum256(b)
	id := entity.Identity{Source: e.Source, Type: e.Type, Wide: e.Wide, Seq: e.Seq, Fingerprint: int64(binary.BigEndian.Uint64(sum[:]))}
	if e.Seq == sequence.None {
		id.Digest = int64(binary.BigEndian.Uint64(sum[8:]))
	}
	return id
}

// Place stands for a partition in an entity's row. It is never 0.
func Place(p stream.Partition) int64 {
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
