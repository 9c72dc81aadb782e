package entity

import (
	"bytes"
	"cmp"

	"github.com/inorder/inorder/sequence"
)

// Rereading is a parked event, and what a corrected mapping or decoder now finds in its record.
type Rereading struct {
	Was Waiter
	Now *Event
}

// Differs reports whether it is another event of the same source. A fingerprint alone says
// nothing: it may rest on more than the record.
func (r *Rereading) Differs() bool {
	was, now := &r.Was, r.Now
	return was.Source == now.Source &&
		(was.Type != now.Type || was.Seq != now.Seq || was.Wide != now.Wide || was.Body.ID != now.ID || !bytes.Equal(was.Body.Payload, now.Payload))
}

// Reread puts parked events in line as they read now, with the arrivals that they had, and has
// a consumer judge them anew. Their sources must be read.
func (s *Snapshot) Reread(again []Rereading, now Micros) *Change {
	c, added := s.amend(now), map[LineID]int{}
	for _, r := range again {
		w, line, src := r.Was, s.Machine.lineOf(&r.Now.Identity), s.OpenSource(r.Was.Source)
		c.Unpark = append(c.Unpark, Spot{w.Line(), w.Slot})
		added[w.Line()]--
		if w.Seq != r.Now.Seq || w.refused() {
			w.Rank = int64(max(r.Now.Seq, 0))
		}
		w.Identity, w.Body, w.Anonymous, w.Apart, w.Verdict = r.Now.Identity, &r.Now.Body, r.Now.ID == "", line.Type != "", ""
		if src.High = max(src.High, w.Seq); w.Seq == sequence.None {
			src.Place = cmp.Or(src.Place, r.Now.Place)
			c.remember(w.Fingerprint)
		}
		c.Park = append(c.Park, w)
		added[line]++
	}
	c.wakeLines(added)
	c.keepAmended(s.Sources...)
	return c
}
