package store

import (
	"context"
	"slices"

	"github.com/inorder/inorder/internal/entity"
)

// question is a read about one entity. Its first parameters are the entity and i,
// which is also the first column of its answers.
type question struct {
	*Statement
	// scan returns where the other columns go, and what to do with them then.
	scan func() (dest []any, take func(subject) error)
}

// subject is the entity that a question is about, and perhaps one of its sources or lines.
type subject struct {
	of     *entity.Snapshot
	source *entity.Source
	line   *entity.Line
}

func newQuestion(params, sql string, scan func() ([]any, func(subject) error)) *question {
	return &question{NewStatement(RefParams+"i "+params, sql), scan}
}

// questions gathers reads about several entities, to be sent together.
type questions struct {
	about []subject
	sets  []*Set
}

// ask returns the set to which the question's own parameters are to be added.
func (qs *questions) ask(q *question, s *entity.Snapshot) *Set { return qs.askAbout(q, subject{of: s}) }

// askOfSource is ask for a question whose first parameter of its own is the source.
func (qs *questions) askOfSource(q *question, s *entity.Snapshot, src *entity.Source) *Set {
	return qs.askAbout(q, subject{of: s, source: src}).Text(src.Name)
}

// askOfLine is the same for a source and apart.
func (qs *questions) askOfLine(q *question, s *entity.Snapshot, l *entity.Line) *Set {
	return qs.askAbout(q, subject{of: s, line: l}).Text(l.ID.Source, l.ID.Type)
}

func (qs *questions) askAbout(q *question, about subject) *Set {
	at := slices.IndexFunc(qs.sets, func(set *Set) bool { return set.Statement == q.Statement })
	if at < 0 {
		var i int64
		dest, take := q.scan()
		dest = append([]any{&i}, dest...)
		at, qs.sets = len(qs.sets), append(qs.sets, q.Set(0))
		qs.sets[at].Each = func(r Row) error {
			if err := r.Scan(dest...); err != nil {
				return err
			}
			return take(qs.about[i])
		}
	}
	qs.about = append(qs.about, about)
	return qs.sets[at].Ref(refOf(about.of)).Int(int64(len(qs.about) - 1))
}

// answer fills the snapshots in, and leaves qs empty.
func (qs *questions) answer(ctx context.Context, c Conn) (err error) {
	if len(qs.sets) > 0 {
		err = c.Run(ctx, qs.sets...)
		Recycle(qs.sets...)
	}
	*qs = questions{}
	return err
}

var (
	askSource = newQuestion("source:bytea", "SELECT @i, packed FROM inorder_sources WHERE"+ofEntity+ofSource, func() ([]any, func(subject) error) {
		var packed []byte
		return []any{&packed}, func(s subject) error {
			s.source.Read(entity.Packed(packed))
			return damage(s.of.Key, entity.Packed(packed).Check())
		}
	})
	askEverySource = newQuestion("", "SELECT @i, source, packed FROM inorder_sources WHERE"+ofEntity+"ORDER BY source", func() ([]any, func(subject) error) {
		var name, packed []byte
		return []any{&name, &packed}, func(s subject) error {
			s.of.FoundSource(string(name), entity.Packed(packed))
			return damage(s.of.Key, entity.Packed(packed).Check())
		}
	})
	askData = newQuestion("", "SELECT @i, data FROM inorder_entities WHERE"+ofEntity, func() ([]any, func(subject) error) {
		var data []byte
		return []any{&data}, func(s subject) error { s.of.Data = data; return nil }
	})
	askDeadlines = newQuestion("", "SELECT @i, event, version, since, due_at, wake_at, owner, raised FROM inorder_deadlines WHERE"+ofEntity,
		func() ([]any, func(subject) error) {
			var d entity.Deadline
			var raised int64
			return []any{&d.Event, &d.Version, &d.Since, &d.DueAt, &d.WakeAt, &d.Owner, &raised}, func(s subject) error {
				d.Raised = raised != 0
				s.of.Deadlines = append(s.of.Deadlines, d)
				entity.SortDeadlines(s.of.Deadlines) // ORDER BY would set up a sort for each entity
				return nil
			}
		})
)

// askSources asks for those at hand that the row does not have.
func (qs *questions) askSources(s *entity.Snapshot) {
	for _, src := range s.Sources {
		if src.Unread {
			src.Unread = false
			qs.askOfSource(askSource, s, src)
		}
	}
}

const (
	selectBlocks = "SELECT @i, reset_at, low, high, version, oldest, steps FROM inorder_history WHERE" + ofEntity + ofSource
	blockOrder   = " ORDER BY reset_at, high, version"
)

func scanBlock() ([]any, func(subject) error) {
	var b entity.Block
	var steps []byte
	type id struct {
		of      *entity.Source
		version int64
	}
	taken := map[id]bool{}
	return []any{&b.ResetAt, (*int64)(&b.Low), (*int64)(&b.High), &b.Version, &b.Oldest, &steps},
		func(s subject) error {
			if taken[id{s.source, b.Version}] { // a block comes once for each number that it may hold
				return nil
			}
			taken[id{s.source, b.Version}], b.Source, b.Steps = true, s.source.Name, entity.Steps(steps)
			s.source.Blocks = append(s.source.Blocks, b)
			return damage(s.of.Key, b.Steps.Check())
		}
}
