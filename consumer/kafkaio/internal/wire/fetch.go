package wire

import (
	"context"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/protocol"

	"github.com/inorder/inorder/consumer/stream"
)

const (
	// fetchByName is the last version with fixed-size lengths.
	fetchByName = 11
	// fetchByID is the first version that names topics by id, so that no record
	// of a recreated topic can pass for one of the old.
	fetchByID = 13
)

// Position is a place to read from.
type Position struct {
	Partition stream.Partition
	TopicID   TopicID
	Offset    stream.Offset
	// Term, unless it is 0, is the only leader's term in which to answer.
	Term stream.Term
}

// Fetch asks one broker for committed records.
type Fetch struct {
	// Positions are served in order until MaxBytes is spent. The first that has
	// records gets one batch whatever its size.
	Positions      []Position
	MaxBytes       int
	PartitionBytes int
	// Wait is how long the broker may wait for any of them to have a record.
	Wait time.Duration
	// Buffer holds the response, and is reused by the next Fetch that has it.
	Buffer *[]byte
}

// Chunk is a partition's part of a response.
type Chunk struct {
	Partition stream.Partition
	Err       error
	// End is the offset before which every transaction is decided.
	End     stream.Offset
	aborted []transaction
	batches []byte
}

type transaction struct {
	producer int64
	first    stream.Offset
}

// Fetch reads from a broker. Use an [Unpacker] on the chunks.
func (c *Client) Fetch(ctx context.Context, addr string, f Fetch) (chunks []Chunk, err error) {
	err = c.use(ctx, addr, func(cn *conn) error {
		version := min(cn.versions[protocol.Fetch], fetchByName)
		lacksID := func(p Position) bool { return p.TopicID == TopicID{} }
		if cn.versions[protocol.Fetch] >= fetchByID && !slices.ContainsFunc(f.Positions, lacksID) {
			version = fetchByID
		}
		e := cn.begin(protocol.Fetch, version, version == fetchByID)
		f.encode(e, version)
		d, err := cn.finish(e, f.Buffer, f.Wait)
		if err == nil {
			chunks, err = f.decode(d, version)
		}
		return err
	})
	return chunks, err
}

func (f Fetch) encode(e *encoder, version int16) {
	e.int32(-1) // not a replica
	e.int32(int32(f.Wait.Milliseconds()))
	e.int32(1) // answer as soon as there is a byte
	e.int32(int32(f.MaxBytes))
	e.int8(1) // read committed
	if version >= 7 {
		e.int32(0) // no session
		e.int32(-1)
	}
	runs := topicRuns(f.Positions)
	e.count(len(runs))
	for _, run := range runs {
		if version == fetchByID {
			e.id(run[0].TopicID)
		} else {
			e.string(run[0].Partition.Topic)
		}
		e.count(len(run))
		for _, p := range run {
			f.encodePosition(e, version, p)
		}
		e.tags()
	}
	if version >= 7 {
		e.count(0) // topics to forget
	}
	if version >= 11 {
		e.string("") // rack
	}
	e.tags()
}

func (f Fetch) encodePosition(e *encoder, version int16, p Position) {
	e.int32(p.Partition.Index)
	if version >= 9 {
		e.int32(Epoch(p.Term))
	}
	e.int64(int64(p.Offset))
	if version >= 12 {
		e.int32(-1) // last fetched epoch
	}
	if version >= 5 {
		e.int64(-1) // a replica's first offset
	}
	e.int32(int32(f.PartitionBytes))
	e.tags()
}

// topicRuns splits positions where the topic changes, keeping their order.
func topicRuns(positions []Position) (runs [][]Position) {
	start := 0
	for i := range positions {
		if i+1 == len(positions) || positions[i+1].Partition.Topic != positions[i].Partition.Topic {
			runs = append(runs, positions[start:i+1])
			start = i + 1
		}
	}
	return runs
}

func (f Fetch) decode(d *decoder, version int16) ([]Chunk, error) {
	d.int32() // throttle time, which the broker enforces itself
	if version >= 7 {
		if err := Code(d.int16()); err != nil {
			return nil, err
		}
		d.int32() // session
	}
	chunks := make([]Chunk, 0, len(f.Positions))
	d.each(func() {
		topic := f.decodeTopic(d, version)
		d.each(func() { chunks = append(chunks, decodeChunk(d, version, topic)) })
		d.tags()
	})
	return chunks, d.err
}

func (f Fetch) decodeTopic(d *decoder, version int16) string {
	if version != fetchByID {
		return d.string()
	}
	id := d.id()
	for _, p := range f.Positions {
		if p.TopicID == id {
			return p.Partition.Topic
		}
	}
	d.fail()
	return ""
}

func decodeChunk(d *decoder, version int16, topic string) Chunk {
	c := Chunk{Partition: stream.Partition{Topic: topic, Index: d.int32()}, Err: Code(d.int16())}
	d.int64() // high watermark
	c.End = stream.Offset(d.int64())
	if version >= 5 {
		d.int64() // first offset
	}
	d.each(func() {
		c.aborted = append(c.aborted, transaction{producer: d.int64(), first: stream.Offset(d.int64())})
		d.tags()
	})
	if version >= 11 {
		d.int32() // preferred replica
	}
	c.batches = d.bytes()
	d.tags()
	return c
}
