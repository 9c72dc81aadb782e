package config

import (
	"reflect"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/inorder/inorder/internal/duration"
	"github.com/inorder/inorder/statemachine"
)

// maxValues bounds what aliases can multiply a small file into.
const maxValues = 1_000_000

// binder fills a File from YAML nodes, going by its yaml tags. It stands in
// for the library's decoder so as to keep each value's line, expand variables
// and never quote a value that may be secret.
type binder struct {
	lines  map[string]int // by path
	unset  []*Error       // values that name an unset variable
	values int
}

// line returns the line of path, or of the nearest thing around it.
func (b *binder) line(path string) int {
	for {
		if line, ok := b.lines[path]; ok {
			return line
		}
		path = path[:max(0, strings.LastIndexAny(path, ".["))]
	}
}

func (b *binder) bind(n *yaml.Node, v reflect.Value, path string) *Error {
	n, fault := b.visit(n, path)
	switch {
	case fault != nil:
		return fault
	case v.Type() == reflect.TypeFor[*TLS]() && n.Kind == yaml.ScalarNode:
		return b.bindSwitch(n, v, path)
	case isNull(n):
		return nil
	case path == "kafka.sasl.scopes" && n.Kind == yaml.SequenceNode:
		var scopes []string
		fault = b.bindSlice(n, reflect.ValueOf(&scopes).Elem(), path)
		v.SetString(strings.Join(scopes, " "))
		return fault
	case v.Kind() == reflect.String && isAll(n, path):
		return b.bindAll(n, v, path)
	case v.Type() == reflect.TypeFor[statemachine.Transition]():
		return b.bindTransition(n, v, path)
	}
	switch v.Kind() {
	case reflect.Pointer:
		v.Set(reflect.New(v.Type().Elem()))
		return b.bind(n, v.Elem(), path)
	case reflect.Struct:
		return b.bindStruct(n, v, path, map[string]bool{}, 0)
	case reflect.Slice:
		return b.bindSlice(n, v, path)
	case reflect.Map:
		return b.bindRenames(n, v, path)
	}
	return b.bindScalar(n, v, path)
}

// visit counts a node and follows it if it is an alias.
func (b *binder) visit(n *yaml.Node, path string) (*yaml.Node, *Error) {
	if b.values++; b.values > maxValues {
		return nil, faultf(path, "the file holds more than %d values", maxValues)
	}
	if n.Kind == yaml.AliasNode {
		n = n.Alias
	}
	if n.Style&yaml.TaggedStyle != 0 && n.Tag != "!!str" {
		return nil, faultf(path, "YAML tags are not supported; quote a value that starts with !")
	}
	return n, nil
}

// bindStruct sets the fields that are not yet taken. A mapping's own keys win
// over those that << merges into it.
func (b *binder) bindStruct(n *yaml.Node, v reflect.Value, path string, taken map[string]bool, depth int) *Error {
	keys := keysOf(v.Type())
	if n.Kind != yaml.MappingNode {
		return faultf(path, "want a mapping with the keys %s, not %s", strings.Join(keys, ", "), shape(n))
	}
	var merged []*yaml.Node
	seen := map[string]int{}
	for pair := range slices.Chunk(n.Content, 2) {
		key, value := pair[0], pair[1]
		field := slices.Index(keys, key.Value)
		switch first, repeated := seen[key.Value]; {
		case repeated:
			return at(key, faultf(path, "duplicate key %q, first on line %d", key.Value, first))
		case key.Tag == "!!merge" && value.Kind == yaml.SequenceNode:
			merged = value.Content
		case key.Tag == "!!merge":
			merged = []*yaml.Node{value}
		case field < 0:
			return at(key, unknownKey(key.Value, keys, path))
		case !taken[key.Value]:
			taken[key.Value] = true
			b.lines[join(path, key.Value)] = key.Line
			if fault := b.bind(value, v.Field(field), join(path, key.Value)); fault != nil {
				return fault
			}
		}
		seen[key.Value] = key.Line
	}
	return b.merge(merged, v, path, taken, depth+1)
}

func (b *binder) merge(sources []*yaml.Node, v reflect.Value, path string, taken map[string]bool, depth int) *Error {
	if depth > 100 {
		return faultf(path, "a mapping merges itself")
	}
	for _, source := range sources {
		n, fault := b.visit(source, path)
		if fault == nil {
			fault = b.bindStruct(n, v, path, taken, depth)
		}
		if fault != nil {
			return fault
		}
	}
	return nil
}

// bindSlice takes a lone value as a list of one, where the items are text.
func (b *binder) bindSlice(n *yaml.Node, v reflect.Value, path string) *Error {
	items := n.Content
	if (n.Kind == yaml.ScalarNode || isAll(n, path)) && v.Type().Elem().Kind() == reflect.String {
		items = []*yaml.Node{n}
	} else if n.Kind != yaml.SequenceNode {
		return faultf(path, "want a list, not %s", shape(n))
	}
	v.Set(reflect.MakeSlice(v.Type(), len(items), len(items)))
	for i, item := range items {
		b.lines[index(path, i)] = item.Line
		if fault := b.bind(item, v.Index(i), index(path, i)); fault != nil {
			return fault
		}
	}
	if brokers, ok := v.Addr().Interface().(*[]string); ok && path == "kafka.brokers" && len(items) == 1 {
		// One variable often holds them all, as in bootstrap.servers.
		*brokers = strings.Split(strings.ReplaceAll((*brokers)[0], ", ", ","), ",")
	}
	return nil
}

// bindScalar goes by the field's type and not by YAML's guess, so that names
// such as no, 1 and 010 stay text.
func (b *binder) bindScalar(n *yaml.Node, v reflect.Value, path string) *Error {
	if n.Kind != yaml.ScalarNode {
		return faultf(path, "want a single value, not %s", shape(n))
	}
	text, ok, fault := b.expand(n.Value, path)
	switch {
	case !ok:
		return fault
	case v.Kind() == reflect.String:
		v.SetString(text)
	case v.Type() == reflect.TypeFor[time.Duration]():
		d, err := duration.Parse(text)
		if err != nil || d <= 0 {
			return faultf(path, "%q is not a duration above zero, such as 30s, 15m, 24h or 30d", text)
		}
		v.SetInt(int64(d))
	default:
		number, err := strconv.ParseInt(text, 10, 64)
		if err != nil {
			return faultf(path, "%q is not a whole number from 0 to 2^63-1", text)
		}
		v.SetInt(number)
	}
	return nil
}

// bindSwitch reads "tls: true". A bare "tls:" is refused, since taking it for
// absent would send credentials in the clear.
func (b *binder) bindSwitch(n *yaml.Node, v reflect.Value, path string) *Error {
	text, ok, fault := b.expand(n.Value, path)
	switch {
	case !ok:
		return fault
	case strings.EqualFold(text, "true"):
		v.Set(reflect.New(v.Type().Elem()))
	case !strings.EqualFold(text, "false"):
		return faultf(path, "want true, false or a mapping with the keys %s", strings.Join(keysOf(v.Type().Elem()), ", "))
	}
	return nil
}

var plainKey = regexp.MustCompile(`^[\pL\d_. -]{1,64}$`)

// unknownKey does not quote a key that may be a stray piece of a password or
// a URL, as in {password: one,two}.
func unknownKey(key string, keys []string, path string) *Error {
	known := strings.Join(keys, ", ")
	switch guess := nearest(key, keys); {
	case guess != "":
		return faultf(path, "unknown key %q; did you mean %q?", key, guess)
	case path == "kafka.sasl" || path == "registry" || !plainKey.MatchString(key):
		return faultf(path, "unknown key; the keys here are %s, each followed by a colon and a space", known)
	}
	return faultf(path, "unknown key %q; the keys here are %s", key, known)
}

func keysOf(t reflect.Type) []string {
	keys := make([]string, t.NumField())
	for i := range keys {
		keys[i] = t.Field(i).Tag.Get("yaml")
	}
	return keys
}

func at(n *yaml.Node, fault *Error) *Error {
	fault.Line = n.Line
	return fault
}

func isNull(n *yaml.Node) bool { return n.Kind == yaml.ScalarNode && n.Tag == "!!null" }

func shape(n *yaml.Node) string {
	switch n.Kind {
	case yaml.MappingNode:
		return "a mapping"
	case yaml.SequenceNode:
		return "a list"
	}
	return "a single value"
}
