package config

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
)

// Section is a part of the file that some uses can do without.
type Section string

const (
	// StoreSection is File.Store.
	StoreSection Section = "store"
	// KafkaSection is File.Kafka and every machine's Topics.
	KafkaSection Section = "kafka"
	// HTTPSection is File.HTTP.
	HTTPSection Section = "http"
	// RegistrySection is File.Registry.
	RegistrySection Section = "registry"
)

var allSections = []Section{StoreSection, KafkaSection, HTTPSection, RegistrySection}

// Load reads and validates the file at path. See [Parse].
func Load(path string) (*File, error) { return LoadMachines(path, allSections...) }

// LoadMachines is [Load] for a caller that needs only the machines and the
// sections it lists. An unset ${VAR} in any other section is no error: that
// section is left zero, and only its keys and their types are checked.
func LoadMachines(path string, also ...Section) (*File, error) {
	data, err := os.ReadFile(filepath.Clean(path))
	if err != nil {
		return nil, fmt.Errorf("read config: %w", err)
	}
	return parse(path, data, also)
}

// Parse reads and validates a configuration, and returns the first fault as
// an [*Error]. name is the file's path: errors cite it, and relative TLS paths
// start from its directory. Defaults are not filled in; see
// [Machine.WithDefaults].
//
// Inside a value, ${VAR} is replaced from the environment, and is an error if
// unset. ${VAR:-text} gives text if VAR is unset or empty. $${ is a literal ${.
func Parse(name string, data []byte) (*File, error) { return parse(name, data, allSections) }

func parse(name string, data []byte, needed []Section) (*File, error) {
	b := &binder{lines: map[string]int{"": 1}}
	f, fault := b.file(data, needed)
	if fault != nil {
		fault.File = name
		if fault.Line == 0 {
			fault.Line = b.line(fault.Path)
		}
		return nil, fault
	}
	f.Kafka.TLS.resolve(filepath.Dir(name))
	return f, nil
}

func (b *binder) file(data []byte, needed []Section) (*File, *Error) {
	root, fault := document(data)
	if fault != nil {
		return nil, fault
	}
	f := new(File)
	if fault := b.bind(root, reflect.ValueOf(f).Elem(), ""); fault != nil {
		return nil, fault
	}
	for _, unset := range b.unset {
		section := sectionOf(unset.Path)
		if !slices.Contains(allSections, section) || slices.Contains(needed, section) {
			return nil, unset
		}
		f.drop(unset.Path)
	}
	if sasl := f.Kafka.SASL; sasl != nil {
		// Kafka's own settings spell mechanisms in capitals.
		sasl.Mechanism = strings.ToLower(sasl.Mechanism)
	}
	return f, f.check()
}

func sectionOf(path string) Section {
	if strings.Contains(path, ".topics") {
		return KafkaSection
	}
	first, _, _ := strings.Cut(path, ".")
	return Section(first)
}

// drop zeroes the part of f that cannot be used without the value at path.
func (f *File) drop(path string) {
	switch {
	case path == "store":
		f.Store = ""
	case path == "http":
		f.HTTP = ""
	case strings.HasPrefix(path, "kafka"):
		f.Kafka = Kafka{}
	case strings.HasPrefix(path, "registry"):
		f.Registry = Registry{}
	}
	for i := range f.Machines {
		if strings.HasPrefix(path, index("machines", i)) {
			f.Machines[i].Topics = nil
		}
	}
}

func (t *TLS) resolve(dir string) {
	if t == nil {
		return
	}
	for _, path := range []*string{&t.CAFile, &t.CertFile, &t.KeyFile} {
		if *path != "" && !filepath.IsAbs(*path) {
			*path = filepath.Join(dir, *path)
		}
	}
}
