package store

import (
	"cmp"
	"context"
	"slices"

	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
)

// Span is a run of a partition's offsets that a machine has consumed: from Low up to its checkpoint.
type Span struct {
	Low stream.Offset
	stream.Checkpoint
}

// Holds reports whether the record at an offset, written in a term, is one of them. With no
// id of the topic, nothing would tell that from a record of one that was made anew.
func (s *Span) Holds(offset stream.Offset, term stream.Term) bool {
	return s.TopicID != "" && term <= s.Term && s.Low <= offset && offset < s.Offset
}

// Parted reports whether it ends in a part of the log that was lost: one that has come as far as at has later leaders' records there.
func (s *Span) Parted(at stream.Checkpoint) bool {
	return s.Term != 0 && s.Term < at.Term && s.Offset >= at.Offset
}

// Reaches reports whether it has come as far as at, in the same log.
func (s *Span) Reaches(at stream.Checkpoint) bool { return s.Offset >= at.Offset && !s.Parted(at) }

// Spans is those of one machine in one partition.
type Spans []Span

// Furthest returns the one that reaches furthest of those that start by an offset, or nil.
func (spans Spans) Furthest(by stream.Offset) (best *Span) {
	for i := range spans {
		if s := &spans[i]; s.Low <= by && (best == nil || !best.Reaches(s.Checkpoint) && !s.Parted(best.Checkpoint)) {
			best = s
		}
	}
	return best
}

func (spans Spans) reach(at stream.Checkpoint) bool {
	s := spans.Furthest(at.Offset)
	return s != nil && s.Reaches(at)
}

// OfAnother reports whether any has records of another topic than the one with that id.
func (spans Spans) OfAnother(topicID string) bool {
	return slices.ContainsFunc(spans, func(s Span) bool { return s.Offset > s.Low && !sameTopic(s.TopicID, topicID) })
}

func sameTopic(a, b string) bool { return a == b || a == "" || b == "" }

// follow returns the spans once the group, which had a checkpoint or not, starts somewhere.
// A machine that was with the group goes wherever that was moved. Any other stays behind.
func (spans Spans) follow(had *stream.Checkpoint, start stream.Checkpoint) Spans {
	spans = slices.DeleteFunc(slices.Clone(spans), func(s Span) bool { return !sameTopic(s.TopicID, start.TopicID) })
	withGroup := had == nil || had.Offset < 0 || !sameTopic(had.TopicID, start.TopicID) || spans.reach(*had)
	spans = slices.DeleteFunc(spans, func(s Span) bool { return s.TopicID == "" && s.Low > start.Offset })
	for i := range spans {
		if s := &spans[i]; s.TopicID == "" && s.Offset > start.Offset {
			s.Checkpoint = start
		} else {
			s.TopicID = cmp.Or(start.TopicID, s.TopicID)
		}
	}
	if withGroup && !spans.reach(start) {
		spans = append(slices.DeleteFunc(spans, func(s Span) bool { return s.Low == start.Offset }), Span{start.Offset, start})
	}
	return spans
}

// Places has a machine's spans by partition.
type Places = map[stream.Partition]Spans

// Reader is a machine in one of its rounds, with its topics.
type Reader struct {
	Machine string
	Round   int64
	Topics  []string
	// Tied says that its source cannot read apart from the group. Its spans are then never cut
	// back on a mere doubt, since it could not make up for that.
	Tied bool
}

const (
	partitionParams = "machine:text round topic:text part "
	spanParams      = partitionParams + "low topic_id:text pos term"
	spanUpsert      = "ON CONFLICT (machine, round, topic, part, low) DO UPDATE SET topic_id = excluded.topic_id, pos = excluded.pos, term = excluded.term"
	ofPartition     = "t.machine = @machine AND t.round = @round AND t.topic = @topic AND t.part = @part"
)

var (
	deleteSpans = NewStatement(partitionParams, "DELETE FROM inorder_spans AS t {USING} WHERE "+ofPartition)
	setSpan     = NewInsert("inorder_spans", spanParams, spanUpsert)
	raiseSpan   = NewInsert("inorder_spans", spanParams, spanUpsert+onlyForward("inorder_spans"))
	requireSpan = NewStatement(partitionParams+"low pos", "SELECT 1 FROM inorder_spans AS t WHERE "+ofPartition+" AND t.low = @low AND t.pos >= @pos")
	// Nothing in another log was ever handled. With no id, only that a live machine starts over suggests one.
	voidCut = NewStatement(partitionParams+"topic_id:text starts_over", "UPDATE inorder_rebuilds AS t SET cut = 0 {FROM} WHERE "+
		ofPartition+" AND CASE t.topic_id WHEN '' THEN @starts_over = 1 ELSE @topic_id NOT IN (t.topic_id, '') END")
)

func (s *Set) partition(r Reader, p stream.Partition) *Set {
	return s.Text(r.Machine).Int(r.Round).Text(p.Topic).Int(int64(p.Index))
}

func (s *Set) span(r Reader, p stream.Partition, span Span) *Set {
	return s.partition(r, p).Int(int64(span.Low)).Text(span.TopicID).Int(int64(span.Offset), int64(span.Term))
}

// Places reads the machine's spans.
func (r Reader) Places(ctx context.Context, c Conn) (Places, error) {
	places := Places{}
	return places, c.Query(ctx, "SELECT topic, part, low, topic_id, pos, term FROM inorder_spans"+ofMachine+"AND round = $2 ORDER BY topic, part, low",
		[]any{r.Machine, r.Round}, func(row Row) error {
			var p stream.Partition
			var s Span
			err := row.Scan(&p.Topic, &p.Index, (*int64)(&s.Low), &s.TopicID, (*int64)(&s.Offset), (*int32)(&s.Term))
			places[p] = append(places[p], s)
			return err
		})
}

func (r Reader) begin(ctx context.Context, c Conn, had, start Checkpoints) (Places, error) {
	places, err := r.Places(ctx, c)
	if err != nil {
		return nil, err
	}
	era, err := ReadEra(ctx, c, r.Machine)
	if err != nil || era.Round != r.Round || !era.Stage.Open() {
		return places, err
	}
	drop, set, cuts, lost := deleteSpans.Set(0), setSpan.Set(0), voidCut.Set(0), writes[insertUnrecorded].Set(0)
	for _, p := range Sorted(start) {
		at := start[p]
		if !slices.Contains(r.Topics, p.Topic) || at.Offset < 0 || r.Tied && at.TopicID == "" && places[p].reach(at) {
			continue
		}
		var was *stream.Checkpoint
		if stored, found := had[p]; found {
			was = &stored
		}
		if r.Round > 0 {
			cuts.partition(r, p).Text(at.TopicID).Int(Flag(at.Offset == 0 && era.Stage == Live))
		}
		if places[p].OfAnother(at.TopicID) && lost.Len() == 0 {
			lost.Text(r.Machine, string(entity.ByLostRecords))
		}
		if spans := places[p].follow(was, at); !slices.Equal(spans, places[p]) {
			drop.partition(r, p)
			for _, s := range spans {
				set.span(r, p, s)
			}
			places[p] = spans
		}
	}
	return places, c.Run(ctx, drop, set, cuts, lost)
}

// Rise is how far a span has come.
type Rise struct {
	Reader
	Partition stream.Partition
	Span
	// Had, if not 0, is where the store must have it already. The group's checkpoint
	// vouches for a machine that is not behind.
	Had stream.Offset
}

// raiseSpans leaves out those of a round that is over, or being dropped.
func raiseSpans(ctx context.Context, c Conn, rises []Rise) ([]*Set, error) {
	eras := map[string]*Era{}
	for _, r := range rises {
		eras[r.Machine] = new(Era)
	}
	if err := ReadEras(ctx, c, eras); err != nil {
		return nil, err
	}
	require, raise := requireSpan.Set(0), raiseSpan.Set(len(rises))
	for _, r := range rises {
		if era := eras[r.Machine]; era.Round != r.Round || era.Stage.Gone() {
			continue
		}
		if raise.span(r.Reader, r.Partition, r.Span); r.Had != 0 {
			require.partition(r.Reader, r.Partition).Int(int64(r.Low), int64(r.Had))
		}
	}
	require.Exact = true
	return []*Set{require, raise}, nil
}

// ReadProgress returns how far a machine has come: where its group has, unless it is behind.
func ReadProgress(ctx context.Context, c Conn, group, machine string) (Checkpoints, error) {
	progress, err := ReadCheckpoints(ctx, c, group)
	if err != nil {
		return nil, err
	}
	var inherits, round int64
	if _, err := QueryRow(ctx, c, "SELECT inherits, round FROM inorder_bindings"+ofMachine, []any{machine}, &inherits, &round); err != nil || inherits != 0 {
		return progress, err
	}
	places, err := Reader{Machine: machine, Round: round}.Places(ctx, c)
	for p, at := range progress {
		if s := places[p].Furthest(at.Offset); s == nil {
			progress[p] = stream.Checkpoint{TopicID: at.TopicID}
		} else if s.Parted(at) {
			progress[p] = stream.Checkpoint{Offset: s.Low, TopicID: at.TopicID}
		} else if s.Offset < at.Offset {
			progress[p] = s.Checkpoint
		}
	}
	return progress, err
}

// inherit gives a machine of format 1, which had no spans, all that its group has read of its topics.
func inherit(ctx context.Context, c Conn, machine, group string, topics []string) error {
	if group == "" {
		return nil
	}
	if n, err := c.Exec(ctx, "UPDATE inorder_bindings SET inherits = 0"+ofMachine+"AND inherits = 1", machine); n == 0 {
		return err
	}
	read, err := ReadCheckpoints(ctx, c, group)
	if err != nil {
		return err
	}
	set := setSpan.Set(len(read))
	for p, at := range read {
		if slices.Contains(topics, p.Topic) && at.Offset >= 0 {
			set.span(Reader{Machine: machine}, p, Span{Checkpoint: at})
		}
	}
	return c.Run(ctx, set)
}
