package config_test

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"go.yaml.in/yaml/v3"
	"golang.org/x/text/encoding/unicode"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/sequence"
	"github.com/inorder/inorder/statemachine"
)

func mustParse(t *testing.T, text string) *config.File {
	t.Helper()
	f, err := config.Parse("conf/inorder.yaml", []byte(text))
	if err != nil {
		t.Fatalf("%v, in:\n%s", err, text)
	}
	return f
}

func equal[T any](t *testing.T, got, want T) {
	t.Helper()
	if !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestEveryKey(t *testing.T) {
	equal(t, mustParse(t, full), &config.File{
		Store: "postgres://app:hunter2@db/shop",
		HTTP:  "127.0.0.1:9464",
		Kafka: config.Kafka{
			Brokers: []string{"a:9092", "[::1]:9092"}, Group: "orders", Partitioner: "sarama",
			TLS:  &config.TLS{CAFile: filepath.Join("conf", "ca.pem"), CertFile: filepath.Join("conf", "certs", "me.pem"), KeyFile: "me.key", ServerName: "kafka"},
			SASL: &config.SASL{Mechanism: "scram-sha-256", Username: "app", Password: "hunter2"},
		},
		Registry: config.Registry{URL: "https://schemas/", Username: "reader", Password: "hunter2"},
		Machines: []config.Machine{{
			Format: config.FormatRegistry, Name: "order", Topics: []string{"orders"}, Initial: "no",
			Transitions: []statemachine.Transition{
				{Event: "on", From: []string{"no"}, To: "010"},
				{Event: "1.50", From: []string{"no", "010"}, To: "true"},
				{Event: "expire", From: []string{"*"}, To: "gone", Or: []string{"no", "010"}, After: 732 * time.Hour},
			},
			Final: []string{"gone"}, Retain: 2160 * time.Hour, Retired: []string{"limbo"},
			Renamed: statemachine.Renamed{States: map[string]string{"yes": "010"}, Events: map[string]string{"v1": "1.50", "a.b": "v1"}},
			Ignore:  []string{"été"}, OnIllegal: config.Hold,
			Fields: config.Fields{
				Key: []string{"record.key | json.id"}, Seq: []string{"header.n | int64be", "body.n"},
				Type: []string{`body.a\.b`}, ID: []string{}, Payload: []string{"body.data | json"},
				Source: []string{"header.from", "record.topic"},
			},
			Sequence: config.Sequence{Mode: sequence.Dense, First: new(sequence.Number(0)), GapTimeout: 90 * time.Minute, OnGapTimeout: config.Skip},
		}},
	})
}

func TestAllIsTheSameInYAMLAndGo(t *testing.T) {
	f := mustParse(t, minimal+"    fields:\n      key:\n        all:\n          - body.shop\n          - body.number\n")
	equal(t, f.Machines[0].Fields.Key, []string{config.All("body.shop", "body.number")})
	equal(t, f.Machines[0].Fields.Key[0], "{all: [body.shop, body.number]}") // stores remember this text
}

func TestErrorsNameFileLineAndCause(t *testing.T) {
	for _, c := range badFiles {
		for _, text := range []string{c.text, "\ufeff" + strings.ReplaceAll(c.text, "\n", "\r\n")} {
			_, err := config.Parse("x.yaml", []byte(text))
			got := fmt.Sprint(err)
			if !strings.HasPrefix(got, fmt.Sprintf("x.yaml:%d: ", c.line)) || !strings.Contains(got, c.cause) || strings.Contains(got, "hunter2") {
				t.Errorf("got %s\nwant line %d: %s, in %q", got, c.line, c.cause, text)
			}
		}
	}
}

func TestRetainInGoIsNotNegative(t *testing.T) {
	machines := mustParse(t, full).Machines
	machines[0].Retain = -time.Hour
	equal(t, fmt.Sprint(config.Validate(machines)), "machines[0].retain: -1h0m0s is negative")
}

func TestErrorsKeepTheirKind(t *testing.T) {
	if _, err := config.Load(filepath.Join(t.TempDir(), "none.yaml")); !errors.Is(err, fs.ErrNotExist) {
		t.Error(err)
	}
	if err := config.Validate([]config.Machine{{}}); !errors.Is(err, statemachine.ErrMissing) {
		t.Error(err)
	}
}

func TestSavedAsOnWindows(t *testing.T) {
	crlf := strings.ReplaceAll(full, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	if err != nil {
		t.Fatal(err)
	}
	for _, text := range []string{crlf, "\ufeff" + crlf, utf16} {
		equal(t, mustParse(t, text), mustParse(t, full))
	}
}

func TestAnchorsAndMerges(t *testing.T) {
	f := mustParse(t, `machines:
  - &a {name: a, initial: x, on_illegal: hold, transitions: [{event: e, from: &all [x], to: x}]}
  - {<<: *a, name: b, ignore: *all}
`)
	want := f.Machines[0]
	want.Name, want.Ignore = "b", []string{"x"}
	equal(t, f.Machines[1], want)
}

func TestAliasesCannotMultiplyWithoutLimit(t *testing.T) {
	text := "machines: [&m {transitions: [&t {from: [" + strings.Repeat("a,", 200) + "]}" +
		strings.Repeat(",*t", 200) + "]}" + strings.Repeat(",*m", 200) + "]"
	if _, err := config.Parse("x", []byte(text)); err == nil || !strings.Contains(err.Error(), "more than") {
		t.Error(err)
	}
}

func TestVariables(t *testing.T) {
	t.Setenv("ODD", "a: b # ${ODD}\n'")
	t.Setenv("EMPTY", "")
	for value, want := range map[string]string{
		"${ODD}":            "a: b # ${ODD}\n'",
		"a${EMPTY}b":        "ab",
		"${EMPTY:-x:y}":     "x:y",
		"$${ODD} $ODD $$ $": "${ODD} $ODD $$ $",
		"a # ${NOT_SET}":    "a",
	} {
		equal(t, mustParse(t, minimal+"kafka:\n  group: "+value).Kafka.Group, want)
	}
	t.Setenv("BROKERS", "a:1,b:2")
	t.Setenv("TLS", "true")
	equal(t, mustParse(t, minimal+"kafka:\n  brokers: ${BROKERS}\n  tls: ${TLS}").Kafka, config.Kafka{Brokers: []string{"a:1", "b:2"}, TLS: &config.TLS{}})
}

func TestLoadMachinesNeedsOnlyItsOwnVariables(t *testing.T) {
	path := filepath.Join(t.TempDir(), "inorder.yaml")
	load := func(extra string, also ...config.Section) (*config.File, error) {
		if err := os.WriteFile(path, []byte(minimal+extra), 0o600); err != nil {
			t.Fatal(err)
		}
		return config.LoadMachines(path, also...)
	}
	for extra, section := range map[string]config.Section{
		"store: sqlite:a${INORDER_TEST_UNSET}":                                        config.StoreSection,
		"http: a${INORDER_TEST_UNSET}":                                                config.HTTPSection,
		"kafka: {tls: true, sasl: {password: '${INORDER_TEST_UNSET}'}}":               config.KafkaSection,
		"registry: {url: 'http://a', username: a, password: '${INORDER_TEST_UNSET}'}": config.RegistrySection,
		"    topics: [a, '${INORDER_TEST_UNSET}']":                                    config.KafkaSection,
	} {
		f, err := load(extra)
		if err != nil {
			t.Fatal(err)
		}
		equal(t, f, mustParse(t, minimal))
		for _, asked := range []config.Section{config.StoreSection, config.KafkaSection, config.HTTPSection, config.RegistrySection} {
			if _, err := load(extra, asked); (err != nil) != (asked == section) {
				t.Errorf("%q with section %s: %v", extra, asked, err)
			}
		}
	}
	for _, extra := range []string{"    ignore: ${INORDER_TEST_UNSET}", "kafka: {groop: a}", "http: nowhere"} {
		if _, err := load(extra); err == nil {
			t.Errorf("%q loads", extra)
		}
	}
}

func TestPasswordsAreNotPrinted(t *testing.T) {
	f := mustParse(t, full)
	f.Kafka.SASL.ClientSecret, f.Kafka.SASL.TokenURL = "hunter2", "https://login/token?key=hunter2"
	for _, store := range []string{
		f.Store,
		"postgres://db/shop?password=hunter2",
		"postgres://db/shop?password=a@hunter2",
		"postgres://app:1/hunter2?hunter2@db",
		"postgres://app:a@hunter2@db",
		"host=db password=hunter2://",
	} {
		f.Store = store
		var out bytes.Buffer
		for _, v := range []any{f, *f, f.Kafka, &f.Kafka, f.Kafka.SASL, *f.Kafka.SASL, struct{ Config *config.File }{f}} {
			fmt.Fprintf(&out, "%v %+v %#v %s %q %d", v, v, v, v, v, v)
			slog.New(slog.NewTextHandler(&out, nil)).Info("", "v", v)
			slog.New(slog.NewJSONHandler(&out, nil)).Info("", "v", v)
		}
		if text := out.String(); strings.Contains(text, "hunter2") || !strings.Contains(text, `"Username":"app"`) {
			t.Fatal(text)
		}
	}
	if text := fmt.Sprintf("%+v", &f.Registry); strings.Contains(text, "hunter2") || !strings.Contains(text, "reader") {
		t.Error(text)
	}
}

func TestDefaults(t *testing.T) {
	m := config.Machine{}.WithDefaults()
	equal(t, m, config.Machine{
		OnIllegal: config.Reject,
		Format:    config.FormatPlain,
		Fields: config.Fields{
			Key: []string{"record.key"}, Seq: []string{"header.seq", "body.seq"},
			Type: []string{"header.type", "body.type"}, Payload: []string{"body"},
		},
		Sequence: config.Sequence{Mode: sequence.Dense, First: new(sequence.Number(1)), GapTimeout: 5 * time.Minute, OnGapTimeout: config.Wait},
	})
	arrival := config.Machine{Sequence: config.Sequence{Mode: sequence.Arrival}}
	equal(t, arrival.WithDefaults().Fields.ID, nil)
	equal(t, arrival.WithDefaults().Fields.Seq, nil)
}

func TestASourceDefersByDefault(t *testing.T) {
	m := config.Machine{Fields: config.Fields{Source: []string{"record.topic"}}}
	equal(t, m.WithDefaults().OnIllegal, config.Defer)
	m.OnIllegal = config.Reject
	equal(t, m.WithDefaults().OnIllegal, config.Reject)
}

func TestMachineByName(t *testing.T) {
	one, two := &config.File{Machines: []config.Machine{{Name: "a"}}}, &config.File{Machines: []config.Machine{{Name: "a"}, {Name: "b"}}}
	for _, c := range []struct {
		f          *config.File
		name, want string
	}{
		{one, "", "a<nil>"},
		{two, "b", "b<nil>"},
		{one, "b", `no machine is named "b": there are ["a"]`},
		{two, "", `there are several machines: name one of ["a" "b"]`},
		{&config.File{}, "", "no machine is declared"},
	} {
		m, err := c.f.Machine(c.name)
		equal(t, m.Name+fmt.Sprint(err), c.want)
	}
}

func TestAnyNameSurvivesTheFile(t *testing.T) {
	pieces := []string{"on", "null", "~", "1", "e3", " ", ":", "#", "é", "'", `"`, "-", "[", "*a", "!", "$", "\t", "<<"}
	for seed := range uint64(300) {
		rng := rand.New(rand.NewPCG(seed, 0))
		name := func() (s string) {
			for range 1 + rng.IntN(3) {
				s += pieces[rng.IntN(len(pieces))]
			}
			return s
		}
		initial := name()
		want := []statemachine.Transition{{Event: name(), From: []string{initial}, To: name()}}
		text, err := yaml.Marshal(map[string]any{"machines": []any{map[string]any{"name": "m", "initial": initial, "transitions": want}}})
		if err != nil {
			t.Fatal(err)
		}
		equal(t, mustParse(t, string(text)).Machines[0].Transitions, want)
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range validFiles {
		f.Add([]byte(text))
	}
	for _, c := range badFiles {
		f.Add([]byte(c.text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		file, err := config.Parse("x", data)
		if err != nil {
			if fault, ok := errors.AsType[*config.Error](err); !ok || fault.File != "x" || fault.Line < 1 {
				t.Fatalf("no position in %#v", err)
			}
			return
		}
		for _, m := range file.Machines {
			filled := m.WithDefaults()
			equal(t, filled.WithDefaults(), filled)
			equal(t, config.Validate([]config.Machine{filled}), nil)
			compiled, err := m.Compile()
			equal(t, err, nil)
			for _, move := range compiled.Moves() {
				if _, v := compiled.Next(move.From, move.Event); v != statemachine.Legal || compiled.IsFinal(move.From) || move.From == "*" {
					t.Fatalf("%+v is %v", move, v)
				}
			}
		}
	})
}
