package simulation

import (
	"fmt"
	"hash/crc32"
	"strings"

	"github.com/inorder/inorder/consumer"
)

func checksum(text string) uint32 { return crc32.ChecksumIEEE([]byte(text)) }

// seeing describes the data that a call was given.
func seeing(data string) string {
	if data == "" {
		return ""
	}
	return fmt.Sprintf(" with %d bytes, %08x", len(data), checksum(data))
}

// leaves returns the data after a call for e. It depends on the data before, so a
// call that saw the wrong data shows even if it stages nothing.
func (e *event) leaves(data string) string {
	if e.size < 0 {
		return data
	}
	return strings.Repeat(fmt.Sprintf("%08x, ", checksum(data+e.name)), e.size/10)
}

func (p *process) carry(meant *event, e consumer.Event, w *consumer.Write) {
	if meant.size >= 0 {
		w.SetData([]byte(meant.leaves(string(e.Data))))
	}
	if len(e.Data) > 2<<10 {
		p.saw("large data")
	}
}

// choice returns the state that e's handler chooses, if any. The data has a say in it.
func (w *world) choice(e *event, data string) string {
	if !w.chooses || e.typ != "open" {
		return ""
	}
	return []string{"", "ajar", "wide", "wide"}[checksum(data+e.name)%4]
}
