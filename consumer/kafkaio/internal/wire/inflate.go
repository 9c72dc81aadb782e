package wire

import (
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"
	"github.com/segmentio/kafka-go/protocol"
)

// maxHistory is the most of its own output that a codec may keep to refer back
// to. It is the most that zstd's highest level asks for.
const maxHistory = 128 << 20

var errHistory = errors.New("its batch cannot be decompressed in bounded memory")

// inflate returns a reader of a batch's records. It does not use kafka-go's
// snappy and zstd readers, which take whatever memory the data asks for.
func inflate(attributes protocol.Attributes, raw io.Reader, data []byte) (io.ReadCloser, error) {
	switch compression := attributes.Compression(); protocol.Attributes(compression) {
	case protocol.Gzip, protocol.Lz4:
		return compression.Codec().NewReader(raw), nil
	case protocol.Snappy:
		return newSnappyReader(data), nil
	case protocol.Zstd:
		return newZstdReader(raw)
	default:
		return nil, fmt.Errorf("unknown compression %d", compression)
	}
}

var zstdDecoders sync.Pool

type zstdReader struct{ decoder *zstd.Decoder }

func newZstdReader(raw io.Reader) (io.ReadCloser, error) {
	if decoder, ok := zstdDecoders.Get().(*zstd.Decoder); ok {
		return zstdReader{decoder}, decoder.Reset(raw)
	}
	decoder, err := zstd.NewReader(raw, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxHistory))
	return zstdReader{decoder}, err
}

func (z zstdReader) Read(b []byte) (int, error) {
	n, err := z.decoder.Read(b)
	if errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded) {
		err = errHistory
	}
	return n, err
}

func (z zstdReader) Close() error {
	defer zstdDecoders.Put(z.decoder)
	return z.decoder.Reset(nil)
}
