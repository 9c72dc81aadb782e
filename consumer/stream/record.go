// Package stream is the vocabulary that a consumer shares with a broker:
// records, their positions, and the interfaces that carry them. Package
// kafkaio implements it for Kafka.
package stream

import (
	"fmt"
	"time"
)

// Offset is a position in a partition. It says nothing about an entity's
// order; that is what sequence numbers are for.
type Offset int64

// Partition names one ordered log.
type Partition struct {
	Topic string
	Index int32
}

func (p Partition) String() string { return fmt.Sprintf("%s[%d]", p.Topic, p.Index) }

// Header is a record header. A name may repeat.
type Header struct {
	Name  string
	Value []byte
}

// Record is one message as the broker holds it.
type Record struct {
	Partition Partition
	Offset    Offset
	Time      time.Time
	Key       []byte
	Value     []byte // nil in a tombstone
	Headers   []Header
}

// Header returns the value of the last header of that name, or nil.
func (r *Record) Header(name string) []byte {
	for i := len(r.Headers) - 1; i >= 0; i-- {
		if r.Headers[i].Name == name {
			return r.Headers[i].Value
		}
	}
	return nil
}

// Size is the number of bytes in the key, the value and the headers.
func (r *Record) Size() int {
	n := len(r.Key) + len(r.Value)
	for _, h := range r.Headers {
		n += len(h.Name) + len(h.Value)
	}
	return n
}
