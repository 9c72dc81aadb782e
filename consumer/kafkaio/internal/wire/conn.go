package wire

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"syscall"
	"time"

	"github.com/segmentio/kafka-go/protocol"
	"github.com/segmentio/kafka-go/protocol/apiversions"
)

const (
	// silenceLimit is how long a broker may send nothing when an answer is due.
	// A large response on a slow link may take longer in all.
	silenceLimit = 10 * time.Second
	// maxFrame is above the largest batch that brokers accept by default.
	maxFrame = 256 << 20
)

// versionCaps holds requests below the newest version that kafka-go offers.
var versionCaps = map[protocol.ApiKey]int16{
	// From version 1 it reads the throttle time as the error code, so a member
	// would never hear of a rebalance.
	protocol.Heartbeat:  0,
	protocol.LeaveGroup: 0,
}

var (
	errNotKafka = errors.New("the answer is not plain Kafka protocol; check the port, and whether the broker expects tls")
	errHungUp   = errors.New("it closed the connection; if it is up, check the tls and sasl settings")
)

// conn is a connection that carries one request at a time.
type conn struct {
	tcp      net.Conn
	stream   net.Conn // tcp, or TLS over it
	versions map[protocol.ApiKey]int16
	serial   int32
	silence  time.Duration
	clientID string
	lastUsed time.Time
	retireAt time.Time // shortly before its login runs out, if it does
}

func (cn *conn) close() { _ = cn.tcp.Close() }

// until runs f, and closes the connection under it if ctx ends first.
func (cn *conn) until(ctx context.Context, f func(*conn) error) error {
	closed := make(chan struct{})
	stop := context.AfterFunc(ctx, func() {
		cn.close()
		close(closed)
	})
	err := f(cn)
	if !stop() {
		<-closed
		return context.Cause(ctx)
	}
	if errors.Is(err, io.EOF) || errors.Is(err, syscall.ECONNRESET) {
		return errHungUp
	}
	return err
}

func (cn *conn) Read(b []byte) (int, error) {
	_ = cn.tcp.SetDeadline(time.Now().Add(cn.silence)) // a tunnel may have none
	return cn.stream.Read(b)
}

func (cn *conn) Write(b []byte) (int, error) {
	_ = cn.tcp.SetDeadline(time.Now().Add(silenceLimit))
	return cn.stream.Write(b)
}

func (cn *conn) learnVersions() error {
	res, err := call[*apiversions.Response](cn, &apiversions.Request{}, 0)
	if err != nil {
		return err
	}
	cn.versions = make(map[protocol.ApiKey]int16, len(res.ApiKeys))
	for _, api := range res.ApiKeys {
		cn.versions[protocol.ApiKey(api.ApiKey)] = api.MaxVersion
	}
	return Code(res.ErrorCode)
}

// call exchanges one of kafka-go's messages.
func call[R protocol.Message](cn *conn, req protocol.Message, wait time.Duration) (res R, err error) {
	key := req.ApiKey()
	version := min(key.MaxVersion(), cn.versions[key])
	if limit, ok := versionCaps[key]; ok {
		version = min(version, limit)
	}
	if p, ok := req.(protocol.PreparedMessage); ok {
		p.Prepare(version)
	}
	cn.serial++
	if err := protocol.WriteRequest(cn, version, cn.serial, cn.clientID, req); err != nil {
		return res, err
	}
	frame, err := cn.readFrame(nil, wait)
	if err != nil {
		return res, err
	}
	_, msg, err := protocol.ReadResponse(bytes.NewReader(frame), key, version)
	if err != nil {
		return res, err
	}
	return msg.(R), nil
}

// begin starts a request that is encoded in this package.
func (cn *conn) begin(key protocol.ApiKey, version int16, flexible bool) *encoder {
	cn.serial++
	e := &encoder{buf: make([]byte, 4, 512)}
	e.int16(int16(key))
	e.int16(version)
	e.int32(cn.serial)
	e.string(cn.clientID)
	e.flexible = flexible
	e.tags()
	return e
}

// finish sends the request, and returns the response's body, held in *buf.
func (cn *conn) finish(e *encoder, buf *[]byte, wait time.Duration) (*decoder, error) {
	binary.BigEndian.PutUint32(e.buf, uint32(len(e.buf)-4))
	if _, err := cn.Write(e.buf); err != nil {
		return nil, err
	}
	frame, err := cn.readFrame(*buf, wait)
	if err != nil {
		return nil, err
	}
	*buf = frame
	d := &decoder{buf: frame[8:], flexible: e.flexible}
	d.tags()
	return d, nil
}

// readFrame reads a response, with its size and serial number, into buf.
func (cn *conn) readFrame(buf []byte, wait time.Duration) ([]byte, error) {
	cn.silence = wait + silenceLimit
	var head [8]byte
	n, err := io.ReadFull(cn, head[:])
	size, serial := binary.BigEndian.Uint32(head[:]), int32(binary.BigEndian.Uint32(head[4:]))
	switch {
	case n == 0:
		return nil, err
	case err != nil || size < 4 || serial != cn.serial:
		return nil, errNotKafka
	case size > maxFrame:
		return nil, Permanent(fmt.Errorf("a response of %d bytes is over the limit of %d", size, maxFrame))
	}
	buf = append(slices.Grow(buf[:0], 4+int(size)), head[:]...)[:4+size]
	_, err = io.ReadFull(cn, buf[8:])
	return buf, err
}
