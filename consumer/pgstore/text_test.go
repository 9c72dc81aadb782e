package pgstore

import "testing"

type name string

// storedRow is a text and a key, as a database holds them.
type storedRow string

func (r storedRow) Scan(dest ...any) error {
	*dest[0].(*name), *dest[1].(*[]byte) = name(r), []byte(r)
	return nil
}

func TestScannedTextIsRestoredAndKeysAreLeftAlone(t *testing.T) {
	const text = "bezählt✓ \x1a000041"
	stored := beyondASCII.text(text)
	var got name
	var key []byte
	if err := beyondASCII.restoring(storedRow(stored)).Scan(&got, &key); err != nil || got != text || string(key) != stored {
		t.Errorf("got %q and %q, %v", got, key, err)
	}
}
