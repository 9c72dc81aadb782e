package wire

import (
	"cmp"
	"context"
	"encoding/base64"
	"fmt"
	"hash/maphash"
	"maps"
	"net"
	"slices"
	"strconv"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol"

	"github.com/inorder/inorder/consumer/stream"
)

// The versions of the request that are the first to
const (
	metadataNoCreate  = 4  // decline to create topics,
	metadataWithTerms = 9  // give leader epochs that can be trusted,
	metadataWithIDs   = 10 // and give topic ids.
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
	// Terms has each partition's leader's term, or 0 before Kafka 2.4.
	Terms []stream.Term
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

// Term returns that of a partition's leader, or 0 if it is unknown.
func (m *Metadata) Term(p stream.Partition) stream.Term {
	if terms := m.Topics[p.Topic].Terms; p.Index >= 0 && int(p.Index) < len(terms) {
		return terms[p.Index]
	}
	return 0
}

// Metadata asks any broker about the topics. It never creates one.
func (c *Client) Metadata(ctx context.Context, topics []string) (m *Metadata, err error) {
	err = c.useAny(ctx, func(cn *conn) error {
		version := min(cn.versions[protocol.Metadata], metadataWithIDs)
		if version < metadataWithTerms {
			version = metadataNoCreate
		}
		e := cn.begin(protocol.Metadata, version, version >= metadataWithTerms)
		encodeMetadata(e, version, topics)
		d, err := cn.finish(e, new([]byte), 0)
		if err != nil {
			return err
		}
		m = decodeMetadata(d, version)
		return d.err
	})
	if err != nil {
		return nil, err
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	// Each client keeps to the same few, and not to those of every other.
	slices.SortFunc(m.Brokers, func(a, b string) int { return cmp.Compare(maphash.String(c.order, a), maphash.String(c.order, b)) })
	c.known = m.Brokers[:min(len(m.Brokers), spareBrokers)]
	return m, nil
}

func encodeMetadata(e *encoder, version int16, topics []string) {
	e.count(len(topics))
	for _, topic := range topics {
		if version >= metadataWithIDs {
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

func decodeMetadata(d *decoder, version int16) *Metadata {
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
		if version >= metadataWithIDs {
			t.ID = d.id()
		}
		d.int8() // internal
		t.Leaders, t.Terms = decodeLeaders(d, brokers)
		if d.flexible {
			d.int32() // permissions
		}
		d.tags()
		m.Topics[name] = t
	})
	return m
}

func decodeLeaders(d *decoder, brokers map[int32]string) ([]string, []stream.Term) {
	leaders := make([]string, d.bound(d.length()))
	terms := make([]stream.Term, len(leaders))
	for range leaders {
		d.int16() // an error shows as a missing leader
		index, leader := d.int32(), d.int32()
		if index < 0 || int(index) >= len(leaders) {
			d.fail()
			return nil, nil
		}
		leaders[index] = brokers[leader]
		if d.flexible {
			terms[index] = termOf(d.int32())
			d.skipInt32s() // a third list of replicas
		}
		d.skipInt32s()
		d.skipInt32s()
		d.tags()
	}
	return leaders, terms
}

func joinHostPort(host string, port int32) string {
	return net.JoinHostPort(host, strconv.Itoa(int(port)))
}
