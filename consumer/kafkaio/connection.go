package kafkaio

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strings"

	"github.com/segmentio/kafka-go/sasl"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
)

// Connection holds the ways to connect that a config file cannot express. Each
// field that is set replaces the config's setting.
type Connection struct {
	// SASL logs each connection in. Its Start is given the broker's
	// [sasl.Metadata], and an error from Start counts as an outage. A connection
	// is replaced before the session that the broker grants it ends.
	SASL sasl.Mechanism
	// TLS is copied. With no ServerName, each broker's own name is expected.
	TLS *tls.Config
	// Dial opens the connection that TLS, if any, then runs over. If that lacks
	// deadlines, it is up to it to notice a broker that has gone silent.
	Dial func(ctx context.Context, network, address string) (net.Conn, error)
}

// NewSource is the package's [NewSource] over this kind of connection.
func (c Connection) NewSource(cfg config.Kafka) (*Source, error) {
	dialer, err := wire.Overrides(c).NewDialer(cfg)
	if err != nil {
		return nil, fmt.Errorf("kafka: %w", err)
	}
	if cfg.Group == "" {
		return nil, errors.New("kafka: group is empty, and a consumer needs one")
	}
	return &Source{dialer: dialer, group: cfg.Group, bootstrap: strings.Join(cfg.Brokers, ","), secured: dialer.Secured()}, nil
}

// OAuthBearer returns the OAUTHBEARER mechanism for tokens from any source. It
// calls token for each new connection, perhaps concurrently, so token should
// cache. Extensions, which some hosted clusters ask for, may be nil.
func OAuthBearer(token func(context.Context) (string, error), extensions map[string]string) sasl.Mechanism {
	return wire.NewBearer(token, extensions)
}
