package admin

import (
	"context"
	"encoding/hex"
	"fmt"
	"regexp"
	"strconv"
	"time"

	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/internal/store"
	"github.com/inorder/inorder/sequence"
)

// Subject is what a list has a row for.
type Subject string

// The subjects. Entities are listed by key, waits oldest first, and the rest newest first.
const (
	OfEntities   Subject = "entities"
	OfWaits      Subject = "stuck"
	OfViolations Subject = "violations"
	OfRejected   Subject = "rejected"
	OfMalformed  Subject = "malformed"
	// OfRequests is the repairs that are pending.
	OfRequests Subject = "requests"
	// OfDeadlines is the deadlines that are due, of the kinds lagging and delayed.
	OfDeadlines Subject = "deadlines"
)

// These stand for several kinds of [Wait] in a [Selection], as [Backlog] groups them.
const (
	AnyGap      = "gaps"
	AnyHeld     = "held"
	AnyDeferred = "early"
)

var (
	logs = map[Subject]store.Log{
		OfViolations: store.ViolationLog, OfRejected: store.RejectedLog, OfMalformed: store.MalformedLog, OfRequests: store.RequestLog,
		OfDeadlines: store.DeadlineLog,
	}
	kindGroups = map[string][]entity.WaitKind{AnyGap: gapKinds, AnyHeld: heldKinds, AnyDeferred: deferredKinds}
)

// Selection describes the rows of a list. A field that is zero matches any.
type Selection struct {
	Of Subject
	// Prefix is what the key starts with.
	Prefix string
	// Kind is that of a wait or a violation, a rejection's reason or a repair's
	// action. Without it, the waits ready and queued do not count.
	Kind string
	// State applies to entities and violations.
	State string
	// Type and Since apply to all but entities and waits.
	Type  string
	Since time.Time
}

// Item is a row of a list. It has the fields that its subject has.
type Item struct {
	Keyed
	Sourced
	At    time.Time `json:"at,omitzero"`
	Kind  string    `json:"kind,omitempty"`
	State string    `json:"state,omitempty"`
	// Seq is an entity's last number, or that of the event that the row is about.
	Seq    *sequence.Number `json:"seq"`
	Type   string           `json:"type,omitempty"`
	Detail string           `json:"detail,omitempty"`
	Parked int64            `json:"parked,omitempty"`
}

// Listing is one page of a list.
type Listing struct {
	Items []Item `json:"items"`
	// Next leads to the following page, and is empty on the last.
	Next string `json:"next,omitempty"`
}

const maxListed = 10_000

// List returns up to limit rows, from the start or after the page whose Next is given.
// A late page costs no more than the first.
func (a *Admin) List(ctx context.Context, s Selection, after string, limit int) (Listing, error) {
	b, err := s.browse(after, limit)
	if err != nil {
		return Listing{}, err
	}
	var rows []store.Listed
	switch log, isLog := logs[s.Of]; {
	case isLog:
		rows, err = a.entities.BrowseLog(ctx, log, b)
	case s.Of == OfWaits:
		rows, err = a.entities.BrowseWaits(ctx, b)
	case s.Of == OfEntities:
		rows, err = a.entities.BrowseEntities(ctx, b)
	default:
		err = fmt.Errorf("%w: there is no list of %q", ErrInvalid, s.Of)
	}
	if err != nil {
		return Listing{}, err
	}
	var l Listing
	if len(rows) > limit {
		last := rows[limit-1]
		rows, l.Next = rows[:limit], fmt.Sprintf("%d.%d.%x", last.At, last.Tie, last.Key)
	}
	if s.Of == OfWaits {
		stuck, err := a.stuck(ctx, rows, b.Kinds)
		l.Items = convert(stuck, func(e Stuck) Item {
			return Item{e.Keyed, e.Wait.Sourced, e.Wait.Since, e.Wait.Kind, e.State, e.Wait.Seq, e.Wait.Type, e.Wait.Cause, e.Wait.Parked}
		})
		return l, err
	}
	l.Items = convert(rows, func(r store.Listed) Item {
		return Item{
			Keyed: keyed(r.Key), Sourced: sourced(r.Source), At: moment(r.At), Kind: r.Kind,
			State: a.state(r.State), Seq: number(r.Seq), Type: a.event(r.Type), Detail: r.Detail,
		}
	})
	return l, nil
}

// browse asks for one row more than limit, to tell whether there are more.
func (s Selection) browse(after string, limit int) (b store.Browse, err error) {
	if limit < 1 || limit > maxListed {
		return b, fmt.Errorf("%w: a page has 1 to %d rows", ErrInvalid, maxListed)
	}
	b = store.Browse{State: s.State, Type: s.Type, Prefix: s.Prefix, Limit: limit + 1}
	if !s.Since.IsZero() {
		b.Since = s.Since.UnixMicro()
	}
	if s.Of == OfDeadlines {
		b.Until = now()
	}
	b.Kinds = s.kinds()
	if after != "" {
		b.After, err = parsePlace(after)
	}
	return b, err
}

var placeText = regexp.MustCompile(`^(-?\d{1,18})\.(\d{1,6})\.((?:[0-9a-f]{2})*)$`)

func parsePlace(text string) (*store.Bookmark, error) {
	parts := placeText.FindStringSubmatch(text)
	if parts == nil {
		return nil, fmt.Errorf("%w: %q is not where a page ended", ErrInvalid, text)
	}
	at, _ := strconv.ParseInt(parts[1], 10, 64) // the pattern admits only what these can read
	tie, _ := strconv.Atoi(parts[2])
	key, _ := hex.DecodeString(parts[3])
	return &store.Bookmark{At: at, Key: string(key), Tie: tie}, nil
}

func (s Selection) kinds() []string {
	if group := kindGroups[s.Kind]; group != nil || s.Kind == "" {
		return convert(group, func(k entity.WaitKind) string { return string(k) })
	}
	return []string{s.Kind}
}
