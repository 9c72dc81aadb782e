package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/inorder/inorder/config"
)

func sourced(places ...string) config.Machine {
	return config.Machine{Fields: config.Fields{Source: places}}
}

func TestSource(t *testing.T) {
	longest := strings.Repeat("\xff", MaxSource)
	for _, c := range []struct {
		places        []string
		topic, header string
		source, cause string
	}{
		{nil, "Pay", "x", "", ""},
		{[]string{"record.topic"}, "Pay", null, "Pay", ""},
		{[]string{"record.topic | lower"}, "Pay", null, "pay", ""},
		{[]string{"header.by", "record.topic"}, "Pay", null, "Pay", ""},
		{[]string{"header.by", "record.topic"}, "Pay", "a\x00", "a\x00", ""},
		{[]string{config.All("record.topic", "header.by")}, "Pay", "a/b", "Pay/a%2Fb", ""},
		{[]string{"header.by"}, "Pay", longest, longest, ""},
		{[]string{"header.by"}, "Pay", longest + "a", "", `source at "header.by": it has 257 bytes, and the limit is 256`},
		{[]string{"header.by"}, "Pay", "", "", `source at "header.by": it is empty`},
		{[]string{"header.by"}, "Pay", null, "", `no source at ["header.by"], and fields.source requires one`},
		{[]string{"record.topic"}, "", null, "", `no source at ["record.topic"], and fields.source requires one`},
	} {
		r := record("k", `{"seq":1,"type":"a"}`, "by", c.header)
		r.Partition.Topic = c.topic
		e, err := decoder(t, sourced(c.places...)).Decode(r)
		clear(r.Headers[0].Value) // the source must not share it
		if e.Key != "k" || e.Source != c.source || (err != nil || c.cause != "") && fmt.Sprint(err) != c.cause {
			t.Errorf("%q: got %q, %v; want %q, %s", c.places, e.Source, err, c.source, c.cause)
		}
	}
}

func TestCheckHoldsASourceToItsLimits(t *testing.T) {
	for _, c := range []struct {
		places []string
		size   int
		ok     bool
	}{
		{nil, 0, true}, {nil, MaxSource, true}, {nil, MaxSource + 1, false},
		{[]string{"record.topic"}, 0, false}, {[]string{"record.topic"}, 1, true},
	} {
		e := Event{Key: "k", Seq: 1, Type: "a", Source: strings.Repeat("s", c.size)}
		if err := decoder(t, sourced(c.places...)).Check(record("k", ""), e); (err == nil) != c.ok {
			t.Errorf("%q with %d bytes: %v", c.places, c.size, err)
		}
	}
}

func TestReadsTopic(t *testing.T) {
	if !decoder(t, sourced("header.by", config.All("record.key", "record.topic"))).ReadsTopic() || decoder(t, sourced("body.topic")).ReadsTopic() {
		t.Error("only record.topic reads the topic")
	}
}

func TestSourceMapping(t *testing.T) {
	framed := sourced("record.key")
	framed.Format = config.FormatRegistry
	for want, m := range map[string]config.Machine{
		"": {Format: config.FormatRegistry}, "header.by, record.topic": sourced("header.by", "record.topic"), "record.key in format registry": framed,
	} {
		if got := decoder(t, m).SourceMapping(); got != want {
			t.Errorf("got %q; want %q", got, want)
		}
	}
}
