package admin

import (
	"cmp"
	"context"
	"encoding/base64"
	"errors"
	"fmt"
	"math"
	"strings"
	"time"
	"unicode"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
	"github.com/inorder/inorder/sequence"
)

// Explanation is what happened to an entity, what it waits for and what frees it.
type Explanation struct {
	Machine string `json:"machine"`
	Entity
	// Summary says in a sentence or two how the entity stands.
	Summary string `json:"summary"`
	// Wait is nil unless events are parked.
	Wait *Wait `json:"wait"`
	// Remedies are the repairs that apply, the likeliest first.
	Remedies []Remedy `json:"remedies"`
	// Timeline is oldest first. Truncated says that it leaves entries out.
	Timeline  []Entry `json:"timeline"`
	Truncated bool    `json:"truncated"`
	// Pruned says that a prune has removed earlier steps.
	Pruned bool `json:"pruned,omitempty"`
}

// Wait is what stands between an entity and its first parked event.
type Wait struct {
	// Kind is gap or gap_timeout for a missing number, retry for a failing handler
	// or hook, hold for a handler that asked for an operator, unknown_event,
	// illegal_transition or below_first for what the machine forbids, and ready
	// while a consumer is due to drain the entity.
	Kind  string    `json:"kind"`
	Cause string    `json:"cause"`
	Since time.Time `json:"since"`
	// Seq and Type are those of the first of the Parked events.
	Seq    *sequence.Number `json:"seq"`
	Type   string           `json:"type"`
	Parked int64            `json:"parked"`
	// Attempts and NextAttempt are set for the kind retry.
	Attempts    int64     `json:"attempts,omitempty"`
	NextAttempt time.Time `json:"next_attempt,omitzero"`
}

// Remedy is a repair that would do something for an entity.
type Remedy struct {
	// Action is skip, retry or reset.
	Action string `json:"action"`
	// Advice says when to use it, and what it does.
	Advice string `json:"advice"`
	// Command requests it, and is quoted for a POSIX shell.
	Command string `json:"command"`
}

// ExplainOptions says how much [Admin.Explain] reads.
type ExplainOptions struct {
	// Limit bounds each kind of entry in the timeline: the first parked events,
	// and the latest of everything else. The default is 100.
	Limit int
	// Payloads adds the records of parked and rejected events, and malformed ones.
	Payloads bool
	// PayloadBytes, if positive, cuts each record's value and headers to that length.
	PayloadBytes int
}

// Explain tells an entity's story, or returns [ErrNotFound]. A key that has had only
// malformed records has a story too, but no state.
func (a *Admin) Explain(ctx context.Context, key string, opts ExplainOptions) (Explanation, error) {
	if opts.Limit < 0 {
		return Explanation{}, fmt.Errorf("%w: the limit is negative", ErrInvalid)
	}
	s, err := a.inspect(ctx, key)
	if err != nil && (key == "" || !errors.Is(err, ErrNotFound)) {
		return Explanation{}, err
	}
	t := timeline{
		scope:        store.Scope{Key: key, Limit: min(cmp.Or(opts.Limit, 100), math.MaxInt-1) + 1, Bodies: opts.Payloads},
		payloadBytes: opts.PayloadBytes,
	}
	if err := t.read(ctx, a.entities); err != nil {
		return Explanation{}, err
	}
	x := Explanation{Machine: a.entities.Machine.Name, Remedies: []Remedy{}, Timeline: t.entries, Truncated: t.truncated}
	switch {
	case s == nil && len(t.malformed) == 0:
		return Explanation{}, err
	case s == nil:
		x.Keyed, x.Summary = keyed(key), "It has had no event."+unreadable(t.malformed)
		return x, nil
	}
	restart, suspects := s.Restart(), t.suspects(s)
	x.Entity, x.Wait, x.Remedies = standingOf(s), waitOf(s), a.remedies(s, restart, len(suspects) > 0)
	x.Summary = summary(s, x.Wait, restart) + unreadable(suspects)
	x.Pruned, err = t.pruned(ctx, a.entities, s)
	return x, err
}

// unreadable is a sentence about malformed records, which are given newest first.
func unreadable(records []store.Kept) string {
	if len(records) == 0 {
		return ""
	}
	return fmt.Sprintf(" %s with its key could not be read: %s.", words.Count(len(records), "record"), records[0].Cause)
}

func (a *Admin) inspect(ctx context.Context, key string) (*entity.Snapshot, error) {
	found, err := a.entities.Inspect(ctx, []string{key})
	switch {
	case err != nil:
		return nil, err
	case found[0].Row.Revision == 0:
		return nil, a.notFound(key)
	}
	return found[0], nil
}

func standingOf(s *entity.Snapshot) Entity {
	return Entity{keyed(s.Key), number(s.Row.Last), s.Row.State}
}

func waitOf(s *entity.Snapshot) *Wait {
	if len(s.Page) == 0 || s.Wait.Kind == "" {
		return nil
	}
	w := &Wait{
		Kind: string(s.Wait.Kind), Cause: s.Wait.Cause, Since: moment(s.Wait.Since),
		Seq: number(s.Page[0].Seq), Type: s.Page[0].Type, Parked: s.Parked,
	}
	switch {
	case s.AtGap() && w.Cause != "":
		w.Cause = "missing " + s.Missing().String() + "; the gap hook failed: " + w.Cause
	case s.AtGap():
		w.Cause = "missing " + s.Missing().String()
	case s.Wait.Kind == entity.WaitRetry:
		w.Attempts = s.Wait.Attempts
		if s.Wait.Owner == 0 && s.Wait.WakeAt > entity.WakeNow {
			w.NextAttempt = moment(s.Wait.WakeAt)
		}
	}
	return w
}

func summary(s *entity.Snapshot, w *Wait, restart entity.Restart) string {
	var text string
	switch {
	case w == nil:
		text = "It waits for nothing."
	case s.AtGap():
		text = fmt.Sprintf("It waits for %s, with %s parked.", s.Missing().String(), words.Count(w.Parked, "event"))
	case s.Wait.Kind == entity.WaitReady:
		text = fmt.Sprintf("It waits for a consumer to drain %s.", words.Count(w.Parked, "event"))
	case s.Row.Unseen:
		text = fmt.Sprintf("It waits for the OnUnseen hook to say where it stands, with %s parked. Fix the hook, or `inorder import` it.",
			words.Count(w.Parked, "event"))
	case s.Wait.Kind == entity.WaitRetry:
		text = fmt.Sprintf("Its event %q has failed %s and is being retried, with %s parked.",
			w.Type, words.Count(w.Attempts, "time"), words.Count(w.Parked, "event"))
	default:
		text = fmt.Sprintf("It is held at its event %q, with %s parked.", w.Type, words.Count(w.Parked, "event"))
	}
	if n := len(restart.Refused); n > 0 {
		text += fmt.Sprintf(" It has rejected %s for bearing a number that it had passed.", words.Count(n, "event"))
	}
	return text
}

func (a *Admin) remedies(s *entity.Snapshot, restart entity.Restart, unread bool) []Remedy {
	remedies := []Remedy{}
	offer := func(action, when string) {
		if plan := s.Repair(action, now()); plan.Change != nil {
			remedies = append(remedies, Remedy{action, when + ", " + plan.Text + ".", a.command(action, s.Key)})
		}
	}
	const restarted = "If the producer restarted its numbering"
	if len(restart.Refused) > 0 && !restart.Final {
		offer(entity.Reset, restarted)
	}
	switch {
	case s.Wait.Kind == entity.WaitReady:
		return remedies
	case s.Row.Unseen:
		return append(remedies, Remedy{entity.Retry, "Once the hook is fixed, ask it again now.", a.command(entity.Retry, s.Key)})
	case s.AtGap() && unread:
		offer(entity.Skip, "The malformed record may be what is missing: have it sent again, or correct the mapping and read it again. Only if neither can be done")
	case s.AtGap():
		offer(entity.Skip, "If the producer cannot send what is missing")
	case s.Wait.Kind == entity.WaitRetry, s.Wait.Kind == entity.WaitHold:
		offer(entity.Retry, "Once the cause is fixed")
		offer(entity.Skip, "If it can never succeed")
	default:
		offer(entity.Skip, "A changed machine frees the entity by itself. If the event is at fault")
	}
	if len(s.Rewind()) > 0 {
		offer(entity.Retry, "If the cause of the rejection is fixed")
	}
	if restart.Final { // life has gone on, so a stray event is likelier
		offer(entity.Reset, restarted)
	}
	return remedies
}

func (a *Admin) command(action, key string) string {
	command := "inorder " + action + " --machine=" + words.Shell(a.entities.Machine.Name)
	switch {
	case Text(key).IsZero() || strings.ContainsFunc(key, func(r rune) bool { return !unicode.IsPrint(r) }):
		return command + " --key-base64 " + base64.StdEncoding.EncodeToString([]byte(key))
	case strings.HasPrefix(key, "-"):
		command += " --"
	}
	return command + " " + words.Shell(key)
}
