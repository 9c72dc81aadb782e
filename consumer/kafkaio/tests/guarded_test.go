package kafkaio_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"time"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/consumer/kafkaio/internal/wire"
	"github.com/inorder/inorder/internal/test/testenv"
)

// guardedLimit is the largest request that the guarded broker takes.
const guardedLimit = 100_000

// guarded is the Apache Kafka of the tests that need other settings than the usual.
// It enforces ACLs, takes only small requests, and compacts at once.
type guarded struct {
	*testenv.Kafka
	// oauth is a listener that takes unsigned JSON Web Tokens, and ends each session with its token.
	oauth string
	// tls is one that takes the password of the user svc, and shows the certificate in the file pem.
	tls, pem string
}

func (g guarded) Close() error {
	return errors.Join(g.Kafka.Close(), os.RemoveAll(filepath.Dir(g.pem)))
}

var guardedKafka = testenv.Shared(func() (g guarded, err error) {
	oauthPort, oauthErr := testenv.FreePort()
	tlsPort, tlsErr := testenv.FreePort()
	dir, dirErr := os.MkdirTemp("", "inorder-certificate-")
	defer func() {
		if err != nil {
			_ = os.RemoveAll(dir)
		}
	}()
	if err := errors.Join(oauthErr, tlsErr, dirErr); err != nil {
		return g, err
	}
	g.oauth, g.tls, g.pem = testenv.Addr(oauthPort), testenv.Addr(tlsPort), filepath.Join(dir, "all.pem")
	if err := writeSelfSigned(g.pem); err != nil {
		return g, err
	}
	const module = "org.apache.kafka.common.security."
	g.Kafka, err = testenv.StartKafka(
		"listeners=SASL_PLAINTEXT://"+g.oauth, "listener.name.sasl_plaintext.sasl.enabled.mechanisms=OAUTHBEARER",
		"listener.name.sasl_plaintext.oauthbearer.sasl.jaas.config="+module+`oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker";`,
		"listener.name.sasl_plaintext.oauthbearer.connections.max.reauth.ms=3600000",

		"listeners=SASL_SSL://"+g.tls, "listener.name.sasl_ssl.sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-512",
		"ssl.keystore.type=PEM", "ssl.keystore.location="+g.pem,
		"listener.name.sasl_ssl.plain.sasl.jaas.config="+module+`plain.PlainLoginModule required user_svc="`+password+`";`,
		"listener.name.sasl_ssl.scram-sha-512.sasl.jaas.config="+module+"scram.ScramLoginModule required;",

		"super.users=User:ANONYMOUS;User:admin;User:svc", "authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer",
		fmt.Sprint("socket.request.max.bytes=", guardedLimit), "log.cleaner.backoff.ms=100")
	if err != nil {
		return g, err
	}
	// A fresh JVM on a busy machine takes seconds over its first login.
	token := func(context.Context) (string, error) { return unsignedToken("admin", time.Hour), nil }
	dialer, err := wire.Overrides{SASL: kafkaio.OAuthBearer(token, nil)}.NewDialer(config.Kafka{Brokers: []string{g.oauth}})
	if err != nil {
		return g, err
	}
	client := dialer.NewClient()
	defer client.Close()
	return g, persist(func() error { // to warm the listener up
		_, err := client.Metadata(context.Background(), nil)
		return err
	})
})
