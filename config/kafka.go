package config

import (
	"cmp"
	"net/url"
)

// Kafka says how to reach the brokers.
type Kafka struct {
	Brokers []string `yaml:"brokers"`
	// Group is the consumer group. A publisher needs none.
	Group string `yaml:"group"`
	TLS   *TLS   `yaml:"tls"`
	SASL  *SASL  `yaml:"sasl"`
	// Partitioner names the client whose key hashing a publisher matches:
	// "java" (default), "librdkafka" or "sarama".
	Partitioner string `yaml:"partitioner"`
	// ClientID names the client in the brokers' logs and quotas. The default is
	// "inorder".
	ClientID string `yaml:"client_id"`
}

// TLS turns on encryption. The zero value trusts the system's roots.
type TLS struct {
	CAFile     string `yaml:"ca_file"`
	CertFile   string `yaml:"cert_file"`
	KeyFile    string `yaml:"key_file"`
	ServerName string `yaml:"server_name"`
}

// SASL holds the credentials for the brokers.
type SASL struct {
	// Mechanism is "plain", "scram-sha-256" or "scram-sha-512", which take a
	// username and a password; "oauthbearer", which takes the other fields; or
	// "aws-msk-iam", which takes none and needs package mskiam to be linked.
	Mechanism string `yaml:"mechanism"`
	Username  string `yaml:"username"`
	Password  string `yaml:"password"`

	// TokenURL gives out tokens by OAuth's client credentials grant.
	TokenURL     string `yaml:"token_url"`
	ClientID     string `yaml:"client_id"`
	ClientSecret string `yaml:"client_secret"`
	// Scopes are optional, and separated by spaces. A file may have a list.
	Scopes string `yaml:"scopes"`
}

// Validate checks that s has what its mechanism needs, and nothing else. The
// mechanism must be in lower case.
func (s SASL) Validate() error {
	if fault := s.check(); fault != nil {
		return fault
	}
	return nil
}

func (k Kafka) check() *Error {
	for i, broker := range k.Brokers {
		if !isAddress(broker) {
			return faultf(index("kafka.brokers", i), "want one HOST:PORT, such as localhost:9092")
		}
	}
	if k.TLS != nil && (k.TLS.CertFile == "") != (k.TLS.KeyFile == "") {
		return faultf("kafka.tls", "cert_file and key_file go together")
	}
	if k.TLS == nil && k.SASL != nil && k.SASL.Mechanism == "aws-msk-iam" {
		return faultf("kafka.sasl.mechanism", "aws-msk-iam works only over TLS; add tls: true")
	}
	return cmp.Or(
		oneOf("kafka.partitioner", cmp.Or(k.Partitioner, "java"), "java", "librdkafka", "sarama"),
		k.SASL.check(),
	)
}

func (s *SASL) check() *Error {
	if s == nil {
		return nil
	}
	var password, oauth bool
	switch s.Mechanism {
	case "plain", "scram-sha-256", "scram-sha-512":
		password = true
	case "oauthbearer":
		oauth = true
	case "aws-msk-iam":
	default:
		return faultf("kafka.sasl.mechanism", "want plain, scram-sha-256, scram-sha-512, oauthbearer or aws-msk-iam")
	}
	for _, key := range []struct {
		name        string
		set, wanted bool
	}{
		{"username", s.Username != "", password},
		{"password", s.Password != "", password},
		{"token_url", s.TokenURL != "", oauth},
		{"client_id", s.ClientID != "", oauth},
		{"client_secret", s.ClientSecret != "", oauth},
		{"scopes", len(s.Scopes) > 0, oauth && len(s.Scopes) > 0},
	} {
		if path := "kafka.sasl." + key.name; key.wanted && !key.set {
			return faultf(path, "missing")
		} else if key.set && !key.wanted {
			return faultf(path, "mechanism %s takes none", s.Mechanism)
		}
	}
	if u, err := url.Parse(s.TokenURL); oauth && (err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Host == "" || u.User != nil) {
		return faultf("kafka.sasl.token_url", "want an https:// or http:// URL with no credentials in it")
	}
	return nil
}
