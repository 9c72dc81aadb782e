// Package topicname holds Kafka's rule for the name of a topic.
package topicname

import (
	"fmt"
	"regexp"
)

var pattern = regexp.MustCompile(`^[\w.-]{1,249}$`)

// Check returns an error that quotes the name, unless Kafka allows it.
func Check(name string) error {
	if pattern.MatchString(name) && name != "." && name != ".." {
		return nil
	}
	return fmt.Errorf("%.300q is not a topic name: Kafka allows 1 to 249 letters, digits, dots, underscores and hyphens", name)
}
