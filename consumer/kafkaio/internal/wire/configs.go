package wire

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/segmentio/kafka-go"
	"github.com/segmentio/kafka-go/protocol/describeconfigs"
)

// Compacted returns those of the topics whose cleanup.policy has compact.
func (c *Client) Compacted(ctx context.Context, topics []string) (compacted []string, err error) {
	const policy = "cleanup.policy"
	req := &describeconfigs.Request{}
	for _, topic := range topics {
		req.Resources = append(req.Resources, describeconfigs.RequestResource{
			ResourceType: int8(kafka.ResourceTypeTopic), ResourceName: topic, ConfigNames: []string{policy}})
	}
	var res *describeconfigs.Response
	if err := c.useAny(ctx, func(cn *conn) (err error) {
		res, err = call[*describeconfigs.Response](cn, req, 0)
		return err
	}); err != nil {
		return nil, err
	}
	for _, topic := range res.Resources {
		if err := Code(topic.ErrorCode); err != nil {
			return nil, fmt.Errorf("describe the config of topic %s: %w", topic.ResourceName, err)
		}
		if slices.ContainsFunc(topic.ConfigEntries, func(e describeconfigs.ResponseConfigEntry) bool {
			return e.ConfigName == policy && strings.Contains(strings.ToLower(e.ConfigValue), "compact")
		}) {
			compacted = append(compacted, topic.ResourceName)
		}
	}
	return compacted, nil
}
