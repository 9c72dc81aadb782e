// Package fakekafka runs a broker inside the process, on loopback and in
// memory, for examples and quick tests.
package fakekafka

import (
	"fmt"

	"github.com/twmb/franz-go/pkg/kfake"
)

// Cluster is a running fake. Close stops it.
type Cluster struct {
	*kfake.Cluster
	// Addr is the host and port of its first broker.
	Addr string
}

// Start runs one broker that has the topics, each with that many partitions.
func Start(partitions int, topics ...string) (*Cluster, error) {
	if len(topics) == 0 {
		return StartWith()
	}
	return StartWith(kfake.SeedTopics(int32(partitions), topics...))
}

// StartWith runs one broker, unless the options say otherwise.
func StartWith(options ...kfake.Opt) (*Cluster, error) {
	cluster, err := kfake.NewCluster(append([]kfake.Opt{kfake.NumBrokers(1)}, options...)...)
	if err != nil {
		return nil, fmt.Errorf("start the in-process broker: %w", err)
	}
	return &Cluster{Cluster: cluster, Addr: cluster.ListenAddrs()[0]}, nil
}
