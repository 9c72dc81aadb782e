package wire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"

	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/inorder/inorder/config"
)

// security is what every connection is set up with. Either part may be nil.
type security struct {
	tls  *tls.Config
	sasl sasl.Mechanism
}

func newSecurity(cfg config.Kafka) (s security, err error) {
	if cfg.TLS != nil {
		if s.tls, err = loadTLS(*cfg.TLS); err != nil {
			return s, fmt.Errorf("tls: %w", err)
		}
	}
	if cfg.SASL != nil {
		if s.sasl, err = mechanism(*cfg.SASL); err != nil {
			return s, fmt.Errorf("sasl: %w", err)
		}
	}
	return s, nil
}

func loadTLS(cfg config.TLS) (*tls.Config, error) {
	t := &tls.Config{ServerName: cfg.ServerName, MinVersion: tls.VersionTLS12}
	if cfg.CAFile != "" {
		pem, err := os.ReadFile(cfg.CAFile)
		if err != nil {
			return nil, err
		}
		t.RootCAs = x509.NewCertPool()
		if !t.RootCAs.AppendCertsFromPEM(pem) {
			return nil, fmt.Errorf("%s holds no PEM certificate, or starts with a byte-order mark", cfg.CAFile)
		}
	}
	if (cfg.CertFile == "") != (cfg.KeyFile == "") {
		return nil, errors.New("a client certificate needs both its file and its key's")
	}
	if cfg.CertFile != "" {
		// Reading the pair for each connection picks up a renewed certificate.
		t.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) {
			cert, err := tls.LoadX509KeyPair(cfg.CertFile, cfg.KeyFile)
			return &cert, err
		}
		if _, err := t.GetClientCertificate(nil); err != nil {
			return nil, fmt.Errorf("client certificate %s: %w", cfg.CertFile, err)
		}
	}
	return t, nil
}

func (s security) tlsFor(addr string) *tls.Config {
	t := s.tls.Clone()
	if t.ServerName == "" {
		t.ServerName, _, _ = net.SplitHostPort(addr) // it has just been dialed
	}
	return t
}

func mechanism(cfg config.SASL) (sasl.Mechanism, error) {
	if cfg.Username == "" || cfg.Password == "" {
		return nil, errors.New("username and password must both be set")
	}
	algorithm := scram.SHA256
	switch strings.ToLower(cfg.Mechanism) {
	case "plain":
		return plain.Mechanism{Username: cfg.Username, Password: cfg.Password}, nil
	case "scram-sha-256":
	case "scram-sha-512":
		algorithm = scram.SHA512
	default:
		return nil, fmt.Errorf("mechanism %q is not plain, scram-sha-256 or scram-sha-512", cfg.Mechanism)
	}
	m, err := scram.Mechanism(algorithm, cfg.Username, cfg.Password)
	if err != nil { // it quotes the password
		return nil, errors.New("the username or password has a character that SCRAM forbids")
	}
	return m, nil
}

func (s security) authenticate(ctx context.Context, cn *conn) error {
	if s.sasl == nil {
		return nil
	}
	offer, err := call[*saslhandshake.Response](cn, &saslhandshake.Request{Mechanism: s.sasl.Name()}, 0)
	if err != nil {
		return err
	}
	if err := Code(offer.ErrorCode); err != nil {
		return fmt.Errorf("sasl %s, where the broker offers %q: %w", s.sasl.Name(), offer.Mechanisms, err)
	}
	session, message, err := s.sasl.Start(ctx)
	for done := false; err == nil && !done; {
		res, callErr := call[*saslauthenticate.Response](cn, &saslauthenticate.Request{AuthBytes: message}, 0)
		if callErr != nil {
			return callErr
		}
		if err = Code(res.ErrorCode); err == nil {
			done, message, err = session.Next(ctx, res.AuthBytes)
		}
	}
	if err != nil {
		return Permanent(fmt.Errorf("sasl %s: check the username and password: %w", s.sasl.Name(), err))
	}
	return nil
}
