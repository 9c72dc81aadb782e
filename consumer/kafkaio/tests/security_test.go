package kafkaio_test

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"errors"
	"fmt"
	"math/big"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/twmb/franz-go/pkg/kfake"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	"github.com/inorder/inorder/internal/test/testenv"
)

const password = "s3cret"

// writeSelfSigned writes one file, with a key and a certificate for loopback, that
// serves as the authority's, the broker's and the client's.
func writeSelfSigned(path string) error {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return err
	}
	template := &x509.Certificate{SerialNumber: big.NewInt(1), Subject: pkix.Name{CommonName: "test"},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}}
	cert, certErr := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	return errors.Join(certErr, err, os.WriteFile(path, append(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: private}),
		pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: cert})...), 0o600))
}

func securedRig(t *testing.T, mechanism string) *rig {
	file := filepath.Join(t.TempDir(), "all.pem")
	check(t, writeSelfSigned(file))
	cert, err := tls.LoadX509KeyPair(file, file)
	check(t, err)
	r := fakeRig(t, kfake.TLS(&tls.Config{Certificates: []tls.Certificate{cert}, ClientAuth: tls.RequireAnyClientCert}),
		kfake.EnableSASL(), kfake.Superuser(strings.ToUpper(mechanism), "svc", password)).withTopic(1)
	r.cfg.TLS = &config.TLS{CAFile: file, CertFile: file, KeyFile: file}
	r.cfg.SASL = &config.SASL{Mechanism: mechanism, Username: "svc", Password: password}
	return r
}

func TestTLSAndSASL(t *testing.T) {
	t.Parallel()
	for _, mechanism := range []string{"plain", "scram-sha-256", "scram-sha-512"} {
		t.Run(mechanism, func(t *testing.T) {
			r := securedRig(t, mechanism)
			check(t, r.publisher().Publish(t.Context(), r.record("A", "A1")))
			r.start(nil).want("A1")
		})
	}
}

func TestTLSAndSASLOnApacheKafka(t *testing.T) {
	t.Parallel()
	kafka := guardedKafka(t)
	_, err := kafka.Tool(t.Context(), "", "configs", "--alter", "--user", "svc", "--add-config", "SCRAM-SHA-512=[password="+password+"]")
	check(t, err)
	for _, mechanism := range []string{"plain", "scram-sha-512"} {
		r := newRig(t, kafka.Broker).withTopic(1)
		r.cfg.Brokers, r.cfg.TLS = []string{kafka.tls}, &config.TLS{CAFile: kafka.pem}
		r.cfg.SASL = &config.SASL{Mechanism: mechanism, Username: "svc", Password: password}
		// A fresh JVM on a busy machine takes seconds over its first handshake.
		check(t, persist(func() error {
			_, err := r.source().Ends(t.Context(), []string{r.topic})
			return err
		}))
		check(t, r.publisher().Publish(t.Context(), r.record("A", "A1")))
		r.start(nil).want("A1")
		r.cfg.SASL.Password += "!"
		wantMessage(t, r.start(nil).result(), "check the credentials")
	}
}

func TestWrongSettingsAreExplained(t *testing.T) {
	t.Parallel()
	web := httptest.NewServer(http.NotFoundHandler())
	defer web.Close()
	free, err := testenv.FreePort()
	check(t, err)
	cases := []struct {
		change func(*rig)
		want   string
	}{
		{func(r *rig) { r.cfg.SASL.Password += "!" }, "sasl"},
		{func(r *rig) { r.cfg.SASL = nil }, "sasl"},
		{func(r *rig) { r.cfg.TLS = nil }, "tls"},
		{func(r *rig) { r.cfg.TLS.CAFile = "" }, "certificate"},
		{func(r *rig) { r.cfg.TLS.ServerName = "elsewhere" }, "certificate"},
		{func(r *rig) { r.cfg.Brokers = []string{testenv.Addr(free)} }, testenv.Addr(free)},
		{func(r *rig) { r.cfg.Brokers, r.cfg.TLS = []string{web.Listener.Addr().String()}, nil }, "broker 127.0.0.1"},
		{func(r *rig) { r.advertise(free) }, "advertised.listeners"},
	}
	var runs []*run
	for _, c := range cases {
		r := securedRig(t, "plain")
		c.change(r)
		runs = append(runs, r.start(nil))
	}
	for i, c := range cases {
		err := runs[i].result()
		wantMessage(t, err, c.want)
		if strings.Contains(err.Error(), password) {
			t.Errorf("the password is in %v", err)
		}
	}
}

// advertise makes the broker claim to be on another loopback port.
func (r *rig) advertise(port int) {
	r.fake.ControlKey(int16(kmsg.Metadata), func(req kmsg.Request) (kmsg.Response, error, bool) {
		r.fake.KeepControl()
		res := req.ResponseKind().(*kmsg.MetadataResponse)
		res.Brokers = []kmsg.MetadataResponseBroker{{Host: "127.0.0.1", Port: int32(port)}}
		res.Topics = []kmsg.MetadataResponseTopic{{Topic: &r.topic, Partitions: make([]kmsg.MetadataResponseTopicPartition, 1)}}
		return res, nil, true
	})
}

func TestOneLiveSeedIsEnough(t *testing.T) {
	t.Parallel()
	r := fakeRig(t).withTopic(1)
	silent := testenv.NewProxy(t, r.Addr)
	silent.Stall()
	r.cfg.Brokers = []string{silent.Addr, r.Addr}
	check(t, r.publisher().Publish(t.Context(), r.record("A", "A1")))
	r.start(nil).want("A1")
}

func TestBadSettingsAreRefusedAtOnce(t *testing.T) {
	brokers := []string{testenv.Addr(1)}
	for want, cfg := range map[string]config.Kafka{
		"brokers is empty": {},
		"host:port":        {Brokers: []string{"kafka://svc:" + password + "@localhost:9092"}},
		"partitioner":      {Brokers: brokers, Partitioner: "random"},
		"mechanism":        {Brokers: brokers, SASL: &config.SASL{Mechanism: "gssapi", Username: "svc", Password: password}},
		"kafkaio/mskiam":   {Brokers: brokers, SASL: &config.SASL{Mechanism: "aws-msk-iam"}},
		"client_id has":    {Brokers: brokers, ClientID: strings.Repeat("x", 1<<15)},
		"SCRAM forbids":    {Brokers: brokers, SASL: &config.SASL{Mechanism: "scram-sha-256", Username: "svc", Password: password + "\a"}},
		"no PEM":           {Brokers: brokers, TLS: &config.TLS{CAFile: "../doc.go"}},
		"both its file":    {Brokers: brokers, TLS: &config.TLS{CertFile: "../doc.go"}},
	} {
		_, err := kafkaio.NewPublisher(cfg)
		wantMessage(t, err, want)
		if strings.Contains(fmt.Sprint(err), password) {
			t.Errorf("the password is in %v", err)
		}
	}
	_, err := kafkaio.NewSource(config.Kafka{Brokers: brokers})
	wantMessage(t, err, "group")
}
