// Package pbjson turns Protobuf messages, as Confluent's serializers write them,
// into JSON.
package pbjson

import (
	"context"
	"strings"

	"github.com/bufbuild/protocompile"
	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/reflect/protopath"
	"google.golang.org/protobuf/reflect/protorange"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"
)

// rootName stands for the name of a schema that was fetched by its id.
const rootName = "(schema)"

// Schema converts the messages of one .proto file. It is safe for concurrent use.
type Schema struct {
	file protoreflect.FileDescriptor
	// types are those of the file and its imports, for Any and extensions.
	types *dynamicpb.Types
	// entriesInText says that the file declares the entries of its maps as messages.
	entriesInText bool
}

// Compile parses a .proto file, given the text of its imports by name. Those
// that a registry has built in may be left out.
func Compile(text string, imports map[string]string) (*Schema, error) {
	root, err := parse(rootName, text)
	if err != nil {
		return nil, err
	}
	find := func(name string) (protocompile.SearchResult, error) {
		if name == rootName {
			return root, nil
		}
		// The JSON of Timestamp and its like depends on their being the real ones.
		if source, ok := imports[name]; ok && !strings.HasPrefix(name, "google/protobuf/") {
			return parse(name, source)
		}
		return builtIn(name)
	}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(protocompile.ResolverFunc(find))}
	compiled, err := compiler.Compile(context.Background(), rootName)
	if err != nil {
		return nil, err
	}
	files := new(protoregistry.Files)
	return &Schema{compiled[0], dynamicpb.NewTypes(files), root.Proto != nil}, register(files, compiled[0])
}

func register(files *protoregistry.Files, file protoreflect.FileDescriptor) error {
	if _, err := files.FindFileByPath(file.Path()); err == nil {
		return nil
	}
	for i := range file.Imports().Len() {
		if err := register(files, file.Imports().Get(i).FileDescriptor); err != nil {
			return err
		}
	}
	return files.RegisterFile(file)
}

// parse leaves out custom options. They do not change how data is read, and a
// registry does not hand out the file that defines its own. The result is a
// descriptor only if the text declares the entry of a map.
func parse(name, text string) (protocompile.SearchResult, error) {
	faults := reporter.NewHandler(nil)
	syntax, err := parser.Parse(name, strings.NewReader(text), faults)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	maps, err := cutEntries(syntax)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	parsed, err := parser.ResultFromAST(syntax, true, faults)
	if err != nil {
		return protocompile.SearchResult{}, err
	}
	err = protorange.Range(parsed.FileDescriptorProto().ProtoReflect(), func(at protopath.Values) error {
		if last := at.Index(-1); last.Step.Kind() == protopath.FieldAccessStep && last.Step.FieldDescriptor().Name() == "uninterpreted_option" {
			dropCustom(last.Value.List())
		}
		return nil
	})
	if err != nil || len(maps) == 0 {
		return protocompile.SearchResult{ParseResult: parsed}, err
	}
	file := parsed.FileDescriptorProto()
	return protocompile.SearchResult{Proto: file}, maps.restore(parsed, file.GetMessageType())
}

func dropCustom(options protoreflect.List) {
	kept := 0
	for i := range options.Len() {
		option := options.Get(i)
		if !option.Message().Interface().(*descriptorpb.UninterpretedOption).GetName()[0].GetIsExtension() {
			options.Set(kept, option)
			kept++
		}
	}
	options.Truncate(kept)
}
