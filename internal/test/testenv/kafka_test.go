package testenv

import (
	"strings"
	"testing"
)

func TestKafkasOwnToolSeesTopicChanges(t *testing.T) {
	broker := KafkaBroker(t)
	topic := broker.Topic(t, 2, "cleanup.policy=compact")
	Check(t, broker.AddPartitions(topic, 3))
	out, err := broker.Tool(t.Context(), "", "topics", "--describe", "--topic", topic)
	Check(t, err)
	if !strings.Contains(out, "PartitionCount: 3") || !strings.Contains(out, "cleanup.policy=compact") {
		t.Fatalf("the topic is described as:\n%s", out)
	}
}
