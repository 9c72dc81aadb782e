package entity_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/test/testenv"
	"github.com/inorder/inorder/sequence"
)

var seeds = flag.Uint64("seeds", 1, "how many histories to try in each mode")

// entry is a step as a plain list keeps it.
type entry struct {
	seq                sequence.Number
	eventType, outcome string
	at                 entity.Micros
	pruned             bool
}

func (e entry) usesNumber(mode sequence.Mode) bool {
	return e.seq != sequence.None && (mode != sequence.Increasing || e.outcome != entity.Rejected)
}

// chronicle does random things to an open order, and to a list of its steps.
type chronicle struct {
	*process
	*rand.Rand
	mode    sequence.Mode
	entries []entry
	// numbering is the index of the first entry since the last reset, and last its latest number.
	numbering int
	last      sequence.Number
	// blocks is the most that it has had.
	blocks int
}

var outcomeWhenOpen = map[string]string{"create": entity.Applied, "add": entity.Applied, "note": entity.Ignored, "ship": entity.Rejected}

func (c *chronicle) send(n int, types ...string) {
	var events []string
	first := len(c.entries)
	for i := range n {
		eventType, number := oneOf(c.Rand, types...), c.last+1
		if c.mode == sequence.Increasing {
			number += oneOf[sequence.Number](c.Rand, 0, 1, 40, 1<<40)
		}
		event := fmt.Sprint(eventType, "#", len(c.log)+i)
		if c.mode != sequence.Arrival {
			event = label("", number, event)
		}
		events, c.last = append(events, event), number
		c.entries = append(c.entries, entry{seq: number, eventType: eventType, outcome: outcomeWhenOpen[eventType]})
	}
	c.do("send " + strings.Join(events, " "))
	c.stamp(first)
}

// stamp says that the entries from first on were made just now.
func (c *chronicle) stamp(first int) {
	for i := first; i < len(c.entries); i++ {
		c.entries[i].at = c.now
	}
}

func (c *chronicle) transition() {
	c.do("transition add")
	c.entries = append(c.entries, entry{seq: sequence.None, eventType: "add", outcome: entity.Applied, at: c.now})
}

// retry has the same outcomes again, at a new time.
func (c *chronicle) retry() {
	first := len(c.entries)
	for i := first - 1; i >= c.numbering && !c.entries[i].pruned && c.entries[i].outcome != entity.Applied; i-- {
		if c.entries[i].outcome == entity.Rejected {
			first = i
		}
	}
	c.do("retry until-load")
	c.checkBlocks()
	c.do("resume")
	c.stamp(first)
}

// lastUsed is the index of the entry that has used the entity's last number up, or -1.
func (c *chronicle) lastUsed() int {
	for i := len(c.entries) - 1; i >= c.numbering; i-- {
		if c.entries[i].usesNumber(c.mode) {
			return i
		}
	}
	return -1
}

func (c *chronicle) reset() {
	if c.do("reset"); c.mode != sequence.Arrival && c.lastUsed() >= 0 {
		c.numbering, c.last = len(c.entries), 0
	}
}

func (c *chronicle) prune() {
	age, lastUsed := c.Int64N(15), c.lastUsed()
	c.do(fmt.Sprint("prune ", age, "ms"))
	for i, e := range c.entries {
		if e.at < c.now-age*1000 && (c.mode != sequence.Increasing || i != lastUsed) {
			c.entries[i].pruned = true
		}
	}
}

func (c *chronicle) checkHistory() {
	want := slices.DeleteFunc(slices.Clone(c.entries), func(e entry) bool { return e.pruned })
	for _, limit := range []int{len(c.entries), 1 + c.IntN(60)} {
		steps, err := c.entities.History(c.t.Context(), key, limit)
		c.check(err)
		want := want[max(0, len(want)-limit):]
		if len(steps) != len(want) {
			c.t.Fatalf("History(%d) has %d steps, want %d", limit, len(steps), len(want))
		}
		for i, s := range steps {
			if got := (entry{seq: s.Seq, eventType: s.Type, outcome: s.Outcome, at: s.At}); got != want[i] || s.To != "open" {
				c.t.Fatalf("History(%d)[%d] is %+v, want %+v", limit, i, s, want[i])
			}
		}
	}
}

// checkBlocks requires that the order of their keys is that of their steps, and that
// they are found under their numbers.
func (c *chronicle) checkBlocks() {
	var version int64
	var blocks int
	row, archived := c.inspect().Row, sequence.None
	c.check(c.Query(c.t.Context(), "SELECT reset_at, low, high, version, steps FROM inorder_history ORDER BY reset_at, high, version", nil, func(r store.Row) error {
		var b entity.Block
		err := r.Scan(&b.ResetAt, &b.Low, &b.High, &b.Version, &b.Steps)
		for s := range b.Steps.All() {
			if s.Version <= version || s.Version > b.Version || s.Seq != sequence.None && !s.LeftFree && (s.Seq < b.Low || s.Seq > b.High) {
				return fmt.Errorf("after version %d, the block of %d to %d up to version %d has %+v", version, b.Low, b.High, b.Version, s)
			}
			version = s.Version
		}
		if version, blocks = b.Version, blocks+1; b.ResetAt == row.ResetAt {
			archived = b.High
		}
		return err
	}))
	if c.blocks = max(c.blocks, blocks); row.Archived < archived {
		c.t.Fatalf("blocks go up to number %d, and the row says %d", archived, row.Archived)
	}
}

// checkRepeats delivers up to n of the records again.
func (c *chronicle) checkRepeats(n int) {
	var repeats []entity.Event
	for _, i := range c.Perm(len(c.log))[:min(n, len(c.log))] {
		repeats = append(repeats, c.log[i])
	}
	c.deliver(repeats)
	if said := c.do("resume"); c.duplicates != len(repeats) || len(said) != 1 {
		c.t.Fatalf("%d repeats: %q", len(repeats), said)
	}
}

// checkOthers delivers new events under the numbers of old ones, and crashes before the commit.
func (c *chronicle) checkOthers() {
	current := c.entries[c.numbering:]
	var others []entity.Event
	for i := range min(len(current), 20) {
		if e := oneOf(c.Rand, current...); c.mode == sequence.Arrival {
			others = append(others, c.event(fmt.Sprint("add#other", i), 0))
		} else if e.seq != sequence.None {
			others = append(others, c.event(label("", e.seq, fmt.Sprint("add#other", i)), 0))
		}
	}
	if len(others) == 0 {
		return
	}
	c.deliver(others)
	if c.do("resume until-commit"); c.e == nil {
		c.t.Fatal("new events were all taken for repeats")
	}
	change, _ := c.e.Change()
	if decided := len(change.Steps) + len(change.Rejections); decided != len(others) {
		c.t.Fatalf("%d of %d new events were decided, and %d taken for repeats", decided, len(others), change.Duplicates)
	}
	for _, r := range change.Rejections {
		if c.mode == sequence.Dense && r.Reason != entity.Conflict {
			c.t.Fatalf("number %d is %s: the event that has it is forgotten", r.Seq, r.Reason)
		}
	}
	c.e = nil
}

func (c *chronicle) act() {
	switch n := oneOf(c.Rand, 1, 2, 9, 30, 150); c.IntN(12) {
	case 0, 1, 2:
		c.send(n, "add", "add", "note", "ship")
	case 3, 4, 5, 6:
		c.send(n, "note", "ship")
	case 7, 8:
		c.retry()
	case 9:
		c.prune()
	case 10:
		c.transition()
	default:
		c.reset()
	}
}

func TestHistoryIsThatOfAPlainList(t *testing.T) {
	// The third generation of buckets takes the 1,025th fingerprint.
	events, blocks := 1300, 10
	if testenv.Race() {
		events, blocks = 250, 1
	}
	for _, mode := range []sequence.Mode{sequence.Dense, sequence.Increasing, sequence.Arrival} {
		for seed := range *seeds {
			t.Run(fmt.Sprint(mode, "/seed-", seed), func(t *testing.T) {
				t.Parallel()
				c := &chronicle{process: newWorld(t).start("A", []string{string(mode)}), Rand: rand.New(rand.NewPCG(seed, 0)), mode: mode}
				c.send(1, "create")
				c.send(200, "note", "ship")
				c.retry()
				for len(c.log) < events || c.blocks < blocks && len(c.log) < 5*events {
					c.act()
					c.checkHistory()
					c.checkBlocks()
					c.checkRepeats(oneOf(c.Rand, 1, 10))
					c.checkOthers()
				}
				if seen := c.inspect().Row.Seen; c.blocks < blocks || mode == sequence.Arrival && events > 1024 && seen <= 1024 {
					t.Errorf("it has come to only %d blocks, and %d fingerprints in buckets", c.blocks, seen)
				}
				c.checkRepeats(len(c.log))
			})
		}
	}
}
