package admin

import (
	"context"
	"encoding/base64"
	"fmt"
	"slices"
	"strings"
	"unicode"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/internal/words"
)

// Remedy is a repair that would do something for an entity.
type Remedy struct {
	// Action is skip, retry or reset.
	Action string `json:"action"`
	// Advice says when to use it, and what it does.
	Advice string `json:"advice"`
	// Command requests it, and is quoted for a POSIX shell.
	Command string `json:"command"`
	// Sourced is the source to request it for.
	Sourced
}

// advised is how many sources that wait get advice, and how many more that have rejections.
const advised = 3

// advise adds the summary and the remedies, source by source.
func (a *Admin) advise(ctx context.Context, x *Explanation, lines *entity.Snapshot, t *timeline) error {
	var targets []store.Target
	add := func(source string, room int) {
		if target := (store.Target{Key: lines.Key, Source: source}); len(targets) < room && !slices.Contains(targets, target) {
			targets = append(targets, target)
		}
	}
	for _, w := range waitsOf(lines) {
		add(string(w.Source), advised)
	}
	room := len(targets) + advised
	for _, k := range t.rejections {
		add(k.Source, room)
	}
	add("", room+1)
	snapshots, err := a.entities.InspectTargets(ctx, targets)
	if err != nil {
		return err
	}
	var sentences []string
	var told int64
	var suspects []store.Kept
	for _, s := range snapshots {
		restart, w, unread := s.Restart(), waitOf(s), t.suspects(s)
		if w != nil {
			sentences, told = append(sentences, sentence(s, w)), told+1
		} else if x.Wait == nil && len(sentences) == 0 {
			sentences = append(sentences, "It waits for nothing.")
		}
		if n := len(restart.Refused); n > 0 {
			sentences = append(sentences, fmt.Sprintf("%s has rejected %s for bearing a number that it had passed.", subject(s), words.Count(n, "event")))
		}
		if suspects == nil {
			suspects = unread
		}
		for _, r := range a.remedies(s, restart, len(unread) > 0) {
			if reaches, err := a.reaches(ctx, r, s.Key); err != nil {
				return err
			} else if reaches {
				x.Remedies = append(x.Remedies, r)
			}
		}
	}
	if more := x.WaitCount - told; more > 0 {
		sentences = append(sentences, fmt.Sprintf("It has %s.", words.Count(more, "more wait")))
	}
	if x.State != "" && !a.entities.Machine.Table.HasState(x.State) {
		sentences = append(sentences, fmt.Sprintf("The machine no longer declares state %q.", x.State))
	}
	x.Summary = strings.Join(sentences, " ") + unreadable(suspects)
	return nil
}

// reaches reports whether a remedy's command would do what it says. That for a deadline's
// event can name no source, and so goes to any that is more pressing.
func (a *Admin) reaches(ctx context.Context, r Remedy, key string) (bool, error) {
	if !a.sourced || r.Source != "" {
		return true, nil
	}
	s, err := a.pick(ctx, r.Action, key, "")
	return err == nil && s.Name == "" && r.Action != entity.Reset, err
}

func subject(s *entity.Snapshot) string {
	if s.Name == "" {
		return "It"
	}
	return fmt.Sprintf("Source %q", s.Name)
}

// sentence says how the line in focus stands.
func sentence(s *entity.Snapshot, w *Wait) string {
	it, parked, event := subject(s), words.Count(w.Parked, "event"), fmt.Sprintf("event %q", w.Type)
	if w.Deadline {
		event = "deadline's " + event
	}
	whose, its := "Its", "its"
	if s.Name != "" {
		whose, its, event = "The", "the", event+fmt.Sprintf(" of source %q", s.Name)
	}
	switch {
	case s.AtGap():
		return fmt.Sprintf("%s waits for %s, with %s parked.", it, s.Missing().String(), parked)
	case s.Deferred():
		return fmt.Sprintf("%s %s is deferred until state %s, with %s parked.", whose, event, w.Awaits, parked)
	case s.Wait.Kind == entity.WaitReady, s.Wait.Kind.Defers():
		return fmt.Sprintf("%s waits for a consumer to drain %s.", it, parked)
	case s.Row.Unseen:
		return fmt.Sprintf("%s waits for the OnUnseen hook to say where it stands, with %s parked. Fix the hook, or `inorder import` it.", it, parked)
	case s.Wait.Kind == entity.WaitQueued:
		return fmt.Sprintf("%s has %s queued behind the entity's other events.", it, parked)
	case s.Wait.Kind == entity.WaitRetry:
		return fmt.Sprintf("%s %s has failed %s and is being retried, with %s parked.", whose, event, words.Count(w.Attempts, "time"), parked)
	}
	held := fmt.Sprintf("It is held at %s %s, with %s parked.", its, event, parked)
	if strings.Contains(w.Cause, unreadableData) {
		held += " If its data is at fault, correct that in its rows of `" + exportEntities + "`, and `inorder import` them."
	}
	return held
}

// unreadableData is how consumer.JSONData starts the cause of its hold.
const unreadableData = "read the entity's data"

func (a *Admin) remedies(s *entity.Snapshot, restart entity.Restart, unread bool) []Remedy {
	remedies := []Remedy{}
	offer := func(action, when string) {
		if plan := s.Repair(action, now()); plan.Change != nil {
			remedies = append(remedies, a.remedy(action, s, when+", "+plan.Text+"."))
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
		return append(remedies, a.remedy(entity.Retry, s, "Once the hook is fixed, ask it again now."))
	case s.AtGap() && unread:
		offer(entity.Skip, "The malformed record may be what is missing: have it sent again, or correct the mapping and run `"+rereadRecords+"`. Only if neither can be done")
	case s.AtGap():
		offer(entity.Skip, "If the producer cannot send what is missing")
	case s.Deferred():
		offer(entity.Skip, "It goes on by itself once the state allows it. If that will never be")
	case s.Wait.Kind == entity.WaitRetry, s.Wait.Kind == entity.WaitHold:
		offer(entity.Retry, "Once the cause is fixed")
		offer(entity.Skip, "If it can never succeed")
	default:
		offer(entity.Skip, "A changed machine frees the entity by itself. If the event is at fault")
	}
	if len(s.Rewind()) > 0 && !s.Machine.Table.IsFinal(s.Row.State) || raisesAgain(s.Repair(entity.Retry, now())) {
		offer(entity.Retry, "If the cause of the rejection is fixed")
	}
	if restart.Final { // life has gone on, so a stray event is likelier
		offer(entity.Reset, restarted)
	}
	return remedies
}

func (a *Admin) remedy(action string, s *entity.Snapshot, advice string) Remedy {
	command := "inorder " + action + " --machine=" + words.Shell(a.entities.Machine.Name)
	if s.Name != "" {
		advice = subject(s) + ": " + strings.ToLower(advice[:1]) + advice[1:]
	}
	switch {
	case !typable(s.Name):
		command += " --source-base64=" + base64.StdEncoding.EncodeToString([]byte(s.Name))
	case s.Name != "":
		command += " --source=" + words.Shell(s.Name)
	}
	switch {
	case !typable(s.Key):
		command += " --key-base64 " + base64.StdEncoding.EncodeToString([]byte(s.Key))
	case strings.HasPrefix(s.Key, "-"):
		command += " -- " + words.Shell(s.Key)
	default:
		command += " " + words.Shell(s.Key)
	}
	return Remedy{action, advice, command, sourced(s.Name)}
}

func typable(s string) bool {
	return !Text(s).IsZero() && !strings.ContainsFunc(s, func(r rune) bool { return !unicode.IsPrint(r) })
}
