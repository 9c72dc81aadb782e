package store

import (
	"context"

	"github.com/inorder/inorder/internal/entity"
)

const (
	// shortPage is enough to see what a line waits for, and longPage is for
	// one that is draining. A load reads at most pageRows of those in all.
	shortPage, longPage, pageRows = 4, 500, 4000
	// inlineBody is the largest parked record that comes with its page. A larger
	// one is read when it is needed.
	inlineBody = 2 << 10
	// fewWaits is the most waits of an entity that are simply all read.
	fewWaits = 16
)

// Loaded is what a load found out, beside its entities.
type Loaded struct {
	// Incarnation is as ReadIncarnation returns it.
	Incarnation int64
	// Torn has the loads that are of no use, since their entities changed meanwhile.
	Torn map[*entity.Load]bool
}

// loading is a load in rounds. Each asks about what the one before has found, and takes
// a trip to the database only if it has questions.
type loading struct {
	questions
	loads []*entity.Load
	roomy bool
	pages []page
}

// page is a line's, of up to size events.
type page struct {
	of   *entity.Load
	line *entity.Line
	size int
}

// Load reads the entities' rows, and then what else their events need. Most need
// nothing. Unless roomy, it reads as little of what is parked as it can.
func Load(ctx context.Context, c Conn, loads []*entity.Load, roomy bool) (found Loaded, err error) {
	snapshots := make([]*entity.Snapshot, len(loads))
	for i, l := range loads {
		snapshots[i] = &l.Snapshot
	}
	sets := []*Set{incarnationInto(&found.Incarnation), rowsOf(readRow, snapshots)}
	defer Recycle(sets...)
	if err := c.Run(ctx, sets...); err != nil {
		return found, err
	}
	g := loading{loads: loads, roomy: roomy}
	for _, round := range []func(){g.askFewWaits, g.askManyWaits, g.askOtherSources, g.askPages, g.askAboutPages} {
		round()
		if err := g.answer(ctx, c); err != nil {
			return found, err
		}
	}
	found.Torn, err = findTorn(ctx, c, loads)
	return found, err
}

func (g *loading) askFewWaits() {
	for _, l := range g.loads {
		if l.Open(); l.Row.OthersWait {
			g.ask(askOtherWaits, &l.Snapshot).Int(fewWaits + 1)
		}
		g.askForgotten(&l.Snapshot, l.Secret)
	}
}

func (g *loading) askManyWaits() {
	for _, l := range g.loads {
		if l.Partial = l.Row.OthersWait && l.Waits() > fewWaits; !l.Partial {
			continue
		}
		for _, line := range l.Lines[1:] {
			if line.Parked == 0 {
				g.askOfLine(askWait, &l.Snapshot, line)
			}
		}
		groups, n := l.Groups()
		for _, group := range groups {
			g.ask(askWaitsAlike, &l.Snapshot).Text(string(group)).Int(int64(n))
		}
	}
}

func (g *loading) askOtherSources() {
	for _, l := range g.loads {
		if l.Row.OthersWait {
			l.ChooseLines()
		}
		g.askSources(&l.Snapshot)
	}
}

func (g *loading) askPages() {
	for _, l := range g.loads {
		s := &l.Snapshot
		for _, src := range l.Sources {
			g.recall(s, src, l.ArrivalsInDoubt(src))
		}
		if l.Row.Waiting {
			g.askOfLine(askWait, s, l.Line)
		}
		for _, line := range l.Lines {
			if line == l.Line && l.Row.Waiting || line.Parked > 0 && !line.Unread {
				g.pages = append(g.pages, page{l, line, shortPage})
			}
		}
		if l.WantsDeadlines() {
			g.ask(askDeadlines, s)
		}
		if l.LargeData {
			g.ask(askData, s)
		}
	}
	for i := range g.pages {
		p := &g.pages[i]
		if g.roomy && p.of.Draining {
			p.size = min(longPage, max(shortPage, pageRows/len(g.pages)))
		}
		g.askOfLine(askPage, &p.of.Snapshot, p.line).Int(int64(p.size), inlineBody*Flag(g.roomy))
		if at := p.of.Body; at != nil && at.Line == p.line.ID { // it is answered after the page
			g.askOfLine(askBody, &p.of.Snapshot, p.line).Int(at.Rank, at.Arrival)
		}
	}
}

func (g *loading) askAboutPages() {
	for _, p := range g.pages {
		s, line := &p.of.Snapshot, p.line
		if n := int64(len(line.Page)); len(line.Page) < p.size || line.Parked < n { // the count was read apart
			line.Parked = n
		}
		src, doubts := p.of.ParkedInDoubt(line)
		g.recall(s, src, doubts)
	}
}

func findTorn(ctx context.Context, c Conn, loads []*entity.Load) (map[*entity.Load]bool, error) {
	var doubtful []*entity.Load
	var again []*entity.Snapshot
	for _, l := range loads {
		if l.MayBeTorn() {
			doubtful, again = append(doubtful, l), append(again, &entity.Snapshot{Machine: l.Machine, Key: l.Key})
		}
	}
	if len(doubtful) == 0 {
		return nil, nil
	}
	err := c.Run(ctx, rowsOf(readRow, again))
	torn := map[*entity.Load]bool{}
	for i, l := range doubtful {
		torn[l] = again[i].Row.Revision != l.Row.Revision
	}
	return torn, err
}
