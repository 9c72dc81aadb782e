package wire

import (
	"context"
	"encoding/base64"
	"fmt"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/inorder/inorder/consumer/stream"
)

// TopicID tells topics of one name apart. It is zero before Kafka 2.8.
type TopicID [16]byte

// String returns the id as Kafka's tools print it, or "" if it is zero.
func (id TopicID) String() string {
	if id == (TopicID{}) {
		return ""
	}
	return base64.RawURLEncoding.EncodeToString(id[:])
}

// Topic is what the cluster says about a topic.
type Topic struct {
	ID  TopicID
	Err error
	// Leaders has each partition's leader's address, or "" while it has none.
	Leaders []string
}

// Metadata is the layout of a cluster at one moment.
type Metadata struct {
	Brokers []string
	Topics  map[string]Topic
}

// Leader returns the address of the broker that leads a partition.
func (m *Metadata) Leader(p stream.Partition) (string, error) {
	leaders := m.Topics[p.Topic].Leaders
	if p.Index < 0 || int(p.Index) >= len(leaders) || leaders[p.Index] == "" {
		return "", fmt.Errorf("%v: %w", p, kafka.LeaderNotAvailable)
	}
	return leaders[p.Index], nil
}

// Metadata asks any broker about the topics. It never creates one.
func (c *Client) Metadata(ctx context.Context, topics []string) (m *Metadata, err error) {
	err = c.useAny(ctx, func(cn *conn) error {
		// Version 4 is the first that can decline to create topics, and 10 the
		// first with topic ids.
		version, withIDs := int16(4), cn.versions[protocol.Metadata] >= 10
		if withIDs {
			version = 10
		}
		e := cn.begin(protocol.Metadata, version, withIDs)
		encodeMetadata(e, topics)
		d, err := cn.finish(e, new([]byte), 0)
		if err != nil {
			return err
		}
		m = decodeMetadata(d)
		return d.err
	})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.known = m.Brokers[:min(len(m.Brokers), spareBrokers)]
	return m, nil
}

func encodeMetadata(e *encoder, topics []string) {
	e.count(len(topics))
	for _, topic := range topics {
		if e.flexible {
			e.id(TopicID{})
		}
		e.string(topic)
		e.tags()
	}
	e.int8(0) // do not create topics
	if e.flexible {
		e.int16(0) // list no permissions, for the cluster or for topics
	}
	e.tags()
}

func decodeMetadata(d *decoder) *Metadata {
	d.int32() // throttle time
	brokers := map[int32]string{}
	d.each(func() {
		id, host, port := d.int32(), d.string(), d.int32()
		brokers[id] = joinHostPort(host, port)
		d.string() // rack
		d.tags()
	})
	d.string() // cluster
	d.int32()  // controller
	m := &Metadata{Brokers: slices.Collect(maps.Values(brokers)), Topics: map[string]Topic{}}
	d.each(func() {
		t := Topic{Err: Code(d.int16())}
		name := d.string()
		if d.flexible {
			t.ID = d.id()
		}
		d.int8() // internal
		t.Leaders = decodeLeaders(d, brokers)
		if d.flexible {
			d.int32() // permissions
		}
		d.tags()
		m.Topics[name] = t
	})
	return m
}

func decodeLeaders(d *decoder, brokers map[int32]string) []string {
	leaders := make([]string, d.bound(d.length()))
	for range leaders {
		d.int16() // an error shows as a missing leader
		index, leader := d.int32(), d.int32()
		if index < 0 || int(index) >= len(leaders) {
			d.fail()
			return nil
		}
		leaders[index] = brokers[leader]
		if d.flexible {
			d.int32()      // leader epoch
			d.skipInt32s() // a third list of replicas
		}
		d.skipInt32s()
		d.skipInt32s()
		d.tags()
	}
	return leaders
}

func joinHostPort(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
