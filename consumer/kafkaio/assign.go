package kafkaio

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	"github.com/segmentio/kafka-go/protocol/joingroup"
	"github.com/segmentio/kafka-go/protocol/syncgroup"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// lead shares the partitions out, and returns how many each topic had.
func (m *member) lead(ctx context.Context, members []joingroup.ResponseMember) ([]syncgroup.RequestAssignment, map[string]int, error) {
	slices.SortFunc(members, func(a, b joingroup.ResponseMember) int { return cmp.Compare(a.MemberID, b.MemberID) })
	subscriptions := make([]wire.Subscription, len(members))
	var topics []string
	for i, other := range members {
		var err error
		if subscriptions[i], err = wire.DecodeSubscription(other.Metadata); err != nil {
			return nil, nil, fmt.Errorf("subscription of member %q: %w", other.MemberID, err)
		}
		topics = distinct(append(topics, subscriptions[i].Topics...))
	}
	meta, err := m.client.Metadata(ctx, topics)
	if err != nil {
		return nil, nil, err
	}
	sizes := map[string]int{}
	for _, topic := range topics {
		sizes[topic] = len(meta.Topics[topic].Leaders)
	}
	assignments := make([]syncgroup.RequestAssignment, len(members))
	for i, partitions := range share(subscriptions, sizes) {
		assignments[i] = syncgroup.RequestAssignment{MemberID: members[i].MemberID, Assignment: wire.EncodeAssignment(partitions)}
	}
	return assignments, sizes, nil
}

// share gives each member its partitions of topics with the given sizes. In
// order of priority: partitions of one number stay together, loads are even, and
// partitions stay where they were.
//
// Members' topics differ while a deploy adds or removes one. The topics that
// most members read are then shared out first, among all those members. Each
// other partition follows its number if that number's owner reads its topic.
func share(members []wire.Subscription, sizes map[string]int) [][]stream.Partition {
	s := sharing{members: members, former: map[stream.Partition]int{}, owners: map[int32][]int{},
		loads: make([]int, len(members)), shares: make([][]stream.Partition, len(members))}
	for i, m := range members {
		for _, p := range m.Owned {
			if other, taken := s.former[p]; !taken || m.Generation > members[other].Generation {
				s.former[p] = i
			}
		}
	}
	for _, f := range families(members, sizes) {
		s.deal(f)
	}
	return s.shares
}

// bundle is the partitions of one number in topics that have the same readers.
type bundle []stream.Partition

// family is the bundles that have the same readers, the largest first.
type family struct {
	readers []int
	bundles []bundle
}

// families returns those with the most readers first.
func families(members []wire.Subscription, sizes map[string]int) (all []*family) {
	for _, topic := range slices.Sorted(maps.Keys(sizes)) {
		var readers []int
		for i, m := range members {
			if slices.Contains(m.Topics, topic) {
				readers = append(readers, i)
			}
		}
		i := slices.IndexFunc(all, func(f *family) bool { return slices.Equal(f.readers, readers) })
		if i < 0 {
			i, all = len(all), append(all, &family{readers: readers})
		}
		for f, n := all[i], 0; n < sizes[topic]; n++ {
			if n == len(f.bundles) {
				f.bundles = append(f.bundles, nil)
			}
			f.bundles[n] = append(f.bundles[n], stream.Partition{Topic: topic, Index: int32(n)})
		}
	}
	slices.SortStableFunc(all, func(a, b *family) int { return len(b.readers) - len(a.readers) })
	return all
}

// sharing is an assignment in the making. Members are known by their index.
type sharing struct {
	members []wire.Subscription
	former  map[stream.Partition]int
	owners  map[int32][]int // of each number, in the families dealt so far
	loads   []int
	shares  [][]stream.Partition
}

func (s *sharing) deal(f *family) {
	reads := func(member int) bool { return slices.Contains(f.readers, member) }
	hands := make([][]bundle, len(s.members)) // the bundles that are free to move
	var loose []bundle
	for _, b := range f.bundles {
		owners := s.owners[b[0].Index]
		if i := slices.IndexFunc(owners, reads); i >= 0 {
			s.loads[owners[i]] += len(b)
			s.shares[owners[i]] = append(s.shares[owners[i]], b...)
		} else if owner, ok := s.formerOwner(b, reads); ok {
			s.loads[owner] += len(b)
			hands[owner] = append(hands[owner], b)
		} else {
			loose = append(loose, b)
		}
	}
	for {
		lightest := slices.MinFunc(f.readers, func(a, b int) int { return s.loads[a] - s.loads[b] })
		var b bundle
		if len(loose) > 0 {
			b, loose = loose[0], loose[1:]
		} else if b = s.spare(hands, lightest); b == nil {
			break
		}
		s.loads[lightest] += len(b)
		hands[lightest] = append(hands[lightest], b)
	}
	for member, hand := range hands {
		for _, b := range hand {
			s.owners[b[0].Index] = append(s.owners[b[0].Index], member)
			s.shares[member] = append(s.shares[member], b...)
		}
	}
}

// formerOwner returns the reader that had the most of a bundle.
func (s *sharing) formerOwner(b bundle, reads func(int) bool) (owner int, ok bool) {
	had := map[int]int{}
	for _, p := range b {
		if member, owned := s.former[p]; owned && reads(member) {
			if had[member]++; !ok || had[member] > had[owner] {
				owner, ok = member, true
			}
		}
	}
	return owner, ok
}

// spare takes a bundle from the busiest member that can even out its load with
// the taker's that way. It returns nil if there is none.
func (s *sharing) spare(hands [][]bundle, taker int) bundle {
	giver, index, best := -1, 0, [2]int{}
	for member, hand := range hands {
		lead := s.loads[member] - s.loads[taker]
		if lead < 2 || lead < best[0] {
			continue
		}
		for i, b := range hand {
			// The gain is the fall in the sum of the loads' squares, halved. Of equal
			// bundles the last is taken, which may have been moving anyway.
			if gain := len(b) * (lead - len(b)); gain > 0 && (lead > best[0] || gain >= best[1]) {
				giver, index, best = member, i, [2]int{lead, gain}
			}
		}
	}
	if giver < 0 {
		return nil
	}
	b := hands[giver][index]
	s.loads[giver] -= len(b)
	hands[giver] = slices.Delete(hands[giver], index, index+1)
	return b
}
