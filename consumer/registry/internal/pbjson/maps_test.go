package pbjson

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestMapsAsARegistryPrintsThem(t *testing.T) {
	const (
		key    = ` message Key { string shop = 1; } `
		short  = `syntax = "proto3"; package p; message Order { map<string, int32> item_counts = 1;` + key + `}`
		before = `syntax = "proto3"; package p; message Order { repeated .p.Order.ItemCountsEntry item_counts = 1;
			message ItemCountsEntry { option map_entry = true; `
		long   = before + `string key = 1; int32 value = 2; }` + key + `message Other { string name = 1; } }`
		proto2 = `syntax = "proto2"; message Order { repeated .Order.ItemCountsEntry item_counts = 1;
			optional int32 n = 2 [default = 7, json_name = "m", (custom) = 1];
			message ItemCountsEntry { option map_entry = true; optional string key = 1; optional int32 value = 2; } }`
		importing = `syntax = "proto3"; import "long.proto"; message Outer { p.Order order = 1; }`
		counts    = `{"item_counts":{"a":5}}`
	)
	order, shop := field(1, append(field(1, []byte("a")), 0x10, 5)), field(1, []byte("s"))
	for i, c := range []struct {
		schema           string
		indexes, message []byte
		want             string
	}{
		{short, []byte{0}, order, counts},
		{long, []byte{0}, order, counts},
		{proto2, []byte{0}, order, counts},
		{importing, []byte{0}, field(1, order), `{"order":` + counts + `}`},
		{long, []byte{4, 0, 2}, shop, `{"shop":"s"}`},
		{short, []byte{4, 0, 0}, shop, `{"shop":"s"}`},
		{short, []byte{4, 0, 2}, shop, `{"shop":"s"}`}, // from a serializer that counts the entry
		{short, []byte{4, 0, 4}, shop, "name no message"},
		{before + `} }`, []byte{0}, order, "key and a value"},
		{before + `Order key = 1; int32 value = 2; } }`, []byte{0}, order, "key and a value"},
		{before + `string key = 1; repeated int32 value = 2; } }`, []byte{0}, order, "key and a value"},
	} {
		var got []byte
		s, err := Compile(c.schema, map[string]string{"long.proto": long})
		if err == nil {
			got, err = s.JSON(slices.Concat(c.indexes, c.message))
		}
		if !strings.Contains(fmt.Sprintf("%s %v", got, err), c.want) {
			t.Errorf("case %d: got %s, %v; want %s", i, got, err, c.want)
		}
	}
}
