// Package registry reads Avro, Protobuf and JSON Schema records through a
// Confluent Schema Registry, or a server with the same API. Give a [Client] to
// a consumer whose machines have format registry: their fields and handlers
// then see each framed key and value as JSON.
//
// A record is read with the schema that wrote it, which is fetched once. Nothing
// is ever registered.
package registry

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/registry/internal/avrojson"
	"github.com/inorder/inorder/consumer/registry/internal/pbjson"
	"github.com/inorder/inorder/internal/decode"
)

const (
	// fetchTimeout is for one schema and all that it refers to.
	fetchTimeout = 30 * time.Second
	// A schema that is unknown or unusable is asked for again after refusalLife,
	// and not for each of its records.
	refusalLife = time.Second
	maxRefusals = 1024
)

// ErrDenied says that the registry does not accept the username and password.
// It comes with consumer.ErrTryLater, so no record is passed over.
var ErrDenied = errors.New("the registry refuses the login: check registry.username and registry.password")

// Client is a consumer.Registry. It is safe for concurrent use.
type Client struct {
	cfg     config.Registry
	http    *http.Client
	formats sync.Map // a toJSON by schema id
	loading singleflight.Group

	mu       sync.Mutex
	refusals map[uint32]refusal
}

// toJSON converts what follows a frame.
type toJSON func(data []byte) ([]byte, error)

type refusal struct {
	err error
	at  time.Time
}

// Option changes a [Client].
type Option func(*Client)

// WithHTTPClient sends requests through client, as for a private certificate
// authority, a client certificate or OAuth.
func WithHTTPClient(client *http.Client) Option { return func(c *Client) { c.http = client } }

// New checks cfg and returns a client. It does no I/O.
func New(cfg config.Registry, opts ...Option) (*Client, error) {
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	// Requests are rare, and with no idle connections there is nothing to close.
	transport := &http.Transport{Proxy: http.ProxyFromEnvironment, DisableKeepAlives: true}
	c := &Client{cfg: cfg, http: &http.Client{Transport: transport}, refusals: map[uint32]refusal{}}
	for _, opt := range opts {
		opt(c)
	}
	return c, nil
}

// Format prints c without its password.
func (c *Client) Format(s fmt.State, _ rune) { _, _ = fmt.Fprint(s, "registry at ", c.cfg.URL) }

// JSON returns data, which follows a frame with that schema id, as JSON. The
// error wraps consumer.ErrTryLater if the registry gave no usable answer.
func (c *Client) JSON(ctx context.Context, schemaID uint32, data []byte) ([]byte, error) {
	if convert, ok := c.formats.Load(schemaID); ok {
		return convert.(toJSON)(data)
	}
	select {
	case result := <-c.loading.DoChan(strconv.Itoa(int(schemaID)), func() (any, error) { return c.load(ctx, schemaID) }):
		if result.Err != nil {
			return nil, result.Err
		}
		return result.Val.(toJSON)(data)
	case <-ctx.Done():
		return nil, tryLater(ctx.Err())
	}
}

// load fetches and compiles a schema, and remembers how that went.
func (c *Client) load(ctx context.Context, id uint32) (convert toJSON, err error) {
	c.mu.Lock()
	last := c.refusals[id]
	c.mu.Unlock()
	if last.err != nil && time.Since(last.at) < refusalLife {
		return nil, last.err
	}
	ctx, cancel := context.WithTimeout(ctx, fetchTimeout)
	defer cancel()
	schemas, err := c.fetch(ctx, id)
	if err == nil {
		convert, err = compile(schemas)
	}
	if err == nil {
		c.formats.Store(id, convert)
	} else if !errors.Is(err, decode.ErrTryLater) {
		c.mu.Lock()
		defer c.mu.Unlock()
		if len(c.refusals) >= maxRefusals {
			clear(c.refusals)
		}
		c.refusals[id] = refusal{err, time.Now()}
	}
	return convert, err
}

// compile takes a schema after those that it refers to.
func compile(schemas []schema) (toJSON, error) {
	switch root := schemas[len(schemas)-1]; root.Type {
	case "", "AVRO":
		texts := make([]string, len(schemas))
		for i, s := range schemas {
			texts[i] = s.Text
		}
		s, err := avrojson.Compile(texts...)
		if err != nil {
			return nil, fmt.Errorf("the Avro schema is unusable: %w", err)
		}
		return s.JSON, nil
	case "PROTOBUF":
		imports := map[string]string{}
		for _, s := range schemas[:len(schemas)-1] {
			imports[s.name] = s.Text
		}
		s, err := pbjson.Compile(root.Text, imports)
		if err != nil {
			return nil, fmt.Errorf("the Protobuf schema is unusable: %w", err)
		}
		return s.JSON, nil
	case "JSON":
		return checkJSON, nil
	default:
		return nil, fmt.Errorf("the schema's type is %.40q, not AVRO, PROTOBUF or JSON", root.Type)
	}
}

// checkJSON leaves it to the producer to hold a value to its schema.
func checkJSON(data []byte) ([]byte, error) {
	if !decode.ValidJSON(decode.View(data)) {
		return nil, errors.New("not valid JSON")
	}
	return data, nil
}
