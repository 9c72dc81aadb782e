// Package place parses the expressions that say where in a record a field is:
//
//	record.key, record.topic
//	header.NAME
//	body, body.PATH
//	PLACE | json, PLACE | json.PATH
//	PLACE | int32be, PLACE | int64be, PLACE | lower, PLACE | seconds, PLACE | text
//	{all: [PLACE, PLACE]}
//
// A PATH is member names or array indexes joined by dots. A backslash takes
// the meaning from the character after it.
package place

import (
	"errors"
	"fmt"
	"strings"
)

// Op is one kind of step from a record towards a field.
type Op uint8

const (
	// Key starts from the record's key.
	Key Op = iota
	// Topic starts from the name of the record's topic.
	Topic
	// Header starts from the header called Name.
	Header
	// Body starts from the record's value.
	Body
	// Parse reads bytes as JSON, and passes other text.
	Parse
	// Unwrap reads the text of a JSON string as JSON, and passes other values.
	Unwrap
	// Member goes to the member called Name, or the element at that index.
	Member
	// Int64BE reads eight bytes as a big-endian integer.
	Int64BE
	// Int32BE reads four.
	Int32BE
	// Lower puts text in lower case.
	Lower
	// Seconds reads decimal seconds as nanoseconds.
	Seconds
	// Text changes nothing, and marks a position that compares bytewise.
	Text
)

// endings are the filters that nothing can follow.
var endings = map[string]Op{"int64be": Int64BE, "int32be": Int32BE, "lower": Lower, "seconds": Seconds, "text": Text}

func (o Op) givesJSON() bool { return o == Parse || o == Unwrap || o == Member }

// Binary reports whether the step reads bytes that are not text.
func (o Op) Binary() bool { return o == Int64BE || o == Int32BE }

// Step is an Op and, for Header and Member, its name.
type Step struct {
	Op   Op
	Name string
}

// Place is the steps that lead to a field. It is never empty.
type Place []Step

// Last returns the Op that gives the field.
func (p Place) Last() Op { return p[len(p)-1].Op }

// New parses an expression.
func New(expr string) (Place, error) {
	stages := split(expr, '|')
	p, err := start(strings.TrimSpace(stages[0]))
	for i := 1; i < len(stages) && err == nil; i++ {
		before := strings.TrimSpace(stages[i-1])
		if _, ended := endings[before]; ended {
			err = fmt.Errorf("nothing can follow %s", before)
		} else {
			p, err = p.filter(strings.TrimSpace(stages[i]))
		}
	}
	if err != nil {
		return nil, fmt.Errorf("bad place %q: %w", expr, err)
	}
	return p, nil
}

func start(stage string) (Place, error) {
	root, rest, dotted := strings.Cut(stage, ".")
	switch {
	case stage == "record.key":
		return Place{{Op: Key}}, nil
	case stage == "record.topic":
		return Place{{Op: Topic}}, nil
	case strings.HasPrefix(stage, "record.key."):
		return nil, errors.New(`to look inside a JSON key, write "record.key | json.PATH"`)
	case root == "header" && rest != "":
		name, err := unescape(rest)
		return Place{{Header, name}}, err
	case root == "body" && dotted:
		return Place{{Op: Body}, {Op: Parse}}.descend(rest)
	case root == "body":
		return Place{{Op: Body}}, nil
	}
	return nil, errors.New("want record.key, record.topic, header.NAME or body.PATH")
}

func (p Place) filter(stage string) (Place, error) {
	name, path, dotted := strings.Cut(stage, ".")
	switch op, ends := endings[stage]; {
	case ends && op.Binary() && p.Last().givesJSON():
		return nil, fmt.Errorf("%s reads the bytes of a key or header, not JSON", stage)
	case ends:
		return append(p, Step{Op: op}), nil
	case name != "json":
		return nil, errors.New("after | comes json, json.PATH, lower, seconds, text, int32be or int64be; write several places as a list")
	}
	switch p.Last() {
	case Key, Topic, Header:
		p = append(p, Step{Op: Parse})
	case Body:
		p = append(p, Step{Op: Parse}, Step{Op: Unwrap})
	default:
		p = append(p, Step{Op: Unwrap})
	}
	if dotted {
		return p.descend(path)
	}
	return p, nil
}

func (p Place) descend(path string) (Place, error) {
	if len(split(path, '[')) > 1 {
		return nil, errors.New("write an array index after a dot, as in body.items.0.id")
	}
	for _, part := range split(path, '.') {
		name, err := unescape(part)
		if err != nil {
			return nil, err
		}
		if name == "" {
			return nil, errors.New("the path has an empty name")
		}
		p = append(p, Step{Member, name})
	}
	return p, nil
}

// split cuts s at each sep that has no backslash before it.
func split(s string, sep byte) []string {
	var parts []string
	from := 0
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case '\\':
			i++
		case sep:
			parts = append(parts, s[from:i])
			from = i + 1
		}
	}
	return append(parts, s[from:])
}

func unescape(s string) (string, error) {
	var b strings.Builder
	for i := 0; i < len(s); i++ {
		switch s[i] {
		case ',':
			return "", errors.New("write several places as a list, in [brackets]")
		case '\\':
			if i++; i == len(s) {
				return "", errors.New("a backslash has nothing after it")
			}
		}
		b.WriteByte(s[i])
	}
	return b.String(), nil
}
