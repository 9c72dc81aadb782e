package faults

import (
	"context"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/inorder/inorder/consumer"
	"github.com/inorder/inorder/consumer/stream"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/statemachine"
)

// rereadable is a tape's reader that says where its log starts, and whether it is compacted.
type rereadable struct {
	*tapeReader
	earliest  stream.Offset
	topicID   string
	compacted []string
	// cleared, if set, is called by the OnRebuild hook.
	cleared func()
}

func (r *rereadable) Starts(context.Context, []string) (map[stream.Partition]stream.Checkpoint, error) {
	return map[stream.Partition]stream.Checkpoint{r.tape.partition: {Offset: r.earliest, TopicID: r.topicID}}, nil
}

func (r *rereadable) Compacted(context.Context, []string) ([]string, error) { return r.compacted, nil }

func (r *rereadable) Reread(ctx context.Context, from map[stream.Partition]stream.Checkpoint, deliver func(stream.Batch) error) error {
	for next := from[r.tape.partition].Offset; ; {
		b, grown := r.tape.from(next)
		if err := deliver(b); err != nil {
			return err
		}
		if next = b.Next; wait(ctx, grown) != nil {
			return ctx.Err()
		}
	}
}

// requestRebuild has a consumer run that reads log, and returns what tells the result once there is one.
func (s *site) requestRebuild(log *rereadable) (result func() string) {
	s.t.Helper()
	s.tune = func(c *consumer.Config) { log.tapeReader, c.Source = c.Source.(*tapeReader), log }
	s.hooks = func(c *consumer.Consumer) {
		c.OnRebuild("order", func(_ context.Context, w *consumer.Write) error {
			if w.Exec("DELETE FROM effects"); log.cleared != nil {
				log.cleared()
			}
			return nil
		})
	}
	_, _, err := s.entities().RequestChore(s.t.Context(), store.Rebuild, "", "", 1, false)
	check(s.t, err)
	s.start(s.tape)
	return func() (result string) {
		eventually(s.t, "the rebuild has ended", true, func() bool {
			result = strings.Join(s.column("SELECT result FROM inorder_repairs WHERE action = 'rebuild' AND done_at > 0"), "")
			return result != ""
		})
		return result
	}
}

// wantRefusal also checks that the entity B and its effect are as they were, and go on.
func (s *site) wantRefusal(result, cause string) {
	s.t.Helper()
	if !strings.HasPrefix(result, store.Nothing) || !strings.Contains(result, cause) {
		s.t.Fatalf("the rebuild ended with %q, and not for %q", result, cause)
	}
	equal(s.t, "the round", 0, s.era().Round)
	s.tape.send("B2 pay")
	s.awaitEffects("B", "1 create, 2 pay")
}

func (s *site) movesC(_ context.Context, _ consumer.Event, w *consumer.Write) error {
	table, err := s.machine.Compile()
	s.inTx(w, func(move transitionFunc) error { _, err := move(table, "C", "create"); return err })
	return err
}

func noteReplay(_ context.Context, e consumer.Event, w *consumer.Write) error {
	w.Exec(insertWhat, e.Key, fmt.Sprint(nameOf(e), " ", e.Replay))
	return nil
}

func TestReplayTellsARecordFromTheOneWhosePlaceItTook(t *testing.T) {
	t.Parallel()
	onEachSite(t, "of a parked one", func(t *testing.T, s *site) {
		s.handlers["create"] = noteReplay
		s.feed("B2 pay")
		s.tape.elect(0, "A1 create") // and nothing shows the cut
		s.feed()
		s.requestRebuild(new(rereadable))()
		s.wantEffects("A", "1 create true")
	})
	onEachSite(t, "during the rebuild", func(t *testing.T, s *site) {
		s.handlers["create"] = noteReplay
		s.tape.elect(1, "B1 create")
		s.feed()
		s.requestRebuild(&rereadable{cleared: func() { s.tape.elect(2, "A1 create") }})()
		s.tape.seek(0) // as the source would have it
		s.tune = func(*consumer.Config) {}
		s.feed()
		s.wantEffects("A", "1 create false")
	})
}

func TestReplayIsSetForWhatWasHandledWhicheverRecordBringsIt(t *testing.T) {
	t.Parallel()
	onEachSite(t, "", func(t *testing.T, s *site) {
		s.handlers["create"], s.handlers["pay"] = noteReplay, noteReplay
		s.machine.Fields.Seq = []string{"body.number"}
		s.feed("A1 create", "B2 pay", "C1 create") // all are malformed
		s.machine.Fields.Seq = nil
		s.feed("A1 create", "B2 pay", "D2 pay")
		equal(t, "the result", "read 6 offsets again", s.requestRebuild(new(rereadable))())
		s.tape.send("B1 create", "D1 create")
		s.awaitEffects("B", "1 create false, 2 pay false")
		s.awaitEffects("D", "1 create false, 2 pay false")
		s.wantEffects("A", "1 create true")
		s.wantEffects("C", "1 create false")

		es, era := s.entities(), s.era()
		check(t, es.KeepTruncation(t.Context(), stream.Truncation{Partition: s.tape.partition, From: 8, To: 4}, 1))
		stretches, err := es.ReadStretches(t.Context(), era.Round)
		check(t, err)
		equal(t, "where new records begin once the log is cut", 4, stretches[s.tape.partition].Cut)
		equal(t, "the era by which consumers hear of that", era.Number+1, s.era().Number)
	})
}

func TestRebuildRefusesWhatItCouldNotBringBack(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		cause string
		do    func(*site, *rereadable)
	}{
		"Transition": {"Transition has moved", func(s *site, _ *rereadable) {
			s.handlers["create"] = s.movesC
			s.feed("A1 create")
		}},
		"an import": {"were imported", func(s *site, _ *rereadable) { s.importAt("A", "open", 4) }},
		"OnUnseen": {"set by OnUnseen", func(s *site, _ *rereadable) {
			s.hooks = func(c *consumer.Consumer) {
				c.OnUnseen("order", func(context.Context, []string) (map[string]consumer.Standing, error) {
					return map[string]consumer.Standing{"A": {State: "open"}}, nil
				})
			}
			s.feed("A5 pay")
		}},
		"a reset": {"was reset", func(s *site, _ *rereadable) {
			s.feed("A1 create")
			s.reset("A")
		}},
		"a deadline": {"deadlines have raised", func(s *site, _ *rereadable) {
			s.machine.Transitions = append(moves("create new open", "edit open open", "pay open paid", "ship paid shipped"),
				statemachine.Transition{Event: "lapse", From: []string{"shipped"}, To: "lapsed", After: time.Second})
			s.feed("A1 create", "A2 pay", "A3 ship")
			s.anHourLater()
			s.wantStanding("A", "lapsed at 3")
		}},
		"the gap hook": {"gap hook has supplied", func(s *site, _ *rereadable) {
			s.hooks = func(c *consumer.Consumer) {
				c.OnGapTimeout("order", func(context.Context, consumer.Gap) ([]stream.Record, error) {
					return []stream.Record{recordOf("A1 create")}, nil
				})
			}
			s.feed("A2 pay")
			s.anHourLater()
			s.wantStanding("A", "paid at 2")
		}},
		"retention":  {"the log now starts at 1", func(_ *site, log *rereadable) { log.earliest = 1 }},
		"compaction": {"orders is compacted", func(_ *site, log *rereadable) { log.compacted = []string{"orders"} }},
		"a new topic that no consumer has met": {"has been replaced", func(s *site, log *rereadable) {
			s.meetTopic("old")
			log.topicID = "new"
		}},
		"a new topic": {"has lost records", func(s *site, _ *rereadable) {
			s.meetTopic("old")
			s.meetTopic("new")
		}},
		"a truncation": {"has lost records", func(s *site, _ *rereadable) {
			check(s.t, s.entities().KeepTruncation(s.t.Context(), stream.Truncation{Partition: s.tape.partition, From: 2, To: 1}, 1))
		}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, log := sqliteSite(t), new(rereadable)
			s.feed("B1 create")
			c.do(s, log)
			s.wantRefusal(s.requestRebuild(log)(), c.cause)
		})
	}
}

// meetTopic has the group start where it is, in a topic with that id.
func (s *site) meetTopic(id string) {
	s.t.Helper()
	ctx, d := s.t.Context(), store.DriverOf(s.store)
	start := store.Checkpoints{s.tape.partition: {Offset: s.tape.offset(), TopicID: id}}
	_, err := store.GroupProgress{Driver: d, Group: "shop"}.Begin(ctx, nil, start, []store.Reader{{Machine: "order", Topics: s.machine.Topics}})
	check(s.t, err)
}

func (s *site) anHourLater() {
	s.tune = func(c *consumer.Config) { c.Now = func() time.Time { return time.Now().Add(time.Hour) } }
	s.feed()
}

func TestCutThatARewindHidesIsNoticedOnce(t *testing.T) {
	t.Parallel()
	onEachSite(t, "", func(t *testing.T, s *site) {
		s.tape.id = "id"
		s.tape.elect(1, "B1 create", "C1 create")
		s.feed()
		s.tape.elect(2, "B1 create")
		equal(t, "the truncations", 1, s.feed().Truncations)
		s.tape.elect(3, "B1 create")
		equal(t, "further truncations of the same records", 0, s.feed().Truncations)
		s.wantRefusal(s.requestRebuild(&rereadable{topicID: "id"})(), "has lost records")
	})
}

func TestCutIsNoticedByAMachineThatTakesNoRecords(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.tape.id = "id"
	s.tape.elect(1, "B1 create", "C1 create")
	s.feed()
	check(t, store.Rebuilding{Entities: s.entities(), Era: s.era()}.Enter(t.Context(), store.Stopping))
	s.tape.elect(2, "A1 create")
	equal(t, "the truncations", 1, s.feed().Truncations)
}

func TestSpanGoesOnThroughRecordsOfAnEarlierTermThanItsOwn(t *testing.T) {
	t.Parallel()
	s := sqliteSite(t)
	s.tape.id = "id"
	s.tape.elect(1, "A1 create")
	s.feed()
	s.exec("UPDATE inorder_spans SET term = 2") // as when it was cut back for a leader whose own records were lost in turn
	s.tape.send("A2 pay")
	s.feed()
	progress, err := store.ReadProgress(t.Context(), s.entities(), "shop", "order")
	check(t, err)
	equal(t, "how far the machine has come", 2, progress[s.tape.partition].Offset)
}

func TestRebuildRefusesForATransitionThatCommitsLate(t *testing.T) {
	t.Parallel()
	onBoundPostgres(t, "on postgres", func(t *testing.T, s *site) {
		es := s.entities()
		st := s.stalled(func(st *stall) error {
			return stalling{Driver: es.Driver, stall: st}.InTx(t.Context(), func(c store.Conn) error {
				return store.AmendOne(t.Context(), c, es.Machine, "C", func(found *entity.Snapshot) (*entity.Change, error) {
					change, _, _ := found.Transition("create", entity.Standing{}, 1)
					return change, nil
				})
			})
		})
		s.clearing()
		result := s.requestRebuild(new(rereadable))
		check(t, st.end())
		s.wantRefusal(result(), "Transition has moved")
		s.wantStanding("C", "open")
	})
}
