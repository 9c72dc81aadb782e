package wire

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"slices"
	"time"

	"github.com/segmentio/kafka-go/sasl"

	"github.com/inorder/inorder/config"
)

const (
	dialTimeout = 5 * time.Second
	maxClientID = 255
)

// Overrides replace a config's settings, where they are set.
type Overrides struct {
	SASL sasl.Mechanism
	TLS  *tls.Config
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// Dialer holds checked connection settings.
type Dialer struct {
	seeds    []string
	clientID string
	with     Overrides // completed from the config
}

// NewDialer checks the settings and reads the files that they name, except those that o replaces.
func (o Overrides) NewDialer(cfg config.Kafka) (d *Dialer, err error) {
	if len(cfg.Brokers) == 0 {
		return nil, errors.New("brokers is empty")
	}
	for i, addr := range cfg.Brokers {
		if host, port, err := net.SplitHostPort(addr); err != nil || host == "" || port == "" {
			return nil, fmt.Errorf("broker %d is not of the form host:port", i+1)
		}
	}
	if len(cfg.ClientID) > maxClientID {
		return nil, fmt.Errorf("client_id has %d bytes, and the limit is %d", len(cfg.ClientID), maxClientID)
	}
	if o.TLS = o.TLS.Clone(); o.TLS == nil && cfg.TLS != nil {
		if o.TLS, err = loadTLS(*cfg.TLS); err != nil {
			return nil, fmt.Errorf("tls: %w", err)
		}
	}
	if o.SASL == nil && cfg.SASL != nil {
		if o.SASL, err = mechanism(*cfg.SASL); err != nil {
			return nil, err
		}
	}
	if o.Dial == nil {
		o.Dial = new(net.Dialer).DialContext
	}
	return &Dialer{seeds: slices.Clone(cfg.Brokers), clientID: cmp.Or(cfg.ClientID, "inorder"), with: o}, nil
}

// Secured reports whether connections use TLS or SASL.
func (d *Dialer) Secured() bool { return d.with.TLS != nil || d.with.SASL != nil }

func (d *Dialer) dial(ctx context.Context, addr string) (*conn, error) {
	host, port, err := net.SplitHostPort(addr)
	if err != nil {
		return nil, err
	}
	login, err := startLogin(ctx, d.with.SASL, host, port)
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(ctx, dialTimeout, fmt.Errorf("no answer within %v", dialTimeout))
	defer cancel()
	tcp, err := d.with.Dial(ctx, "tcp", addr)
	if err != nil {
		return nil, err
	}
	cn := &conn{tcp: tcp, stream: tcp, clientID: d.clientID}
	if t := d.with.TLS.Clone(); t != nil {
		t.ServerName = cmp.Or(t.ServerName, host)
		cn.stream = tls.Client(tcp, t)
	}
	err = cn.until(ctx, func(cn *conn) error {
		if err := cn.learnVersions(); err != nil || login == nil {
			return err
		}
		return login.finish(ctx, cn)
	})
	if err != nil {
		cn.close()
		return nil, err
	}
	return cn, nil
}
