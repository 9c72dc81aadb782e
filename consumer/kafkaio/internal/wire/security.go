package wire

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"math"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/segmentio/kafka-go/protocol/saslauthenticate"
	"github.com/segmentio/kafka-go/protocol/saslhandshake"
	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/segmentio/kafka-go/sasl/scram"

	"github.com/inorder/inorder/config"
)

// loginTimeout is how long a mechanism may take to get its credentials.
const loginTimeout = 20 * time.Second

// MSKIAM makes the mechanism aws-msk-iam. Package mskiam sets it.
var MSKIAM = func() (sasl.Mechanism, error) {
	return nil, errors.New(`sasl aws-msk-iam is not linked; add import _ "github.com/inorder/inorder/consumer/kafkaio/mskiam"`)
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

func mechanism(cfg config.SASL) (sasl.Mechanism, error) {
	cfg.Mechanism = strings.ToLower(cfg.Mechanism)
	if err := cfg.Validate(); err != nil {
		return nil, err
	}
	algorithm := scram.SHA256
	switch cfg.Mechanism {
	case "plain":
		return plain.Mechanism{Username: cfg.Username, Password: cfg.Password}, nil
	case "oauthbearer":
		return clientCredentials(cfg), nil
	case "aws-msk-iam":
		return MSKIAM()
	case "scram-sha-512":
		algorithm = scram.SHA512
	}
	m, err := scram.Mechanism(algorithm, cfg.Username, cfg.Password)
	if err != nil { // it quotes the password
		return nil, errors.New("sasl: the username or password has a character that SCRAM forbids")
	}
	return m, nil
}

// login is a SASL exchange that has its first message.
type login struct {
	mechanism string
	broker    *sasl.Metadata
	session   sasl.StateMachine
	message   []byte
}

// startLogin comes before the connection, so that a slow token server is not
// taken for a silent broker. With no mechanism it returns nil.
func startLogin(ctx context.Context, m sasl.Mechanism, host, port string) (l *login, err error) {
	if m == nil {
		return nil, nil
	}
	l = &login{mechanism: m.Name(), broker: &sasl.Metadata{Host: host}}
	l.broker.Port, _ = strconv.Atoi(port) // the dial reports a bad one
	ctx, cancel := context.WithTimeout(sasl.WithMetadata(ctx, l.broker), loginTimeout)
	defer cancel()
	if l.session, l.message, err = m.Start(ctx); err != nil {
		return nil, fmt.Errorf("sasl %s: %w", l.mechanism, err)
	}
	return l, nil
}

func (l *login) finish(ctx context.Context, cn *conn) error {
	offer, err := call[*saslhandshake.Response](cn, &saslhandshake.Request{Mechanism: l.mechanism}, 0)
	if err != nil {
		return err
	}
	if err := Code(offer.ErrorCode); err != nil {
		return fmt.Errorf("sasl %s, where the broker offers %q: %w", l.mechanism, offer.Mechanisms, err)
	}
	for done := false; !done; {
		sent := time.Now()
		res, err := call[*saslauthenticate.Response](cn, &saslauthenticate.Request{AuthBytes: l.message}, 0)
		if err != nil {
			return err
		}
		if err = Code(res.ErrorCode); err == nil {
			done, l.message, err = l.session.Next(sasl.WithMetadata(ctx, l.broker), res.AuthBytes)
		} else if res.ErrorMessage != "" {
			err = fmt.Errorf("%w (%.200q)", err, res.ErrorMessage)
		}
		if errors.Is(err, errOldToken) {
			return err
		} else if err != nil {
			return Permanent(fmt.Errorf("sasl %s: check the credentials: %w", l.mechanism, err))
		}
		// A broker hangs up on the first request after the session's end.
		if life := time.Duration(min(res.SessionLifetimeMs, math.MaxInt32)) * time.Millisecond; life > 0 {
			cn.retireAt = sent.Add(life - life/5)
		}
	}
	return nil
}
