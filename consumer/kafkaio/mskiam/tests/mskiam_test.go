package mskiam_test

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"net/url"
	"os"
	"strings"
	"testing"

	"github.com/twmb/franz-go/pkg/kerr"
	"github.com/twmb/franz-go/pkg/kmsg"

	"github.com/inorder/inorder/config"
	"github.com/inorder/inorder/consumer/kafkaio"
	_ "github.com/inorder/inorder/consumer/kafkaio/mskiam"
	"github.com/inorder/inorder/internal/test/fakekafka"
	"github.com/inorder/inorder/internal/test/testenv"
)

const keyID, secret, session, region = "TESTKEY", "s3cret", "s3ssion", "eu-west-1"

// onlyStaticCredentials leaves the SDK nowhere else to look.
func onlyStaticCredentials(t *testing.T) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			t.Setenv(name, "")
		}
	}
	for name, value := range map[string]string{
		"AWS_EC2_METADATA_DISABLED": "true", "AWS_CONFIG_FILE": os.DevNull, "AWS_SHARED_CREDENTIALS_FILE": os.DevNull,
		"AWS_ACCESS_KEY_ID": keyID, "AWS_SECRET_ACCESS_KEY": secret, "AWS_SESSION_TOKEN": session, "AWS_REGION": region,
	} {
		t.Setenv(name, value)
	}
}

// signed checks a login by the steps of Signature Version 4.
func signed(message []byte, secret string) bool {
	token, _ := strings.CutPrefix(strings.TrimRight(string(message), "\x01"), "n,,\x01auth=Bearer ")
	raw, _ := base64.RawURLEncoding.DecodeString(token)
	u, err := url.Parse(string(raw))
	if err != nil {
		return false
	}
	query := u.Query()
	signature, date := query.Get("X-Amz-Signature"), query.Get("X-Amz-Date")
	query.Del("X-Amz-Signature")
	query.Del("User-Agent")
	day, _, _ := strings.Cut(date, "T")
	scope := []string{day, region, "kafka-cluster", "aws4_request"}
	request := fmt.Appendf(nil, "GET\n/\n%s\nhost:kafka.%s.amazonaws.com\n\nhost\n%x", query.Encode(), region, sha256.Sum256(nil))
	key := []byte("AWS4" + secret)
	for _, text := range append(scope, fmt.Sprintf("AWS4-HMAC-SHA256\n%s\n%s\n%x", date, strings.Join(scope, "/"), sha256.Sum256(request))) {
		mac := hmac.New(sha256.New, key)
		mac.Write([]byte(text))
		key = mac.Sum(nil)
	}
	return signature == hex.EncodeToString(key) && query.Get("Action") == "kafka-cluster:Connect" && query.Get("X-Amz-Security-Token") == session
}

func TestConfigLogsInWithASignedToken(t *testing.T) {
	onlyStaticCredentials(t)
	fake, err := fakekafka.StartWith()
	testenv.Check(t, err)
	defer fake.Close()
	testenv.Check(t, fake.CreateTopic("orders", 1, nil))
	fake.Control(func(req kmsg.Request) (kmsg.Response, error, bool) {
		fake.KeepControl()
		switch res := req.ResponseKind().(type) {
		case *kmsg.SASLHandshakeResponse:
			if req.(*kmsg.SASLHandshakeRequest).Mechanism != "OAUTHBEARER" {
				res.ErrorCode = kerr.UnsupportedSaslMechanism.Code
			}
			return res, nil, true
		case *kmsg.SASLAuthenticateResponse:
			if !signed(req.(*kmsg.SASLAuthenticateRequest).SASLAuthBytes, secret) {
				res.ErrorCode, res.ErrorMessage = kerr.SaslAuthenticationFailed.Code, new("Access denied")
			}
			return res, nil, true
		}
		return nil, nil, false
	})
	connect := func() error {
		source, err := kafkaio.NewSource(config.Kafka{Brokers: []string{fake.Addr}, Group: "g", SASL: &config.SASL{Mechanism: "aws-msk-iam"}})
		if err == nil {
			_, err = source.Ends(t.Context(), []string{"orders"})
		}
		return err
	}
	testenv.Check(t, connect())

	for _, c := range []struct{ variable, value, want string }{
		{"AWS_SECRET_ACCESS_KEY", secret + "!", "Access denied"},
		{"AWS_REGION", "", "set AWS_REGION"},
	} {
		t.Setenv(c.variable, c.value)
		if text := fmt.Sprint(connect()); !strings.Contains(text, c.want) || strings.Contains(text, secret) || strings.Contains(text, session) {
			t.Errorf("got %s, want %q", text, c.want)
		}
	}
}
