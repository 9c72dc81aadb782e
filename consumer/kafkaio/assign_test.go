package kafkaio

import (
	"maps"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// modelGroup rebalances without a broker.
type modelGroup struct {
	t          *testing.T
	seed       uint64
	members    []wire.Subscription
	sizes      map[string]int
	generation int32
}

// rebalance checks what must always hold, and counts the partitions that a
// member which is still there had to give up.
func (g *modelGroup) rebalance() (taken int) {
	g.t.Helper()
	sizes := map[string]int{}
	for _, m := range g.members {
		for _, topic := range m.Topics {
			sizes[topic] = g.sizes[topic]
		}
	}
	g.generation++
	owners := map[stream.Partition]int{}
	for i, got := range share(g.members, sizes) {
		m := &g.members[i]
		for _, p := range got {
			if _, twice := owners[p]; twice || !slices.Contains(m.Topics, p.Topic) || int(p.Index) >= sizes[p.Topic] {
				g.t.Fatalf("seed %d: %v went to member %d of %v", g.seed, p, i, g.members)
			}
			owners[p] = i
		}
		taken += len(slices.DeleteFunc(m.Owned, func(p stream.Partition) bool { return slices.Contains(got, p) }))
		m.Owned, m.Generation = got, g.generation
	}
	for topic, size := range sizes {
		for index := range int32(size) {
			if _, ok := owners[stream.Partition{Topic: topic, Index: index}]; !ok {
				g.t.Fatalf("seed %d: nobody has %s[%d] in %v", g.seed, topic, index, g.members)
			}
		}
	}
	return taken
}

// wantTogether checks that a member has every partition of its numbers in topic
// "a" that it can read.
func (g *modelGroup) wantTogether() {
	g.t.Helper()
	for _, m := range g.members {
		for _, p := range m.Owned {
			for _, topic := range m.Topics {
				if twin := (stream.Partition{Topic: topic, Index: p.Index}); p.Topic == "a" && int(p.Index) < g.sizes[topic] && !slices.Contains(m.Owned, twin) {
					g.t.Fatalf("seed %d: %v is apart from %v in %v", g.seed, p, twin, g.members)
				}
			}
		}
	}
}

func (g *modelGroup) wantSpreadAtMost(limit int) {
	g.t.Helper()
	var loads []int
	for _, m := range g.members {
		loads = append(loads, len(m.Owned))
	}
	if slices.Max(loads)-slices.Min(loads) > limit {
		g.t.Fatalf("seed %d: the loads are %v with topics %v", g.seed, loads, g.sizes)
	}
}

func (g *modelGroup) wantSettled() {
	g.t.Helper()
	if taken := g.rebalance(); taken > 0 {
		g.t.Fatalf("seed %d: %d partitions moved for no reason", g.seed, taken)
	}
}

// churn has a random member leave, or one join, and reports whether one joined.
func (g *modelGroup) churn(random *rand.Rand, topics ...string) bool {
	if len(g.members) > 1 && random.IntN(2) == 0 {
		i := random.IntN(len(g.members))
		g.members = slices.Delete(g.members, i, i+1)
		return false
	}
	g.members = slices.Insert(g.members, random.IntN(len(g.members)+1), wire.Subscription{Topics: topics})
	return true
}

func eachSeed(t *testing.T, test func(*modelGroup, *rand.Rand)) {
	for seed := range uint64(200) {
		random := rand.New(rand.NewPCG(seed, 0))
		test(&modelGroup{t: t, seed: seed, sizes: map[string]int{"a": 1 + random.IntN(24), "b": random.IntN(24), "c": random.IntN(24)}}, random)
	}
}

func TestEqualTopicsMoveTheFewestPartitions(t *testing.T) {
	eachSeed(t, func(g *modelGroup, random *rand.Rand) {
		size := g.sizes["a"]
		g.sizes["b"] = size
		for range 20 {
			want := 0
			if g.churn(random, "a", "b") && len(g.members) > 1 {
				want = 2 * (size / len(g.members)) // the least that makes a fair share
			}
			if taken := g.rebalance(); taken != want {
				t.Fatalf("seed %d: %d partitions were taken from members, want %d", g.seed, taken, want)
			}
			g.wantTogether()
			g.wantSpreadAtMost(2)
		}
	})
}

func TestUnequalAndGrowingTopicsStayTogetherAndEven(t *testing.T) {
	eachSeed(t, func(g *modelGroup, random *rand.Rand) {
		topics := slices.Sorted(maps.Keys(g.sizes))
		for range 20 {
			g.churn(random, topics...)
			g.sizes[topics[random.IntN(3)]] += random.IntN(2)
			g.rebalance()
			g.wantTogether()
			g.wantSpreadAtMost(len(topics))
			g.wantSettled()
		}
	})
}

func TestMembersWithDifferentTopics(t *testing.T) {
	eachSeed(t, func(g *modelGroup, random *rand.Rand) {
		for range 20 {
			g.churn(random, [][]string{{"a"}, {"b"}, {"a", "b"}, {"b", "c"}, {"a", "b", "c"}}[random.IntN(5)]...)
			g.rebalance()
			g.wantSettled()
		}
	})
}

func TestDeployThatAddsATopicMovesNoOtherPartition(t *testing.T) {
	eachSeed(t, func(g *modelGroup, random *rand.Rand) {
		for range 2 + random.IntN(6) {
			g.members = append(g.members, wire.Subscription{Topics: []string{"a"}})
		}
		g.rebalance()
		for i := range len(g.members) - 1 {
			g.members[i] = wire.Subscription{Topics: []string{"a", "b"}}
			stays := slices.Clone(g.members[i+1].Owned)
			g.rebalance()
			g.wantTogether()
			if now := g.members[i+1].Owned; !slices.Equal(slices.SortedFunc(slices.Values(now), comparePartitions), slices.SortedFunc(slices.Values(stays), comparePartitions)) {
				t.Fatalf("seed %d: a member went from %v to %v", g.seed, stays, now)
			}
		}
	})
}

func TestMemberThatMissedAGenerationHasTheWeakerClaim(t *testing.T) {
	p := []stream.Partition{{Topic: "a"}}
	for stale := range 2 {
		members := []wire.Subscription{{Topics: []string{"a"}, Owned: p, Generation: 5}, {Topics: []string{"a"}, Owned: p, Generation: 5}}
		members[stale].Generation--
		if got := share(members, map[string]int{"a": 1}); len(got[stale]) > 0 {
			t.Errorf("member %d is stale, and the shares are %v", stale, got)
		}
	}
}
