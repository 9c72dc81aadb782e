package eventfile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/tidwall/gjson"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/topicname"
)

// topics tells which topic a line stands for.
type topics struct {
	known []string
	// ofFile is the topic of a line that names none, or empty.
	ofFile string
}

// NeedTopics is for a machine that reads record.topic, and so cannot do with a
// file's name in its place. A line's topic is then its "topic" member; or else
// the one of known that the file is named after, as in orders.jsonl; or else
// the only one. A line with none ends the reading, as does a plain line with
// one that is not known, if any is.
func (r *Reader) NeedTopics(known []string) {
	r.topics = &topics{known: known}
	for _, topic := range known {
		named := strings.HasPrefix(r.partition.Topic+".", topic+".")
		if len(known) == 1 || named && len(topic) > len(r.topics.ofFile) {
			r.topics.ofFile = topic
		}
	}
}

func (t *topics) set(record *stream.Record, line string, format Format) error {
	if line[0] != '{' || !decode.ValidJSON(line) {
		return nil // it is kept as malformed, under the file's name
	}
	member := gjson.Get(line, "topic")
	switch {
	case member.Type == gjson.Null && t.ofFile != "":
		record.Partition.Topic = t.ofFile
	case member.Type == gjson.Null && len(t.known) == 0:
		return errors.New(`the machine reads record.topic, so the line needs a "topic"`)
	case member.Type == gjson.Null:
		return fmt.Errorf(`the machine reads record.topic: give the line a "topic", or name the file after one of %q, as in %s.jsonl`, t.known, t.known[0])
	case format == Plain:
		topic := string(content(member.Raw))
		if len(t.known) > 0 && !slices.Contains(t.known, topic) {
			return fmt.Errorf("topic %.80q is not one of the machine's, %q", topic, t.known)
		}
		record.Partition.Topic = topic
		return topicname.Check(topic)
	}
	return nil
}
