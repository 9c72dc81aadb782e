package admin

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
)

const (
	// A consumer that runs takes up a request well within this.
	requestPatience = 10 * time.Second
	// And it raises a deadline well within this, unless its group is behind.
	deadlinePatience = time.Minute
	// Nothing in the store shows that a truncation, or a refused rebuild, has been dealt with.
	truncationNotice = 24 * time.Hour
)

var waitAdvice = []struct {
	kind entity.WaitKind
	text string
}{
	{entity.WaitOverdue, "A gap has timed out for %s: have the missing events sent again, or give up on them with `inorder skip`."},
	{entity.WaitDeferredOverdue, "A deferred event has timed out for %s: `inorder explain` names the state that it awaits. Have the event that leads there sent, or `inorder skip`."},
	{entity.WaitRetry, "A handler keeps failing for %s, and is retried with backoff: `inorder explain` shows the error."},
	{entity.WaitHold, "A handler has asked for an operator for %s: fix the cause, then `inorder retry` or `inorder skip`."},
	{entity.WaitUnknownEvent, "An undeclared event or state holds %s: declare it, ignore the event, or `inorder skip`."},
	{entity.WaitIllegal, "An illegal move holds %s: allow it in the machine, or `inorder skip`."},
	{entity.WaitBelowFirst, "A number below sequence.first holds %s: lower that setting, or `inorder skip`."},
}

// Notice is something that an operator should look at.
type Notice struct {
	Text string
	// About lists what is behind it. It is zero if no list does.
	About Selection
}

// upheavals are the notices about the machine as a whole.
func (v Survey) upheavals() (notices []Notice) {
	switch refusal := refusalOf(v.admin.entities.Machine.Name, v.lastRebuild.Result); {
	case v.stage == store.Dropping:
		notices = append(notices, Notice{Text: "The machine is being dropped. If `inorder drop` is no longer running, run it again."})
	case v.stage == store.Dropped:
		notices = append(notices, Notice{Text: "The machine was dropped: take it out of the config."})
	case v.rebuild != nil:
		notices = append(notices, Notice{Text: "The machine is being rebuilt, and its tables are incomplete until that is done (" + v.rebuild.String() + ")."})
	case errors.Is(refusal, ErrIncomplete) && time.Since(moment(v.lastRebuild.DoneAt)) < truncationNotice:
		notices = append(notices, Notice{Text: "A rebuild that was requested has been refused: " + refusal.Error() + "."})
	}
	if i := slices.IndexFunc(v.chores, func(c store.Repair) bool { return c.Result != "" && c.Action != store.Rebuild }); i >= 0 {
		notices = append(notices, Notice{fmt.Sprintf("A request to %s keeps failing, and is tried again: %s", v.chores[i].Action, v.chores[i].Result), Selection{Of: OfRequests}})
	}
	return notices
}

func (a *Admin) attention(s *Status, trouble *store.Trouble) (notices []Notice) {
	add := func(about Selection, format string, args ...any) {
		notices = append(notices, Notice{fmt.Sprintf(format, args...), about})
	}
	initial := a.entities.Machine.Table.Initial()
	if n := a.unstarted(s, trouble); n > 0 {
		add(Selection{Of: OfEntities, State: initial}, "Nearly all entities (%d of %d) cannot get past state %q. If they were under way before this consumer started, "+
			"set their states with `inorder import`. Parked events then drain, and `inorder retry` brings back rejected ones.", n, s.Entities, initial)
	}
	for _, t := range s.Truncations {
		switch {
		case time.Since(t.At) >= truncationNotice:
		case t.From < t.To:
			add(Selection{}, "Kafka let records expire while the machine was behind: it lacks offsets %d to %d of partition %d of topic %q. Have the producer send them again.",
				t.From, t.To-1, t.Partition, t.Topic)
		default:
			add(Selection{}, "Kafka lost records that had been read: at %s, partition %d of topic %q went back from offset %d to %d. "+
				"Their effects stay in this store, but other readers may lack them: have the producer send them again, "+
				"and turn off `unclean.leader.election.enable`.", t.At.Format(time.RFC3339), t.Partition, t.Topic, t.From, t.To)
		}
	}
	if trouble.Unseen > 0 {
		add(Selection{Of: OfWaits, Kind: string(entity.WaitRetry)}, "The OnUnseen hook keeps failing for %s, and is retried with backoff: `inorder explain` shows the error. "+
			"Fix the hook, or set their states with `inorder import`.", words.Count(trouble.Unseen, "entity"))
	}
	waits := maps.Clone(s.Waits)
	waits[string(entity.WaitRetry)] -= trouble.Unseen
	for _, advice := range waitAdvice {
		if n := waits[string(advice.kind)]; n > 0 {
			add(Selection{Of: OfWaits, Kind: string(advice.kind)}, advice.text, words.Count(n, "entity"))
		}
	}
	if due := s.Deadlines; due.Lagging > 0 && time.Since(due.OldestLagging) > deadlinePatience {
		add(Selection{Of: OfDeadlines, Kind: DeadlineLagging}, "%s due, the oldest for %v: the group is behind, or no consumer is running.",
			words.CountAs(due.Lagging, "deadline is", "deadlines are"), time.Since(due.OldestLagging).Round(time.Second))
	}
	stranded := a.stranded(s.States)
	for _, state := range slices.Sorted(maps.Keys(stranded)) {
		add(Selection{Of: OfEntities, State: state}, "The machine no longer declares state %q, which has %s.", state, words.Count(stranded[state], "entity"))
	}
	if n := trouble.Rejected[entity.Conflict]; n > 0 {
		add(Selection{Of: OfRejected, Kind: entity.Conflict}, "%s bore a number that another event had: `"+exportRejected+"` lists them. "+
			"If a producer restarted its numbering, `inorder reset`.", words.Count(n, "event"))
	}
	if s.Malformed > 0 {
		add(Selection{Of: OfMalformed}, "%s could not be read: `"+exportRejected+"` gives the causes.", words.Count(s.Malformed, "record"))
	}
	if age := time.Since(moment(trouble.OldestRequest)); s.PendingRepairs > 0 && age > requestPatience && (s.Rebuild == nil || s.Rebuild.Stage == "requested") {
		add(Selection{Of: OfRequests}, "No consumer has carried out %s, the oldest from %v ago: is one running?",
			words.Count(s.PendingRepairs, "repair"), age.Round(time.Second))
	}
	return notices
}

// unstarted returns the number of entities in the initial state if that is
// nearly all, and their events go nowhere: the mark of a forgotten import.
func (a *Admin) unstarted(s *Status, trouble *store.Trouble) int64 {
	initial := s.States[a.entities.Machine.Table.Initial()]
	stopped := s.having(entity.WaitGap, entity.WaitOverdue, entity.WaitDeferredOverdue, entity.WaitIllegal) + trouble.Rejected[entity.IllegalTransition]
	if n := min(initial, stopped); n >= 3 && n*5 >= s.Entities*4 {
		return n
	}
	return 0
}
