package pbjson

import (
	"fmt"
	"strings"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/reflect/protoregistry"

	// These register the files of google/type.
	_ "google.golang.org/genproto/googleapis/type/calendarperiod"
	_ "google.golang.org/genproto/googleapis/type/color"
	_ "google.golang.org/genproto/googleapis/type/date"
	_ "google.golang.org/genproto/googleapis/type/datetime"
	_ "google.golang.org/genproto/googleapis/type/dayofweek"
	_ "google.golang.org/genproto/googleapis/type/decimal"
	_ "google.golang.org/genproto/googleapis/type/expr"
	_ "google.golang.org/genproto/googleapis/type/fraction"
	_ "google.golang.org/genproto/googleapis/type/interval"
	_ "google.golang.org/genproto/googleapis/type/latlng"
	_ "google.golang.org/genproto/googleapis/type/localized_text"
	_ "google.golang.org/genproto/googleapis/type/money"
	_ "google.golang.org/genproto/googleapis/type/month"
	_ "google.golang.org/genproto/googleapis/type/phone_number"
	_ "google.golang.org/genproto/googleapis/type/postaladdress"
	_ "google.golang.org/genproto/googleapis/type/quaternion"
	_ "google.golang.org/genproto/googleapis/type/timeofday"
)

const proto3 = `syntax = "proto3"; `

// confluentFiles need only what decides how data is read.
var confluentFiles = map[string]string{
	"confluent/meta.proto":          proto3, // it has only options
	"confluent/type/decimal.proto":  proto3 + `package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }`,
	"confluent/types/decimal.proto": proto3 + `import public "confluent/type/decimal.proto";`,
	"confluent/type/variant.proto":  proto3 + `package confluent.type; message Variant { bytes metadata = 1; bytes value = 2; }`,
}

// builtIn finds the files that Confluent's serializers import with no reference.
// The compiler itself has those of google/protobuf.
func builtIn(name string) (protocompile.SearchResult, error) {
	if text, ok := confluentFiles[name]; ok {
		return parse(name, text)
	}
	if file, err := protoregistry.GlobalFiles.FindFileByPath(name); err == nil && strings.HasPrefix(name, "google/type/") {
		return protocompile.SearchResult{Desc: file}, nil
	}
	return protocompile.SearchResult{}, fmt.Errorf("it imports %q, and has no reference of that name", name)
}
