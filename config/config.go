// Package config is the inorder.yaml file as plain data. The same values can
// be declared in Go; a zero field takes its default.
package config

import (
	"time"

	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

// File is a whole configuration.
type File struct {
	// Store is a postgres:// URL, or sqlite:PATH.
	Store string
	Kafka Kafka
	// HTTP is where `inorder run` serves /metrics, /healthz and the console.
	// Empty means nowhere.
	HTTP     string
	Machines []Machine
}

// Kafka says how to reach the brokers.
type Kafka struct {
	Brokers []string
	// Group is the consumer group. A publisher needs none.
	Group string
	TLS   *TLS
	SASL  *SASL
	// Partitioner names the client whose key hashing a publisher matches:
	// "java" (default), "librdkafka" or "sarama".
	Partitioner string
}

// TLS turns on encryption. The zero value trusts the system's roots.
type TLS struct {
	CAFile     string
	CertFile   string
	KeyFile    string
	ServerName string
}

// SASL holds the credentials for the brokers.
type SASL struct {
	// Mechanism is "plain", "scram-sha-256" or "scram-sha-512".
	Mechanism string
	Username  string
	Password  string
}

// Machine declares one kind of entity: its states, the topics that feed it,
// and how its events are read and ordered.
type Machine struct {
	Name        string
	Topics      []string
	Initial     string
	Transitions []statemachine.Transition
	// Ignore lists event types that consume their number and change nothing.
	Ignore []string
	// OnIllegal is Reject (default) or Hold.
	OnIllegal OnIllegal
	Fields    Fields
	Sequence  Sequence
}

// OnIllegal is what happens to an event that its entity's state does not allow.
type OnIllegal string

const (
	// Reject keeps the event aside, consumes its number and carries on.
	Reject OnIllegal = "reject"
	// Hold stops the entity until the machine changes or an operator acts.
	Hold OnIllegal = "hold"
)

// Fields says where in a record each part of an event is. Each is a list of
// places, of which the first present wins.
type Fields struct {
	Key  []string
	Seq  []string
	Type []string
	ID   []string
}

// Sequence says what the producer's numbers mean.
type Sequence struct {
	// Mode defaults to sequence.Dense.
	Mode sequence.Mode
	// First is an entity's first number in dense mode. Nil means 1.
	First *sequence.Number
	// GapTimeout is how long a gap stays open before it counts as a
	// gap_timeout. The default is five minutes.
	GapTimeout time.Duration
	// OnGapTimeout is Wait (default) or Skip.
	OnGapTimeout OnGapTimeout
}

// OnGapTimeout is what happens to a gap that stays open too long.
type OnGapTimeout string

const (
	// Wait keeps waiting for the missing events.
	Wait OnGapTimeout = "wait"
	// Skip gives up on them, once every partition has been read up to where it
	// ended at the deadline.
	Skip OnGapTimeout = "skip"
)
