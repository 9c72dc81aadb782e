package identity

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/inorder/inorder/internal/decode"
	"github.com/inorder/inorder/internal/entity"
	"github.com/inorder/inorder/sequence"
)

// maxMentions is the most mentions of its type that are looked for in an event's content.
const maxMentions = 8

// Aliases returns the fingerprints that an event would have had under its type's other names.
// One that is known by its id or its offset needs none.
//
// The content may hold the type, and only its decoder knows where. So it is tried as it is,
// with each mention of the type replaced, and with all of them.
func Aliases(m *entity.Machine, key string, id *entity.Identity, body *entity.Body) (aliases []int64) {
	if body.ID != "" || id.Seq < 0 && id.Wide == "" {
		return nil
	}
	as := func(name string, content []byte) int64 {
		e := decode.Event{Key: key, Source: id.Source, Seq: max(id.Seq, sequence.None), Wide: id.Wide, Type: name, Payload: content}
		return Of(m.Name, "", &body.Record, &e).Fingerprint
	}
	content := body.Payload
	if !bytes.Equal(content, body.Record.Value) && as(id.Type, content) != id.Fingerprint {
		content = body.Record.Value // it was turned into JSON
	}
	found := mentions(content, id.Type)
	tries := append(slices.Collect(slices.Chunk(found, 1)), nil)
	if len(found) > 1 {
		tries = append(tries, found)
	}
	for _, name := range m.Table.EventNames(id.Type) {
		for i := 0; i < len(tries) && name != id.Type; i++ {
			aliases = append(aliases, as(name, replace(content, tries[i], name)))
		}
	}
	return aliases
}

// mention is where content has a name. If scale is not 0, the byte before it is its length
// times that: 1 in Protobuf, and 2 in Avro.
type mention struct{ from, to, scale int }

func mentions(content []byte, name string) (found []mention) {
	for at := 0; len(found) < maxMentions; {
		i := bytes.Index(content[at:], []byte(name))
		if i < 0 {
			break
		}
		from, to := at+i, at+i+len(name)
		switch before := byteAt(content, from-1); {
		case before == '"' && (byteAt(content, to) == '"' || byteAt(content, to) == '\\'): // although a quote may equal a length
			found = append(found, mention{from, to, 0})
		case before < 0x80 && (before == len(name) || before == 2*len(name)):
			found = append(found, mention{from - 1, to, before / len(name)})
		case !inWord(before) && !inWord(byteAt(content, to)):
			found = append(found, mention{from, to, 0})
		default:
			to = from + 1
		}
		if at = to; len(found) > 1 && found[len(found)-1].from < found[len(found)-2].to {
			found = found[:len(found)-1]
		}
	}
	return found
}

func byteAt(b []byte, i int) int {
	if i < 0 || i >= len(b) {
		return -1
	}
	return int(b[i])
}

func inWord(c int) bool { return c == '_' || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z' }

func replace(content []byte, mentions []mention, name string) []byte {
	if len(mentions) == 0 {
		return content
	}
	b, at := make([]byte, 0, len(content)+len(mentions)*len(name)), 0
	for _, m := range mentions {
		if b, at = append(b, content[at:m.from]...), m.to; m.scale > 0 {
			b = binary.AppendUvarint(b, uint64(m.scale*len(name)))
		}
		b = append(b, name...)
	}
	return append(b, content[at:]...)
}
