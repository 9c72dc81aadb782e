package kafkaio

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/consumer/stream"
)

// modelLog holds the term of each record, which with its offset identifies it.
type modelLog []stream.Term

// termEnd answers as a broker does.
func (l modelLog) termEnd(term stream.Term) wire.TermEnd {
	n, _ := slices.BinarySearch(l, term+1)
	if n > 0 {
		term = l[n-1]
	}
	return wire.TermEnd{Term: term, End: stream.Offset(n)}
}

func (l modelLog) shared(other modelLog) (n int) {
	for n < min(len(l), len(other)) && l[n] == other[n] {
		n++
	}
	return n
}

// Three replicas lead in random turns, and copy from each other only at times.
func TestTrailFindsWhereLogsDiverge(t *testing.T) {
	for seed := range uint64(3000) {
		random := rand.New(rand.NewPCG(seed, 0))
		var replicas [3]modelLog
		var read modelLog
		at := trailTo(0, 0)
		for term := stream.Term(1); term < maxLegs; term++ {
			log := &replicas[random.IntN(3)]
			*log = slices.Concat(*log, slices.Repeat(modelLog{term}, random.IntN(6)))
			if random.IntN(2) == 0 {
				replicas[random.IntN(3)] = (*log)[:random.IntN(len(*log)+1)]
			}
			if random.IntN(3) == 0 {
				continue // the reader misses this leader
			}
			for again := at.term() > 0; again; {
				answer := log.termEnd(at.term())
				at = at.within(answer)
				again = at.term() > 0 && at.term() < answer.Term
			}
			read = read[:read.shared(*log)]
			if int(at.end()) != len(read) {
				t.Fatalf("seed %d: goes on from %v in %v, which diverges at %d", seed, at, *log, len(read))
			}
			for range random.IntN(len(*log) - len(read) + 1) {
				read = append(read, (*log)[len(read)])
				at = at.extend(stream.Offset(len(read)), read[len(read)-1])
			}
			// Another member takes over from an earlier commit.
			read = read[:max(0, len(read)-random.IntN(2))]
			at = parseTrail(at.upTo(stream.Offset(len(read))).String(), stream.Offset(len(read)))
		}
	}
}

func FuzzParseTrail(f *testing.F) {
	f.Add("0:0 1:150 3:200", int64(200))
	f.Add("0:1 1:2 2:3 3:4 4:5 5:6 6:7 7:8 8:9 9:10", int64(10))
	f.Add("4:9 2:7 x", int64(7))
	f.Fuzz(func(t *testing.T, text string, offset int64) {
		got := parseTrail(text, stream.Offset(offset))
		if len(got) > maxLegs || got[0].Term != 0 || got.end() != stream.Offset(offset) {
			t.Fatalf("got %v", got)
		}
		for i, leg := range got[1:] {
			if leg.Term <= got[i].Term || leg.End <= got[i].End {
				t.Fatalf("%v does not rise", got)
			}
		}
	})
}
