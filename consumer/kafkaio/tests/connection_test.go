package kafkaio_test

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/segmentio/kafka-go/sasl"
	"github.com/segmentio/kafka-go/sasl/plain"
	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/internal/test/testenv"
)

func unsignedToken(user string, life time.Duration) string {
	encode := base64.RawURLEncoding.EncodeToString
	claims := fmt.Appendf(nil, `{"sub": %q, "exp": %.3f}`, user, float64(time.Now().Add(life).UnixMilli())/1000)
	return encode([]byte(`{"alg": "none"}`)) + "." + encode(claims) + "."
}

type tokenServer struct {
	issued, failed atomic.Int32
	down           atomic.Bool
	spoil          atomic.Int32 // how many tokens to issue already expired
}

func oauthRig(t *testing.T, user string, life time.Duration) (*rig, *tokenServer) {
	kafka, s := guardedKafka(t), new(tokenServer)
	web := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		switch id, secret, _ := req.BasicAuth(); {
		case s.down.Load():
			s.failed.Add(1)
			w.WriteHeader(http.StatusServiceUnavailable)
		case secret != password || req.FormValue("grant_type") != "client_credentials" || req.FormValue("scope") != "read write":
			w.WriteHeader(http.StatusUnauthorized)
			_ = json.NewEncoder(w).Encode(map[string]any{"error": "invalid_client", "error_description": "got " + req.Form.Encode()})
		default:
			token := unsignedToken(id, life)
			if s.issued.Add(1) <= s.spoil.Load() {
				token = unsignedToken(id, -life)
			}
			_ = json.NewEncoder(w).Encode(map[string]any{"access_token": token, "expires_in": life / time.Second})
		}
	}))
	t.Cleanup(web.Close)
	r := newRig(t, kafka.Broker).withTopic(1)
	r.cfg.Brokers = []string{kafka.oauth}
	r.cfg.SASL = &config.SASL{Mechanism: "oauthbearer", TokenURL: web.URL, ClientID: user, ClientSecret: password, Scopes: "read write"}
	return r, s
}

// watchedConn counts the times that a broker hangs up.
type watchedConn struct {
	net.Conn
	hangUps *atomic.Int32
}

func (c watchedConn) Read(b []byte) (int, error) {
	n, err := c.Conn.Read(b)
	if errors.Is(err, io.EOF) {
		c.hangUps.Add(1)
	}
	return n, err
}

func TestOAuthOutlivesItsTokensAndTheirServer(t *testing.T) {
	t.Parallel()
	r, tokens := oauthRig(t, "admin", 4*time.Second)
	var hangUps atomic.Int32
	c := kafkaio.Connection{Dial: func(ctx context.Context, network, addr string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, network, addr)
		return watchedConn{conn, &hangUps}, err
	}}
	source, err := c.NewSource(r.cfg)
	check(t, err)
	p, s := r.publisher(), r.startSource(source, nil)
	check(t, p.Publish(t.Context(), r.record("A", "A1")))
	s.want("A1")
	s.await("the first tokens to expire", func() bool { return tokens.issued.Load() >= 5 })
	check(t, p.Publish(t.Context(), r.record("A", "A2")))
	s.want("A1", "A2")
	// A stalled machine may miss one renewal.
	if hangUps.Load() > 1 || s.assignments > 1 {
		t.Errorf("the broker ended %d sessions, and the source was assigned %d times", hangUps.Load(), s.assignments)
	}

	tokens.down.Store(true)
	s.await("the outage to outlast a token", func() bool { return tokens.failed.Load() >= 15 })
	tokens.down.Store(false)
	check(t, p.Publish(t.Context(), r.record("A", "A3")))
	s.want("A1", "A2", "A3")
}

func TestOAuthRefusalsAreExplainedWithoutSecrets(t *testing.T) {
	t.Parallel()
	r, tokens := oauthRig(t, "admin", time.Hour)
	tokens.spoil.Store(1)
	source := r.source()
	poll(t, "the refused token to be replaced", func() bool {
		_, err := source.Ends(t.Context(), []string{r.topic})
		return err == nil
	})

	tokens.spoil.Store(1000)
	badToken := r.start(nil).result()
	wantMessage(t, badToken, "the token", "invalid_token")
	r.cfg.SASL.ClientSecret += "!"
	badSecret := r.start(nil).result()
	wantMessage(t, badSecret, "401", "invalid_client", "client_secret")
	header, _, _ := strings.Cut(unsignedToken("", 0), ".")
	if text := fmt.Sprint(badToken, badSecret); strings.Contains(text, password) || strings.Contains(text, header) {
		t.Error(text)
	}
}

func (r *rig) allow(operation kmsg.ACLOperation, kind kmsg.ACLResourceType, name string) {
	r.t.Helper()
	principal, client := "User:"+r.cfg.SASL.ClientID, r.client()
	res, err := (&kmsg.CreateACLsRequest{Creations: []kmsg.CreateACLsRequestCreation{{
		ResourceType: kind, ResourceName: name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
		Principal: principal, Host: "*", Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow}}}).RequestWith(r.t.Context(), client)
	check(r.t, err)
	check(r.t, kerr.ErrorForCode(res.Results[0].ErrorCode))
	poll(r.t, "the broker to apply the ACL", func() bool {
		res, err := (&kmsg.DescribeACLsRequest{ResourceType: kind, ResourceName: &name, ResourcePatternType: kmsg.ACLResourcePatternTypeLiteral,
			Principal: &principal, Operation: operation, PermissionType: kmsg.ACLPermissionTypeAllow}).RequestWith(r.t.Context(), client)
		return err == nil && len(res.Resources) > 0
	})
}

func TestDenialNamesTheMissingPermission(t *testing.T) {
	t.Parallel()
	reader, _ := oauthRig(t, "reader", time.Hour)
	writer, _ := oauthRig(t, "writer", time.Hour)
	writer.topic = reader.topic
	publish := func() error { return writer.publisher().Publish(t.Context(), writer.record("A", "A1")) }

	wantMessage(t, publish(), writer.topic, "publisher Write")
	writer.allow(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, writer.topic)
	wantMessage(t, publish(), writer.topic, "publisher Write")
	writer.allow(kmsg.ACLOperationWrite, kmsg.ACLResourceTypeTopic, writer.topic)
	check(t, publish())

	wantMessage(t, reader.start(nil).result(), reader.topic, "Read on the topic")
	reader.allow(kmsg.ACLOperationRead, kmsg.ACLResourceTypeTopic, reader.topic)
	wantMessage(t, reader.start(nil).result(), reader.cfg.Group, "Read on its group")
	reader.allow(kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, reader.cfg.Group)
	reader.start(nil).want("A1")
	reader.awaitGroupOffset(0, 1)

	reader.topic = reader.Topic(t, 1)
	reader.cfg.Group += "_2"
	reader.allow(kmsg.ACLOperationRead, kmsg.ACLResourceTypeGroup, reader.cfg.Group)
	reader.allow(kmsg.ACLOperationDescribe, kmsg.ACLResourceTypeTopic, reader.topic)
	wantMessage(t, reader.start(nil).result(), reader.topic, "Read on the topic")
}

func TestOwnTokensAndClientID(t *testing.T) {
	t.Parallel()
	r, _ := oauthRig(t, "unused", time.Hour)
	r.cfg.ClientID = "checkout"
	token := func(context.Context) (string, error) { return unsignedToken("admin", time.Hour), nil }
	source, err := kafkaio.Connection{SASL: kafkaio.OAuthBearer(token, map[string]string{"cluster": "one"})}.NewSource(r.cfg)
	check(t, err)
	r.startSource(source, nil).awaitOwning(1)
	res, err := (&kmsg.DescribeGroupsRequest{Groups: []string{r.cfg.Group}}).RequestWith(t.Context(), r.client())
	check(t, err)
	if members := res.Groups[0].Members; len(members) != 1 || members[0].ClientID != "checkout" {
		t.Fatalf("the group has %+v", members)
	}
}

// perBroker is a mechanism that, as some do, needs to know its broker.
type perBroker struct{ plain.Mechanism }

func (m perBroker) Start(ctx context.Context) (sasl.StateMachine, []byte, error) {
	if broker := sasl.MetadataFromContext(ctx); broker.Host != "127.0.0.1" || broker.Port == 0 {
		return nil, nil, fmt.Errorf("no credentials for %v", broker)
	}
	return m.Mechanism.Start(ctx)
}

func TestConnectionReplacesTheConfig(t *testing.T) {
	t.Parallel()
	r := securedRig(t, "plain")
	pem, err := os.ReadFile(r.cfg.TLS.CAFile)
	check(t, err)
	cert, err := tls.X509KeyPair(pem, pem)
	check(t, err)
	c := kafkaio.Connection{
		SASL: perBroker{plain.Mechanism{Username: "svc", Password: password}},
		TLS:  &tls.Config{RootCAs: x509.NewCertPool(), Certificates: []tls.Certificate{cert}},
		Dial: func(ctx context.Context, network, _ string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, network, r.Addr)
		},
	}
	c.TLS.RootCAs.AppendCertsFromPEM(pem)
	unused, err := testenv.FreePort()
	check(t, err)
	r.cfg.Brokers, r.cfg.TLS, r.cfg.SASL = []string{testenv.Addr(unused)}, &config.TLS{CAFile: "missing"}, &config.SASL{}
	p, err := c.NewPublisher(r.cfg)
	check(t, err)
	defer p.Close()
	check(t, p.Publish(t.Context(), r.record("A", "A1")))
	source, err := c.NewSource(r.cfg)
	check(t, err)
	r.startSource(source, nil).want("A1")
}
