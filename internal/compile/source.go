package compile

import (
	"fmt"
	"slices"
	"strings"

	"github.com/inorder/inorder/config"
)

// CheckSource refuses a source that none of a machine's records can have. That is
// known only if its sources are its topics.
func CheckSource(m *config.Machine, source string) error {
	byTopic := len(m.Fields.Source) == 1 && strings.TrimSpace(m.Fields.Source[0]) == "record.topic"
	if !byTopic || source == "" || len(m.Topics) == 0 || slices.Contains(m.Topics, source) {
		return nil
	}
	return fmt.Errorf("machine %q has no source %.80q; its sources are its topics, %q", m.Name, source, m.Topics)
}
