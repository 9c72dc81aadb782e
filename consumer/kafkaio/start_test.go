package kafkaio

import (
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/consumer/stream"
)

func TestStartOffset(t *testing.T) {
	at := func(offset stream.Offset, id string) stream.Checkpoint {
		return stream.Checkpoint{Offset: offset, TopicID: id}
	}
	for name, c := range map[string]struct {
		group      groupOffset
		checkpoint stream.Checkpoint
		want       stream.Offset
		err        error
	}{
		"neither":                     {groupOffset{none, ""}, at(none, ""), none, nil},
		"only a checkpoint":           {groupOffset{none, ""}, at(4, "new"), 4, nil},
		"only our offset":             {groupOffset{4, mark + "new"}, at(none, ""), none, nil},
		"the group is behind":         {groupOffset{3, mark + "new"}, at(4, "new"), 3, nil},
		"the store is behind":         {groupOffset{5, mark + "new"}, at(4, "new"), 4, nil},
		"an operator skips ahead":     {groupOffset{9, ""}, at(4, "new"), 9, nil},
		"another client's offset":     {groupOffset{9, "theirs"}, at(none, ""), 9, nil},
		"recreated":                   {groupOffset{none, ""}, at(4, "old"), none, ErrRecreated},
		"recreated and reset":         {groupOffset{0, ""}, at(4, "old"), 0, nil},
		"restored to the old topic":   {groupOffset{2, mark + "new"}, at(4, "old"), none, ErrRecreated},
		"the old topic's last commit": {groupOffset{2, mark + "old"}, at(4, "new"), 4, nil},
		"an upgrade brought ids":      {groupOffset{4, mark}, at(4, ""), 4, nil},
	} {
		claims, err := new(Source).claims("t", "new", c.group, c.checkpoint)
		got := none
		if claims != nil {
			got = slices.MinFunc(claims, func(a, b trail) int { return int(a.end() - b.end()) }).end()
		}
		if got != c.want || !errors.Is(err, c.err) {
			t.Errorf("%s: got %d, %v; want %d, %v", name, got, err, c.want, c.err)
		}
	}
}

func TestCommandQuotesTheGroup(t *testing.T) {
	err := (&Source{group: "it's $HOME", bootstrap: "a:1,b:2"}).offsetError(ErrOutOfRange, "t", []int32{0, 3}, "")
	if !strings.Contains(err.Error(), `--bootstrap-server a:1,b:2 --group 'it'\''s $HOME' --topic t:0,3 `) {
		t.Fatal(err)
	}
}
